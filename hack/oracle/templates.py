"""What generated expressions are made of.

`$kind` is an expression of that kind. `@` is a new variable; in `$kind:other` it is in scope and
holds the kind `other`.

`has` of an optional never stands bare: as an index or a branch of `?:`, cel-go lets the optional
that it uses internally leak out.
"""

LEAVES = {
    "bool": "true; false; labels.stable",
    "int": "0; 1; 2; 3; -1; 7; 64; 0x1F; 1000000; 9223372036854775807; -9223372036854775808",
    "small": "0; 1; 2; 3; 5; -1",
    "uint": "0u; 1u; 2u; 3U; 0xFFu; 9223372036854775808u; 18446744073709551615u",
    "double": """0.0; -0.0; 1.0; 2.0; 2.5; -1.5; .5; 3e0; 1e-7; 123456789.0; 1e21; 1e308; 0.1;
        9007199254740993.0; 9223372036854775808.0; labels.count; labels.ratio; labels.owner.size""",
    "string": r"""''; 'a'; "b"; 'gold'; 'name'; 'tier'; 'linux'; '-'; '/'; '.'; 'part-0'; ' a b\t';
        'ociImage'; 'é😀z'; 'A\u00c9\x41\101'; r'\d'; '''it's'''; '\u00a0x\x1f'; '12'; '-3'; '1.5';
        identity.name; identity['os']; identity.empty; labels.tier; labels.`acme.test/zone`;
        labels.owner.team; resource.name; resource.access.imageReference; component.version""",
    "bytes": r"b''; b'a'; b'\xff\x00'; b'é'; B'gold'; br'\x'",
    "strings": "['a', 'b']; ['b', 'a', 'b',]; ['']; labels.tags; resource.labels[1].value.tags",
    "ints": "[1, 2, 3]; [3, 1, 1]; [0]",
    "list": "[]; labels.mixed; labels.ports; component.repositoryContexts; [1, 1u, 1.0, true]",
    "records": """component.resources; resource.labels; component.componentReferences; components;
        component.sources; components[1].component.sources""",
    "map": "{}; identity; labels; labels.owner; resource; resource.access; component",
    "optional": "optional.none(); labels.?tier; labels.?absent; labels.?none; identity[?'os']",
    "timestamp": """timestamp(component.creationTime); timestamp('2024-02-29T23:59:59.5+05:30');
        timestamp('0001-01-01T00:00:00Z'); timestamp('9999-12-31T23:59:59.999999999Z');
        timestamp('2021-03-14T07:00:00Z'); timestamp('1969-12-31T23:59:59.25Z'); timestamp(0)""",
    "duration": """duration('0s'); duration('1h30m'); duration('-1.5s'); duration('999us');
        duration('2562047h'); duration('1ns'); duration('36h0.001s')""",
    "type": """int; uint; double; string; bytes; bool; list; map; null_type; type; optional_type;
        google.protobuf.Timestamp""",
    "zone": """'UTC'; ''; 'Europe/Berlin'; 'America/New_York'; 'Asia/Kathmandu'; '+02:00'; '-09:30';
        '2:5'; 'Nowhere'; '../UTC'; '1:x'""",
    "pattern": r"""'^part-[0-9]+$'; 'a|b'; ''; '(?i)GOLD'; r'\d+\.\d+'; r'^\pL+$'; '^.{3}$'; '(';
        'a{2,1}'; r'\bacme\b'; '[[:alpha:]]'; r'(a)\1'; '(?P<n>a)'; '(?=a)'; r'\z'; '(?s).'""",
    "field": """name; version; type; access; labels; value; digest; extraIdentity; component; os;
        resources; sources; imageReference; tags; owner; none; absent; tier; count; k; size""",
    "gap": """null; labels.none; labels.absent; component.sources; component.sources[0];
        resource.access.absent; identity.absent; labels.tags[9]; labels.tags[-1]; labels.tier.x;
        labels.none.x; labels.tags.x""",
}

