"""The conformance rows have none for these two extensions."""

import pytest

from tests.cel.running import assert_gives

# Past the size at which sets are hashed, and no longer compared pair by pair.
MANY = "lists.range(40)"

CASES = [
    ("[1, 2, 3].slice(1, 3)", "[2, 3]"),
    ("[1, 2, 3].slice(3, 3)", "[]"),
    ("[1, 2, 3].slice(2, 1)", "error"),
    ("[1, 2, 3].slice(-1, 1)", "error"),
    ("[1, 2, 3].slice(0, 4)", "error"),
    ("[[1], [2, [3]], 4, []].flatten()", "[1, 2, [3], 4]"),
    ("[[1], [2, [3, [4]]]].flatten(2)", "[1, 2, 3, [4]]"),
    ("[[1], [[2]]].flatten(1000)", "[1, 2]"),
    ("[[1]].flatten(0)", "[[1]]"),
    ("[[1]].flatten(-1)", "error"),
    ("[1, 2].flatten()", "refused"),
    ("['b', 'a', 'b'].distinct()", "['b', 'a']"),
    ("[1, 1u, 1.0, true, '1', b'1'].distinct()", "[1, true, '1', b'1']"),
    ("[0.0, -0.0, 0, false, null].distinct()", "[0.0, false, null]"),
    ("[[1], [1.0], [true]].distinct()", "[[1], [true]]"),
    ("[{'a': 1, 'b': 2}, {'b': 2.0, 'a': 1}, {'a': 2}].distinct().size()", "2"),
    ("[{1: 'a'}, {1u: 'a'}].distinct().size()", "1"),
    ("[optional.of(1), optional.of(1), optional.none()].distinct().size()", "2"),
    ("[0.0 / 0.0, 0.0 / 0.0].distinct().size()", "2"),
    ("[1, 'a', [2]].reverse()", "[[2], 'a', 1]"),
    ("[3, -1, 2].sort()", "[-1, 2, 3]"),
    ("['é', 'b', 'B', '😀', '\\uffff'].sort()", "['B', 'b', 'é', '\\uffff', '😀']"),
    ("[true, false].sort()", "[false, true]"),
    ("[duration('1h'), duration('1s')].sort()", "[duration('1s'), duration('1h')]"),
    ("[].sort()", "[]"),
    ("[1, 2.0].sort()", "error"),
    ("[1, true].sort()", "error"),
    ("dyn([[1]]).sort()", "error"),
    ("[[1]].sort()", "refused"),
    ("['bb', 'a', 'cc', 'd'].sortBy(s, size(s))", "['a', 'd', 'bb', 'cc']"),
    ("[[2, 1], [0]].sortBy(l, l.sortBy(l, l)[0])", "[[0], [2, 1]]"),
    ("[1, 2].sortBy(x, [x])", "refused"),
    ("[{'a': 1}, {}].sortBy(x, x.a)", "missing"),
    ("[lists.range(3), lists.range(0), lists.range(-1)]", "[[0, 1, 2], [], []]"),
    ("sets.contains([1, 2, 3], [3, 1, 1])", "true"),
    ("sets.contains([1], [1, 2])", "false"),
    ("sets.contains([], [])", "true"),
    ("sets.contains([1, 2.0, [3u]], [1.0, [3]])", "true"),
    ("sets.contains([1, 'a'], [true])", "false"),
    ("sets.equivalent([1, 2, 2], [2, 1])", "true"),
    ("sets.equivalent([1, 2], [1])", "false"),
    ("sets.intersects(['a', 'b'], ['c', 'b'])", "true"),
    ("sets.intersects([1], [])", "false"),
    ("sets.intersects([1], ['a'])", "refused"),
    ("sets.intersects(labels.none, [1])", "error"),
    (f"sets.equivalent({MANY}, {MANY}.map(i, dyn(double(i))))", "true"),
    (f"sets.intersects({MANY}, {MANY}.map(i, dyn(i % 2 == 0)))", "false"),
    (f"sets.contains({MANY}.map(i, string(i)), {MANY}.map(i, string(i / 2)))", "true"),
    (f"sets.contains({MANY}.map(i, string(i)), {MANY}.map(i, string(i + 1)))", "false"),
    (f"sets.intersects({MANY}.map(i, {{'n': [i]}}), {MANY}.map(i, {{'n': [i + 39]}}))", "true"),
]


@pytest.mark.parametrize(("source", "expected"), CASES)
def test_list_and_set_functions_give_what_cel_go_gives(source, expected):
    assert_gives(source, expected)
