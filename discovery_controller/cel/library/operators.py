"""Arithmetic, comparison, membership and `size`.

Overloads stand in cel-go's order: an operand of undecided type, such as `[][0]`, takes its type
from the first that fits.
"""

import math
import operator
from collections.abc import Callable

from discovery_controller.cel.comparison import compare_numbers, equal
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Implementation, Library
from discovery_controller.cel.membership import contains
from discovery_controller.cel.meter import COMPARED_CHARACTER, ELEMENT_SIZE, Meter, text_size
from discovery_controller.cel.types import (
    BOOL,
    BYTES,
    DOUBLE,
    INT,
    NUMBERS,
    ORDERED,
    STRING,
    UINT,
    A,
    B,
    Type,
    list_of,
    map_of,
)
from discovery_controller.cel.values import (
    ABSENT,
    INT_MIN,
    Concatenation,
    Value,
    checked_int,
    checked_uint,
    lookup,
)

library = Library()


@library.function("+", STRING, STRING, result=STRING, cost=None, takes_meter=True)
@library.function("+", BYTES, BYTES, result=BYTES, cost=None, takes_meter=True)
def _join_text(meter: Meter, left: Value, right: Value) -> Value:
    narrow = type(left) is bytes or (left.isascii() and right.isascii())
    return meter.allocate(text_size(len(left) + len(right), narrow), operator.add, left, right)


def _quotient(left: int, right: int) -> int:
    if right == 0:
        raise EvaluationError("division by zero")
    return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)


def _remainder(left: int, right: int) -> int:
    if right == 0:
        raise EvaluationError("modulus by zero")
    if left == INT_MIN and right == -1:
        raise EvaluationError("integer overflow")
    return abs(left) % abs(right) * (-1 if left < 0 else 1)


def _divide_doubles(left: float, right: float) -> float:
    return left / right if right else left * math.copysign(math.inf, right)


def _within(check: Callable[[int], int], compute: Callable[[int, int], int]) -> Implementation:
    return lambda left, right: check(compute(left, right))


def _operator(name: str, operand: Type, result: Type, call: Implementation) -> None:
    library.append(Function(name, (operand, operand), result, call, cost=None))


for _name, _on_integers, _on_doubles in (
    ("+", operator.add, operator.add),
    ("-", operator.sub, operator.sub),
    ("*", operator.mul, operator.mul),
    ("/", _quotient, _divide_doubles),
    ("%", _remainder, None),
):
    if _on_doubles is not None:
        _operator(_name, DOUBLE, DOUBLE, _on_doubles)
    _operator(_name, INT, INT, _within(checked_int, _on_integers))
    _operator(_name, UINT, UINT, _within(checked_uint, _on_integers))

library += [
    Function("-", (DOUBLE,), DOUBLE, operator.neg, cost=None),
    Function("-", (INT,), INT, lambda number: checked_int(-number), cost=None),
    Function("!", (BOOL,), BOOL, operator.not_, cost=None),
    Function("==", (A, A), BOOL, equal, cost=None, takes_meter=True),
]


@library.function("!=", A, A, result=BOOL, cost=None, takes_meter=True)
def _unequal(meter: Meter, left: Value, right: Value) -> bool:
    return not equal(meter, left, right)


@library.function("+", list_of(A), list_of(A), result=list_of(A), cost=None, takes_meter=True)
def _join_lists(meter: Meter, left: list[Value], right: list[Value]) -> Value:
    return meter.allocate((len(left) + len(right)) * ELEMENT_SIZE, operator.add, left, right)


def _parts(items: list[Value] | Concatenation) -> tuple[list[Value], ...]:
    return items.parts if isinstance(items, Concatenation) else (items,)


JOIN_WITHOUT_COPY = Function(
    "+",
    (list_of(A), list_of(A)),
    list_of(A),
    lambda left, right: Concatenation(_parts(left) + _parts(right)),
    cost=lambda left, right: 1,
)


def _by_number(holds: Callable[[int, int], bool]) -> Implementation:
    return lambda left, right: holds(compare_numbers(left, right), 0)


def _common_length(left: str, right: str) -> float:
    return min(len(left), len(right)) * 4 * COMPARED_CHARACTER


for _name, _holds in (
    ("<", operator.lt),
    ("<=", operator.le),
    (">", operator.gt),
    (">=", operator.ge),
):
    for _kind in dict.fromkeys((BOOL, *ORDERED)):
        _call = _by_number(_holds) if _kind == DOUBLE else _holds
        _cost = _common_length if _kind in (STRING, BYTES) else None
        library.append(Function(_name, (_kind, _kind), BOOL, _call, cost=_cost))
        library += [
            Function(_name, (_kind, _other), BOOL, _by_number(_holds), cost=None, dynamic_only=True)
            for _other in NUMBERS
            if _kind in NUMBERS and _kind != _other
        ]


@library.function("in", A, list_of(A), result=BOOL, cost=None, takes_meter=True)
def _in_list(meter: Meter, wanted: Value, items: list[Value] | Concatenation) -> bool:
    if isinstance(items, Concatenation):
        return any(contains(meter, part, wanted) for part in items.parts)
    return contains(meter, items, wanted)


@library.function("in", A, map_of(A, B), result=BOOL, cost=None, takes_meter=True)
def _in_map(meter: Meter, key: Value, entries: dict[Value, Value]) -> bool:
    if type(key) is str:
        meter.charge(len(key) * COMPARED_CHARACTER)
    return lookup(entries, key) is not ABSENT


library += [
    Function("size", (_sized,), INT, len, member=_member, cost=None)
    for _member in (False, True)
    for _sized in (BYTES, list_of(A), map_of(A, B), STRING)
]
