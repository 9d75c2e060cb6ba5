"""The base64 extension."""

import base64
import re

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Library
from discovery_controller.cel.meter import Meter
from discovery_controller.cel.types import BYTES, STRING
from discovery_controller.cel.values import describe

_ENCODED = re.compile(r"([A-Za-z0-9+/]*+)(={0,2})")

library = Library()


@library.function("base64.encode", BYTES, result=STRING, cost=None, takes_meter=True)
def _encode(meter: Meter, data: bytes) -> str:
    # The digits are there twice for a moment: as bytes and as text.
    return meter.allocate(3 * len(data), lambda: base64.b64encode(data).decode())


@library.function("base64.decode", STRING, result=BYTES, cost=lambda text: 1 + len(text) / 16)
def _decode(text: str) -> bytes:
    """As Go reads it: line breaks are skipped, and padding is either right or left out."""
    if match := _ENCODED.fullmatch(text.replace("\r", "").replace("\n", "")):
        digits, padding = match.groups()
        needed = "=" * (-len(digits) % 4)
        if len(needed) < 3 and padding in ("", needed):
            return base64.b64decode(digits + needed)
    raise EvaluationError(f"{describe(text)} is not valid base64")
