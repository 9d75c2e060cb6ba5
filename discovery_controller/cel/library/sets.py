"""The sets extension: lists taken as sets."""

from collections.abc import Callable
from functools import partial

from discovery_controller.cel.functions import Function, Library
from discovery_controller.cel.library.lists import only_strings
from discovery_controller.cel.membership import ValueSet, contains
from discovery_controller.cel.meter import Meter
from discovery_controller.cel.types import BOOL, A, list_of
from discovery_controller.cel.values import Value

# With this few on either side, comparing every pair is cheaper than hashing deep values.
_FEW = 16


def _membership(meter: Meter, items: list[Value], probes: list[Value]) -> Callable[[Value], bool]:
    if min(len(items), len(probes)) <= _FEW:
        return lambda probe: contains(meter, items, probe)
    if only_strings(meter, items) and only_strings(meter, probes):
        return set(items).__contains__
    return partial(ValueSet(meter, items).has, meter)


def _contains(meter: Meter, items: list[Value], subset: list[Value]) -> bool:
    return all(map(_membership(meter, items, subset), subset))


def _equivalent(meter: Meter, left: list[Value], right: list[Value]) -> bool:
    return _contains(meter, left, right) and _contains(meter, right, left)


def _intersects(meter: Meter, left: list[Value], right: list[Value]) -> bool:
    if len(left) < len(right):
        left, right = right, left
    return any(map(_membership(meter, left, right), right))


library = Library(
    Function(name, (list_of(A), list_of(A)), BOOL, call, cost=None, takes_meter=True)
    for name, call in (
        ("sets.contains", _contains),
        ("sets.equivalent", _equivalent),
        ("sets.intersects", _intersects),
    )
)
