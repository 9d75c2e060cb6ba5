"""How a function is declared, and how a call finds its overload at run time."""

from collections.abc import Callable, Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TypeVar

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.meter import VISIT, Meter, text_cost
from discovery_controller.cel.types import DYN, Type
from discovery_controller.cel.values import TYPE_OF, Value

Implementation = Callable[..., Value]
_Callable = TypeVar("_Callable", bound=Implementation)


def by_size(*arguments: Value) -> float:
    """The cost of a function that passes once over each of its arguments."""
    units = 0.0
    for argument in arguments:
        kind = type(argument)
        if kind is str or kind is bytes:
            units += text_cost(argument)
        elif kind is list or kind is dict:
            units += len(argument) * VISIT
    return units


@dataclass(frozen=True, slots=True)
class Function:
    """One overload. Declare several under one name for several signatures.

    `call` gets arguments of the declared types (of a list or map only the container is checked),
    must not change them, and reports bad input by raising `ValueError` or `EvaluationError`.
    """

    name: str
    parameters: tuple[Type, ...]
    result: Type
    call: Implementation
    _: KW_ONLY
    member: bool = False
    """Written `first.name(rest)`."""
    cost: Callable[..., float] | None = by_size
    """Units charged before the call, from its arguments, beyond the one that every call costs.
    A unit should buy no more than about a microsecond, or 32 bytes."""
    takes_meter: bool = False
    """`call` is given the `Meter` first: to `charge` as it goes, or to read its `context`."""
    dynamic_only: bool = False
    """Hidden from the checker, so that only dyn arguments reach it."""


def once_per_list(compute: Callable[[Meter, Value], Value]) -> Implementation:
    """Cache `compute` for each list, so that a loop that repeats the call pays for it once.

    cel-go charges almost nothing for these calls, so expressions written for it do repeat them.
    """
    return lambda meter, items: meter.once(compute, items)


class Library(list[Function]):
    """A list of functions, with a decorator that adds to it."""

    def function(
        self,
        name: str,
        *parameters: Type,
        result: Type,
        member: bool = False,
        cost: Callable[..., float] | None = by_size,
        takes_meter: bool = False,
    ) -> Callable[[_Callable], _Callable]:
        def add(call: _Callable) -> _Callable:
            self.append(
                Function(
                    name,
                    parameters,
                    result,
                    call,
                    member=member,
                    cost=cost,
                    takes_meter=takes_meter,
                )
            )
            return call

        return add


class NoOverloadError(EvaluationError):
    """No overload takes these arguments. The call site words the message."""


class Dispatch(dict[tuple[type, ...], tuple[Implementation, bool]]):
    """Maps the classes of the arguments to the implementation, and whether it takes the meter."""

    def __init__(self, overloads: Iterable[Function]) -> None:
        self._overloads = list(overloads)

    def __missing__(self, classes: tuple[type, ...]) -> tuple[Implementation, bool]:
        found: tuple[Implementation, bool] = (_refuse, False)
        for overload in self._overloads:
            parameters = overload.parameters
            if len(parameters) == len(classes) and all(map(_accepts, parameters, classes)):
                found = _charging(overload)
                break
        self[classes] = found
        return found


def _accepts(parameter: Type, kind: type) -> bool:
    return parameter.is_variable or parameter.name in (DYN.name, TYPE_OF[kind].name)


def _refuse(*arguments: Value) -> Value:
    raise NoOverloadError("no such overload")


def _charging(function: Function) -> tuple[Implementation, bool]:
    call, cost, takes_meter = function.call, function.cost, function.takes_meter
    if cost is None:
        return call, takes_meter

    # Calls with two arguments are the most common, and `*arguments` would slow them down.
    def charged_pair(meter: Meter, left: Value, right: Value) -> Value:
        meter.fuel -= cost(left, right)
        if meter.fuel < 0:
            meter.refill()
        return call(left, right)

    if len(function.parameters) == 2 and not takes_meter:
        return charged_pair, True

    def charged(meter: Meter, *arguments: Value) -> Value:
        meter.fuel -= cost(*arguments)
        if meter.fuel < 0:
            meter.refill()
        return call(meter, *arguments) if takes_meter else call(*arguments)

    return charged, True


def signature(name: str, arguments: Iterable[object], member: bool) -> str:
    """A call as it would be written, with types or source text for arguments."""
    words = [str(argument) for argument in arguments]
    if member:
        return f"{words[0]}.{name}({', '.join(words[1:])})"
    if name == "in" or not name[0].isalpha():
        return f" {name} ".join(words) if len(words) == 2 else name + words[0]
    return f"{name}({', '.join(words)})"