FORMS = {
    "bool": """!$bool; $bool && $bool; $bool || $bool; $bool || $bool && $bool; !!$bool;
        $bool && $bool && $bool; $any == $any; $dyn == $any; $any != $dyn; $dyn < $dyn;
        $dyn >= $any; $int < $double; $uint > $int;
        $int < $int; $uint >= $uint; $double <= $double; $double > $dyn;
        $string < $string; $string == $string; $string != $string; $bytes > $bytes; $bool < $bool;
        $timestamp <= $timestamp; $duration > $duration; $list == $list; $map == $map;
        $optional == $optional; $type == $type; $dyn == null; $any != null; dyn($int) == $double;
        dyn($uint) < $int; dyn($double) >= $uint; $string in $strings; $any in $list; $any in $map;
        $string in $map; $dyn in $dyn; has($map.$field); has($dyn.$field);
        (has($optional.$field) == true);
        has($dyn.$field.$field); !has($dyn.?$field.$field); $string.contains($string);
        $string.startsWith($string); $string.endsWith($string); $string.matches($pattern);
        matches($string, $pattern); $optional.hasValue(); bool($string); bool($dyn);
        $records.exists(@, $bool:dyn); $records.all(@, $bool:dyn); $list.exists_one(@, $bool:dyn);
        $strings.exists(@, $bool:string); $ints.all(@, $bool:int); $map.exists(@, $bool:string);
        sets.contains($list, $list); sets.equivalent($strings, $strings);
        sets.intersects($list, $list); math.isNaN($double); math.isInf($double);
        math.isFinite($double); $any in dyn($list + $list); $dyn.exists_one(@, false);
        $any in ($bool ? $list + $list : $list)""",
    "int": """$int + $int; $int - $int; $int * $int; $int / $int; $int % $int; -$int; --$int;
        $int - $int * $int; size($string); size($list); size($dyn); $map.size(); $bytes.size();
        int($double); int($uint); int($string); int($timestamp); int($duration); int($dyn);
        int($number_text); $ints[$small]; $string.indexOf($string);
        $string.indexOf($string, $small); $string.lastIndexOf($string);
        $string.lastIndexOf($string, $small); math.abs($int); math.sign($int);
        math.greatest($int, $int); math.least($ints); math.bitAnd($int, $int); math.bitNot($int);
        math.bitOr($int, $int); math.bitXor($int, $int); math.bitShiftLeft($int, $int);
        math.bitShiftRight($int, $int); $timestamp.getFullYear($zone); $timestamp.getMonth();
        $timestamp.getDayOfYear($zone); $timestamp.getDayOfMonth(); $timestamp.getDate($zone);
        $timestamp.getDayOfWeek($zone); $timestamp.getHours(); $timestamp.getHours($zone);
        $timestamp.getMinutes($zone); $timestamp.getSeconds(); $timestamp.getMilliseconds();
        $duration.getHours(); $duration.getMinutes(); $duration.getSeconds();
        $duration.getMilliseconds()""",
    "uint": """$uint + $uint; $uint - $uint; $uint * $uint; $uint / $uint; $uint % $uint;
        uint($int); uint($double); uint($number_text); math.bitNot($uint); math.sign($uint);
        math.bitXor($uint, $uint); math.bitShiftLeft($uint, $int); math.abs($uint);
        math.bitShiftRight($uint, $small)""",
    "double": """$double + $double; $double - $double; $double * $double; $double / $double;
        -$double; double($int); double($uint); double($number_text); double($dyn);
        math.ceil($double); math.floor($double); math.round($double); math.trunc($double);
        math.abs($double); math.sign($double); math.sqrt($double); math.sqrt($int);
        math.least($double, $double)""",
    "string": """$string + $string; string($int); string($uint); string($double); string($bool);
        string($bytes); string($timestamp); string($duration); string($dyn); $strings[$small];
        $string.charAt($small); $string.lowerAscii(); $string.upperAscii(); $string.trim();
        $string.reverse(); $string.replace($string, $string); $string.substring($small);
        $string.replace($string, $string, $small); $string.substring($small, $small);
        $strings.join(); $list.join($string); strings.quote($string); base64.encode($bytes);
        '%s'.format([$any]); '%s-%d'.format([$string, $dyn]); '%.2f %e'.format([$double, $int]);
        '%x %o %b'.format([$dyn, $uint, $int]); '%X%%'.format([$string]); dyn('%s').format($list);
        $format_text.format([$dyn]); $optional.orValue($string)""",
    "bytes": """$bytes + $bytes; bytes($string); base64.decode($base64_text);
        base64.decode(base64.encode($bytes))""",
    "strings": """[$string, $string]; $strings + $strings; $string.split($string);
        $string.split($string, $small); $strings.sort(); $strings.distinct(); $strings.reverse();
        $records.map(@, $string:dyn); $strings.filter(@, $bool:string); $map.map(@, @);
        $strings.sortBy(@, $int:string)""",
    "ints": """[$int, $int]; lists.range($small); $ints.sort(); $ints.map(@, $int:int);
        $ints.map(@, $bool:int, $int:int); $ints.slice($small, $small); [$ints, $ints].flatten()""",
    "list": """$strings; $ints; $records; [$any]; [$any, $any]; [?$optional, $any]; $list + $list;
        $list.map(@, $any:dyn); $list.filter(@, $bool:dyn); $list.distinct(); $list.sort();
        $list.flatten(); $list.flatten($small); $list.slice($small, $small); $list.reverse();
        $records.map(@, $bool:dyn, $any:dyn); [$optional, $optional].unwrapOpt();
        optional.unwrap($list); [$timestamp, $timestamp].sort(); $dyn.flatten();
        $dyn.distinct(); $dyn.slice(0, 1); $list.filter(@, false); $map.map(@, false, $any:string);
        [$any, 1, 2, 3, 4, 5, 6, 7, 8, ?$optional, 9, 10, 11, 12, 13, 14, 15, 'a', $any]""",
    "records": """$records.filter(@, $bool:dyn); $records.sortBy(@, $string:dyn); [$map, $map];
        $records.map(@, $map:dyn); components.map(@, @.component)""",
    "map": """{'name': $any}; {'name': $string, 'k': $any}; {$string: $any, $string: $any};
        {$int: $any, $uint: $any}; {$bool: $any, 1: $any}; {?'name': $optional, 'k': $any};
        {'k': $any, ?'k': $optional}; $records[$small];
        {$string: $any, 'a': 1, 'b': 2, 'k': 3, 0: 4, 1: 5, 2: 6, 3: 7, true: 8, ?'k': $optional,
        $int: $any, 'a': 9, '': 10, '-': 11, '/': 12, 7: 13, 64: 14, -1: 15, 'gold': 16}""",
    "optional": """optional.of($any); optional.ofNonZeroValue($any); $map.?$field; $dyn.?$field;
        $dyn.?$field.$field; $optional.$field; $optional.?$field; $list[?$small]; $map[?$string];
        $dyn[?$any]; $optional[$small]; $optional.or($optional); $list.first(); $list.last();
        $optional.optMap(@, $any:dyn); $optional.optFlatMap(@, $optional:dyn);
        ($list + $list).first(); ($list + $dyn).last(); dyn($list + $list)[?$any]""",
    "timestamp": """$timestamp + $duration; $duration + $timestamp; $timestamp - $duration;
        timestamp($timestamp_text); timestamp($int); timestamp($dyn)""",
    "duration": """$duration + $duration; $duration - $duration; $timestamp - $timestamp;
        duration($duration_text); duration($dyn)""",
    "type": "type($any)",
    "dyn": """dyn($any); $gap; $map.$field; $dyn.$field; $records[$small].$field; $dyn[$any];
        $map[$any]; $list[$small]; $list[$dyn]; $dyn + $dyn; $dyn - $dyn; $dyn * $dyn; $dyn / $dyn;
        $dyn % $dyn; -$dyn; $optional.value(); $optional.orValue($dyn); $dyn.orValue($any);
        $bool ? $dyn : $any; $dyn.reverse(); math.greatest($dyn, $int, $double); math.least($dyn);
        math.least($uint, $double); math.abs($dyn); ($list + $list + $list)[$small];
        dyn($records + $records)[$dyn].$field""",
}

# Text for the functions that parse: a well-formed start, and the characters that mutate it.
TEXTS = {
    "number_text": (
        "12; -7; 1.5e3; 0x1.8p1; inf; NaN; 1_000; 9223372036854775807; .5",
        "019+-._expa ",
    ),
    "timestamp_text": (
        "2024-02-29T12:00:00Z; 0001-01-01T00:30:00.123456789+00:30; 9999-12-31T23:59:59-00:00",
        "012469:-+.,TZz ",
    ),
    "duration_text": ("1h30m; -1.5s; 0; 100ms; .5us; 9223372036854775807ns", "019.+-hmsnuµd "),
    "base64_text": ("Z29sZA==; YWJj; YWI=; YQ; +/8=", "Aa9+/=-_ "),
    "format_text": ("%s; %d; %.3f; %.0e; %x; %b; a%%%o", "%.019sdfexXbo "),
}
