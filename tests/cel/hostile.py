"""Expressions written to burn time or memory. Each must end in an error of the stated kind."""

from discovery_controller.cel import CompileError, CostError, EvaluationError, TimeLimitError


def doubled(seed, times):
    return f"[{seed}]" + ".map(s, s + s)" * times + "[0]"


def rounds(body, count=900):
    """`body` in two loops: 810,000 times, if nothing stops it."""
    return f"cel.bind(r, lists.range({count}), r.all(i, r.all(j, dyn({body}) != null)))"


def over(value, body):
    return f"cel.bind(v, {value}, {rounds(body)})"


def nested_binds(wrap, levels=100, binds=100):
    """A value that is nested far deeper than the expression."""
    steps = "".join(f".map(a, {wrap[0] * levels}a{wrap[1] * levels})" for _ in range(binds))
    return f"[1]{steps}"


MEGABYTE = doubled("'a'", 20)
WIDE = doubled("'😀'", 20)
TREE = "[1]" + ".map(a, [a, a])" * 40
MAP_TREE = "[1]" + ".map(a, {'l': a, 'r': a})" * 40
NUMBERS = "lists.range(100000)"
# Text without a period, so that a regular expression's automaton keeps meeting new states.
NOISE = "lists.range(20000).map(i, (i * i * 7919 + i / 3) % 10007 % 2 == 0 ? 'a' : 'b').join()"
# Values that lie all over the heap, so that copying a list of them misses the processor's caches.
SCATTERED = "lists.range(60000).map(i, string(i * 7919 % 60013)).sort()"
CONSTANTS = ", ".join(["1"] * 5000)
FIELDS = ", ".join(f"'k{number * 7919 % 10007}': 1" for number in range(5000))
INT_KEYS = ", ".join(f"{number * 7919 % 10007}: 1" for number in range(3000))
TIME_KEYS = ", ".join(f"timestamp({number * 7919 % 10007}): 1" for number in range(3000))

NAMED = {
    "cubic comprehension": (
        "cel.bind(r, lists.range(200), r.map(a, r.map(b, r.map(c, a + b + c))))",
        CostError,
    ),
    "doubling string": (doubled("'ab'", 40), CostError),
    "doubling tree": (TREE, CostError),
    "two such trees compared": (f"{TREE} == {TREE}", CostError),
    "regex with a huge program": ("'a'.matches('((a{100}){100}){100}')", EvaluationError),
    "regex over a huge text": (f"{MEGABYTE}.matches('(a?){{1000}}a{{1000}}b')", CostError),
    "250 parentheses": ("(" * 250 + "true" + ")" * 250, CompileError),
    "250 operators": ("1" + " + 1" * 250, CompileError),
    "100,001 characters": ("true" + " " * 99_997, CompileError),
}

