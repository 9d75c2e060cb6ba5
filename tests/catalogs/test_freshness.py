from datetime import timedelta

import pytest

from discovery_controller.api import Component, ComponentDigest, Discovery
from discovery_controller.catalogs.freshness import Freshness
from discovery_controller.catalogs.roots import ResolvedComponent
from discovery_controller.ocm.descriptor.model import ComponentId

TTL = 1800
NOW = 100_000


def resolved(version="1.0.0", digest="aa"):
    spec = {"repositoryRef": {"name": "r"}, "component": "app", "semver": "*", "interval": "1m"}
    component = Component.from_json({"metadata": {"namespace": "n", "name": "c"}, "spec": spec})
    return ResolvedComponent(
        component, ComponentId("app", version), {}, ComponentDigest(value=digest)
    )


def discovery(*, name="d", generation=1, observed=None, tried=None):
    """`observed` is the last generation that succeeded, and `tried` the last that failed."""
    status = {}
    if observed:
        root = {"name": "app", "version": "1.0.0", "digest": str(resolved().digest)}
        status = {"observedGeneration": observed, "summary": {"root": root}}
    if tried:
        ready = {"type": "Ready", "status": "False", "reason": "Failed"}
        status["conditions"] = [
            ready | {"observedGeneration": tried, "lastTransitionTime": "2024-01-01T00:00:00Z"}
        ]
    metadata = {"namespace": "n", "name": name, "uid": name, "generation": generation}
    spec = {"componentRef": {"name": "c"}}
    return Discovery.from_json({"metadata": metadata, "spec": spec, "status": status})


@pytest.fixture
def freshness():
    return Freshness(timedelta(seconds=TTL))


@pytest.mark.parametrize(
    ("state", "component", "trusted_for"),
    [
        ({}, {}, 30),
        ({"tried": 1}, {}, 30),
        ({"generation": 2, "observed": 1}, {}, 0),
        ({"generation": 2, "tried": 1}, {}, 0),
        ({"observed": 1}, {"digest": "bb"}, 0),
        ({"observed": 1}, {"version": "2.0.0", "digest": "bb"}, TTL),
        ({"observed": 1, "tried": 1}, {}, TTL),
    ],
)
def test_the_stored_state_decides(freshness, state, component, trusted_for):
    assert freshness.not_before(discovery(**state), resolved(**component), NOW) == NOW - trusted_for


def test_no_tag_is_trusted_for_longer_than_the_caches_time_to_live():
    assert Freshness(timedelta(seconds=5)).not_before(discovery(), resolved(), NOW) == NOW - 5


def test_retries_keep_the_first_answer_until_success(freshness):
    edited = discovery(generation=2, tried=1)
    assert freshness.not_before(edited, resolved(), NOW) == NOW
    assert freshness.not_before(discovery(generation=2, tried=2), resolved(), NOW + 100) == NOW
    freshness.forget(edited.key)
    done = discovery(generation=2, observed=2)
    assert freshness.not_before(done, resolved(), NOW + 200) == NOW + 200 - TTL


def test_work_that_fails_for_long_checks_its_tags_again(freshness):
    failing = discovery(observed=1, tried=1)
    assert freshness.not_before(failing, resolved(), NOW) == NOW - TTL
    assert freshness.not_before(failing, resolved(), NOW + TTL - 1) == NOW - TTL
    assert freshness.not_before(failing, resolved(), NOW + TTL + 1) == NOW + 1


def test_a_refresh_that_failed_is_still_owed_after_the_root_moves(freshness):
    steady = discovery(observed=1)
    assert freshness.not_before(steady, resolved(), NOW, refresh_seen=NOW - 1) == NOW - 1
    assert freshness.not_before(steady, resolved(), NOW + 5) == NOW - 1
    assert freshness.not_before(steady, resolved("2.0.0", "bb"), NOW + 9) == NOW - 1


def test_the_discoveries_of_a_component_share_the_time_of_each_push(freshness):
    a, b = discovery(name="a", observed=1), discovery(name="b", observed=1)
    assert freshness.not_before(a, resolved(digest="bb"), NOW) == NOW
    assert freshness.not_before(b, resolved(digest="bb"), NOW + 1) == NOW
    assert freshness.not_before(b, resolved(digest="cc"), NOW + 2) == NOW + 2
