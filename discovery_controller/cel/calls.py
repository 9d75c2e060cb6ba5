"""Closures that call functions, and the wording of a call that fails."""

from collections.abc import Sequence
from typing import NamedTuple

from discovery_controller.cel.access import Code
from discovery_controller.cel.errors import CelError, EvaluationError
from discovery_controller.cel.functions import Dispatch, NoOverloadError, signature
from discovery_controller.cel.meter import Meter
from discovery_controller.cel.values import NUMBER_CLASSES, Value, type_name

_MAX_MESSAGE = 700


class CallSite(NamedTuple):
    at: int
    function: str
    member: bool
    arguments: Sequence[str]  # as written
    narrowed: bool  # the checker chose one of several overloads

    def failure(self, error: CelError | ValueError, values: Sequence[Value]) -> CelError:
        if isinstance(error, NoOverloadError):
            call = signature(self.function, map(type_name, values), self.member)
            return EvaluationError(f"no such overload: {call}{self._hint(values)}", self.at)
        if isinstance(error, ValueError):
            return EvaluationError(f"{self.function}: {str(error)[:_MAX_MESSAGE]}", self.at)
        error.offset = self.at
        return error

    def _hint(self, values: Sequence[Value]) -> str:
        nulls = [text for text, value in zip(self.arguments, values, strict=True) if value is None]
        if nulls:
            call = signature(self.function, self.arguments, self.member)
            default = {"size": "0", "in": "false"}.get(self.function, "...")
            return null_hint(nulls[-1] if self.function == "in" else nulls[0], default, call)
        if self.narrowed:
            return "; the checker inferred another type here, which dyn(...) would switch off"
        kinds = set(map(type, values))
        if len(kinds) == 2 and float in kinds and kinds <= NUMBER_CLASSES:
            return "; numbers read from JSON are doubles: write 1.0 for 1, or convert with int()"
        return ""


def null_hint(operand: str, default: str, use: str) -> str:
    return f"; {operand} is null, so guard it: {operand} == null ? {default} : {use}"


def call(site: CallSite, table: Dispatch, arguments: Sequence[Code]) -> Code:
    if len(arguments) == 1:
        (only,) = arguments

        def unary(meter: Meter) -> Value:
            value = only(meter)
            function, metered = table[type(value),]
            try:
                return function(meter, value) if metered else function(value)
            except (CelError, ValueError) as error:
                raise site.failure(error, [value]) from None

        return unary

    if len(arguments) == 2:
        first, second = arguments

        def binary(meter: Meter) -> Value:
            left = first(meter)
            right = second(meter)
            function, metered = table[type(left), type(right)]
            try:
                return function(meter, left, right) if metered else function(left, right)
            except (CelError, ValueError) as error:
                raise site.failure(error, [left, right]) from None

        return binary

    def any_arity(meter: Meter) -> Value:
        values = [argument(meter) for argument in arguments]
        function, metered = table[tuple(map(type, values))]
        try:
            return function(meter, *values) if metered else function(*values)
        except (CelError, ValueError) as error:
            raise site.failure(error, values) from None

    return any_arity


def equals_constant(operand: Code, constant: str | bool | None, *, negated: bool) -> Code:
    """Compare with a string, bool or null: the types for which Python's equality matches CEL's."""
    if type(constant) is str:
        if negated:
            return lambda meter: operand(meter) != constant
        return lambda meter: operand(meter) == constant
    if negated:
        return lambda meter: operand(meter) is not constant
    return lambda meter: operand(meter) is constant


def among_strings(operand: Code, strings: frozenset[str]) -> Code:
    return lambda meter: type(value := operand(meter)) is str and value in strings
