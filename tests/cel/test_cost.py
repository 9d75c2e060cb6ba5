import time
from pathlib import Path

import pytest

from discovery_controller import cel
from hack.oracle.catalog import large_bindings
from hack.oracle.large_queries import EXCEPTIONS, LARGE_QUERIES
from tests.cel.hostile import FURTHER
from tests.cel.running import ENVIRONMENT, failure, run

LONG_LOOP = "cel.bind(r, lists.range(1000), r.all(i, r.all(j, i + j >= 0)))"


@pytest.fixture(scope="module")
def thousand_descriptors():
    return cel.from_json(large_bindings())


@pytest.mark.parametrize("source", LARGE_QUERIES, ids=lambda source: source[-50:])
def test_what_takes_cel_go_half_its_limit_finishes(source, thousand_descriptors):
    assert LARGE_QUERIES[source] <= cel.COST_LIMIT / 2
    assert ENVIRONMENT.compile(source).evaluate_json(thousand_descriptors) is not None


@pytest.mark.parametrize("source", EXCEPTIONS, ids=lambda source: source[-50:])
def test_the_documented_exceptions_are_still_exceptions(source, thousand_descriptors):
    page = (Path(__file__).parents[2] / "docs" / "ask/cel.md").read_text(encoding="utf-8")
    assert f"| {EXCEPTIONS[source]:,} |" in page
    with pytest.raises(cel.CostError):
        ENVIRONMENT.compile(source).evaluate(thousand_descriptors)


@pytest.mark.parametrize("name", FURTHER)
def test_a_hostile_expression_is_stopped(name):
    source, expected = FURTHER[name]
    error = failure(source)
    assert type(error) is expected, error
    assert expected is not cel.CostError or "cost limit" in error.message


@pytest.mark.parametrize(
    "form",
    ["{} || true", "{} && false", "[1, 2].exists(x, x == 2 || {})", "cel.bind(x, {}, x || true)"],
)
def test_nothing_absorbs_the_cost_limit(form):
    assert type(failure(form.format("size(lists.range(2000000)) > 0"))) is cel.CostError


def cost_of(source):
    budget = cel.Budget()
    run(source, budget=budget)
    return budget.spent


def test_a_branch_that_is_not_taken_costs_nothing():
    long = " + ".join(["i"] * 200) + " > 0"
    for form in ("i >= 0 || {}", "i < 0 ? {} : true", "optional.of(true).orValue({})"):
        loop = f"lists.range(100).all(i, {form})"
        assert cost_of(loop.format(long)) == cost_of(loop.format("true"))


def test_a_duration_is_charged_for_each_of_its_terms():
    loop = "cel.bind(text, '{}', lists.range(100).map(i, duration(text)).size())"
    assert cost_of(loop.format("1s" * 20)) - cost_of(loop.format("1s")) == 19 * 100


def test_made_up_offsets_do_not_push_a_named_zone_out_of_the_cache(monkeypatch):
    named = "timestamp(0).getHours('Asia/Tokyo')"
    assert run(named) == 9
    assert run("lists.range(5000).all(i, timestamp(0).getHours(string(i) + ':0') == i % 24)")
    monkeypatch.delattr("discovery_controller.cel.library.time.ZoneInfo")
    assert run(named) == 9


def test_a_bound_variable_is_computed_once():
    assert 10_000 < cost_of("cel.bind(r, lists.range(10000), size(r) + size(r) + size(r))") < 10_100


def test_evaluations_within_the_limit_can_exhaust_the_budget():
    budget = cel.Budget(2_500_000)
    for _ in range(2):
        assert run("size(lists.range(900000))", budget=budget) == 900_000
    with pytest.raises(cel.CostError, match=r"cost limit.*2,500,000 units together"):
        run("size(lists.range(900000))", budget=budget)


def test_evaluations_that_fail_are_charged_too():
    budget = cel.Budget()
    with pytest.raises(cel.MissingError):
        run("lists.range(500)[500]", budget=budget)
    assert budget.spent > 500


def test_a_result_is_charged_by_its_size_written_out():
    assert cost_of("[1]" + ".map(a, [a, a])" * 16) > 2**16 / 4


def test_a_slow_machine_does_not_fail_what_is_priced_in_units():
    def steal_processor_time(units):
        until = time.thread_time() + 0.12
        while time.thread_time() < until:
            pass

    budget = cel.Budget(on_progress=steal_processor_time)
    program = ENVIRONMENT.compile("lists.range(10000).all(i, string(i).matches('[0-9]'))")
    assert program.evaluate({}, budget=budget) is True
    assert budget.spent > 60_000


def test_a_list_that_is_searched_again_and_again_gives_the_same_answers():
    items = "dyn(lists.range(100).map(i, i % 2 == 0 ? dyn(string(i)) : dyn({'n': i})))"
    found = run(
        f"cel.bind(v, {items}, [lists.range(200).filter(i, string(i) in v),"
        " lists.range(200).filter(i, {'n': i} in v), size(v.filter(x, x in v))])"
    )
    assert found == [list(range(0, 100, 2)), list(range(1, 100, 2)), 100]


def test_cancelling_stops_an_evaluation_within_a_few_thousand_units():
    budget = cel.Budget(on_progress=lambda units: budget.cancel())
    with pytest.raises(cel.CancelledError):
        run(f"{LONG_LOOP} || true", budget=budget)
    assert budget.spent < 10_000


def test_cancelling_stops_a_compilation():
    budget = cel.Budget(on_progress=lambda units: budget.cancel())
    with pytest.raises(cel.CancelledError):
        ENVIRONMENT.compile("[" + "1," * 40_000 + "]", budget=budget)
    assert budget.spent < 10_000


def test_progress_is_reported_across_small_evaluations():
    reports = []
    budget = cel.Budget(on_progress=reports.append)
    program = ENVIRONMENT.compile("size(lists.range(100))")
    for _ in range(500):
        program.evaluate({}, budget=budget)
    assert max(reports) < 10_000
    assert budget.spent - sum(reports) < 10_000


@pytest.mark.parametrize(
    "source",
    [
        "(" * 249 + "true" + ")" * 249,
        "size(" + "[" * 247 + "1" + "]" * 247 + ") == 1",
        "true" + " && (true" * 248 + ")" * 248,
        "false ? false : " * 249 + "true",
        "[1].all(x, " * 248 + "true" + ")" * 248,
        "cel.bind(x, 1, " * 248 + "true" + ")" * 248,
        "optional.none().orValue(" * 247 + "true" + ")" * 247,
        "dyn(" * 249 + "true" + ")" * 249,
        "false || " * 2000 + "true",
        "true" + " " * 99_996,
    ],
    ids=lambda source: source[:16],
)
def test_an_expression_just_within_the_limits_runs(source):
    assert run(source) is True
