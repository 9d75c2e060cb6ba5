"""The fast path for JSON, which gives the values and the limits that YAML would give."""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import KIB
from discovery_controller.formats.yaml.events import MAX_DEPTH, TOO_DEEP, too_many_values
from discovery_controller.formats.yaml.scalars import json_number

_SPACE = re.compile(r"[ \t\n]*")
# Up to the next comma or opening bracket that is outside a string and has a value after it.
_NEXT_VALUE = re.compile(r'(?:[^",\[{]++|"(?:[^"\\]++|\\.)*+"|[\[{]\s*+[\]}])*+[,\[{]', re.DOTALL)
_HEAD = 64 * KIB


class NotJsonError(FormatError):
    """The text is not JSON, although it may still be YAML in flow style."""


def read_json(text: str, max_values: int | None) -> list[tuple[Any, int]]:
    """Return the value and first line of each object in a stream such as `jq` writes."""
    if max_values is not None:
        _check_values(text, max_values)
    start = _skip_space(text, 0)
    line = text.count("\n", 0, start) + 1
    try:
        return [(_parse(text), line)]
    except json.JSONDecodeError as error:
        if text[error.pos : error.pos + 1] != "{":
            raise NotJsonError(f"invalid JSON: {error.msg}", error.lineno) from None
    documents: list[tuple[Any, int]] = []
    decoder = json.JSONDecoder(parse_int=str)
    while start < len(text):
        if len(documents) == max_values:
            raise too_many_values(len(documents))
        try:
            # orjson cannot say where a value ends, so the standard decoder finds the ends.
            end = _skip_space(text, decoder.raw_decode(text, start)[1])
            documents.append((_parse(text[start:end]), line))
        except json.JSONDecodeError as error:
            line = error.lineno if error.doc is text else line
            raise NotJsonError(f"invalid JSON: {error.msg}", line) from None
        except RecursionError:
            raise LimitError(TOO_DEEP) from None
        line += text.count("\n", start, end)
        start = end
    return documents


def _skip_space(text: str, position: int) -> int:
    space = _SPACE.match(text, position)
    return space.end() if space else position


def _check_values(text: str, limit: int) -> None:
    """Count before parsing: two bytes of JSON can take sixty of memory."""
    if text.count(",") + text.count("[") + text.count("{") < limit:
        return
    position = 0
    for _ in range(limit):
        if (opening := _NEXT_VALUE.match(text, position)) is None:
            return
        position = opening.end()
    # Endless nesting has too many values as well, but its depth is the more useful complaint.
    with suppress(json.JSONDecodeError):
        _parse(text[:_HEAD])
    raise too_many_values(limit)


def _parse(text: str) -> Any:
    try:
        holder = [orjson.loads(text)]
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise LimitError(TOO_DEEP) from None
        raise
    _settle(holder, 0)
    return holder[0]


def _settle(collection: Any, depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(TOO_DEEP)
    for key, value in collection.items() if type(collection) is dict else enumerate(collection):
        kind = type(value)
        if kind is dict or kind is list:
            _settle(value, depth + 1)
        elif kind is float:
            collection[key] = json_number(value)
