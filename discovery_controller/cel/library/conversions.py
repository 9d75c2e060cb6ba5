"""`int`, `uint`, `double`, `string`, `bytes`, `bool`, `dyn` and `type`."""

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Library
from discovery_controller.cel.library.number_text import (
    general,
    not_convertible,
    parse_double,
    parse_integer,
)
from discovery_controller.cel.meter import Meter, text_size
from discovery_controller.cel.types import BOOL, BYTES, DOUBLE, DYN, INT, STRING, TYPE, UINT, A
from discovery_controller.cel.values import (
    INT_MAX,
    INT_MIN,
    TYPE_OF,
    UINT_MAX,
    Uint,
    checked_int,
    checked_uint,
)

_TRUTH = {
    **dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True),
    **dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False),
}

library = Library(
    Function(kind.name, (kind,), kind, lambda value: value, cost=None)
    for kind in (INT, UINT, DOUBLE, STRING, BYTES, BOOL)
)
library += [
    Function("dyn", (A,), DYN, lambda value: value, cost=None),
    Function("type", (A,), TYPE, lambda value: TYPE_OF[type(value)], cost=None),
    Function("int", (UINT,), INT, lambda number: checked_int(int(number)), cost=None),
    Function("int", (STRING,), INT, lambda text: checked_int(parse_integer(text))),
    Function("uint", (INT,), UINT, checked_uint, cost=None),
    Function("uint", (STRING,), UINT, lambda text: checked_uint(parse_integer(text, signed=False))),
    Function("double", (INT,), DOUBLE, float, cost=None),
    Function("double", (UINT,), DOUBLE, float, cost=None),
    Function("double", (STRING,), DOUBLE, parse_double, cost=lambda text: len(text) / 8),
    Function("string", (INT,), STRING, str, cost=None),
    Function("string", (UINT,), STRING, str, cost=None),
    Function("string", (DOUBLE,), STRING, general, cost=lambda _: 1),
    Function("string", (BOOL,), STRING, lambda flag: "true" if flag else "false", cost=None),
]


@library.function("int", DOUBLE, result=INT, cost=None)
def _truncate(number: float) -> int:
    if not INT_MIN < number <= INT_MAX:
        raise EvaluationError("integer overflow")
    return int(number)


@library.function("uint", DOUBLE, result=UINT, cost=None)
def _truncate_unsigned(number: float) -> Uint:
    if not 0 <= number <= UINT_MAX:
        raise EvaluationError("unsigned integer overflow")
    return Uint(number)


@library.function("bytes", STRING, result=BYTES, cost=None, takes_meter=True)
def _encode(meter: Meter, text: str) -> bytes:
    return meter.allocate(text_size(len(text), text.isascii()), text.encode)


@library.function("string", BYTES, result=STRING, cost=lambda data: len(data) / 8)
def _decode(data: bytes) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        raise EvaluationError("the bytes are not valid UTF-8") from None


@library.function("bool", STRING, result=BOOL)
def _truth(text: str) -> bool:
    if text not in _TRUTH:
        raise not_convertible(text, "bool")
    return _TRUTH[text]
