"""`format`, and the compile-time check of a format that is written out with its arguments."""

import math
import re
from collections.abc import Callable, Iterator

from discovery_controller.cel import syntax
from discovery_controller.cel.errors import CompileError, EvaluationError, shorten
from discovery_controller.cel.functions import Library
from discovery_controller.cel.inference import is_open
from discovery_controller.cel.library.number_text import positional
from discovery_controller.cel.library.time_text import in_seconds, rfc3339
from discovery_controller.cel.meter import Meter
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
# Every character is priced as a wide one, since one such character widens the whole result.
_CHARACTER = 1 / 8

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
    parts = []
    used = 0
    for text, verb, precision in _pieces(template):
        meter.charge(1)
        parts.append(text)
        if verb:
            if used == len(arguments):
                raise EvaluationError(f"format: more clauses than the {used} arguments")
            parts.append(_clause(meter, verb, precision, arguments[used]))
            used += 1
    return "".join(parts)


def _clause(meter: Meter, verb: str, precision: int, value: Value) -> str:
    _check_type(verb, type_name(value))
    if verb in "sd" or (type(value) is float and not math.isfinite(value)):
        return _plain(meter, value)
    if type(value) is str or type(value) is bytes:
        meter.charge(len(value) * 4 * _CHARACTER)
        digits = (value.encode() if isinstance(value, str) else value).hex()
        return digits.upper() if verb == "X" else digits
    text = f"{float(value):.{precision}{verb}}" if verb in "fe" else f"{int(value):{verb}}"
    meter.charge(len(text) * _CHARACTER)
    return text


def _plain(meter: Meter, value: Value) -> str:
    kind = type(value)
    if kind is str or kind is bytes:
        narrow = kind is str and value.isascii() and len(value) < 256
        meter.charge(len(value) * (_CHARACTER / 4 if narrow else _CHARACTER))
        text: str = value if kind is str else value.decode(errors="replace")
        return text
    if kind is list:
        meter.charge(1 + len(value))
        text = "[" + ", ".join([_plain(meter, item) for item in value]) + "]"
    elif kind is dict:
        meter.charge(1 + 2 * len(value))
        pairs = [(_plain(meter, plain_key(k)), _plain(meter, item)) for k, item in value.items()]
        text = "{" + ", ".join([f"{key}: {item}" for key, item in sorted(pairs)]) + "}"
    else:
        text = _plain_scalar(value)
    meter.charge(len(text) * _CHARACTER / 4)
    return text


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


def check_format(call: syntax.Call, type_of: Callable[[syntax.Node], Type]) -> None:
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
