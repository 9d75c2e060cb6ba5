from datetime import timedelta

import pytest

from discovery_controller.formats.duration import format_duration, parse_duration
from discovery_controller.formats.errors import FormatError


@pytest.mark.parametrize(
    ("text", "seconds", "printed"),
    [
        ("0", 0, "0s"),
        ("-0", 0, "0s"),
        ("10s", 10, "10s"),
        ("1m", 60, "1m0s"),
        ("+1h", 3600, "1h0m0s"),
        ("1.5h", 5400, "1h30m0s"),
        ("30s1h", 3630, "1h0m30s"),
        ("-90.25s", -90.25, "-1m30.25s"),
        (".25s", 0.25, "250ms"),
        ("1.ms", 0.001, "1ms"),
        ("1500us", 0.0015, "1.5ms"),
        ("2µs", 0.000002, "2µs"),
        ("1999ns", 0.000001, "1µs"),
        ("0" * 5000 + "1." + "0" * 5000 + "s", 1, "1s"),
        ("2562047h", 2562047 * 3600, "2562047h0m0s"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_durations_are_read_and_printed_as_in_go(text, seconds, printed):
    assert parse_duration(text) == parse_duration(printed) == timedelta(seconds=seconds)
    assert format_duration(parse_duration(text)) == printed


@pytest.mark.parametrize(
    "text", ["", "-", "5", "1d", "s", ".s", "1 s", "1s ", "1s\n", "1h-5m", "٣s"]
)
def test_malformed_durations_are_refused(text):
    with pytest.raises(FormatError, match="not a duration"):
        parse_duration(text)


@pytest.mark.parametrize("text", ["2562048h", "2562047h2562047h", "9" * 5000 + "ns"], ids=len)
def test_durations_past_64_bits_of_nanoseconds_are_refused(text):
    with pytest.raises(FormatError, match="292 years"):
        parse_duration(text)