FURTHER = {
    "doubling list": (doubled("[1]", 40), CostError),
    "doubling bytes": (doubled("b'a'", 40), CostError),
    "doubling wide string": (doubled("'😀'", 40), CostError),
    "one wide character": (over(MEGABYTE, "r.map(k, v + '😀')"), CostError),
    "squaring by replace": (f"cel.bind(s, {MEGABYTE}, s.replace('a', s))", CostError),
    "squaring by empty replace": (f"cel.bind(s, {MEGABYTE}, s.replace('', s))", CostError),
    "squaring by join": (f"{NUMBERS}.map(i, '').join({MEGABYTE})", CostError),
    "join of one string": (f"cel.bind(s, {MEGABYTE}, {NUMBERS}.map(i, s).join())", CostError),
    "split to characters": (doubled("'😀'", 21) + ".split('')", CostError),
    "format of a tree": (f"'%s'.format([{TREE}])", CostError),
    "format to hex": ("['a']" + ".map(s, '%x'.format([s]))" * 40, CostError),
    "format precision": ("dyn('%.999999999f').format([1.0])", EvaluationError),
    "format of big doubles": (rounds("'%.100f'.format([1e308])"), CostError),
    "format of percent signs": (doubled("'%%'", 21) + ".format([])", CostError),
    "quote": ("['\"']" + ".map(s, strings.quote(s))" * 40, CostError),
    "base64": ("['a']" + ".map(s, base64.encode(bytes(s)))" * 100, CostError),
    "huge range": ("lists.range(9223372036854775807)", CostError),
    "many small lists": (f"{NUMBERS}.map(i, [[[[[[i]]]]]])", CostError),
    "many small maps": (f"{NUMBERS}.map(i, {{'a': {{'a': {{i: i}}}}}})", CostError),
    "flatten a tree": (f"{TREE}.flatten(40)", CostError),
    "compare map trees": (f"{MAP_TREE} == {MAP_TREE}", CostError),
    "tree in list": (f"{TREE} in [{TREE}]", CostError),
    "distinct trees": (f"[{TREE}, {TREE}].distinct()", CostError),
    "distinct NaNs": ("lists.range(20000).map(i, 0.0 / 0.0).distinct()", CostError),
    "sets of trees": (f"sets.contains([{TREE}], [{TREE}])", CostError),
    "sets again and again": (over(NUMBERS, "sets.intersects(v, [-1])"), CostError),
    "sort again and again": (over(f"{NUMBERS}.map(i, i * 7919 % 10007)", "v.sort()"), CostError),
    "sort long strings": (
        f"cel.bind(s, {MEGABYTE}, cel.bind(t, s + 'b', "
        f"{NUMBERS}.map(i, i % 3 > 0 ? s : t).sort()))",
        CostError,
    ),
    "search a list": (over(NUMBERS, "-1 in v"), CostError),
    "index one list after another": (
        over(f"{NUMBERS}.map(i, '')", "cel.bind(w, v + [], r.all(k, !('a' in w)))"),
        CostError,
    ),
    "sort one list after another": (
        over(f"{NUMBERS}.map(i, i * 7919 % 10007)", "(v + [j]).sort()"),
        CostError,
    ),
    "sort scattered strings": (
        over(f"{SCATTERED}.sortBy(s, s.reverse())", "(v + ['']).sort()"),
        CostError,
    ),
    "order string keys": (over(f"{{{FIELDS}}}", "v.exists(k, true)"), CostError),
    "order int keys": (over(f"{{{INT_KEYS}}}", "v.exists(k, true)"), CostError),
    "order time keys": (over(f"{{{TIME_KEYS}}}", "v.exists(k, true)"), CostError),
    "format of time keys": (over(f"{{{TIME_KEYS}}}", "'%s'.format([v])"), CostError),
    "search one list after another": (
        over(NUMBERS, "cel.bind(w, v + [j], -1.0 in dyn(w))"),
        CostError,
    ),
    "pick from many parts": (over("[1, 2]", f"({' + '.join('v' * 200)})[399]"), CostError),
    "search many parts": (over("[1, 2]", "-1 in " + " + ".join("v" * 200)), CostError),
    "greatest of one list after another": (over(NUMBERS, "math.greatest(v + [j])"), CostError),
    "keep indexes of numbers": (
        over(NUMBERS, "r.map(k, v + [k]).map(w, r.all(n, !(-1 in w)))"),
        CostError,
    ),
    "keep many small indexes": (
        over(
            "lists.range(8).map(n, [n])",
            "r.map(k, v + [[k]]).map(w, v.all(n, !([-1] in w)))",
        ),
        CostError,
    ),
    "index a list of trees": (
        over(f"lists.range(9).map(n, [n, {TREE}])", f"[0, {TREE}] in v"),
        CostError,
    ),
    "index NaNs": (over(f"{NUMBERS}.map(i, 0.0 / 0.0)", "v[0] in v"), CostError),
    "compare a tree with itself": (f"cel.bind(t, {MAP_TREE}, t == t)", CostError),
    "compare lists of empty maps": (
        over(f"[{NUMBERS}.map(i, {{}}), {NUMBERS}.map(i, {{}})]", "v[0] == v[1]"),
        CostError,
    ),
    "compare ints with doubles": (
        over(f"[{NUMBERS}, {NUMBERS}.map(i, double(i))]", "v[0] == v[1]"),
        CostError,
    ),
    "drop copies of a list": (over(SCATTERED, "v + ['']"), CostError),
    "drop reversed lists": (over(SCATTERED, "v.reverse()"), CostError),
    "drop flattened lists": (over(SCATTERED, "[v, v].flatten()"), CostError),
    "drop copies of a huge list": (over(doubled("[1]", 21), "v + [j]"), CostError),
    "drop copies of a huge string": (over(doubled("'a'", 24), "v + 'b' in ['a']"), CostError),
    "drop copies of a wide string": (over(WIDE, "bytes(v + string(j))"), CostError),
    "drop encoded strings": (over(MEGABYTE, "base64.encode(bytes(v))"), CostError),
    "drop hexadecimal strings": (over(MEGABYTE, "'%X'.format([v])"), CostError),
    "keep copies of a list": (f"cel.bind(v, {NUMBERS}, v.map(i, v + [i]).size())", CostError),
    "keep small copies": (
        f"cel.bind(v, lists.range(62), {NUMBERS}.map(i, [v + v, v + [], v + []]).size())",
        CostError,
    ),
    "keep short strings": (
        f"cel.bind(s, {doubled(repr('a'), 7)}, {NUMBERS}.map(i, [s + s, s + s, s + s]).size())",
        CostError,
    ),
    "drop copies close to the limit": (
        "cel.bind(v, lists.range(64), cel.bind(kept, lists.range(47000).map(i, v + v.slice(0, 0)),"
        " kept.all(i, kept.all(j, v + v != []))))",
        CostError,
    ),
    "keep lists of constants": (f"{NUMBERS}.map(i, [i, {CONSTANTS}]).size()", CostError),
    "keep maps of constants": (f"{NUMBERS}.map(i, {{'i': i, {FIELDS}}}).size()", CostError),
    "drop maps of constants": (rounds(f"{{'j': j, {FIELDS}}}"), CostError),
    "keep lists with optional items": (
        f"{NUMBERS}.map(i, [?optional.of(i), {CONSTANTS}]).size()",
        CostError,
    ),
    "keep maps with computed keys": (f"{NUMBERS}.map(i, {{i: i, {INT_KEYS}}}).size()", CostError),
    "drop maps that repeat their keys": (
        rounds(f"{{{INT_KEYS}, j: j, {INT_KEYS}}}"),
        CostError,
    ),
    "unused variables": (rounds("cel.bind(a, 1, " * 200 + "1" + ")" * 200), CostError),
    "long chain of defaults": (
        over("optional.of(1)", "v" + ".or(v)" * 200),
        CostError,
    ),
    "long chain of variables": (over("true", "v" + "&&v" * 2000), CostError),
    "format of a map tree": (f"'%s'.format([{MAP_TREE}])", CostError),
    "format of one string many times": (
        f"cel.bind(s, {doubled(repr('a'), 7)}, '%s'.format([['😀', {NUMBERS}.map(i, [s, s])]]))",
        CostError,
    ),
    "format of a deep wide string": (
        over(f"[{WIDE}]" + ".map(a, [[[[a]]]])" * 40, "'%s'.format([v])"),
        CostError,
    ),
    "format of many doubles": (over(f"{NUMBERS}.map(i, 1e308)", "'%s'.format([v])"), CostError),
    "format of many times": (
        over(f"{NUMBERS}.map(i, timestamp('2020-01-01T00:00:00.5Z'))", "'%s'.format([v])"),
        CostError,
    ),
    "format of keys in keys": (
        f"'%s'.format([[{WIDE}]" + ".map(a, dyn({a: 1}))" * 100 + "])",
        CostError,
    ),
    "huge bytes as a result": (
        f"cel.bind(b, {doubled('b' + repr('aaaa'), 22)}, b + b)",
        CostError,
    ),
    "compare long strings": (over(f"[{MEGABYTE}, {MEGABYTE}]", "v[0] == v[1]"), CostError),
    "long map keys": (over(f"[{{{MEGABYTE}: 1}}, {MEGABYTE}]", "v[0][v[1]]"), CostError),
    "backward search": (f"{MEGABYTE}.lastIndexOf('ab' + {doubled(repr('a'), 18)})", CostError),
    "trim": (over(doubled("'\\u200a'", 18), "v.trim()"), CostError),
    "case": (over(WIDE, "v.upperAscii()"), CostError),
    "long number": (over(doubled("'0'", 20), "double(v) + double(int(v))"), CostError),
    "long duration": ("duration(" + doubled("'1s'", 21) + ")", CostError),
    "durations of many terms": (over(repr("1s" * 20), "duration(v)"), CostError),
    "unknown zones": (
        rounds("timestamp(0).getHours('X/' + string(i * 900 + j)) > 0 || true"),
        CostError,
    ),
    "printing timestamps": (rounds("string(timestamp('2020-01-01T00:00:00+01:00'))"), CostError),
    "absorbed errors": (rounds("size(dyn(null)) > 0 || dyn({}).a || 1 / 0 > 0 || true"), CostError),
    "long chain of constants": (rounds("true" + "&&true" * 2000), CostError),
    "regex that defeats its automaton": (over(NOISE, "v.matches('a[ab]{500}c')"), TimeLimitError),
    "new regex each time": (
        rounds("'a'.matches('\\\\pL{20}' + string(i * 900 + j))"),
        TimeLimitError,
    ),
    "regex of many repeats": ("'a'.matches(" + doubled("'a{0,1000}'", 12) + ")", CostError),
    "regex of optional parts": ("'a'.matches('" + "a{0,1000}" * 190 + "')", CostError),
    "regex of copied optional parts": ("'a'.matches('(" + "a?" * 5000 + "){40}')", CostError),
    "regex of many classes": ("'a'.matches('(?i)' + " + doubled("r'\\PL'", 13) + ")", CostError),
    "regex of a megabyte": (f"'a'.matches({MEGABYTE})", CostError),
    "deep result": (nested_binds("[]", binds=5), EvaluationError),
    "deep comparison": (f"cel.bind(d, {nested_binds('[]', binds=30)}, d == d)", CostError),
    "deep optionals": (
        f"cel.bind(d, {nested_binds(('[optional.of(', ')]'), 40, 30)}, d == d)",
        CostError,
    ),
    "deep lazy variables": (
        "cel.bind(a, 1, " + f"cel.bind(a, {'dyn(' * 100}a{')' * 100}, " * 20 + "a" + ")" * 21,
        CostError,
    ),
    "doubling types": ("[1]" + ".map(a, {a: a})" * 200, CompileError),
    "unclosed string of escapes": ("'" + "\\n" * 49_000, CompileError),
    "unclosed long strings": ("r''' " + "''" * 40_000 + "x'", CompileError),
    "50,000 brackets": ("[" * 50_000 + "]" * 50_000, CompileError),
    "99,000 digits": ("1" * 99_000, CompileError),
}
