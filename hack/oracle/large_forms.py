"""A seeded generator of queries over 1,000 descriptors: joins, reports and lookups.

Each is one loop with up to three tests in its body. Many use what cel-go hardly charges for,
because that is where its limit and ours can part.
"""

import random
import re

_TABLE = ", ".join(f"'part-{number}': 'team-{number}'" for number in range(1, 200))
_CODES = ", ".join(f"{number}: 'n{number}'" for number in range(200))
_WORDS = ", ".join(f"'word-{number}'" for number in range(300))

# Bound around the loop if it mentions them. Each may use those above it.
_SHARED = {
    "full": "components.map(d, d.component).filter(c, c.resources != null)",
    "all": "dyn(full.map(c, c.resources).flatten())",
    "charts": "dyn(all.slice(0, 400).filter(r, r.type == 'helmChart'))",
    "blobs": "dyn(all.slice(9000, 9200).filter(r, r.type == 'blob'))",
    "some": "dyn(components.slice(300, 500))",
    "names": "dyn(components.map(d, d.component.name))",
    "versions": "dyn(components.map(d, d.component.version))",
    "numbers": "dyn(lists.range(1000).map(n, n * 3))",
    "pairs": "dyn(charts.map(r, [r.name, r.version]))",
    "text": "dyn(names.join(','))",
}

_OF_A_RESOURCE = (
    "r in charts",
    "r in charts + blobs",
    "r in full[0].resources",
    "r == all[7]",
    "r.access != charts[0].access",
    "[r.name, r.version] in pairs",
    "r.name in names + ['part-3']",
    "r.version in versions",
    "size(r.version) in numbers",
    "double(size(r.name)) in numbers",
    "size(r.name) < math.greatest(numbers)",
    "r.version == versions.sort()[0]",
    "r.version in versions.distinct()",
    "size(all + [r]) > 17000",
    "'%s'.format([r.access]).size() > 70",
    "'%s/%s:%d'.format([r.name, r.version, size(r)]) != ''",
    "r.?digest.value.orValue(r.?access.imageReference.orValue('')) != ''",
    "r.absent == 1 || r.extraIdentity.os == 'linux' || true",
    "has(r.labels) && r.labels.exists(l, l.name == 'tier' && l.value == 'gold')",
    "r.exists(key, key == 'digest')",
    "r.version.matches('^1[.][0-5][.]')",
    "r.version.split('.').map(part, int(part))[1] > 5",
    "r.name + r.version + r.type + r.access.type == r.relation",
    f"{{'part-0': r.type, {_TABLE}}}[r.name] == 'team-7'",
    f"{{{_CODES}}}[size(r.name)] == 'n6'",
    f"[r.name, {_WORDS}][0] == 'part-1'",
    "true && " * 30 + "has(r.digest)",
)
_OF_A_COMPONENT = (
    "d in some",
    "d in components.reverse()",
    "d == components[500]",
    "d.component.resources == full[1].resources",
    "d.component.name in (names + versions).slice(500, 1500)",
    "(all + [d]).last().value() == d",
    "cel.bind(more, all + [d], size(more) > size(all))",
    "(names + [d.component.version]).exists(name, name.endsWith('-2'))",
    "d.component.resources != null && d.component.resources.exists(r, r in charts)",
    "d.component.resources != null && sets.intersects(d.component.resources, blobs.slice(0, 5))",
    "'%s'.format([d]).size() > 5000",
    "size(text + d.component.name) % 2 == 0",
    "d.component.version == versions.sort().last().value()",
    "timestamp(d.component.creationTime).getMonth('Europe/Berlin') > 5",
)
_OF_A_PAIR = (
    "a == b",
    "a.meta == b.meta",
    "a.component.version < b.component.version",
    "a.component.sources == b.component.sources",
    "b.component.name.startsWith(a.component.name)",
    "b.component.name in names",
    "timestamp(a.component.creationTime) < timestamp(b.component.creationTime)",
)
_LOOPS = (
    "{items}.filter({item}, {test}).size()",
    "{items}.map({item}, {test})",
    "{items}.exists_one({item}, {test})",
    "{items}.all({item}, {test} || true)",
)


def generate(seed: int, count: int) -> list[str]:
    rng = random.Random(seed)
    return [_with_shared(_query(rng)) for _ in range(count)]


def _query(rng: random.Random) -> str:
    items, item, tests = rng.choice(
        [
            ("all", "r", _OF_A_RESOURCE),
            ("all.slice(0, 9000)", "r", _OF_A_RESOURCE),
            ("components", "d", _OF_A_COMPONENT),
            ("components", "b", _OF_A_PAIR),
        ]
    )
    terms = [f"{rng.choice(('', '!'))}({test})" for test in rng.sample(tests, rng.randint(1, 3))]
    test = rng.choice((" && ", " || ")).join(terms)
    loop = rng.choice(_LOOPS).format(items=items, item=item, test=test)
    if tests is _OF_A_PAIR:
        return f"components.slice(0, {rng.randrange(10, 90) // len(terms)}).map(a, {loop})"
    return loop


def _with_shared(query: str) -> str:
    for name, definition in reversed(_SHARED.items()):
        if re.search(rf"(?<![.\w']){name}\b", query):
            query = f"cel.bind({name}, {definition}, {query})"
    return query
