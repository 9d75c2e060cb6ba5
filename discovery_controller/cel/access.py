"""Closures that read fields and elements: `a.b`, `a[i]`, their optional forms, and `has`.

Consecutive steps are compiled as one path, because an optional step makes all later ones optional.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from discovery_controller.cel.errors import EvaluationError, MissingError, shorten
from discovery_controller.cel.meter import COMPARED_CHARACTER, Meter
from discovery_controller.cel.values import (
    ABSENT,
    INT_MAX,
    NONE,
    NUMBER_CLASSES,
    Concatenation,
    Optional,
    Value,
    collapsed,
    describe,
    lookup,
    type_name,
)

Code = Callable[[Meter], Value]

_KEY_CLASSES = NUMBER_CLASSES | {str, bool}
_LIST_CLASSES = (list, Concatenation)


class Step(NamedTuple):
    at: int
    optional: bool
    key: Value  # used when there is no code
    code: Code | None = None


def path(base: Code, slot: int | None, steps: Sequence[Step]) -> Code:
    """Compile a path. If `base` is a plain variable, `slot` is the slot that holds its value."""
    names = _plain_names(steps)
    if names is None:
        return lambda meter: _follow(meter, base(meter), steps)

    # The fast paths subscript directly, which only works on maps. `_follow` handles the rest.
    if slot is not None and len(names) == 1:
        (first,) = names

        def one_field(meter: Meter) -> Value:
            try:
                return meter.slots[slot][first]
            except (KeyError, TypeError):
                pass
            return _follow(meter, meter.slots[slot], steps)

        return one_field

    if slot is not None and len(names) == 2:
        first, second = names

        def two_fields(meter: Meter) -> Value:
            try:
                return meter.slots[slot][first][second]
            except (KeyError, TypeError):
                pass
            return _follow(meter, meter.slots[slot], steps)

        return two_fields

    def fields(meter: Meter) -> Value:
        value = start = base(meter)
        try:
            for name in names:
                value = value[name]
        except (KeyError, TypeError):
            pass
        else:
            return value
        return _follow(meter, start, steps)

    return fields


def presence(base: Code, steps: Sequence[Step]) -> Code:
    names = _plain_names(steps)
    careful = [*steps[:-1], steps[-1]._replace(optional=True)]
    if names is None:
        return lambda meter: _follow(meter, base(meter), careful) is not NONE
    *parents, last = names

    def has(meter: Meter) -> bool:
        value = start = base(meter)
        try:
            for name in parents:
                value = value[name]
        except (KeyError, TypeError):
            pass
        else:
            if type(value) is dict:
                return last in value
        return _follow(meter, start, careful) is not NONE

    return has


def _plain_names(steps: Sequence[Step]) -> list[str] | None:
    if all(type(step.key) is str and not step.optional for step in steps):
        return [step.key for step in steps]
    return None


def _follow(meter: Meter, value: Value, steps: Sequence[Step]) -> Value:
    optional = type(value) is Optional
    if optional:
        if value is NONE:
            return NONE
        value = collapsed(value).value
    for at, step_is_optional, key, code in steps:
        optional = optional or step_is_optional
        if code is not None:
            key = code(meter)
            if type(key) is str:
                meter.charge(len(key) * COMPARED_CHARACTER)
        if type(value) is dict and type(key) is str:
            found = value.get(key, ABSENT)
        else:
            found = _element(value, key, at)
        if found is ABSENT:
            if optional:
                return NONE
            raise _missing(value, key, at).looking_at(value)
        value = found
    return Optional(value) if optional else value


def _element(container: Value, key: Value, at: int) -> Value:
    kind = type(key)
    if kind not in _KEY_CLASSES:
        raise EvaluationError(f"cannot index by {describe(key)}", at)
    if type(container) is dict:
        return lookup(container, key)
    if type(container) not in _LIST_CLASSES:
        return ABSENT
    if kind is not int:
        if kind is str:
            message = f"a list has no field {describe(key)}; pick an element, or use map()"
            raise EvaluationError(message, at)
        if kind is bool or not abs(key) <= INT_MAX or key != int(key):
            raise EvaluationError(f"cannot index a list by {describe(key)}", at)
        key = int(key)
    return container[key] if 0 <= key < len(container) else ABSENT


def _missing(container: Value, key: Value, at: int) -> MissingError:
    if type(container) in _LIST_CLASSES:
        return MissingError(f"index out of bounds: {key}", at)
    message = f"no such key: {shorten(key) if type(key) is str else describe(key)}"
    if type(container) is not dict:
        holder = "null" if container is None else f"a value of type {type_name(container)}"
        return MissingError(f"{message} (read from {holder})", at)
    error = MissingError(message, at)
    if type(key) is str:
        error.key, error.present = key, container
    return error
