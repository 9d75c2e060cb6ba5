"""Bindings, results, added functions and threads."""

import copy
import math
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from discovery_controller import cel
from tests.cel.running import BINDINGS, ENVIRONMENT, failure, run


def test_json_numbers_become_doubles_and_the_rest_is_shared():
    document = {"plain": {"a": ["b", None, True, 0.5]}, "numbers": [{"n": 1}, {"m": "x"}]}
    before = copy.deepcopy(document)
    value = cel.from_json(document)
    assert repr(value["numbers"][0]["n"]) == "1.0"
    assert value["plain"] is document["plain"]
    assert value["numbers"][1] is document["numbers"][1]
    assert repr(document) == repr(before)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            "[3.0, 2.5, -0.0, 3u, 1e21, 4611686018427387904.0]",
            [3, 2.5, 0, 3, 1e21, 4611686018427388000],
        ),
        ("b'\\xff\\x00'", "/wA="),
        ("[duration('90m'), duration('0s'), duration('-1500us')]", ["1h30m0s", "0s", "-1.5ms"]),
        ("timestamp('2024-03-01T01:00:00.9+02:00')", "2024-02-29T23:00:00Z"),
        ("{'a': optional.none(), 'b': labels.?count, ?'c': labels.?x}", {"a": None, "b": 3}),
        ("1.0 / 0.0", math.inf),
        ("cel.bind(a, [labels.ports], [a, a])", [[[443, 80]], [[443, 80]]]),
    ],
)
def test_results_become_json_values(source, expected):
    assert repr(run(source)) == repr(expected)


@pytest.mark.parametrize("source", ["{1: 'a'}", "[{'a': {true: 1}}]", "int", "[type(1)]"])
def test_a_result_without_a_json_form_is_an_error(source):
    assert type(failure(source)) is cel.EvaluationError


def test_maps_are_iterated_in_key_order():
    assert run("{'b': 0, 'a': 0, 2: 0, 1: 0, true: 0}.map(k, k)") == [True, 1, 2, "a", "b"]


def test_a_program_names_only_the_variables_that_it_needs():
    program = ENVIRONMENT.compile("[1].map(labels, labels) == [size(identity)]")
    assert program.variables == {"identity"}
    assert program.evaluate({"identity": {"name": "a"}}) is True


def test_evaluation_leaves_bindings_and_constants_alone():
    before = copy.deepcopy(BINDINGS)
    program = ENVIRONMENT.compile("[labels.tags.sort(), labels.tags.reverse() + ['c'], ['z']]")
    program.evaluate_json(BINDINGS)[2].append("changed by the caller")
    assert program.evaluate_json(BINDINGS) == [["a", "b", "b"], ["b", "a", "b", "c"], ["z"]]
    assert before == BINDINGS


@pytest.fixture
def extended():
    library = cel.Library()

    @library.function("half", cel.INT, result=cel.INT, member=True)
    def half(number):
        if number % 2:
            raise ValueError(f"{number} is odd")
        return number // 2

    @library.function("half", cel.STRING, result=cel.STRING, member=True)
    def first_half(text):
        return text[: len(text) // 2]

    @library.function("caller.name", result=cel.STRING, takes_meter=True)
    def name(meter):
        meter.charge(100)
        return meter.context

    return cel.Environment({"x": cel.DYN}, library)


def test_an_added_function_is_checked_and_dispatched_by_type(extended):
    program = extended.compile("x.half()")
    assert [program.evaluate({"x": x}) for x in (8, "abcd")] == [4, "ab"]
    with pytest.raises(cel.EvaluationError, match=r"no such overload: bool\.half\(\)"):
        program.evaluate({"x": True})
    with pytest.raises(cel.CompileError, match="no matching overload"):
        extended.compile("1.5.half()")


def test_a_value_error_in_an_added_function_is_an_ordinary_error(extended):
    with pytest.raises(cel.EvaluationError, match="line 1, column 3: half: 3 is odd"):
        extended.compile("3.half()").evaluate({})
    assert extended.compile("3.half() > 0 || true").evaluate({}) is True


def test_an_added_function_is_charged_and_sees_the_context(extended):
    budget = cel.Budget()
    assert extended.compile("caller.name()").evaluate({}, budget=budget, context="me") == "me"
    assert budget.spent == 101
    extended.compile("x.half()").evaluate({"x": "a" * 32_000}, budget=budget)
    assert 1_100 <= budget.spent <= 1_105


def test_threads_share_environments_programs_and_a_budget():
    environment = cel.Environment({"n": cel.INT})
    source = "cel.bind(m, n, lists.range(300).filter(i, string(i).matches('0$')).map(i, i + m))"
    shared, budget, alone = environment.compile(source), cel.Budget(), cel.Budget()
    shared.evaluate({"n": 0}, budget=alone)

    def work(n):
        program = environment.compile(source) if n % 2 else shared
        return program.evaluate({"n": n}, budget=budget)

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(work, range(16)))
    finally:
        sys.setswitchinterval(interval)
    assert results == [[i + n for i in range(0, 300, 10)] for n in range(16)]
    assert budget.spent == pytest.approx(16 * alone.spent, abs=16)
