"""The two shards of manifests/overlays/sharding, each run with its Deployment's own flags."""

import pytest

from discovery_controller.testing import eventually
from e2e.harness import shop
from e2e.harness.cluster import SYSTEM_NAMESPACE
from e2e.harness.manifests import flags_of, kustomize, of_kind

SHARD = "discovery-controller.dev/shard"
IN_USE = "discovery-controller.dev/in-use"


@pytest.fixture(scope="module")
def shards(audited):
    deployments = of_kind(kustomize("overlays/sharding"), "Deployment")
    started = {
        deployment["metadata"]["name"]: audited.start_controller(
            *flags_of(deployment), "--deny-loopback=false"
        )
        for deployment in deployments
    }
    return [started[f"discovery-controller{suffix}"].wait_ready() for suffix in ("", "-b")]


@pytest.fixture
def apply(audited, shards, shop_url):
    """Applies objects beside a Ready Component, which has no label and so is the first shard's."""
    plane, namespace = audited.plane, audited.plane.create_namespace()
    _, component = plane.apply([shop.repository(shop_url), shop.component()], namespace=namespace)
    shop.when_reconciled(plane, component)
    return lambda objects: plane.apply(objects, namespace=namespace)


def statuses_written(audited, shard, prefix):
    writes = audited.writes_of(shard)
    return sorted(
        name
        for resource, name in writes
        if resource == "discoveries/status" and name.startswith(prefix)
    )


def test_both_shards_lead_at_once_each_on_its_own_lease(audited, shards):
    eventually(lambda: all(shard.is_leader() for shard in shards))
    leases = audited.plane.path("coordination.k8s.io/v1", "Lease", namespace=SYSTEM_NAMESPACE)
    assert len(audited.plane.request("GET", leases)["items"]) == 2


def test_each_object_is_reconciled_by_exactly_one_shard(audited, shards, apply):
    labels = [{SHARD: "b"}, {}, {SHARD: "b"}, {SHARD: "misspelt"}]
    wanted = [shop.discovery(f"split-{n:02}", labels=labels[n % 4]) for n in range(40)]

    def runs():
        name = "discovery_controller_outcomes_total"
        return [s.metrics().total(name, controller="discovery", reason="Succeeded") for s in shards]

    before = runs()
    for applied in apply(wanted):
        assert shop.when_reconciled(audited.plane, applied)["status"]["extracted"]

    first, second = (statuses_written(audited, shard, "split-") for shard in shards)
    assert sorted(set(first)) == [f"split-{n:02}" for n in range(1, 40, 2)]
    assert sorted(set(second)) == [f"split-{n:02}" for n in range(0, 40, 2)]
    # An outcome may be counted a moment after its status shows.
    eventually(lambda: sum(runs()) >= sum(before) + len(wanted))
    assert [now - then for now, then in zip(runs(), before, strict=True)] == [20, 20]
    assert "components/status" not in {write.resource for write in audited.writes_of(shards[1])}


def test_a_new_label_moves_an_object_to_the_other_shard(audited, shards, apply):
    [moving] = apply(shop.discovery("moving"))
    shop.when_reconciled(audited.plane, moving)
    by_first = statuses_written(audited, shards[0], "moving")

    [moved] = apply(shop.discovery("moving", mark="'moved'", labels={SHARD: "b"}))

    assert shop.when_reconciled(audited.plane, moved)["status"]["extracted"] == [{"mark": "moved"}]
    assert statuses_written(audited, shards[0], "moving") == by_first != []
    assert statuses_written(audited, shards[1], "moving") != []


def test_a_discovery_of_one_shard_protects_a_component_of_the_other(audited, apply):
    plane = audited.plane
    component, discovery = apply([shop.component(), shop.discovery("user", labels={SHARD: "b"})])
    eventually(lambda: IN_USE in shop.stored(plane, component)["metadata"]["finalizers"])

    plane.delete(component)
    blocked = shop.when_reconciled(plane, component, "DeletionFailed")
    assert "user" in shop.ready_condition(blocked)["message"]

    plane.delete(discovery)
    eventually(lambda: shop.stored(plane, component) is None)
