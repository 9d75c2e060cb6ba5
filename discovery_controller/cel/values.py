"""CEL values: plain Python, plus a class for each type that Python lacks.

Code dispatches on the exact class, since `True` is an `int` and `Uint` is one too. No value is
ever mutated, so bindings, constants and results share structure freely.

A map is a `dict`. A string key is stored as it is; any other as `(rank of its class, key)`,
which keeps `true`, `1` and `1u` apart.
"""

from dataclasses import dataclass, field
from typing import Any, Final, TypeAlias

from discovery_controller.cel import types
from discovery_controller.cel.errors import EvaluationError, shorten

Value: TypeAlias = Any

INT_MIN = -(2**63)
INT_MAX = 2**63 - 1
UINT_MAX = 2**64 - 1
SECOND = 10**9

ABSENT: Final = object()


class Uint(int):
    __slots__ = ()


class Optional:
    """A value that may be absent. `NONE` is the only empty one."""

    __slots__ = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value

    def __repr__(self) -> str:
        return "optional.none()" if self is NONE else f"optional.of({self.value!r})"


NONE: Final = Optional(ABSENT)


@dataclass(frozen=True, slots=True, order=True)
class Duration:
    nanoseconds: int


@dataclass(frozen=True, slots=True, order=True)
class Timestamp:
    """An instant since 1970. `string()` prints it at the UTC offset that it was written in."""

    nanoseconds: int
    offset_seconds: int = field(default=0, compare=False)


@dataclass(frozen=True, slots=True)
class Concatenation:
    """Lists joined by `+` without a copy, where they are only counted, searched or indexed."""

    parts: tuple[list[Value], ...]

    def __len__(self) -> int:
        return sum(map(len, self.parts))

    def __getitem__(self, index: int) -> Value:
        index = index + len(self) if index < 0 else index
        for part in self.parts:
            if index < len(part):
                return part[index]
            index -= len(part)
        raise IndexError(index)


TYPE_OF: Final[dict[type, types.Type]] = {
    type(None): types.NULL,
    bool: types.BOOL,
    int: types.INT,
    Uint: types.UINT,
    float: types.DOUBLE,
    str: types.STRING,
    bytes: types.BYTES,
    list: types.LIST,
    Concatenation: types.LIST,
    dict: types.MAP,
    Optional: types.OPTIONAL,
    Duration: types.DURATION,
    Timestamp: types.TIMESTAMP,
    types.Type: types.TYPE,
}
NUMBER_CLASSES: Final = frozenset({int, Uint, float})
ORDERED_CLASSES: Final = NUMBER_CLASSES | {bool, str, bytes, Duration, Timestamp}

_KEY_RANKS: Final[dict[type, int]] = {
    kind: rank
    for rank, kind in enumerate(
        (type(None), bool, int, Uint, float, Duration, Timestamp, types.Type)
    )
}


@dataclass(slots=True, eq=False)
class _Unfindable:
    """A list, map or optional as a key. cel-go stores one, and compares it by address."""

    value: Value


def type_name(value: Value) -> str:
    return TYPE_OF[type(value)].name


def describe(value: Value) -> str:
    """A short form for messages, whatever the size of the value."""
    kind = type(value)
    if kind is str:
        return repr(shorten(value))
    if kind is bool:
        return "true" if value else "false"
    if kind in NUMBER_CLASSES:
        return str(value)
    return "null" if value is None else f"a value of type {type_name(value)}"


def checked_int(number: int) -> int:
    if INT_MIN <= number <= INT_MAX:
        return number
    raise EvaluationError("integer overflow")


def checked_uint(number: int) -> Uint:
    if 0 <= number <= UINT_MAX:
        return Uint(number)
    raise EvaluationError("unsigned integer overflow")


def collapsed(optional: Optional) -> Optional:
    """Flatten nested optionals, and replace a type inside one by its name.

    cel-go does the same when an optional is read from a variable, leaves a branch of `?:` or
    starts a path, because it converts it to a Go value there.
    """
    value = optional.value
    if type(value) is not Optional and type(value) is not types.Type:
        return optional
    while type(value) is Optional:
        value = None if value is NONE else value.value
    return Optional(value.name if type(value) is types.Type else value)


def stored_key(key: Value) -> Value:
    if type(key) is str:
        return key
    if type(key) is bytes:
        raise EvaluationError("bytes cannot be the key of a map")
    rank = _KEY_RANKS.get(type(key))
    return _Unfindable(key) if rank is None else (rank, key)


def lookup(entries: dict[Value, Value], key: Value) -> Value:
    """The entry, or `ABSENT`. A number also finds an equal int or uint key."""
    kind = type(key)
    if kind is str:
        return entries.get(key, ABSENT)
    found = entries.get((_KEY_RANKS[kind], key), ABSENT) if kind in _KEY_RANKS else ABSENT
    if found is ABSENT and kind in NUMBER_CLASSES:
        found = entries.get((_KEY_RANKS[int], key), ABSENT)
        if found is ABSENT:
            found = entries.get((_KEY_RANKS[Uint], key), ABSENT)
    return found


def plain_key(stored: Value) -> Value:
    if type(stored) is str:
        return stored
    return stored[1] if type(stored) is tuple else stored.value


def sorted_keys(entries: dict[Value, Value]) -> list[Value]:
    """The keys in a fixed order, so that a result does not change from one run to the next."""
    words = sorted([key for key in entries if type(key) is str])
    if len(words) == len(entries):
        return words
    ranked = sorted(key for key in entries if type(key) is tuple)
    unordered = [key for key in entries if type(key) is _Unfindable]
    return [*map(plain_key, ranked + unordered), *words]
