"""An unchanged digest skips the walk, unless something says that the result may be stale.

The child is pushed again with another image, which no digest covers, and the controller trusts no
tag. So the new image shows if, and only if, the graph is walked.
"""

import pytest

from discovery_controller.testing import eventually
from e2e.discovery.tenant import LIB, app, images, lib, outcomes
from tests.ocm.repository.reading import ocmconfig, resolver


@pytest.fixture(scope="module", autouse=True)
def controller(start_module_controller):
    return start_module_controller("--resolver-cache-ttl=0s")


@pytest.fixture
def stale(tenant, store):
    tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    store.add(lib("lib:pushed-again"))
    return discovery


def run_again(tenant, discovery, config=None):
    """Wakes the Discovery through its inherited configuration, and waits for that run."""
    tenant.component(ocmConfig=[tenant.config_map("nudge", config)])
    return tenant.until(discovery, lambda found: found["status"]["effectiveOCMConfig"])


def test_an_unchanged_digest_skips_the_walk_and_emits_no_event(tenant, stale, store, controller):
    skips = outcomes(controller, "discovery", "DigestUnchanged")
    store.requests.clear()
    credentials = {"type": "credentials.config.ocm.software", "consumers": []}
    assert images(run_again(tenant, stale, ocmconfig(credentials))) == ["lib:1"]
    assert not [seen for seen in store.requests if LIB in seen.target]
    assert outcomes(controller, "discovery", "DigestUnchanged") == skips + 1
    # Events are sent in order, so one of the skip's would be here before this one.
    later = tenant.discovery("later")
    eventually(lambda: tenant.events(later))
    assert len(tenant.events(stale)) == 2


def test_a_new_generation_walks(tenant, stale):
    assert images(tenant.settled(tenant.discovery(suspend=False))) == ["lib:pushed-again"]


def test_a_new_digest_walks(tenant, stale, store):
    store.add(app(provider="another"))
    assert images(run_again(tenant, stale)) == ["lib:pushed-again"]


def test_an_earlier_failure_walks(tenant, stale):
    tenant.component(semver="9.0.0")
    tenant.settled(stale, "ResourceIsNotAvailable")
    tenant.component()
    assert images(tenant.settled(stale)) == ["lib:pushed-again"]


@pytest.mark.parametrize("field", ["extracted", "observedComponentDigest", "summary"])
def test_a_status_that_lost_a_field_walks(tenant, stale, cluster, field):
    cluster.patch(stale, {"status": {field: None}}, subresource="status")
    assert images(run_again(tenant, stale)) == ["lib:pushed-again"]


def test_a_changed_resolver_walks(tenant, stale, store):
    rules = ocmconfig(resolver("other.org/*", f"{store.url}/other"))
    assert images(run_again(tenant, stale, rules)) == ["lib:pushed-again"]


def test_a_move_to_a_mirror_walks(tenant, stale, store):
    store.add(app(), lib("mirror/lib:1"), prefix="mirror")
    tenant.repository(url=f"{store.url}/mirror")
    moved = tenant.until(stale, lambda found: images(found) == ["mirror/lib:1"])["status"]
    assert moved["observedComponentDigest"] == stale["status"]["observedComponentDigest"]


def test_a_refresh_request_walks(tenant, stale):
    tenant.settled(tenant.refresh(), "Refreshed")
    assert images(tenant.read(stale)) == ["lib:pushed-again"]


def test_a_reference_without_a_digest_clears_the_digest_and_always_walks(tenant, stale, store):
    store.add(app(digests=False))
    tenant.settled(tenant.component(interval="2h"))
    tenant.until(stale, lambda found: "observedComponentDigest" not in found["status"])
    store.add(lib("lib:a-third-time"))
    assert images(run_again(tenant, stale)) == ["lib:a-third-time"]
