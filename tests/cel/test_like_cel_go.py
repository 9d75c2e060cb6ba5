"""Corners where the obvious answer is not cel-go's. Each expected outcome is cel-go 0.28's."""

import pytest

from tests.cel.running import assert_gives

FOUND_BY_THE_ORACLE = [
    # A constant that can be no index is refused at once, a computed one when it is used.
    ("labels[b'a']", "refused"),
    ("labels[int]", "refused"),
    ("labels[?null]", "refused"),
    ("labels[labels.none]", "error"),
    # Optionals do not stay nested in a variable, a branch or optMap.
    ("labels.?tier.optMap(t, identity[?'os'])", "optional.of('linux')"),
    ("labels.?tier.optMap(t, t.?digest)", "optional.of(null)"),
    ("[optional.of(optional.of(1))].map(x, x)", "[optional.of(1)]"),
    ("true ? optional.of(int) : optional.none()", "optional.of('int')"),
    # Overloads for two numbers of one type come before the mixed ones.
    ("has(math.least(uint('inf'), {}[-1.5]).tier.os)", "refused"),
    # The whole seconds between two times overflow before their fractions are subtracted.
    (
        "cel.bind(t, timestamp('2024-02-29T23:59:59.5Z'), "
        "duration('9223372036854775807ns') + t - t)",
        "error",
    ),
    # sortBy computes the keys of a map before it refuses it.
    ("labels.owner.sortBy(k, k.version)", "missing"),
    ("labels.owner.sortBy(k, k)", "error"),
    # Nearly anything can be a key.
    ("size({labels.tags: 1, labels.owner: 2, int: 3, duration('1s'): 4, null: 5})", "5"),
    ("duration('1s') in {duration('1s'): 1}", "true"),
    ("{labels.tags: 1}.absent", "missing"),
    # The first overload that fits decides an open type, and later uses may widen it.
    ("timestamp(labels.tier + labels.mixed.slice(0, 3)[0])", "refused"),
    ("labels.count % (labels.count - [][2])", "refused"),
    ("labels.ports.distinct().map(p, string(p))", "error"),
    ("labels.ports.distinct().map(p, string(dyn(p)))", "['443', '80']"),
    ("int(labels.mixed.first().orValue(''))", "error"),
    ("labels.ports.distinct().all(p, '%e %e'.format([math.least(p, 3.0), p]) == p.x)", "missing"),
    ("labels.ports.distinct().exists(p, p && has(p.x))", "false"),
    # Ordering across number types passes the check from the first macro on.
    ("1 < 2.5", "refused"),
    ("1 < 2.5 && [1].all(x, true)", "refused"),
    ("[1].all(x, x < 2.5)", "true"),
    ("[1].all(x, true) && 1u > 3", "false"),
    ("---9223372036854775808", "refused"),
    ("!-labels.count", "refused"),
    ("-dyn(duration('90m'))", "duration('-90m')"),
    ("!(" * 200 + "true" + ")" * 200, "true"),
    ("'a'.matches(r'^[\\pL\\pN]{1,253}$')", "true"),
]

MISSING_OR_NOT = [
    ("labels.absent", "missing"),
    ("labels.tags[3]", "missing"),
    ("labels.tags[-1]", "missing"),
    ("labels.none.x", "missing"),
    ("labels.tier[0]", "missing"),
    ("has(labels.absent.x)", "missing"),
    ("!(size([labels.absent]) > 0)", "missing"),
    ("labels.absent.sort()", "missing"),
    ("has(labels.none.x) || labels.tier.?x.hasValue()", "false"),
    ("labels.?none.orValue(1)", "null"),
    ("labels.tags.x", "error"),
    ("has(labels.tags.x)", "error"),
    ("labels.tags[0.5]", "error"),
    ("size(labels.none)", "error"),
    ("'a' in labels.none", "error"),
    ("labels.none.all(x, true)", "error"),
    ("'a'.substring(2)", "error"),
    ("labels.?absent.value()", "error"),
    # Of two errors the left wins, except in the conditions of filter, exists_one and map.
    ("labels.absent || 1 / 0 > 0", "missing"),
    ("1 / 0 > 0 && labels.absent", "error"),
    ("labels.absent || true", "true"),
    ("[{}, {'a': 0}].exists(x, 1 / x.a > 0)", "missing"),
    ("[{}, {'a': 0}].map(x, 1 / x.a)", "missing"),
    ("[{}, {'a': 0}].filter(x, 1 / x.a > 0)", "error"),
    ("[{'a': 0}, {}].exists_one(x, 1 / x.a > 0)", "missing"),
    ("[{'a': 0}, {}].map(x, x.a == 0, 1 / x.a)", "missing"),
    ("cel.bind(x, labels.absent, 1)", "1"),
    ("cel.bind(x, labels.absent, (x || true) && x)", "missing"),
]

