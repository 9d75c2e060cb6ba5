"""Timestamps and durations to and from text, in Go's spellings and to the nanosecond."""

import re
from datetime import datetime, timedelta

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.library.number_text import not_convertible, positional
from discovery_controller.cel.values import INT_MAX, INT_MIN, SECOND, Duration, Timestamp

_EPOCH = datetime(1970, 1, 1)
DAY = 86_400
# The calendar repeats after 400 years, weekdays included. Years 0 and 10000, which an offset can
# reach and `datetime` cannot hold, are computed one cycle away.
CYCLE_SECONDS = 146_097 * DAY
FIRST_SECOND = -62_135_596_800
LAST_SECOND = 253_402_300_799

UNITS = {
    "ns": 1,
    **dict.fromkeys(("us", "\N{MICRO SIGN}s", "\N{GREEK SMALL LETTER MU}s"), 10**3),
    "ms": 10**6,
    "s": SECOND,
    "m": 60 * SECOND,
    "h": 3600 * SECOND,
}
_TERM = re.compile(r"(?=\.?[0-9])0*+([0-9]{0,19})(?:\.([0-9]{0,18})[0-9]*+)?([^0-9.]{1,2})")
# The hour stops at 23 here, because newer Pythons read 24:00 as the next day.
_RFC3339 = re.compile(
    r"(\d{4})(-\d\d-\d\dT)(2[0-3]|[01]?\d)(:\d\d:\d\d)(?:[.,](\d{1,9})\d*+)?"
    r"(?:Z|([+-])(\d\d):(\d\d))",
    re.ASCII,
)


def checked_timestamp(nanoseconds: int, offset_seconds: int = 0) -> Timestamp:
    if not FIRST_SECOND <= nanoseconds // SECOND <= LAST_SECOND:
        raise EvaluationError("timestamp overflow")
    return Timestamp(nanoseconds, offset_seconds)


def wall_clock(seconds: int) -> tuple[int, datetime]:
    """The year at that many seconds after 1970, and a datetime with the right day and time."""
    cycles, rest = divmod(seconds, CYCLE_SECONDS)
    moment = _EPOCH + timedelta(0, rest)
    return moment.year + 400 * cycles, moment


def parse_timestamp(text: str) -> Timestamp:
    match = _RFC3339.fullmatch(text)
    if match is None:
        raise not_convertible(text, "RFC 3339 timestamp")
    year, day, hour, rest, fraction, sign, hours, minutes = match.groups()
    cycles = 0
    if year == "0000":
        year, cycles = "0400", -1
    try:
        span = datetime.fromisoformat(f"{year}{day}{hour.zfill(2)}{rest}") - _EPOCH
    except ValueError:
        raise not_convertible(text, "date and time") from None
    offset = 0
    if sign:
        if hours > "24" or minutes > "60":
            raise not_convertible(text, "RFC 3339 timestamp")
        offset = (int(hours) * 3600 + int(minutes) * 60) * (-1 if sign == "-" else 1)
    seconds = span.days * DAY + span.seconds + cycles * CYCLE_SECONDS - offset
    nanoseconds = int(fraction.ljust(9, "0")) if fraction else 0
    return checked_timestamp(seconds * SECOND + nanoseconds, offset)


def rfc3339(timestamp: Timestamp) -> str:
    offset = timestamp.offset_seconds
    seconds, nanoseconds = divmod(timestamp.nanoseconds, SECOND)
    year, moment = wall_clock(seconds + offset)
    return f"{year:04}{moment.isoformat()[4:19]}{_fraction(nanoseconds, 9)}{_zone(offset)}"


def _zone(offset: int) -> str:
    if not offset:
        return "Z"
    hours, minutes = divmod(abs(offset) // 60, 60)
    return f"{'-' if offset < 0 else '+'}{hours:02}:{minutes:02}"


def parse_duration(text: str) -> Duration:
    position = 1 if text.startswith(("+", "-")) else 0
    if text[position:] == "0":
        return Duration(0)
    total = 0
    while (match := _TERM.match(text, position)) and match[3] in UNITS:
        whole, fraction, unit = match.groups("")
        total += int(whole or 0) * UNITS[unit]
        # In floating point, as Go does it, so that the last nanosecond agrees.
        total += int(int(fraction or 0) * (UNITS[unit] / 10.0 ** len(fraction)))
        position = match.end()
        if position == len(text):
            total = -total if text[0] == "-" else total
            if INT_MIN <= total <= INT_MAX:
                return Duration(total)
    raise not_convertible(text, "duration, such as '1h30m'")


def in_units(duration: Duration, unit: int) -> float:
    whole, rest = divmod(abs(duration.nanoseconds), unit)
    return (whole + rest / unit) * (-1 if duration.nanoseconds < 0 else 1)


def in_seconds(duration: Duration) -> str:
    return positional(in_units(duration, SECOND)) + "s"


def go_duration(duration: Duration) -> str:
    """Such as `1h30m0s` or `1.5ms`."""
    sign, size = "-" if duration.nanoseconds < 0 else "", abs(duration.nanoseconds)
    if 0 < size < SECOND:
        digits = (len(str(size)) - 1) // 3 * 3
        whole, rest = divmod(size, 10**digits)
        unit = {0: "ns", 3: "\N{MICRO SIGN}s", 6: "ms"}[digits]
        return f"{sign}{whole}{_fraction(rest, digits)}{unit}"
    seconds, rest = divmod(size, SECOND)
    minutes, seconds = divmod(seconds, 60)
    hours, minutes = divmod(minutes, 60)
    larger = f"{hours}h{minutes}m" if hours else f"{minutes}m" if minutes else ""
    return f"{sign}{larger}{seconds}{_fraction(rest, 9)}s"


def _fraction(rest: int, digits: int) -> str:
    return f".{rest:0{digits}}".rstrip("0") if rest else ""
