"""Timestamps and durations: conversions, arithmetic and calendar fields."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache, partial
from zoneinfo import ZoneInfo

from discovery_controller.cel.errors import EvaluationError
from discovery_controller.cel.functions import Function, Implementation, Library
from discovery_controller.cel.library.time_text import (
    EPOCH,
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
    Value,
    checked_int,
    describe,
)

_OFFSET = re.compile(r"([+-]?[0-9]{1,6}):([+-]?[0-9]{1,6})")
_ZONE_NAME = re.compile(r"[A-Za-z0-9_+-]{1,32}(?:/[A-Za-z0-9_+-]{1,32}){0,3}")
_DAY = 86_400

# Learning that a zone does not exist takes a search of the file system.
_UNKNOWN_ZONE = 300

_Field = Callable[[int, datetime, int], int]
_FIELDS: dict[str, _Field] = {
    "getFullYear": lambda year, moment, nanoseconds: year,
    "getMonth": lambda year, moment, nanoseconds: moment.month - 1,
    "getDayOfYear": lambda year, moment, nanoseconds: moment.timetuple().tm_yday - 1,
    "getDayOfMonth": lambda year, moment, nanoseconds: moment.day - 1,
    "getDate": lambda year, moment, nanoseconds: moment.day,
    "getDayOfWeek": lambda year, moment, nanoseconds: moment.isoweekday() % 7,
    "getHours": lambda year, moment, nanoseconds: moment.hour,
    "getMinutes": lambda year, moment, nanoseconds: moment.minute,
    "getSeconds": lambda year, moment, nanoseconds: moment.second,
    "getMilliseconds": lambda year, moment, nanoseconds: nanoseconds // 10**6,
}

library = Library()


def _cost(*arguments: Value) -> float:
    """Text of an ordinary length is cheap; a duration of a million terms is not."""
    last = arguments[-1]
    return 4 + (4 * max(0, len(last) - 40) if type(last) is str else 0)


def _add(name: str, parameters: tuple[Type, ...], result: Type, call: Implementation) -> None:
    member = name.startswith("get")
    cost = _cost if STRING in (*parameters, result) else lambda *_: 1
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


@lru_cache(maxsize=4096)
def _named_zone(name: str) -> tzinfo | None:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        return None


def _offset_seconds(zone: str, seconds: int) -> int:
    if match := _OFFSET.fullmatch(zone):
        return int(match[1]) * 3600 + int(match[2]) * (-60 if zone[0] == "-" else 60)
    # The controller's own zone is no business of an expression, so "Local" is UTC.
    rules = (
        UTC if zone in ("", "UTC", "Local") else _ZONE_NAME.fullmatch(zone) and _named_zone(zone)
    )
    if not rules:
        raise EvaluationError(f"unknown time zone {describe(zone)}")
    # No zone changes its offset on the first or last days that `datetime` can hold.
    seconds = min(max(seconds, FIRST_SECOND + 2 * _DAY), LAST_SECOND - 2 * _DAY)
    offset = (EPOCH + timedelta(seconds=seconds)).astimezone(rules).utcoffset()
    return int(offset.total_seconds()) if offset else 0


def _field_in_zone(field: _Field, meter: Meter, timestamp: Timestamp, zone: str) -> int:
    try:
        return _calendar_field(field, timestamp, zone)
    except EvaluationError:
        meter.charge(_UNKNOWN_ZONE)
        raise


def _calendar_field(field: _Field, timestamp: Timestamp, zone: str = "") -> int:
    seconds, nanoseconds = divmod(timestamp.nanoseconds, SECOND)
    offset = _offset_seconds(zone, seconds) if zone else 0
    return field(*wall_clock(seconds + offset), nanoseconds)


def _whole_units(unit: int, duration: Duration) -> int:
    return int(in_units(duration, unit))


def _milliseconds(duration: Duration) -> int:
    return abs(duration.nanoseconds) // 10**6 * (-1 if duration.nanoseconds < 0 else 1)


_add("timestamp", (TIMESTAMP,), TIMESTAMP, lambda timestamp: timestamp)
_add("timestamp", (STRING,), TIMESTAMP, parse_timestamp)
_add("timestamp", (INT,), TIMESTAMP, lambda seconds: checked_timestamp(seconds * SECOND))
_add("duration", (DURATION,), DURATION, lambda duration: duration)
_add("duration", (STRING,), DURATION, parse_duration)
_add("int", (TIMESTAMP,), INT, lambda timestamp: timestamp.nanoseconds // SECOND)
_add("int", (DURATION,), INT, lambda duration: duration.nanoseconds)
_add("string", (TIMESTAMP,), STRING, rfc3339)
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
        _name, TIMESTAMP, STRING, result=INT, member=True, cost=_cost, takes_meter=True
    )
    _in_zone(partial(_field_in_zone, _field))
for _name, _unit in (("getHours", "h"), ("getMinutes", "m"), ("getSeconds", "s")):
    _add(_name, (DURATION,), INT, partial(_whole_units, UNITS[_unit]))
_add("getMilliseconds", (DURATION,), INT, _milliseconds)
