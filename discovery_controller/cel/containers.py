"""Closures that build lists and maps."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from discovery_controller.cel.access import Code
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.logic import wrong_type
from discovery_controller.cel.meter import COMPARED_CHARACTER, ELEMENT_SIZE, Meter
from discovery_controller.cel.values import NONE, Optional, Value, stored_key

# Bytes for an entry of a map, with its share of the empty places.
_ENTRY_SIZE = 48


class Element(NamedTuple):
    code: Code
    optional: bool
    at: int


def new_list(elements: Sequence[Element]) -> Code:
    if not any(element.optional for element in elements):
        codes = [element.code for element in elements]
        return lambda meter: [code(meter) for code in codes]

    def run(meter: Meter) -> list[Value]:
        items = []
        for code, optional, at in elements:
            value = code(meter)
            if not optional:
                items.append(value)
            elif _is_present(value, at):
                items.append(value.value)
        return items

    return run


def new_record(fields: Sequence[tuple[str, Code]]) -> Code:
    """A map whose keys are written out as strings, and whose entries are all there."""
    return lambda meter: {name: code(meter) for name, code in fields}


def from_template(
    template: list[Value] | dict[str, Value], holes: Sequence[tuple[Any, Code]]
) -> Code:
    """A list or record that is mostly constants: a copy, with the other places filled in."""
    size = len(template) * (ELEMENT_SIZE if type(template) is list else _ENTRY_SIZE)

    def run(meter: Meter) -> Value:
        built: Value = meter.allocate(size, template.copy)
        for place, code in holes:
            built[place] = code(meter)
        return built

    return run


def new_map(entries: Sequence[tuple[Element, Element]]) -> Code:
    def run(meter: Meter) -> dict[Value, Value]:
        built = {}
        for key_element, (code, optional, at) in entries:
            key = key_element.code(meter)
            value = code(meter)
            if type(key) is str:
                meter.charge(len(key) * COMPARED_CHARACTER)
            else:
                meter.charge(2)
                try:
                    key = stored_key(key)
                except EvaluationError as error:
                    error.offset = key_element.at
                    raise
            if not optional:
                built[key] = value
            elif _is_present(value, at):
                built[key] = value.value
            else:
                built.pop(key, None)
        return built

    return run


def _is_present(value: Value, at: int) -> bool:
    if type(value) is not Optional:
        raise wrong_type("an optional after ?", value, at)
    return value is not NONE
