"""Queries over 1,000 descriptors of 20 resources, each with what it costs in cel-go.

All are within half of cel-go's limit, so all but the exceptions must finish here. The oracle checks
the figures, and the tests run the queries without Go.
"""

_FULL = "components.map(d, d.component).filter(c, c.resources != null)"
_NAMES = "components.map(d, d.component.name)"
_RESOURCES = f"{_FULL}.map(c, c.resources).flatten()"
_ALL = f"cel.bind(all, dyn({_RESOURCES}), %s)"
_CHARTS = "dyn(all.slice(0, 800).filter(r, r.type == 'helmChart'))"
_WORDS = ", ".join(f"'w{number}'" for number in range(1000))
_TABLE = ", ".join(f"{number}: 'w{number}'" for number in range(300))

LARGE_QUERIES = {
    "components": 1,
    "components.map(d, {'name': d.component.name, 'resources': has(d.component.resources)"
    " && d.component.resources != null ? size(d.component.resources) : 0})": 55_444,
    f"{_FULL}.map(c, c.resources.filter(r, r.type == 'helmChart')"
    ".map(r, {'component': c.name, 'image': r.access.imageReference})).flatten()": 368_825,
    f"{_RESOURCES}.map(r, r.?access.?imageReference.orValue(''))": 294_190,
    f"{_RESOURCES}.filter(r, r.digest.value != '' && false)": 83_980,
    f"{_RESOURCES}.filter(r, r.absent == 1 || r.gone == 2 || r.lost == 3 || true).size()": 418_601,
    f"{_RESOURCES}.filter(r, has(r.digest) && r.digest.value.matches('^[a-f0-9]{{64}}$'))": 452_920,
    f"{_RESOURCES}.map(r, r.name + r.version + r.type + r.relation).size()": 435_761,
    f"{_RESOURCES}.slice(0, 15000).map(r, '%s:%s'.format([r.name, r.version])).size()": 461_092,
    f"{_RESOURCES}.map(r, r.name).sort().size()": 281_322,
    f"{_RESOURCES}.sortBy(r, r.version).size()": 281_334,
    f"{_RESOURCES}.slice(0, 10000).filter(r, r.exists(key, key == 'absent')).size()": 443_092,
    f"{_RESOURCES}.slice(0, 15000)"
    ".filter(r, r.type in ['ociImage', 'helmChart', 'x']).size()": 427_342,
    f"{_RESOURCES}.slice(0, 400).distinct().size()": 361_492,
    f"cel.bind(names, {_NAMES}, names.slice(0, 400).filter(name, name in names))": 421_445,
    f"cel.bind(names, dyn({_NAMES}), names.filter(name, name in names))": 31_035,
    f"cel.bind(all, dyn({_RESOURCES}), all.slice(0, 2000).filter(r, r in all).size())": 75_104,
    f"cel.bind(all, dyn({_RESOURCES}.map(r, r.name)), components.filter(d,"
    " d.component.name in all || 'part-19' in all).size())": 301_344,
    f"sets.contains({_NAMES}, {_NAMES}.slice(0, 400))": 430_436,
    "sets.intersects(components.slice(0, 500), components.slice(500, 1000))": 251_025,
    "components.filter(d, d in components).size()": 16_013,
    "components.slice(0, 40).filter(a, components.exists(b, a != b && a.meta != b.meta))": 479_943,
    "components.all(d, d == d) && components == components": 6_104,
    "components.slice(0, 40).map(a, components.filter(b,"
    " a.component.version == b.component.version).size())": 321_064,
    "components.map(d, (components + [d]).size())": 26_012,
    "components.filter(d, timestamp(d.component.creationTime) + duration('24h')"
    " > timestamp('2025-06-01T00:00:00Z')).size()": 15_566,
    f"{_NAMES}.join(',').split(',').map(name, name.upperAscii().replace('.', '-'))": 102_794,
    "lists.range(300).all(a, lists.range(200).all(b, a + b >= 0))": 484_812,
    f"'%s'.format([{_RESOURCES}]).size()": 41_081,
    "'%s \N{EN DASH} all'.format([components]).size()": 13,
    "components.map(d, base64.encode(bytes('%s'.format([d]))).size())": 461_844,
    _ALL % f"cel.bind(charts, {_CHARTS}, all.filter(r, !(r in charts)).size())": 336_047,
    _ALL % f"cel.bind(charts, {_CHARTS}, all.filter(r, r in charts + charts).size())": 135_327,
    _ALL % "cel.bind(odd, dyn(lists.range(500).map(n, 2 * n + 1)),"
    " all.filter(r, size(r.version) in odd).size())": 246_466,
    "cel.bind(some, dyn(components.slice(0, 500)),"
    " components.filter(d, !(d in some)).size())": 11_036,
    f"cel.bind(names, {_NAMES},"
    " components.map(d, (names + [d.component.version]).sort()[0]))": 45_034,
    "components.slice(0, 150).map(a, components.filter(b, a == b).size())": 455_873,
    _ALL % "components.map(d, (all + [d]).size())": 67_092,
    _ALL % "components.filter(d, (all + [d]).last().value() == d).size()": 71_093,
    _ALL % "all.filter(r, size(all + [r]) == 0).size()": 298_493,
    _ALL % "cel.bind(sizes, components.map(d, size(d.component.name)),"
    " all.filter(r, size(r.name) < math.least(sizes)).size())": 383_155,
    _ALL % f"cel.bind(names, dyn({_NAMES}),"
    " all.slice(0, 2000).filter(r, r.name == names.sort()[0]).size())": 72_127,
    f"components.filter(d, {'true && ' * 4100}has(d.meta)).size()": 15_013,
    _ALL % f"all.filter(r, [r.name, {_WORDS}][0] == 'part-1').size()": 309_647,
    _ALL % f"all.slice(0, 10000).filter(r, {{{_TABLE}}}[size(r.name)] == 'w6').size()": 476_104,
    _ALL % f"all.filter(r, [?r.?digest, {_WORDS}][0] == 'w0').size()": 401_453,
    _ALL % "all.slice(0, 9000)"
    f".filter(r, {{size(r.name): '', {_TABLE}}}[6] == 'w6').size()": 491_104,
    _ALL % "all.filter(r, size(has(r.digest) ? all + [r] : all) == 0).size()": 221_273,
    _ALL % "all.filter(r, (all + [r])[0] == r).size()": 332_826,
    _ALL % "all.filter(r, (all + [r]).last().value() != r).size()": 332_813,
    _ALL % "components.filter(d, d in dyn(all + [d.component])).size()": 58_093,
    "components.map(a, (components + components).exists_one(b, false))": 17_012,
    "components.slice(0, 80).map(a, components.filter(b,"
    " timestamp(a.component.creationTime).getHours('UTC') == 1).size())": 482_103,
    "cel.bind(times, components.map(d, d.component.creationTime), times.slice(0, 80).map(a,"
    " times.exists_one(b, timestamp(b).getMonth('Europe/Berlin') == 12)))": 336_325,
    "cel.bind(times, components.map(d, timestamp(d.component.creationTime)),"
    " times.slice(0, 70).map(a, times.exists_one(b, string(a) < string(b) && false)))": 437_165,
}

