"""Closures that build lists and maps."""

from collections.abc import Sequence
from typing import NamedTuple

from discovery_controller.cel.access import Code
from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.logic import wrong_type
from discovery_controller.cel.meter import COMPARED_CHARACTER, ELEMENT_SIZE, Meter
from discovery_controller.cel.values import NONE, Optional, Value, stored_key

# Bytes that one dict entry takes, including its share of the unused hash table.
_ENTRY_SIZE = 48


class Element(NamedTuple):
    code: Code
    optional: bool
    at: int


Pair = tuple[Element, Element]


def new_list(elements: Sequence[Element]) -> Code:
    if not any(element.optional for element in elements):
        codes = [element.code for element in elements]
        return lambda meter: [code(meter) for code in codes]
    return lambda meter: _fill_list(meter, [], elements)


def list_from_runs(runs: Sequence[Element | list[Value]], constants: int) -> Code:
    """A long list, in which each run of constants is copied as a whole."""
    return lambda meter: _fill_list(meter, meter.allocate(constants * ELEMENT_SIZE, list), runs)


def _fill_list(
    meter: Meter, items: list[Value], parts: Sequence[Element | list[Value]]
) -> list[Value]:
    for part in parts:
        if isinstance(part, list):
            items += part
            continue
        code, optional, at = part
        value = code(meter)
        if not optional:
            items.append(value)
        elif _is_present(value, at):
            items.append(value.value)
    return items


def new_record(fields: Sequence[tuple[Value, Code]]) -> Code:
    """A map with literal string keys and no optional entries."""
    return lambda meter: {name: code(meter) for name, code in fields}


def new_map(entries: Sequence[Pair]) -> Code:
    return lambda meter: _fill_map(meter, {}, entries)


def map_from_runs(runs: Sequence[Pair | dict[Value, Value]], constants: int) -> Code:
    """A large map, in which each run of constant entries is copied as a whole."""
    return lambda meter: _fill_map(meter, meter.allocate(constants * _ENTRY_SIZE, dict), runs)


def _fill_map(
    meter: Meter, built: dict[Value, Value], parts: Sequence[Pair | dict[Value, Value]]
) -> dict[Value, Value]:
    for part in parts:
        if isinstance(part, dict):
            built.update(part)
            continue
        key_element, (code, optional, at) = part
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


def _is_present(value: Value, at: int) -> bool:
    if type(value) is not Optional:
        raise wrong_type("an optional after ?", value, at)
    return value is not NONE
