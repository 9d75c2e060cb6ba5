"""RefreshRequest."""

import pytest

from discovery_controller.testing import eventually
from e2e.discovery.tenant import LIB, condition, images, lib
from e2e.harness.manual import examples
from tests.ocm.scripted_registry import component as descriptor

pytestmark = pytest.mark.usefixtures("controller")


@pytest.fixture
def discovery(tenant):
    tenant.ready_component()
    return tenant.settled(tenant.discovery())


def test_a_request_picks_up_a_child_pushed_again_under_the_same_root_digest(
    tenant, discovery, store, cluster
):
    store.add(lib("lib:pushed-again"))
    request = tenant.refresh()
    cluster.kubectl("-n", tenant.namespace, "wait", "--for=condition=Ready", "refreshrequest/again")

    # The Discovery is written first, so there is nothing more to wait for.
    refreshed = tenant.read(discovery)
    before, after = discovery["status"], refreshed["status"]
    assert images(refreshed) == ["lib:pushed-again"]
    assert after["observedComponentDigest"] == before["observedComponentDigest"]
    assert after["graphHash"] != before["graphHash"]
    assert refreshed["metadata"]["generation"] == 1
    ended = tenant.read(request)
    assert [(c["type"], c["reason"]) for c in ended["status"]["conditions"]] == [
        ("Ready", "Refreshed")
    ]
    assert ended["status"]["completionTime"]


def test_with_nothing_new_it_checks_each_tag_once_and_ends_unchanged(tenant, discovery, store):
    store.requests.clear()
    assert condition(tenant.settled(tenant.refresh(), "Unchanged"))["status"] == "True"
    assert [seen.kind for seen in store.requests] == ["manifest", "manifest"]
    assert tenant.read(discovery) == discovery


def test_it_ends_with_the_discoverys_failure_which_then_recovers_fresh(tenant, discovery, store):
    store.add(lib("lib:pushed-again"))
    store.fail(404, path=LIB)
    request = tenant.refresh()
    assert LIB in tenant.failure(request, "ResolutionFailed")
    store.heal()
    assert images(tenant.settled(discovery)) == ["lib:pushed-again"]
    assert condition(tenant.read(request))["reason"] == "ResolutionFailed"


def test_it_updates_the_graph_hash_of_a_stalled_discovery(tenant, store):
    tenant.ready_component()
    stalled = tenant.settled(tenant.discovery(extract={"expression": "1"}), "ExtractFailed")
    store.add(lib("lib:pushed-again"))
    tenant.failure(tenant.refresh(), "ExtractFailed")
    assert tenant.read(stalled)["status"]["graphHash"] != stalled["status"]["graphHash"]


def test_it_ends_at_once_if_there_is_nothing_to_refresh(tenant):
    assert "images is not found" in tenant.failure(tenant.refresh("a"), "DiscoveryNotFound")
    tenant.discovery(suspend=True)
    assert "is suspended" in tenant.failure(tenant.refresh("b"), "Suspended")


def test_a_request_made_during_a_walk_gets_a_walk_of_its_own(tenant, discovery, store):
    store.add(lib("lib:2"))
    store.hang(path="/blobs/")
    first = tenant.refresh("first")
    eventually(lambda: store.in_flight)
    store.add(lib("lib:3"))
    second = tenant.settled(tenant.refresh("second"), "Progressing")
    store.heal()
    tenant.settled(first, "Refreshed")
    tenant.settled(second, "Refreshed")
    assert images(tenant.read(discovery)) == ["lib:3"]


def test_deleting_the_discovery_ends_a_request_that_waits_on_it(tenant, discovery, store, cluster):
    store.hang()
    request = tenant.settled(tenant.refresh(), "Progressing")
    cluster.delete(discovery)
    tenant.failure(request, "DiscoveryNotFound")


def test_an_ended_request_expires(tenant, discovery):
    kept = tenant.settled(tenant.refresh("kept"), "Unchanged")
    tenant.gone(tenant.refresh("brief", ttlSecondsAfterFinished=0))
    assert tenant.read(kept)


def test_the_examples_in_the_manual_work(tenant, store, cluster):
    checkout = descriptor("acme.org/shop/checkout", references=[LIB])
    store.add(descriptor("acme.org/shop", references=["acme.org/shop/checkout"]), checkout)
    *queries, request = examples("ask/discovery.md", "yaml")
    manifests = [text.replace("registry.example/acme", store.url) for text in queries]
    *_, all_images, below = cluster.apply(manifests, namespace=tenant.namespace)
    assert tenant.settled(all_images)["status"]["extracted"] == [
        {"component": LIB, "image": "docker.io/library/lib:1"}
    ]
    assert tenant.settled(below)["status"]["extracted"] == [
        {"name": LIB, "version": "1.0.0", "via": "ref-0 > ref-0"},
        {"name": "acme.org/shop/checkout", "version": "1.0.0", "via": "ref-0"},
    ]
    tenant.settled(*cluster.apply(request, namespace=tenant.namespace), "Unchanged")
