"""The lists extension."""

from functools import partial

from discovery_controller.cel.comparison import sorting_cost
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Library, once_per_list
from discovery_controller.cel.membership import ValueSet
from discovery_controller.cel.meter import COMPARED_CHARACTER, COPY, ELEMENT_SIZE, VISIT, Meter
from discovery_controller.cel.types import DYN, INT, ORDERED, A, list_of
from discovery_controller.cel.values import ORDERED_CLASSES, TYPE_OF, Duration, Timestamp, Value

_LIST = list_of(A)

library = Library()


@library.function("lists.range", INT, result=list_of(INT), cost=lambda count: max(count, 0))
def _range(count: int) -> list[int]:
    return list(range(count))


@library.function("reverse", _LIST, result=_LIST, member=True, cost=None, takes_meter=True)
def _reverse(meter: Meter, items: list[Value]) -> list[Value]:
    return meter.allocate(len(items) * ELEMENT_SIZE, lambda: items[::-1])


@library.function("slice", _LIST, INT, INT, result=_LIST, member=True, cost=None, takes_meter=True)
def _slice(meter: Meter, items: list[Value], start: int, end: int) -> list[Value]:
    if not 0 <= start <= end <= len(items):
        raise EvaluationError(f"cannot slice({start}, {end}) a list of length {len(items)}")
    return meter.allocate((end - start) * ELEMENT_SIZE, lambda: items[start:end])


@library.function(
    "flatten", list_of(DYN), INT, result=list_of(DYN), member=True, cost=None, takes_meter=True
)
@library.function("flatten", list_of(_LIST), result=_LIST, member=True, cost=None, takes_meter=True)
def _flatten(meter: Meter, items: list[Value], depth: int = 1) -> list[Value]:
    if depth < 0:
        raise EvaluationError("flatten() needs a depth that is not negative")
    for _ in range(depth):
        meter.charge(1 + len(items) * VISIT)
        sizes = [len(item) for item in items if type(item) is list]
        if not sizes:
            break
        length = sum(sizes) + len(items) - len(sizes)
        items = meter.allocate(length * ELEMENT_SIZE, _spliced, items)
    return items


def _spliced(items: list[Value]) -> list[Value]:
    flat = []
    for item in items:
        if type(item) is list:
            flat += item
        else:
            flat.append(item)
    return flat


def only_strings(meter: Meter, items: list[Value]) -> bool:
    """Whether all items are strings, so that a Python set works. If so, hashing is charged here."""
    meter.charge(len(items) * COPY)
    if not set(map(type, items)) <= {str}:
        return False
    meter.charge(len(items) * VISIT + sum(map(len, items)) * COMPARED_CHARACTER)
    return True


def _distinct(meter: Meter, items: list[Value]) -> list[Value]:
    if only_strings(meter, items):
        return list(dict.fromkeys(items))
    return list(filter(partial(ValueSet(meter).add, meter), items))


def sort_by_keys(meter: Meter, items: list[Value], keys: list[Value]) -> list[Value]:
    """A stable sort. cel-go leaves the order of ties undefined."""
    meter.charge(2 + len(keys) * COPY)
    kinds = set(map(type, keys))
    if len(kinds) > 1 or not kinds <= ORDERED_CLASSES:
        found = " and ".join(sorted(TYPE_OF[kind].name for kind in kinds))
        raise EvaluationError(f"sorting needs values of one ordered type, found {found}")
    meter.charge(sorting_cost(keys))
    if kinds & {Duration, Timestamp}:
        keys = [key.nanoseconds for key in keys]
    if keys is items:
        return sorted(items)
    return [items[index] for index in sorted(range(len(keys)), key=keys.__getitem__)]


def _sort(meter: Meter, items: list[Value]) -> list[Value]:
    return sort_by_keys(meter, items, items)


library += [
    Function(name, (kind,), kind, once_per_list(call), member=True, cost=None, takes_meter=True)
    for name, call, kinds in (
        ("distinct", _distinct, [_LIST]),
        ("sort", _sort, [list_of(element) for element in ORDERED]),
    )
    for kind in kinds
]
