import json
import random
from pathlib import Path

import pytest

from discovery_controller.ocm.semver import Constraint, SemverError, Version

ROWS = json.loads((Path(__file__).parents[1] / "cases" / "semver.json").read_text())


def check(version, constraint):
    try:
        return Constraint.parse(constraint).matches(Version.parse(version))
    except SemverError:
        return "error"


def test_every_recorded_answer_of_the_go_library_is_ours():
    assert len(ROWS) == 1500
    assert [row for row in ROWS if check(row["version"], row["constraint"]) != row["result"]] == []


def test_versions_sort_by_precedence():
    ordered = [
        "0.9",
        "1.0.0-2",
        "1.0.0-10",
        "1.0.0-18446744073709551616",
        "1.0.0-alpha",
        "1.0.0-alpha.1",
        "1.0.0-alpha.beta",
        "1.0.0-rc.1",
        "v1",
        "1.9.0",
        "1.10.0+build",
    ]
    shuffled = random.Random(1).sample(ordered, len(ordered))
    assert [str(version) for version in sorted(map(Version.parse, shuffled))] == ordered


def test_spellings_of_one_version_are_equal_and_keep_their_text():
    short, long = Version.parse("v1.2"), Version.parse("01.2.0+linux")
    assert short == long
    assert len({short, long}) == 1
    assert (str(short), str(long), long.build) == ("v1.2", "01.2.0+linux", "linux")


@pytest.mark.parametrize(
    "text", ["", "1.2.3\n", " 1.2.3", "V1", "1.2.3.4", "١.2", "1.0.0-01", f"{2**64}", "1" * 257]
)
def test_other_text_is_no_version(text):
    assert Version.try_parse(text) is None
    with pytest.raises(SemverError, match="invalid version"):
        Version.parse(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (">=1.0,", "found nothing"),
        ("1 || ", "found nothing"),
        (">=1 ==2", "found '==2'"),
        ("1" + " " * 512, "longer than 512 bytes"),
        ("||".join(["1"] * 33), "more than 32 alternatives"),
    ],
)
def test_a_bad_constraint_names_its_fault(text, cause):
    with pytest.raises(SemverError, match=cause):
        Constraint.parse(text)


def test_a_hyphen_range_may_touch_the_bars():
    assert check("2.5.0", "1.0.0||2.0.0 - 3.0.0") is True
    assert check("1.5.0", "1.0.0||2.0.0 - 3.0.0") is False
