"""Numbers to and from text, in Go's spellings."""

import math
import re
from decimal import Decimal

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.values import describe

_INTEGER = re.compile(r"([+-]?)(?=[0-9])0*+([0-9]{0,20})")
_DIGITS = r"[0-9]++(?:_[0-9]++)*+"
_HEX_DIGITS = r"[0-9a-f]++(?:_[0-9a-f]++)*+"
_FLAGS = re.IGNORECASE | re.ASCII
_DECIMAL = re.compile(
    rf"[+-]?(?:{_DIGITS}(?:\.(?:{_DIGITS})?)?|\.{_DIGITS})(?:e[+-]?{_DIGITS})?", _FLAGS
)
_HEXADECIMAL = re.compile(
    rf"[+-]?0x(?:_?{_HEX_DIGITS}(?:\.(?:{_HEX_DIGITS})?)?|\.{_HEX_DIGITS})p[+-]?{_DIGITS}", _FLAGS
)
_SPECIAL = re.compile(r"[+-]?inf(?:inity)?|nan", _FLAGS)


def not_convertible(text: str, target: str) -> EvaluationError:
    return EvaluationError(f"type conversion error: {describe(text)} is not a valid {target}")


def parse_integer(text: str, *, signed: bool = True) -> int:
    match = _INTEGER.fullmatch(text)
    if match is None or (match[1] and not signed):
        raise not_convertible(text, "int" if signed else "uint")
    return int(f"{match[1]}0{match[2]}")


def parse_double(text: str) -> float:
    if _SPECIAL.fullmatch(text):
        return float(text)
    number = math.inf
    if _DECIMAL.fullmatch(text):
        number = float(text)
    elif _HEXADECIMAL.fullmatch(text):
        try:
            number = float.fromhex(text.replace("_", ""))
        except OverflowError:
            number = math.inf
    if math.isinf(number):
        raise not_convertible(text, "double")
    return number


def positional(number: float) -> str:
    """The shortest digits that identify a finite double, with no exponent."""
    text = repr(number)
    return format(Decimal(text), "f") if "e" in text else text.removesuffix(".0")


def general(number: float) -> str:
    """Go's %g: as `positional` from 0.0001 to below a million, else with an exponent."""
    if not math.isfinite(number):
        return "NaN" if math.isnan(number) else "+Inf" if number > 0 else "-Inf"
    if number == 0 or 1e-4 <= abs(number) < 1e6:
        return positional(number)
    text = repr(number)
    if "e" in text:
        return text
    whole, _, fraction = text.lstrip("-").partition(".")
    digits = (whole + fraction).rstrip("0")
    mantissa = f"{digits[0]}.{digits[1:]}".removesuffix(".")
    return f"{'-' if number < 0 else ''}{mantissa}e+{len(whole) - 1:02}"
