"""Timestamps and durations: conversions, arithmetic and calendar fields."""

import re
from collections.abc import Callable
from datetime import date, datetime, tzinfo
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Implementation, Library
from discovery_controller.cel.library.time_text import (
    DAY,
    FIRST_SECOND,
    LAST_SECOND,
    UNITS,
    checked_timestamp,
    in_seconds,
    in_units,
    parse_duration,
    parse_timestamp,
    rfc3339,
    wall_clock,
)
from discovery_controller.cel.meter import Meter
from discovery_controller.cel.types import DURATION, INT, STRING, TIMESTAMP, Type
from discovery_controller.cel.values import (
    SECOND,
    Duration,
    Timestamp,
    checked_int,
    describe,
)

_OFFSET = re.compile(r"([+-]?[0-9]{1,6}):([+-]?[0-9]{1,6})")
_ZONE_NAME = re.compile(r"[A-Za-z0-9_+-]{1,32}(?:/[A-Za-z0-9_+-]{1,32}){0,3}")
# No zone changes its offset on the first or last days that `datetime` can hold.
_EARLIEST = FIRST_SECOND + 2 * DAY
_LATEST = LAST_SECOND - 2 * DAY

# Learning that a zone does not exist takes a search of the file system.
_UNKNOWN_ZONE = 300

_Field = Callable[[int, datetime, int], int]
_FIELDS: dict[str, _Field] = {
    "getFullYear": lambda year, moment, nanoseconds: year,
    "getMonth": lambda year, moment, nanoseconds: moment.month - 1,
    "getDayOfYear": lambda year, moment, nanoseconds: (
        moment.toordinal() - date(moment.year, 1, 1).toordinal()
    ),
    "getDayOfMonth": lambda year, moment, nanoseconds: moment.day - 1,
    "getDate": lambda year, moment, nanoseconds: moment.day,
    "getDayOfWeek": lambda year, moment, nanoseconds: moment.isoweekday() % 7,
    "getHours": lambda year, moment, nanoseconds: moment.hour,
    "getMinutes": lambda year, moment, nanoseconds: moment.minute,
    "getSeconds": lambda year, moment, nanoseconds: moment.second,
    "getMilliseconds": lambda year, moment, nanoseconds: nanoseconds // 10**6,
}

library = Library()


def _timestamp_cost(text: str) -> float:
    """Twice cel-go's price for the usual spelling, and more for a fraction or an offset."""
    return 1 + max(0, len(text) - 20) / 8


def _printing_cost(timestamp: Timestamp) -> float:
    return 2 if timestamp.offset_seconds or timestamp.nanoseconds % SECOND else 1


def _duration_cost(text: str) -> float:
    """Parsing costs one unit for each term, and a term may be as short as two characters."""
    return max(1, len(text) / 2)


def _add(
    name: str,
    parameters: tuple[Type, ...],
    result: Type,
    call: Implementation,
    cost: Callable[..., float] = lambda *_: 1,
) -> None:
    member = name.startswith("get")
    library.append(Function(name, parameters, result, call, member=member, cost=cost))


def _shifted(timestamp: Timestamp, nanoseconds: int) -> Timestamp:
    return checked_timestamp(timestamp.nanoseconds + nanoseconds, timestamp.offset_seconds)


def _difference(left: Duration, right: Duration) -> Duration:
    return Duration(checked_int(left.nanoseconds - right.nanoseconds))


