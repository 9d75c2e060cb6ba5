"""Closures for the operators and macros that evaluate only some of their operands.

A branch's weight is charged when the branch is taken. The cost limit is not checked there:
without a loop, the length of the source bounds the work.
"""

from collections.abc import Sequence
from typing import NamedTuple

from discovery_controller.cel.access import Code
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.meter import ABSORBED_ERROR, Meter
from discovery_controller.cel.values import ABSENT, NONE, Optional, Value, collapsed, describe


class Branch(NamedTuple):
    code: Code
    weight: float
    at: int


def wrong_type(wanted: str, value: Value, at: int) -> EvaluationError:
    return EvaluationError(f"no such overload: expected {wanted}, found {describe(value)}", at)


def chain(decisive: bool, branches: Sequence[Branch]) -> Code:
    """`||` if `decisive` is true, else `&&`. A term with that value wins over any error."""
    neutral = not decisive
    terms = [(code, weight, at) for code, weight, at in branches]  # plain tuples unpack faster

    def run(meter: Meter) -> Value:
        failure = None
        for code, weight, at in terms:
            meter.fuel -= weight
            try:
                value = code(meter)
                if value is decisive:
                    return decisive
                if value is not neutral:
                    raise wrong_type("a bool", value, at)
            except EvaluationError as error:
                meter.charge(ABSORBED_ERROR)
                failure = failure or detached(error)
        if failure is not None:
            raise failure
        return neutral

    return run


def detached(error: EvaluationError) -> EvaluationError:
    """Drop the traceback, which would form a cycle with the frame that keeps the error."""
    return error.with_traceback(None)


def conditional(condition: Code, at: int, if_true: Branch, if_false: Branch) -> Code:
    first, first_weight, _ = if_true
    second, second_weight, _ = if_false

    def run(meter: Meter) -> Value:
        value = condition(meter)
        if value is True:
            meter.fuel -= first_weight
            value = first(meter)
        elif value is False:
            meter.fuel -= second_weight
            value = second(meter)
        else:
            raise wrong_type("a bool", value, at)
        return collapsed(value) if type(value) is Optional else value

    return run


def fallback(operand: Code, at: int, otherwise: Branch, *, unwrap: bool) -> Code:
    """`orValue` with `unwrap`, else `or`."""

    def run(meter: Meter) -> Value:
        value = operand(meter)
        if value is NONE:
            meter.fuel -= otherwise.weight
            return otherwise.code(meter)
        if type(value) is not Optional:
            raise wrong_type("an optional, such as x.?field", value, at)
        return value.value if unwrap else value

    return run


def optional_map(operand: Code, at: int, slot: int, body: Branch, *, wrap: bool) -> Code:
    """`optMap` with `wrap`, else `optFlatMap`."""

    def run(meter: Meter) -> Value:
        value = operand(meter)
        if value is NONE:
            return NONE
        if type(value) is not Optional:
            raise wrong_type("an optional, such as x.?field", value, at)
        meter.slots[slot] = value.value
        meter.fuel -= body.weight
        value = Optional(body.code(meter)) if wrap else body.code(meter)
        return collapsed(value) if type(value) is Optional else value

    return run


def bind(slot: int, body: Code) -> Code:
    def run(meter: Meter) -> Value:
        meter.slots[slot] = ABSENT
        return body(meter)

    return run


def bound_variable(slot: int, definition: Branch) -> Code:
    """A variable of `cel.bind` is computed at its first use, so an unused error does no harm."""

    def run(meter: Meter) -> Value:
        value = meter.slots[slot]
        if value is ABSENT:
            meter.fuel -= definition.weight
            try:
                value = definition.code(meter)
            except EvaluationError as error:
                value = error
            meter.slots[slot] = value
        if isinstance(value, EvaluationError):
            raise detached(value)
        return collapsed(value) if type(value) is Optional else value

    return run