# The exceptions that docs/ask/cel.md lists: cheap in cel-go's units, and too much work here.
EXCEPTIONS = {
    _ALL % "components.map(d, all + [d]).size()": 66_093,
    _ALL % "all.slice(0, 9000).filter(r, cel.bind(more, all + [r], more[0] == r)).size()": 293_117,
    _ALL % "components.filter(d, cel.bind(more, dyn(all + [d.meta]), d in more)).size()": 69_093,
    "[1, 2, 3].map(n, '%s'.format([components]).size())": 96,
    "cel.bind(copy, components.map(d, {'meta': d.meta, 'component': d.component}),"
    " components.slice(0, 300).all(d, copy == components))": 77_835,
    "cel.bind(ds, components.map(d, '8760h0m0s'), ds.slice(0, 120)"
    ".map(a, ds.exists_one(b, duration(b) < duration('9h'))).size())": 493_966,
    "cel.bind(vs, components.map(d, d.component.version),"
    " vs.slice(0, 230).map(a, vs.exists_one(b, b.matches('^2'))).size())": 478_726,
    "components.slice(0, 240).map(a, components.exists_one(b, b.x && false)).size()": 483_864,
    _ALL % "all.filter(r, timestamp(0).getHours(r.name) > 0 || true).size()": 349_973,
}