WHERE_PYTHON_DIFFERS = [
    ("dyn(true) == 1 || 1 in dyn([true]) || 1 in dyn({true: 0})", "false"),
    ("size({true: 0, 1: 0, 1u: 0})", "3"),
    ("dyn(9007199254740993) == 9007199254740992.0", "true"),
    ("cel.bind(a, [0.0 / 0.0], a == a)", "false"),
    ("cel.bind(m, {'a': 0.0 / 0.0}, m in lists.range(20).map(i, m))", "false"),
    ("[-7 / 2, -7 % 2, 7 % -2]", "[-3, -1, 1]"),
    ("[math.round(2.5), math.round(-0.4), math.round(0.49999999999999994)]", "[3.0, -0.0, 0.0]"),
    ("[string(1e6), string(100000.0), string(1e-5)]", "['1e+06', '100000', '1e-05']"),
    ("int(' 1')", "error"),
    ("int('1_000')", "error"),
    ("int('١')", "error"),
    ("double('0x1.8p1')", "3.0"),
    ("double('1e999')", "error"),
    ("'\\u00a0x\\x1f'.trim()", "'x\\x1f'"),
    ("'Éa'.lowerAscii() + 'éa'.upperAscii()", "'ÉaéA'"),
    ("'a\\n'.matches('^a$')", "false"),
    ("'abc'.split('', 2)", "['a', 'bc']"),
    ("string(timestamp('2024-02-29T23:59:59.50+05:30'))", "'2024-02-29T23:59:59.5+05:30'"),
    ("timestamp('0001-01-01T00:00:00Z').getFullYear('-01:00')", "0"),
    ("int(timestamp('0000-12-31T23:30:00-01:00'))", "-62135595000"),
    ("string(timestamp('2024-02-29T7:00:00,25Z'))", "'2024-02-29T07:00:00.25Z'"),
    ("timestamp('2024-02-29T24:00:00Z')", "error"),
    ("timestamp('9999-12-31T23:59:59Z').getFullYear('Asia/Tokyo')", "10000"),
    ("timestamp(0).getHours('../UTC')", "error"),
    ("duration('1d') > duration('1h') || true", "true"),
    ("labels.count + 1", "error"),
    ("labels.count == 3 && labels.count < 4u", "true"),
]

REFUSED_UNRUN = [
    (source, "refused")
    for source in (
        "false && absent",
        "1 == 1.0",
        "identity.name == 1",
        "identity.name == null",
        "true ? 1 : 'a'",
        "size(1)",
        "'a'.size(1)",
        "[1].all(x, x)",
        "'%d'.format(['a'])",
        "'%s'.format([1, 2])",
        "[1].all(i, v, v == 1)",
        "has(labels['a'])",
        "labels.true",
        "while",
    )
]

CASES = FOUND_BY_THE_ORACLE + MISSING_OR_NOT + WHERE_PYTHON_DIFFERS + REFUSED_UNRUN


@pytest.mark.parametrize(("source", "expected"), CASES, ids=lambda text: text[:60])
def test_the_outcome_is_cel_gos(source, expected):
    assert_gives(source, expected)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("'%s'.format([b'\\xff'])", "'\\ufffd'"),
        ("[int].map(t, t == int)", "[true]"),
        ("b'a' in {1: 1, 'a': 1}", "false"),
        ("true ? has(labels.?a.b) : false", "false"),
        ("math.least(dyn([2, 1]).distinct())", "1"),
        ("[[1]].map(k, size({k: 1, k: 2}))", "[2]"),
        ("cel.bind(a, [], [a + [1], a + [2]])", "[[1], [2]]"),
        ("optional.of([optional.of(1)] + [optional.of(2)])[0]", "optional.of(optional.of(1))"),
        ("timestamp(0).getHours('./UTC')", "error"),
    ],
)
def test_the_documented_differences_from_cel_go_hold(source, expected):
    assert_gives(source, expected)
