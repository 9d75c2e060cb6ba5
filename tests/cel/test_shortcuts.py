"""Indexes, notes, folded constants and uncopied lists change the cost, and never the answer."""

import sys

import pytest

from discovery_controller import cel
from tests.cel.running import ENVIRONMENT, assert_gives, failure, run
from tests.garbage import no_collections

NAN = "0.0 / 0.0"
ONES = ", ".join(["1"] * 20)
FIELDS = ", ".join(f"'k{number}': {number}" for number in range(20))


def indexed(items, wanted):
    """Whether each wanted value is found, asked after enough misses to have the list indexed."""
    return (
        f"cel.bind(v, dyn(lists.range(20).map(n, dyn(n + 100)) + {items}),"
        f" lists.range(50).exists(n, -1 in v) ? [] : {wanted}.map(x, x in v))"
    )


def long(item):
    """A list that is dear enough for what is learned of it to be noted."""
    return f"lists.range(400).map(n, dyn(n)) + [dyn({item})]"


# Each was checked against cel-go.
ANSWERS = {
    indexed("[1, 2.0, 3u]", "[1.0, 2u, 3, 4, true]"): "[true, true, true, false, false]",
    indexed("[-0.0, null]", "[0, null, false, '0']"): "[true, true, false, false]",
    indexed(f"[{NAN}, [{NAN}]]", "v.slice(20, 22)"): "[false, false]",
    indexed(
        "[9007199254740992.0, 9007199254740993, 'a']", "[9007199254740992, 9007199254740994, 'a']"
    ): "[true, false, true]",
    indexed(
        "[{'a': [1], 'b': 'x'}, {1: 2}]", "[{'b': 'x', 'a': [1.0]}, {'a': 'x', 'b': [1]}, {1u: 2}]"
    ): "[true, false, true]",
    indexed("[[1, 2], b'a']", "[[2, 1], [1u, 2.0], b'a', 'a']"): "[false, true, true, false]",
    f"cel.bind(v, {long(1)}, [v == v, v == v])": "[true, true]",
    f"cel.bind(v, {long(f'{{1: {NAN}}}')}, [v == v, v == v])": "[false, false]",
    f"cel.bind(v, {long(-1)}, [math.least(v), math.greatest(v), math.least(v)])": "[-1, 399, -1]",
    f"[7, 900, 8].map(k, math.greatest({long('k')}))": "[399, 900, 399]",
    f"cel.bind(v, dyn({long(0)}), [size(v.sort()), size(v.distinct()), v.sort()[1]])": (
        "[401, 400, 0]"
    ),
    "[1, 2, 3, 4].map(n, n in [1] + ([] + [2]) + [3])": "[true, true, true, false]",
    "[size([1] + [2, 3] + []), ('a' + 'bc').size(), size([[1] + [2]])]": "[3, 3, 1]",
    "[1] + [2] in [[1] + [2]] + [[3]]": "true",
    "1 in [1] + [2] + dyn(3)": "error",
    "1 in [1] + labels.absent": "missing",
    "[0, 1, 2].map(n, ([5] + [] + [6, 7])[n])": "[5, 6, 7]",
    "[0, 1].map(n, size(n == 0 ? [1] + [2] : [] + [3]))": "[2, 1]",
    "([5] + [6])[2]": "missing",
    "([5] + [6])[-1]": "missing",
    "dyn([5] + [6])['a']": "error",
    "[([] + [5] + [6] + []).first(), ([5] + [6] + []).last(), ([] + []).last()]": (
        "[optional.of(5), optional.of(6), optional.none()]"
    ),
    "[dyn(2 in dyn([1] + [2])), dyn([1] + [2])]": "[true, [1, 2]]",
    "[labels.tags.filter(x, false), labels.map(k, false, 1 / 0)]": "[[], []]",
    "labels.none.exists_one(x, false)": "error",
    f"[?labels.?absent, {ONES}, ?labels.?tier, 2].slice(19, 22)": "[1, 'gold', 2]",
    f"['k3', 'k20'].map(k, {{k: -1, {FIELDS}}}[k])": "[3, -1]",
    f"['k3', 'k20'].map(k, {{{FIELDS}, k: -1}}.k3)": "[-1, 3]",
    f"has({{{FIELDS}, ?'k3': labels.?absent}}.k3)": "false",
    "true && true && labels.stable && true": "true",
    "true && labels.count": "error",
    "false || labels.absent || false": "missing",
    "false && labels.absent": "false",
    "false ? 1 : true ? 2 : labels.absent": "2",
    f"[5, 6].map(n, [n, {ONES}, n + 1]).map(l, [l[0], l[1], l[21]])": "[[5, 1, 6], [6, 1, 7]]",
    f"[5, 6].map(n, {{'n': n, {FIELDS}}}).map(m, [m.n, m.k19])": "[[5, 19], [6, 19]]",
    f"[labels.absent, {ONES}, 1 / 0]": "missing",
    f"{{'k3': labels.absent, {FIELDS}}}": "missing",
    f"{{{FIELDS}, 'k3': labels.count}}.k3": "3.0",
    "[{1: 'a', true: 'b', 2u: 'c'}[dyn(2)], {1: 'a', true: 'b'}[true]]": "['c', 'b']",
    f"[labels.tier == '{'x' * 300}', '{'x' * 300}' in ['{'x' * 300}']]": "[false, true]",
    "'%s|%s'.format([{'b': [], 'a': {}, 2: [[1.5], b'x']}, 'é'])": (
        "'{2: [[1.5], x], a: {}, b: []}|é'"
    ),
}


@pytest.mark.parametrize("source", ANSWERS, ids=range(len(ANSWERS)))
def test_the_answer_is_that_of_cel_go(source):
    assert_gives(source, ANSWERS[source])


@pytest.mark.parametrize(
    ("large", "copy"),
    [
        ("lists.range(17000)", "v + [i]"),
        ("lists.range(17000)", "v.reverse()"),
        ("lists.range(17000)", "[v, [i]].flatten()"),
        ("lists.range(20000).map(n, 'abcde').join()", "v + string(i)"),
        ("lists.range(5000).map(n, 'abcdé').join()", "'%s %d'.format([[[v]], i])"),
    ],
)
def test_copies_count_toward_the_limit_only_while_they_are_in_use(large, copy):
    loop = f"cel.bind(v, {large}, lists.range(1000).map(i, %s).size())"
    assert run(loop % f"[{copy}].size()") == 1000
    assert type(failure(loop % copy)) is cel.CostError


def test_a_copy_that_was_searched_is_still_let_go():
    body = "cel.bind(w, v + [i], 0 in w)"
    assert run(f"cel.bind(v, lists.range(17000), lists.range(1000).all(i, {body}))") is True


def test_an_evaluation_leaves_nothing_for_the_garbage_collector():
    items = [[float(number)] for number in range(100)]
    program = ENVIRONMENT.compile("components.all(x, x in components)")
    references = sys.getrefcount(items)
    with no_collections():
        assert program.evaluate({"components": items}) is True
        assert sys.getrefcount(items) == references
