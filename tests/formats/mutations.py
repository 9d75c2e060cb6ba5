"""Seeded damage to valid input, and the ways in which people save a text file."""

import copy
import random

_FRAGMENTS = [
    *(bytes([byte]) for byte in b"\0\t\n\r \"'#%&*,-:<>?@[\\]{|}~!0\x80\xff"),
    *(b"---\n", b"<<: ", b"*a", b"&a ", b"!!int ", b"!!binary ", b"!%ff ", b"\\ud800", b".inf"),
    *(b"1e999", b"9" * 5000, b"\xef\xbb\xbf", b"\xe2\x80\xa8", b"null", b"\n  - "),
]
_VALUES = [None, True, 0, -7, 1.5, 1e300, "", "{", "[", "a/b/c", "\0", "é", [], [None], [[]], {}]

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "bom-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be-marked": lambda text: ("\ufeff" + text).encode("utf-16-be"),
    "utf-16-le-bare": lambda text: text.encode("utf-16-le"),
    "utf-16-be-bare": lambda text: text.encode("utf-16-be"),
    "utf-32": lambda text: text.encode("utf-32"),
}


def damaged_bytes(data, count, seed=1):
    chance = random.Random(seed)
    for _ in range(count):
        damaged = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            start = chance.randint(0, len(damaged))
            match chance.randrange(5):
                case 0:
                    del damaged[start : start + chance.choice((1, 8, len(data)))]
                case 1:
                    damaged[start : start + 1] = chance.randbytes(1)
                case 2:
                    damaged[start : start + 1] = chance.choice(_FRAGMENTS)
                case _:
                    damaged[start:start] = chance.choice(_FRAGMENTS)
        yield bytes(damaged)


def damaged_values(document, extra=()):
    """Yield the document with each of its values in turn replaced by each awkward value."""
    for *parents, last in _paths(document):
        for value in (*_VALUES, *extra):
            holder = damaged = copy.copy(document)
            for step in parents:
                holder[step] = copy.copy(holder[step])
                holder = holder[step]
            holder[last] = value
            yield damaged


def _paths(value):
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield (step,)
            yield from ((step, *rest) for rest in _paths(value[step]))
