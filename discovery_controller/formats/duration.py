"""Durations in Go's notation, such as "1h30m" or "250ms"."""

import re
from datetime import timedelta

from discovery_controller.formats.errors import FormatError

_NANOSECONDS = {
    "ns": 1,
    "us": 10**3,
    "\N{MICRO SIGN}s": 10**3,
    "\N{GREEK SMALL LETTER MU}s": 10**3,
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
_TERM = re.compile(rf"(?=\.?[0-9])([0-9]*+)(?:\.([0-9]*+))?({'|'.join(_NANOSECONDS)})")
_MOST_DIGITS = 20
_MALFORMED = (
    'not a duration: write numbers with the units h, m, s, ms, us or ns, as in "30s" or "1h30m"'
)


def parse_duration(text: str) -> timedelta:
    """Read what Go's `time.ParseDuration` reads, dropping anything finer than a microsecond."""
    negative = text.startswith("-")
    position = 1 if text.startswith(("+", "-")) else 0
    if text[position:] == "0":
        return timedelta(0)
    total = 0
    while True:
        term = _TERM.match(text, position)
        if term is None:
            raise FormatError(_MALFORMED)
        # Further digits are either past the range or below a nanosecond.
        whole = term[1].lstrip("0")[:_MOST_DIGITS]
        fraction = (term[2] or "")[:_MOST_DIGITS]
        total += int(whole + fraction or "0") * _NANOSECONDS[term[3]] // 10 ** len(fraction)
        if total >= 2**63 + negative:
            raise FormatError("the duration is longer than the limit of 292 years")
        position = term.end()
        if position == len(text):
            duration = timedelta(microseconds=total // 1000)
            return -duration if negative else duration


def format_duration(duration: timedelta) -> str:
    """Write a duration as Go prints it: "1h0m0s", "1.5s", "250ms"."""
    micros = duration // timedelta(microseconds=1)
    if micros < 0:
        return "-" + format_duration(-duration)
    if 0 < micros < 1000:
        return f"{micros}\N{MICRO SIGN}s"
    if 0 < micros < 10**6:
        return _decimal(micros, 3) + "ms"
    minutes, micros = divmod(micros, 60 * 10**6)
    hours, minutes = divmod(minutes, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{larger}{_decimal(micros, 6)}s"


def _decimal(number: int, places: int) -> str:
    whole, fraction = divmod(number, 10**places)
    return f"{whole}.{fraction:0{places}}".rstrip("0").rstrip(".")
