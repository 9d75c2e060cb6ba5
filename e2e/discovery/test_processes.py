"""What holds across restarts, shards and other controllers. Each test starts its own processes."""

import json

import pytest

from discovery_controller.testing import eventually
from e2e.discovery.tenant import (
    APP,
    IN_USE,
    app,
    condition,
    finalizers,
    images,
    lib,
    oci,
    outcomes,
)


@pytest.fixture
def start(start_controller, tenant):
    return lambda *flags, **options: start_controller(
        f"--namespace={tenant.namespace}", *flags, **options
    )


def reconciles(controller, name):
    return controller.metrics().total("controller_runtime_reconcile_total", controller=name)


def test_an_idle_or_restarted_controller_writes_nothing(tenant, store, start):
    awkward = [
        {"name": "n", "value": [None, 1.5e-7, 1e21, 2.0, 2**53, "<é\u2028>", {"b": 1, "a": 2}]}
    ]
    store.add(app("1.1.0", digests=False, labels=awkward))
    first = start()
    objects = [
        tenant.settled(tenant.repository(interval="1s", ocmConfig=[tenant.secret("config")])),
        tenant.settled(tenant.component(interval="1s")),
        tenant.settled(tenant.component("unpinned", semver=">=1.1.0", interval="1s")),
        tenant.settled(tenant.discovery("skipped")),
        tenant.settled(tenant.discovery("walked", component="unpinned", extract=None)),
        tenant.settled(tenant.discovery("stalled", extract={"expression": "1"}), "ExtractFailed"),
        tenant.settled(tenant.refresh(discovery="skipped"), "Unchanged"),
    ]
    eventually(lambda: tenant.events(objects[-1]))

    def two_more_polls(controller):
        polls = outcomes(controller, "repository", "Succeeded")
        eventually(lambda: outcomes(controller, "repository", "Succeeded") >= polls + 2)

    two_more_polls(first)
    stored, writes = [tenant.read(obj) for obj in objects], first.metrics().writes()
    two_more_polls(first)
    assert first.metrics().writes() == writes
    assert first.stop() == 0

    second = start()
    for reason in ("DigestUnchanged", "Succeeded", "ExtractFailed"):
        eventually(lambda: outcomes(second, "discovery", reason) == 1)  # noqa: B023
    two_more_polls(second)
    assert reconciles(second, "refresh") == 1
    assert second.metrics().writes() == 0
    assert [tenant.read(obj) for obj in objects] == stored


def test_a_refresh_that_a_crash_cut_short_is_finished_by_the_next_process(tenant, store, start):
    first = start()
    tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    store.add(lib("lib:pushed-again"))
    store.hang()
    request = tenant.settled(tenant.refresh(), "Progressing")
    first.kill()
    store.heal()
    start()
    tenant.until(request, lambda found: condition(found)["status"] == "True")
    assert images(tenant.read(discovery)) == ["lib:pushed-again"]


def test_beside_another_component_controller_only_the_finalizer_is_written(
    tenant, store, start, cluster
):
    start("--controllers=discovery")
    component = tenant.component()
    ready = {
        "type": "Ready",
        "status": "True",
        "reason": "Succeeded",
        "lastTransitionTime": "2024-01-01T00:00:00Z",
    }
    resolved = {"repositorySpec": oci(store.url), "component": APP, "version": "1.0.0"}
    theirs = {"status": {"conditions": [ready], "component": resolved}}
    status = cluster.patch(component, theirs, subresource="status")["status"]

    discovery = tenant.settled(tenant.discovery())
    assert images(discovery) == ["lib:1"]
    assert "observedComponentDigest" not in discovery["status"]
    tenant.until(component, lambda found: finalizers(found) == [IN_USE])

    cluster.delete(component)
    [(kind, reason, note)] = eventually(lambda: tenant.events(component))
    assert (kind, reason) == ("Warning", "DeletionFailed")
    assert f"{tenant.namespace}/images" in note
    assert tenant.read(component)["status"] == status
    cluster.delete(discovery)
    tenant.gone(component)


def test_shards_see_each_others_objects_and_serve_their_own(tenant, store, start, cluster):
    a, b = (start(f"--watch-label-selector=shard={name}", wait=False) for name in "ab")
    tenant.repository(labels={"shard": "b"})
    component = tenant.settled(tenant.component(labels={"shard": "a"}))
    discovery = tenant.settled(tenant.discovery(labels={"shard": "b"}))
    unserved = tenant.discovery("unserved")

    store.add(lib("lib:pushed-again"))
    tenant.settled(tenant.refresh(), "Refreshed")
    assert [outcomes(shard, "refresh", "Refreshed") for shard in (a, b)] == [0, 1]
    assert reconciles(a, "discovery") == reconciles(b, "component") == 0

    cluster.delete(component)
    assert "/images" in tenant.failure(component, "DeletionFailed")
    cluster.delete(discovery)
    tenant.until(component, lambda found: "/images" not in condition(found)["message"])
    assert IN_USE in finalizers(tenant.read(component))
    cluster.delete(unserved)
    tenant.gone(component)


def test_other_namespaces_can_be_allowed(tenant, neighbour, store, start):
    start("--allow-cross-namespace-refs")
    store.demand_basic({"reader": "letmein"})
    auths = {"auths": {store.host: {"username": "reader", "password": "letmein"}}}
    shared = neighbour.secret("pull", json.dumps(auths), key=".dockerconfigjson")
    tenant.repository(ocmConfig=[shared | {"namespace": neighbour.namespace}])
    tenant.component()
    assert images(tenant.settled(tenant.discovery())) == ["lib:1"]


def test_refresh_alone_is_refused(start):
    alone = start("--controllers=refresh", wait=False)
    assert alone.wait() != 0
    assert "needs discovery in --controllers" in alone.log()
