"""The API reference shows what a caller may use, and nothing that only the package may."""

import re

import pytest

from hack.generate_api_reference import page


@pytest.fixture(scope="module")
def entries():
    return dict(entry.split("\n", 1) for entry in page().split("\n### ")[1:])


@pytest.mark.parametrize("name", ["Result", "Call", "WebSocket", "Context"])
def test_what_the_package_hands_out_shows_no_constructor(entries, name):
    assert "__init__" not in entries[name]
    assert "constructor is not public" in entries[name]


def test_members_of_an_internal_base_are_listed(entries):
    assert "- `apply(" in entries["ControlPlane"]
    assert "- `ocm_config: " in entries["DiscoverySpec"]
    assert "ConfiguredSpec" not in entries["DiscoverySpec"]


def test_attributes_that_callers_need_are_listed(entries):
    assert "- `trigger: Trigger`" in entries["Lookout"]
    assert "- `code: int`" in entries["RequestError"]


def test_aliases_and_defaults_are_spelt_out(entries):
    assert "`Handler` is `Callable[[Call], Awaitable[Reply]]`" in entries["AggregatedApi"]
    assert "`Handler` is `Callable[[AuditedChange], " in entries["AuditWebhook"]
    assert not re.search(r"=\s?_[A-Z]|[Ff]ield\(default|lambda", "".join(entries.values()))
