"""What a YAML scalar means to Go's sigs.k8s.io/yaml, which turns YAML into JSON.

PyYAML disagrees on dates, `y` and `n`, `1e3`, `08` and `1:30`, and one such difference changes a
descriptor's digest.
"""

import base64
import math
import re
import struct
from decimal import Decimal

from discovery_controller.formats.errors import FormatError

Scalar = str | int | float | bool | None

_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(("y", "Y", "yes", "Yes", "YES", "on", "On", "ON"), True),
    **dict.fromkeys(("n", "N", "no", "No", "NO", "off", "Off", "OFF"), False),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan),
    **dict.fromkeys((".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF"), math.inf),
    **dict.fromkeys(("-.inf", "-.Inf", "-.INF"), -math.inf),
}
_NUMBER_STARTS = frozenset("+-.0123456789")
_INTEGER = re.compile(
    r"([-+]?)(?:0[xX]([0-9a-fA-F]++)|0[bB]([01]++)|0[oO]?([0-7]++)|(0|[1-9][0-9]{0,19}))"
)
_BASES = {2: 16, 3: 2, 4: 8, 5: 10}  # By the group of _INTEGER that matched.
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]++|[0-9]++(?:\.[0-9]*+)?)(?:[eE][-+]?[0-9]++)?")
_CORE_TAG = "tag:yaml.org,2002:"
_TAGGED_TYPES = {"int": (int,), "float": (int, float), "bool": (bool,), "null": (type(None),)}


def resolve_plain(text: str) -> Scalar:
    """Return the value of an unquoted, untagged scalar. It may be an infinity or NaN."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS:
        return text
    digits = text.replace("_", "")
    if integer := _INTEGER.fullmatch(digits):
        group = integer.lastindex or 0
        value = int(integer[1] + integer[group], _BASES[group])
        if -(2**63) <= value < (2**63 if integer[1] else 2**64):
            return value
    if _FLOAT.fullmatch(digits):
        try:
            # After a leading point, Go accepts an underscore only between two digits.
            number = float(text if text[0] == "." else digits)
        except ValueError:
            return text
        if math.isfinite(number):
            return number
    return text


def resolve_tagged(tag: str, text: str) -> Scalar:
    """Return the value of a scalar with an explicit tag. An unknown tag leaves it a string."""
    kind = tag.removeprefix(_CORE_TAG) if tag.startswith(_CORE_TAG) else ""
    if kind == "binary":
        try:
            return base64.b64decode(text.replace("\n", ""), validate=True).decode(errors="replace")
        except ValueError:
            raise FormatError("a !!binary value is not base64") from None
    if kind not in _TAGGED_TYPES:
        return text
    value = resolve_plain(text)
    if type(value) not in _TAGGED_TYPES[kind]:
        raise FormatError(f"the value does not fit its tag !!{kind}")
    return float(value) if kind == "float" and isinstance(value, int) else value


def json_number(number: float) -> int | float:
    """Return a double as it reads back from Go's JSON, where `1.0` is written `1`.

    Whole numbers past 64 bits stay floats, so that every result can be serialised again.
    """
    if not math.isfinite(number):
        raise FormatError("JSON has no infinity or NaN; quote the value to make it a string")
    if not number.is_integer():
        return number
    # Go writes the shortest digits that identify the double and pads them with zeros.
    whole = int(number) if abs(number) <= 2**53 else int(Decimal(repr(number)))
    return whole if -(2**63) <= whole < 2**64 else number


def scalar_text(value: str | int | float | bool) -> str:
    """Return the string that Go makes of a scalar where only a string fits, as in a key."""
    if isinstance(value, bool):
        return "true" if value else "false"
    return _single_precision_text(value) if isinstance(value, float) else str(value)


def _single_precision_text(number: float) -> str:
    if math.isnan(number):
        return ".nan"
    single = _to_single(number)
    if math.isinf(single):
        return ".inf" if single > 0 else "-.inf"
    candidates = (f"{single:.{places}e}" for places in range(9))
    shortest = next(text for text in candidates if _to_single(float(text)) == single)
    exponent = int(shortest.partition("e")[2])
    return format(Decimal(shortest), "f") if -4 <= exponent < 6 else shortest


def _to_single(number: float) -> float:
    try:
        return float(struct.unpack("<f", struct.pack("<f", number))[0])
    except OverflowError:
        return math.copysign(math.inf, number)
