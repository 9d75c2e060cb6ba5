"""Optional values. Their syntax and macros are in the parser and the compiler."""

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Library, once_per_list
from discovery_controller.cel.library.time_text import FIRST_SECOND
from discovery_controller.cel.meter import VISIT, Meter
from discovery_controller.cel.types import BOOL, A, list_of, optional_of
from discovery_controller.cel.values import (
    NONE,
    SECOND,
    Duration,
    Optional,
    Timestamp,
    Value,
    describe,
)

_MAYBE = optional_of(A)
_ZERO_TIMES = (Duration(0), Timestamp(FIRST_SECOND * SECOND))

library = Library(
    [
        Function("optional.of", (A,), _MAYBE, Optional, cost=None),
        Function("optional.none", (), _MAYBE, lambda: NONE, cost=None),
        Function("hasValue", (_MAYBE,), BOOL, lambda x: x is not NONE, member=True, cost=None),
        # The compiler has its own form of these two, which evaluates the argument only if needed.
        Function("or", (_MAYBE, _MAYBE), _MAYBE, lambda x, y: y if x is NONE else x, member=True),
        Function("orValue", (_MAYBE, A), A, lambda x, y: y if x is NONE else x.value, member=True),
    ]
)


@library.function("optional.ofNonZeroValue", A, result=_MAYBE, cost=None)
def _unless_zero(value: Value) -> Optional:
    return NONE if not value or value in _ZERO_TIMES else Optional(value)


@library.function("value", _MAYBE, result=A, member=True, cost=None)
def _value(optional: Optional) -> Value:
    if optional is NONE:
        raise EvaluationError("optional.none() has no value; use orValue() to give a default")
    return optional.value


@library.function("first", list_of(A), result=_MAYBE, member=True, cost=None)
def _first(items: list[Value]) -> Optional:
    return Optional(items[0]) if items else NONE


@library.function("last", list_of(A), result=_MAYBE, member=True, cost=None)
def _last(items: list[Value]) -> Optional:
    return Optional(items[-1]) if items else NONE


def _unwrap(meter: Meter, items: list[Value]) -> list[Value]:
    meter.charge(len(items) * VISIT)
    for item in items:
        if type(item) is not Optional:
            raise EvaluationError(f"expected a list of optionals, found {describe(item)} in it")
    return [item.value for item in items if item is not NONE]


for _name, _member in (("unwrapOpt", True), ("optional.unwrap", False)):
    library.function(
        _name, list_of(_MAYBE), result=list_of(A), member=_member, cost=None, takes_meter=True
    )(once_per_list(_unwrap))
