"""String functions: the three of the standard library, and the strings extension.

Positions count code points.
"""

from collections.abc import Callable

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Implementation, Library, by_size
from discovery_controller.cel.meter import COMPARED_CHARACTER, VISIT, Meter, text_cost, text_size
from discovery_controller.cel.types import BOOL, INT, STRING, Type, list_of
from discovery_controller.cel.values import Value, describe

# Unicode's White_Space. Python's own `strip` also takes the separators U+001C to U+001F.
_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_ESCAPES = dict(zip('\\"\a\b\f\n\r\t\v', '\\"abfnrtv', strict=True))

library = Library()


def _method(
    name: str,
    parameters: tuple[Type, ...],
    result: Type,
    call: Implementation,
    cost: Callable[..., float] | None = by_size,
) -> None:
    library.append(Function(name, (STRING, *parameters), result, call, member=True, cost=cost))


def _affix_cost(text: str, affix: str) -> float:
    return len(affix) * 4 * COMPARED_CHARACTER if len(affix) <= len(text) else 0


def _search_cost(text: str, needle: str, *_: int) -> float:
    # A search may try the needle at every position.
    return len(text) * (len(needle) + 8) * COMPARED_CHARACTER if len(needle) <= len(text) else 0


def _check_position(position: int, highest: int) -> None:
    if not 0 <= position <= highest:
        raise EvaluationError(f"index out of range: {position}")


def _char_at(text: str, position: int) -> str:
    _check_position(position, len(text))
    return text[position : position + 1]


def _index_of(text: str, needle: str, start: int = 0) -> int:
    if not needle:
        return start
    _check_position(start, start)
    return text.find(needle, start)


def _last_index_of(text: str, needle: str, start: int) -> int:
    if not needle:
        return start
    _check_position(start, start)
    return text.rfind(needle, 0, start + len(needle)) if start < len(text) else -1


def _substring(text: str, start: int, end: int | None = None) -> str:
    end = len(text) if end is None else end
    _check_position(start, len(text))
    _check_position(end, len(text))
    if start > end:
        raise EvaluationError(f"invalid substring range: start {start} is after end {end}")
    return text[start:end]


_method("contains", (STRING,), BOOL, str.__contains__, _search_cost)
_method("startsWith", (STRING,), BOOL, str.startswith, _affix_cost)
_method("endsWith", (STRING,), BOOL, str.endswith, _affix_cost)
_method("charAt", (INT,), STRING, _char_at, None)
_method("indexOf", (STRING,), INT, _index_of, _search_cost)
_method("indexOf", (STRING, INT), INT, _index_of, _search_cost)
_method("lastIndexOf", (STRING,), INT, str.rfind, _search_cost)
_method("lastIndexOf", (STRING, INT), INT, _last_index_of, _search_cost)
_method("substring", (INT,), STRING, _substring)
_method("substring", (INT, INT), STRING, _substring)
_method("lowerAscii", (), STRING, lambda text: text.encode().lower().decode())
_method("upperAscii", (), STRING, lambda text: text.encode().upper().decode())
_method("trim", (), STRING, lambda text: text.strip(_SPACE))
_method("reverse", (), STRING, lambda text: text[::-1])


def _occurrences(meter: Meter, text: str, needle: str, most: int) -> int:
    meter.charge(2 * _search_cost(text, needle))
    found = text.count(needle)
    return found if most < 0 else min(found, most)


def _replace(meter: Meter, text: str, old: str, new: str, most: int = -1) -> str:
    count = _occurrences(meter, text, old, most)
    length = len(text) + count * (len(new) - len(old))
    meter.charge(count / 16 + text_cost(new if text.isascii() else text, length))
    return text.replace(old, new, count)


def _split(meter: Meter, text: str, separator: str, most: int = -1) -> list[str]:
    if most == 0 or not (text or separator):
        return []
    cuts = _occurrences(meter, text, separator, most - 1 if most > 0 else -1)
    meter.charge(2 + cuts + text_cost(text))
    if separator:
        return text.split(separator, cuts)
    cuts = min(cuts, len(text) - 1)
    return [*text[:cuts], text[cuts:]]


def _join(meter: Meter, items: list[Value], separator: str = "") -> str:
    meter.charge(len(items) * VISIT)
    for item in items:
        if type(item) is not str:
            raise EvaluationError(f"join() needs a list of strings, found {describe(item)} in it")
    return joined(meter, items, separator)


def joined(meter: Meter, parts: list[str], separator: str = "") -> str:
    """Charges for the text, and not for the number of its parts."""
    length = sum(map(len, parts)) + len(separator) * max(0, len(parts) - 1)
    narrow = separator.isascii() and all(map(str.isascii, parts))
    return meter.allocate(text_size(length, narrow), separator.join, parts)


_STRINGS = list_of(STRING)
library += [
    Function(name, parameters, result, call, member=True, cost=None, takes_meter=True)
    for name, parameters, result, call in (
        ("replace", (STRING, STRING, STRING), STRING, _replace),
        ("replace", (STRING, STRING, STRING, INT), STRING, _replace),
        ("split", (STRING, STRING), _STRINGS, _split),
        ("split", (STRING, STRING, INT), _STRINGS, _split),
        ("join", (_STRINGS,), STRING, _join),
        ("join", (_STRINGS, STRING), STRING, _join),
    )
]


@library.function("strings.quote", STRING, result=STRING, cost=lambda text: 1 + len(text) / 6)
def _quote(text: str) -> str:
    for character, letter in _ESCAPES.items():
        text = text.replace(character, "\\" + letter)
    return f'"{text}"'
