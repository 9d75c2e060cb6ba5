"""The lists extension."""

from discovery_controller.cel.comparison import ValueSet, sorting_cost
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Library
from discovery_controller.cel.meter import COMPARED_CHARACTER, COPY, VISIT, Meter
from discovery_controller.cel.types import DYN, INT, ORDERED, A, list_of
from discovery_controller.cel.values import ORDERED_CLASSES, TYPE_OF, Duration, Timestamp, Value

_LIST = list_of(A)

library = Library()


@library.function("lists.range", INT, result=list_of(INT), cost=lambda count: max(count, 0))
def _range(count: int) -> list[int]:
    return list(range(count))


@library.function("reverse", _LIST, result=_LIST, member=True, cost=lambda x: len(x) * COPY)
def _reverse(items: list[Value]) -> list[Value]:
    return items[::-1]


@library.function("slice", _LIST, INT, INT, result=_LIST, member=True, cost=None, takes_meter=True)
def _slice(meter: Meter, items: list[Value], start: int, end: int) -> list[Value]:
    if not 0 <= start <= end <= len(items):
        raise EvaluationError(f"cannot slice({start}, {end}) a list of length {len(items)}")
    meter.charge((end - start) * COPY)
    return items[start:end]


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
        meter.charge(sum(sizes) * COPY)
        flat = []
        for item in items:
            if type(item) is list:
                flat += item
            else:
                flat.append(item)
        items = flat
    return items


def only_strings(meter: Meter, items: list[Value]) -> bool:
    """Whether Python's own sets will do for these. If so, hashing them has been charged."""
    meter.charge(len(items) * COPY)
    if not set(map(type, items)) <= {str}:
        return False
    meter.charge(len(items) * VISIT + sum(map(len, items)) * COMPARED_CHARACTER)
    return True


@library.function("distinct", _LIST, result=_LIST, member=True, cost=None, takes_meter=True)
def _distinct(meter: Meter, items: list[Value]) -> list[Value]:
    if only_strings(meter, items):
        return list(dict.fromkeys(items))
    return list(filter(ValueSet(meter).add, items))


def sort_by_keys(meter: Meter, items: list[Value], keys: list[Value]) -> list[Value]:
    """Stable, where cel-go leaves the order of ties open."""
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
    Function(
        "sort", (list_of(kind),), list_of(kind), _sort, member=True, cost=None, takes_meter=True
    )
    for kind in ORDERED
]
