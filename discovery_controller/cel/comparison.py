"""Equality, order and membership. Walks are charged as they go: a value that shares its parts
can be small in memory and exponential to traverse."""

from dataclasses import dataclass

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.meter import COMPARED_CHARACTER, COPY, VISIT, Meter
from discovery_controller.cel.values import (
    ABSENT,
    NONE,
    NUMBER_CLASSES,
    Optional,
    Value,
    lookup,
    plain_key,
    type_name,
)

# Shorter strings are compared for the price of the step that compares them.
_LONG_TEXT = 256
_FEW_ITEMS = 16
_CONTAINER = 1.25
# A list this long that is searched this often gets an index, as one side of a join.
_LONG_LIST = 64
_SEARCHES_BEFORE_INDEX = 32


def equal(meter: Meter, left: Value, right: Value) -> bool:
    kind = type(left)
    if kind is not type(right):
        if kind in NUMBER_CLASSES and type(right) in NUMBER_CLASSES:
            return _sign_of_difference(left, right) == 0
        return False
    if kind is str or kind is bytes:
        if len(left) > _LONG_TEXT and len(left) == len(right):
            meter.charge(len(left) * COMPARED_CHARACTER)
    elif kind is dict:
        return len(left) == len(right) and _equal_maps(meter, left, right)
    elif kind is list:
        return len(left) == len(right) and _equal_lists(meter, left, right)
    elif kind is Optional:
        if left is NONE or right is NONE:
            return left is right
        meter.charge(VISIT)
        return equal(meter, left.value, right.value)
    same: bool = left == right
    return same


def _equal_lists(meter: Meter, left: list[Value], right: list[Value]) -> bool:
    meter.charge(_CONTAINER)
    for ours, theirs in zip(left, right, strict=True):
        meter.fuel -= VISIT
        if not equal(meter, ours, theirs):
            return False
    return True


def _equal_maps(meter: Meter, left: dict[Value, Value], right: dict[Value, Value]) -> bool:
    meter.charge(_CONTAINER)
    for key, ours in left.items():
        if type(key) is str:
            meter.fuel -= VISIT + len(key) * COMPARED_CHARACTER
            theirs = right.get(key, ABSENT)
        else:
            meter.fuel -= 4 * VISIT
            theirs = lookup(right, plain_key(key))
        if theirs is ABSENT or not equal(meter, ours, theirs):
            return False
    return True


def _sign_of_difference(left: float, right: float) -> int | None:
    """None for NaN. As in Go, an integer that meets a double is first rounded to one."""
    if type(left) is float or type(right) is float:
        left, right = float(left), float(right)
    return 0 if left == right else -1 if left < right else 1 if left > right else None


def compare_numbers(left: Value, right: Value) -> int:
    if type(left) not in NUMBER_CLASSES or type(right) not in NUMBER_CLASSES:
        raise EvaluationError(
            f"no such overload: cannot order {type_name(left)} and {type_name(right)}"
        )
    sign = _sign_of_difference(left, right)
    if sign is None:
        raise EvaluationError("NaN values cannot be ordered")
    return sign


@dataclass(slots=True)
class _Searched:
    items: list[Value]  # kept, so that no other list gets its id
    times: int = 0
    index: set[str | int] | None = None


def _index_of(meter: Meter, items: list[Value]) -> set[str | int] | None:
    """The strings of a list and the ids of its other items, once that pays."""
    if len(items) < _LONG_LIST:
        return None
    if meter.searches is None:
        meter.searches = {}
    searched: _Searched = meter.searches.setdefault(id(items), _Searched(items))
    searched.times += 1
    if searched.times == _SEARCHES_BEFORE_INDEX:
        length = sum([len(item) for item in items if type(item) is str])
        meter.charge(2 * len(items) + length * COMPARED_CHARACTER)
        searched.index = {item if type(item) is str else id(item) for item in items}
    return searched.index


def contains(meter: Meter, items: list[Value], wanted: Value) -> bool:
    if type(wanted) is str:
        if (index := _index_of(meter, items)) is not None:
            meter.charge(len(wanted) * COMPARED_CHARACTER)
            return wanted in index
        # Python's own search is right here, since a string equals nothing but a string.
        meter.charge(len(items) * (COPY / 4 + len(wanted) * COMPARED_CHARACTER / 4))
        return wanted in items
    if type(wanted) is dict and len(items) > _FEW_ITEMS:
        # A descriptor is mostly sought in a list that it came from. Only NaN can make it unequal.
        index = _index_of(meter, items)
        meter.charge(0 if index else len(items) * COPY / 2)
        if id(wanted) in (index or map(id, items)) and equal(meter, wanted, wanted):
            return True
    for item in items:
        meter.fuel -= VISIT
        if equal(meter, wanted, item):
            return True
    meter.charge(0)
    return False


def sorting_cost(keys: list[Value] | dict[Value, Value]) -> float:
    characters = sum([len(key) for key in keys if type(key) is str or type(key) is bytes])
    per_pass = len(keys) * COPY / 2 + characters * COMPARED_CHARACTER / 4
    return len(keys) * VISIT + per_pass * len(keys).bit_length()


class ValueSet:
    """A set under CEL's equality, for values that Python cannot hash or would confuse."""

    def __init__(self, meter: Meter) -> None:
        self._meter = meter
        self._buckets: dict[int, list[Value]] = {}

    def add(self, value: Value) -> bool:
        """Whether the value is new."""
        self._meter.charge(2)
        bucket = self._buckets.setdefault(self._fingerprint(value), [])
        if contains(self._meter, bucket, value):
            return False
        bucket.append(value)
        return True

    def __contains__(self, value: Value) -> bool:
        self._meter.charge(1)
        return contains(self._meter, self._buckets.get(self._fingerprint(value), []), value)

    def _fingerprint(self, value: Value) -> int:
        # Numbers are hashed as text, whose hash is salted, so collisions cannot be arranged.
        kind = type(value)
        if kind in NUMBER_CLASSES:
            return hash((value + 0.0).hex())
        if kind is list:
            self._meter.charge(1 + len(value) * VISIT)
            return hash(tuple([self._fingerprint(item) for item in value]))
        if kind is dict:
            self._meter.charge(1 + len(value) * 2 * VISIT)
            total = 0
            for key, item in value.items():
                name = key if type(key) is str else self._fingerprint(plain_key(key))
                total ^= hash((name, self._fingerprint(item)))
            return total
        if kind is Optional:
            self._meter.charge(VISIT)
            return 0 if value is NONE else self._fingerprint(value.value)
        return hash(value)
