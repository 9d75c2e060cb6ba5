"""The math extension."""

import math
import operator
from collections.abc import Callable
from functools import partial

from discovery_controller.cel.comparison import compare_numbers
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Implementation, Library, once_per_list
from discovery_controller.cel.meter import Meter
from discovery_controller.cel.types import BOOL, DOUBLE, DYN, INT, UINT, Type, list_of
from discovery_controller.cel.values import (
    INT_MIN,
    NUMBER_CLASSES,
    UINT_MAX,
    Uint,
    Value,
    checked_int,
    describe,
)

# In the order in which cel-go tries them.
_NUMBERS = (DOUBLE, INT, UINT)
_MIXED = ((INT, UINT), (INT, DOUBLE), (DOUBLE, INT), (DOUBLE, UINT), (UINT, INT), (UINT, DOUBLE))

library = Library()


def _add(name: str, parameters: tuple[Type, ...], result: Type, call: Implementation) -> None:
    library.append(Function(f"math.{name}", parameters, result, call, cost=None))


def _extreme(direction: int, numbers: list[Value]) -> Value:
    if not numbers:
        raise EvaluationError("an empty list has no least or greatest number")
    best = numbers[0]
    if type(best) not in NUMBER_CLASSES:
        raise EvaluationError(f"no such overload: expected a number, found {describe(best)}")
    for number in numbers[1:]:
        if compare_numbers(number, best) == direction:
            best = number
    return best


def _extreme_argument(direction: int, *numbers: Value) -> Value:
    return _extreme(direction, list(numbers))


def _extreme_item(direction: int, meter: Meter, numbers: list[Value]) -> Value:
    meter.charge(len(numbers))
    return _extreme(direction, numbers)


for _name, _direction in (("least", -1), ("greatest", 1)):
    _of_list = once_per_list(partial(_extreme_item, _direction))
    for _kind in _NUMBERS:
        _add(_name, (_kind,), _kind, lambda number: number)
        _add(_name, (_kind, _kind), _kind, partial(_extreme_argument, _direction))
        library.append(
            Function(
                f"math.{_name}", (list_of(_kind),), _kind, _of_list, cost=None, takes_meter=True
            )
        )
    for _pair in _MIXED:
        _add(_name, _pair, DYN, partial(_extreme_argument, _direction))


def _rounded(to_integer: Callable[[float], int], number: float) -> float:
    return math.copysign(to_integer(number), number) if math.isfinite(number) else number


def _half_away_from_zero(number: float) -> int:
    fraction, whole = math.modf(abs(number))
    return int(whole) + (fraction >= 0.5)


def _square_root(number: float) -> float:
    return math.nan if number < 0 else math.sqrt(number)


_add("ceil", (DOUBLE,), DOUBLE, partial(_rounded, math.ceil))
_add("floor", (DOUBLE,), DOUBLE, partial(_rounded, math.floor))
_add("trunc", (DOUBLE,), DOUBLE, partial(_rounded, math.trunc))
_add("round", (DOUBLE,), DOUBLE, partial(_rounded, _half_away_from_zero))
_add("isInf", (DOUBLE,), BOOL, math.isinf)
_add("isNaN", (DOUBLE,), BOOL, math.isnan)
_add("isFinite", (DOUBLE,), BOOL, math.isfinite)
_add("abs", (DOUBLE,), DOUBLE, abs)
_add("abs", (INT,), INT, lambda number: checked_int(abs(number)))
_add("abs", (UINT,), UINT, lambda number: number)
_add("sign", (DOUBLE,), DOUBLE, lambda x: x if math.isnan(x) else float((x > 0) - (x < 0)))
_add("sign", (INT,), INT, lambda number: (number > 0) - (number < 0))
_add("sign", (UINT,), UINT, lambda number: Uint(number > 0))
for _kind in _NUMBERS:
    _add("sqrt", (_kind,), DOUBLE, _square_root)


def _distance(bits: int) -> int:
    if bits < 0:
        raise EvaluationError(f"cannot shift by a negative offset: {bits}")
    return min(bits, 64)


def _signed(bits: int) -> int:
    return ((bits - INT_MIN) & UINT_MAX) + INT_MIN


def _unsigned(bits: int) -> Uint:
    return Uint(bits & UINT_MAX)


def _wrapping(wrap: Callable[[int], int], compute: Callable[..., int], *operands: int) -> int:
    return wrap(compute(*operands))


for _kind, _wrap in ((INT, _signed), (UINT, _unsigned)):
    for _name, _parameters, _compute in (
        ("bitAnd", (_kind, _kind), operator.and_),
        ("bitOr", (_kind, _kind), operator.or_),
        ("bitXor", (_kind, _kind), operator.xor),
        ("bitNot", (_kind,), operator.invert),
        ("bitShiftLeft", (_kind, INT), lambda value, bits: value << _distance(bits)),
        # Zeros come in from the left, also for a negative int.
        ("bitShiftRight", (_kind, INT), lambda value, bits: (value & UINT_MAX) >> _distance(bits)),
    ):
        _add(_name, _parameters, _kind, partial(_wrapping, _wrap, _compute))
