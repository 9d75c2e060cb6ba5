"""The values of literal tokens."""

import math
import re

from discovery_controller.cel.errors import CompileError, shorten
from discovery_controller.cel.values import UINT_MAX, Uint, Value

_ESCAPE = re.compile(
    r"\\(?:[xX](?P<hex>[0-9a-fA-F]{2})|(?P<octal>[0-3][0-7]{2})"
    r"|(?P<unicode>u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})|(?P<letter>.))",
    re.DOTALL,
)
_LETTERS = dict(zip("abfnrtv\\'\"?`", "\a\b\f\n\r\t\v\\'\"?`", strict=True))


def literal_value(kind: str, text: str, offset: int) -> Value:
    match kind:
        case "NULL_LIT":
            return None
        case "BOOL_LIT":
            return text == "true"
        case "INT_LIT":
            return _integer(text, offset)
        case "UINT_LIT":
            return Uint(_integer(text[:-1], offset))
        case "FLOAT_LIT":
            if math.isinf(number := float(text)):
                raise CompileError(f"the number {shorten(text)} is out of range", offset)
            return number
        case "BYTES_LIT":
            # As Latin-1 one character is one byte, whether it was written out or escaped.
            spelled = text[1:].encode().decode("latin-1")
            return _unquote(spelled, offset, in_bytes=True).encode("latin-1")
    return _unquote(text, offset, in_bytes=False)


def _integer(text: str, offset: int) -> int:
    digits = text.removeprefix("0x").lstrip("0") or "0"
    if len(digits) <= 20 and (number := int(digits, 16 if "x" in text else 10)) <= UINT_MAX:
        return number
    raise CompileError(f"the number {shorten(text)} is out of range", offset)


def _unquote(text: str, offset: int, *, in_bytes: bool) -> str:
    def unescape(match: re.Match[str]) -> str:
        if match["hex"]:
            return chr(int(match["hex"], 16))
        if match["octal"]:
            return chr(int(match["octal"], 8))
        if match["letter"] in _LETTERS:
            return _LETTERS[match["letter"]]
        if match["unicode"] and not in_bytes:
            point = int(match["unicode"][1:], 16)
            if point <= 0x10FFFF and not 0xD800 <= point <= 0xDFFF:
                return chr(point)
        raise CompileError(
            f"invalid escape {match[0]}; double the backslash, or use a raw string: r'...'", offset
        )

    raw = text[0] in "rR"
    text = text[raw:].replace("\r\n", "\n").replace("\r", "\n")
    quotes = 3 if len(text) >= 6 and text[:3] in ('"""', "'''") else 1
    body = text[quotes:-quotes]
    return body if raw else _ESCAPE.sub(unescape, body)
