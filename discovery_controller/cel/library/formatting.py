"""`format`, and the compile-time check of a literal template with literal arguments."""

import math
import re
from collections.abc import Callable, Iterator
from operator import itemgetter

from discovery_controller.cel import syntax
from discovery_controller.cel.comparison import sorting_cost
from discovery_controller.cel.errors import CompileError, EvaluationError, shorten
from discovery_controller.cel.functions import Library
from discovery_controller.cel.inference import is_open
from discovery_controller.cel.library.number_text import positional
from discovery_controller.cel.library.strings import joined
from discovery_controller.cel.library.time_text import in_seconds, rfc3339
from discovery_controller.cel.meter import VISIT, Meter, text_cost, text_size
from discovery_controller.cel.types import DYN, OPTIONAL, STRING, TYPES_BY_NAME, Type, list_of
from discovery_controller.cel.values import (
    Duration,
    Timestamp,
    Value,
    plain_key,
    type_name,
)

MAX_PRECISION = 100

_CLAUSE = re.compile(r"%%|%(?:\.(?=[0-9])0*+([0-9]{0,3}))?(.?)", re.DOTALL)
_ACCEPTED = {
    "s": TYPES_BY_NAME.keys() - {OPTIONAL.name},
    **{verb: {"int", "uint", "double"} for verb in "dfe"},
    **{verb: {"int", "uint", "string", "bytes"} for verb in "xX"},
    "b": {"int", "uint", "bool"},
    "o": {"int", "uint"},
}
# The cost of one character of a template, or one byte, at the rate of non-ASCII text.
_CHARACTER = 1 / 8
_CONTAINER = 1.5
_SCALAR = 1.5
_TIME = 5.0

library = Library()


def _pieces(template: str) -> Iterator[tuple[str, str, int]]:
    """Each stretch of plain text, with the verb ("" if none) and precision that follow it."""
    position = 0
    for match in _CLAUSE.finditer(template):
        text, position = template[position : match.start()], match.end()
        if match[0] == "%%":
            yield text + "%", "", 0
            continue
        precision = 6 if match[1] is None else int(match[1] or 0)
        if precision > MAX_PRECISION:
            raise EvaluationError(f"format: the precision may be at most {MAX_PRECISION}")
        if match[2] not in _ACCEPTED:
            raise EvaluationError(f"format: unknown clause {shorten(match[0])!r}")
        yield text, match[2], precision
    yield template[position:], "", 0


def _check_type(verb: str, name: str) -> None:
    if name not in _ACCEPTED[verb]:
        raise EvaluationError(f"format: %{verb} cannot print a value of type {name}")


@library.function(
    "format", STRING, list_of(DYN), result=STRING, member=True, cost=None, takes_meter=True
)
def _format(meter: Meter, template: str, arguments: list[Value]) -> str:
    meter.charge(len(template) * _CHARACTER)
    parts: list[str] = []
    used = 0
    for text, verb, precision in _pieces(template):
        meter.charge(1)
        parts.append(text)
        if verb:
            if used == len(arguments):
                raise EvaluationError(f"format: more clauses than the {used} arguments")
            _clause(meter, verb, precision, arguments[used], parts)
            used += 1
    return joined(meter, parts)


def _clause(meter: Meter, verb: str, precision: int, value: Value, parts: list[str]) -> None:
    _check_type(verb, type_name(value))
    if verb in "sd" or (type(value) is float and not math.isfinite(value)):
        _write(meter, value, parts)
    elif type(value) is str or type(value) is bytes:
        # The bytes, and their digits in both cases.
        size = 5 * text_size(len(value), type(value) is bytes or value.isascii())
        parts.append(meter.allocate(size, _hexadecimal, value, verb == "X"))
    else:
        text = f"{float(value):.{precision}{verb}}" if verb in "fe" else f"{int(value):{verb}}"
        meter.charge(len(text) * _CHARACTER)
        parts.append(text)


def _hexadecimal(value: str | bytes, upper: bool) -> str:
    digits = (value.encode() if isinstance(value, str) else value).hex()
    return digits.upper() if upper else digits


def _write(meter: Meter, value: Value, parts: list[str]) -> None:
    """Add the pieces of `%s`. Strings are not copied until the end, however deep they lie."""
    kind = type(value)
    if kind is str:
        parts.append(value)
    elif kind is list:
        meter.charge(_CONTAINER + len(value) * 2 * VISIT)
        parts.append("[")
        for item in value:
            _write(meter, item, parts)
            parts.append(", ")
        _close(parts, "]", empty=not value)
    elif kind is dict:
        meter.charge(_CONTAINER + len(value) * VISIT + sorting_cost(value))
        entries = [
            (key if type(key) is str else _key_text(meter, key), item)
            for key, item in value.items()
        ]
        parts.append("{")
        for key, item in sorted(entries, key=itemgetter(0)):
            parts += (key, ": ")
            _write(meter, item, parts)
            parts.append(", ")
        _close(parts, "}", empty=not value)
    elif kind is bytes:
        meter.charge(_SCALAR + len(value) * _CHARACTER)
        parts.append(value.decode(errors="replace"))
    else:
        parts.append(text := _plain_scalar(value))
        meter.charge((_TIME if kind in (Duration, Timestamp) else _SCALAR) + text_cost(text))


def _close(parts: list[str], bracket: str, *, empty: bool) -> None:
    if not empty:
        parts.pop()  # the last comma
    parts.append(bracket)


def _key_text(meter: Meter, key: Value) -> str:
    parts: list[str] = []
    _write(meter, plain_key(key), parts)
    meter.charge(_SCALAR + sum(map(len, parts)) * _CHARACTER)
    return "".join(parts)


def _plain_scalar(value: Value) -> str:
    _check_type("s", type_name(value))
    match value:
        case None:
            return "null"
        case bool():
            return "true" if value else "false"
        case float() if not math.isfinite(value):
            return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        case float():
            return positional(value)
        case Duration():
            return in_seconds(value)
        case Timestamp():
            return rfc3339(Timestamp(value.nanoseconds))
    return str(value)


def check_format(call: syntax.FunctionCall, type_of: Callable[[syntax.Node], Type]) -> None:
    match call.arguments:
        case [syntax.Literal(value=str(template)), syntax.ListLiteral(entries=entries)]:
            try:
                verbs = [verb for _, verb, _ in _pieces(template) if verb]
                if len(verbs) != len(entries):
                    message = f"format: {len(verbs)} clauses, but {len(entries)} arguments"
                    raise EvaluationError(message)
                for verb, entry in zip(verbs, entries, strict=True):
                    _check_written(verb, entry.value, type_of)
            except EvaluationError as error:
                raise CompileError(error.message, call.at) from None


def _check_written(verb: str, node: syntax.Node, type_of: Callable[[syntax.Node], Type]) -> None:
    if not is_open(kind := type_of(node)):
        _check_type(verb, kind.name)
    if isinstance(node, syntax.ListLiteral | syntax.MapLiteral):
        for entry in node.entries:
            _check_written(verb, entry.value, type_of)
