import pytest

from discovery_controller.ocm.config import OcmConfig
from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.repository_spec import CtfSpec, OciSpec
from tests.ocm.config.config_files import (
    consumer,
    consumers,
    fallbacks,
    load,
    pattern,
    patterns,
    registry,
)

BASE = OciSpec("base")


def hosts(config, name, version="1.0.0"):
    return [spec.host for spec in config.repositories_for(BASE, name, version)]


@pytest.mark.parametrize(
    ("glob", "name", "matches"),
    [
        ("acme.org/*", "acme.org/a/b", True),
        ("acme.org/*", "acmexorg/a", False),
        ("acme.org/a", "acme.org/a/b", False),
        ("acme.org?a", "acme.org/a", True),
        ("acme.org/[a-c]x", "acme.org/bx", True),
        ("acme.org/[!a-c]x", "acme.org/bx", False),
        ("acme.org/[!a-c]x", "acme.org/dx", True),
        ("acme.org/{a,b{1,2}*}", "acme.org/b2/c", True),
        ("acme.org/{a,b}", "acme.org/ab", False),
        ("a,b}*", "a,b}", True),
        ("\\**", "a", False),
        ("(a|b)+*", "a", False),
        ("", "", False),
        ("*a" * 200 + "b", "a" * 1000, False),
    ],
    ids=lambda value: str(value)[:24],
)
def test_name_patterns_are_globs_that_cross_slashes(glob, name, matches):
    assert hosts(load(patterns(pattern(glob, "other"))), name) == ["other" if matches else "base"]


def test_the_first_matching_pattern_is_final_and_the_base_comes_last():
    config = load(patterns(pattern("a.org/x", "one")), patterns(pattern("a.org/*", "two")))
    assert [hosts(config, n) for n in ("a.org/x", "a.org/y", "b.org/x")] == [
        ["one"],
        ["two"],
        ["base"],
    ]


@pytest.mark.parametrize(
    ("version", "expected"),
    [("v2.1.0", "new"), ("1.9.0", "base"), ("latest", "base"), (None, "base")],
)
def test_a_constraint_skips_versions_that_do_not_meet_it(version, expected):
    config = load(patterns(pattern("*", "new", versionConstraint=">=2.0.0")))
    assert hosts(config, "a.org/x", version) == [expected]


def test_fallbacks_follow_the_base_by_priority_and_then_in_order():
    config = load(
        fallbacks(
            {"repository": registry("low"), "priority": 0},
            {"repository": registry("first"), "prefix": "a.org"},
            {"repository": registry("second"), "prefix": "a.org/x"},
            {"repository": registry("base")},
            {"repository": registry("high"), "prefix": "a.org/", "priority": 11},
        )
    )
    assert hosts(config, "a.org/x") == ["base", "high", "first", "second", "low"]
    assert hosts(config, "a.org/xy", None) == ["base", "high", "first", "low"]
    assert hosts(config, "a.organ/x") == ["base", "low"]


def test_both_kinds_together_are_an_error_but_aliases_alone_are_not():
    rule = patterns(pattern("*", "one"))
    assert hosts(load(rule, fallbacks() | {"aliases": {"a": registry("x")}}), "a") == ["one"]
    with pytest.raises(ConfigError, match="cannot be combined"):
        load(rule, fallbacks({"repository": registry("two")}))


@pytest.mark.parametrize("kind", [patterns, fallbacks])
def test_an_archive_needs_local_paths_to_be_allowed(kind):
    entry = kind(pattern("*", "") | {"repository": {"type": "CTF", "filePath": "/data"}})
    assert CtfSpec("/data") in load(entry, allow_local_paths=True).repositories_for(BASE, "a", "1")
    with pytest.raises(ConfigError, match="--allow-local-paths"):
        load(entry)


def test_the_fingerprint_follows_the_rules_and_nothing_else():
    one, two = pattern("a*", "one"), pattern("*", "two")
    different = [
        OcmConfig(),
        load(patterns(one)),
        load(patterns(one, two)),
        load(patterns(two, one)),
        load(patterns(pattern("a*", "one/sub"))),
        load(patterns(pattern("b*", "one"))),
        load(patterns(one | {"versionConstraint": "1.x"})),
        load(fallbacks(one)),
        load(fallbacks(one | {"prefix": "a"})),
    ]
    assert len({config.resolver_fingerprint for config in different}) == len(different)
    with_account = load(patterns(one), consumers(consumer("me")))
    assert with_account.resolver_fingerprint == different[1].resolver_fingerprint
    assert load().resolver_fingerprint == OcmConfig().resolver_fingerprint
