"""Equality and order.

Comparisons are charged step by step, because a value that shares its parts can be small in memory
and still take exponential time to traverse.
"""

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.meter import COMPARED_CHARACTER, COPY, VISIT, Meter
from discovery_controller.cel.values import (
    ABSENT,
    NONE,
    NUMBER_CLASSES,
    Duration,
    Optional,
    Timestamp,
    Value,
    lookup,
    plain_key,
    type_name,
)

# Comparing shorter strings costs nothing beyond the call itself.
_LONG_TEXT = 256
_CONTAINER = 0.75


def equal(meter: Meter, left: Value, right: Value) -> bool:
    kind = type(left)
    if kind is not type(right):
        if kind in NUMBER_CLASSES and type(right) in NUMBER_CLASSES:
            return _sign_of_difference(left, right) == 0
        return False
    if kind is str or kind is bytes:
        if len(left) > _LONG_TEXT and len(left) == len(right):
            meter.charge(len(left) * COMPARED_CHARACTER)
    elif kind is dict or kind is list:
        if left is right:
            return meter.once(_equals_itself, left)
        if len(left) != len(right):
            return False
        return _equal_maps(meter, left, right) if kind is dict else _equal_lists(meter, left, right)
    elif kind is Optional:
        if left is NONE or right is NONE:
            return left is right
        meter.charge(VISIT)
        return equal(meter, left.value, right.value)
    same: bool = left == right
    return same


def _equals_itself(meter: Meter, container: Value) -> bool:
    """True unless the container holds a NaN, or a map key that no lookup finds."""
    meter.charge(_CONTAINER + len(container) * COPY)
    if type(container) is dict:
        for key in container:
            if type(key) is not str:
                meter.fuel -= 4 * VISIT
                if lookup(container, plain_key(key)) is ABSENT:
                    return False
        container = container.values()
    for item in container:
        kind = type(item)
        if kind is dict or kind is list:
            if not _equals_itself(meter, item):
                return False
        elif kind is not str:
            meter.fuel -= VISIT
            if not equal(meter, item, item):
                return False
    return True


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
    """-1, 0 or 1, or None for NaN. As in Go, an integer is rounded to compare it with a double."""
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


def sorting_cost(keys: list[Value] | dict[Value, Value]) -> float:
    characters = sum([len(key) for key in keys if type(key) is str or type(key) is bytes])
    per_pass = len(keys) * COPY / 3 + characters * COMPARED_CHARACTER / 4
    if type(keys) is dict:
        # Keys that are not strings are compared as pairs, and times among them by Python code.
        kinds = [type(key[1]) for key in keys if type(key) is tuple]
        per_pass += len(kinds) * COPY / 2 + kinds.count(Timestamp) + kinds.count(Duration)
    return len(keys) * VISIT + per_pass * len(keys).bit_length()