def _span(end: Timestamp, start: Timestamp) -> Duration:
    # cel-go takes the whole seconds first, and they alone may overflow.
    checked_int((end.nanoseconds // SECOND - start.nanoseconds // SECOND) * SECOND)
    return Duration(checked_int(end.nanoseconds - start.nanoseconds))


def _sum(left: Duration, right: Duration) -> Duration:
    return Duration(checked_int(left.nanoseconds + right.nanoseconds))


# Only named zones are cached. Offsets are cheap to parse, and many of them would evict the zones.
@lru_cache(maxsize=4096)
def _named_zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _zone_rules(zone: str) -> tzinfo | int | None:
    """The rules of a named zone, or the seconds of a fixed offset."""
    # "Local" is UTC, so that a result does not depend on where the controller runs.
    if zone in ("", "UTC", "Local"):
        return 0
    if match := _OFFSET.fullmatch(zone):
        return int(match[1]) * 3600 + int(match[2]) * (-60 if zone[0] == "-" else 60)
    return _named_zone(zone) if _ZONE_NAME.fullmatch(zone) else None


def _field_in_zone(field: _Field, meter: Meter, timestamp: Timestamp, zone: str) -> int:
    rules = _zone_rules(zone)
    if rules is None:
        meter.charge(_UNKNOWN_ZONE)
        raise EvaluationError(f"unknown time zone {describe(zone)}")
    meter.charge(1)
    if isinstance(rules, int):
        return _calendar_field(field, timestamp, rules)
    seconds, nanoseconds = divmod(timestamp.nanoseconds, SECOND)
    if _EARLIEST <= seconds <= _LATEST:
        moment = datetime.fromtimestamp(seconds, rules)
        return field(moment.year, moment, nanoseconds)
    offset = datetime.fromtimestamp(_EARLIEST if seconds < 0 else _LATEST, rules).utcoffset()
    return _calendar_field(field, timestamp, int(offset.total_seconds()) if offset else 0)


def _calendar_field(field: _Field, timestamp: Timestamp, offset: int = 0) -> int:
    seconds, nanoseconds = divmod(timestamp.nanoseconds, SECOND)
    year, moment = wall_clock(seconds + offset)
    return field(year, moment, nanoseconds)


def _whole_units(unit: int, duration: Duration) -> int:
    return int(in_units(duration, unit))


def _milliseconds(duration: Duration) -> int:
    return abs(duration.nanoseconds) // 10**6 * (-1 if duration.nanoseconds < 0 else 1)


_add("timestamp", (TIMESTAMP,), TIMESTAMP, lambda timestamp: timestamp)
_add("timestamp", (STRING,), TIMESTAMP, parse_timestamp, _timestamp_cost)
_add("timestamp", (INT,), TIMESTAMP, lambda seconds: checked_timestamp(seconds * SECOND))
_add("duration", (DURATION,), DURATION, lambda duration: duration)
_add("duration", (STRING,), DURATION, parse_duration, _duration_cost)
_add("int", (TIMESTAMP,), INT, lambda timestamp: timestamp.nanoseconds // SECOND)
_add("int", (DURATION,), INT, lambda duration: duration.nanoseconds)
_add("string", (TIMESTAMP,), STRING, rfc3339, _printing_cost)
_add("string", (DURATION,), STRING, in_seconds)

_add("+", (DURATION, DURATION), DURATION, _sum)
_add("-", (DURATION, DURATION), DURATION, _difference)
_add("+", (TIMESTAMP, DURATION), TIMESTAMP, lambda at, span: _shifted(at, span.nanoseconds))
_add("+", (DURATION, TIMESTAMP), TIMESTAMP, lambda span, at: _shifted(at, span.nanoseconds))
_add("-", (TIMESTAMP, DURATION), TIMESTAMP, lambda at, span: _shifted(at, -span.nanoseconds))
_add("-", (TIMESTAMP, TIMESTAMP), DURATION, _span)

library.append(
    Function("-", (DURATION,), DURATION, partial(_difference, Duration(0)), dynamic_only=True)
)

for _name, _field in _FIELDS.items():
    _add(_name, (TIMESTAMP,), INT, partial(_calendar_field, _field))
    _in_zone = library.function(
        _name, TIMESTAMP, STRING, result=INT, member=True, cost=None, takes_meter=True
    )
    _in_zone(partial(_field_in_zone, _field))
for _name, _unit in (("getHours", "h"), ("getMinutes", "m"), ("getSeconds", "s")):
    _add(_name, (DURATION,), INT, partial(_whole_units, UNITS[_unit]))
_add("getMilliseconds", (DURATION,), INT, _milliseconds)
