"""Kinds unlike the tutorial's: built in, cluster-scoped, partly modelled or oddly filled."""

from functools import partial

import pytest

from discovery_controller.runtime import (
    Controller,
    Key,
    Model,
    Object,
    ObjectMeta,
    Projection,
    Resource,
    Result,
    Status,
    crd_for,
    generation_changed,
    set_condition,
)
from discovery_controller.testing import async_eventually
from e2e.runtime.sites import Site, manager_for, site, stored_when
from tests.runtime.managed import Recording


class Port(Model):
    port: int


class ServiceSpec(Model):
    ports: list[Port]


class Ingress(Model):
    hostname: str


class LoadBalancer(Model):
    ingress: list[Ingress] = []  # noqa: RUF012 (pydantic copies it)


class ServiceStatus(Status):
    load_balancer: LoadBalancer = LoadBalancer()


class Service(Resource[ServiceSpec, ServiceStatus], api_version="v1"): ...


class Pod(Resource[Model, Status], api_version="v1"): ...


async def test_a_status_write_keeps_nested_fields_that_the_model_lacks(plane, client, namespace):
    key, services = Key(namespace, "a"), client.raw(Service)
    spec = {"type": "LoadBalancer", "ports": [{"port": 80}], "allocateLoadBalancerNodePorts": False}
    await services.create({"metadata": key._asdict(), "spec": spec})
    theirs = {"hostname": "theirs.test", "ports": [{"port": 80, "protocol": "TCP"}]}
    patch = {"status": {"loadBalancer": {"ingress": [theirs]}}}
    await services.patch(key, patch, subresource="status")

    async def add(_, ctx):
        ctx.status.load_balancer.ingress.append(Ingress(hostname="ours.test"))
        return Result.done()

    reconcile = Recording(add)
    controller = Controller.for_(Service).build(reconcile, report=None)
    async with manager_for(plane, namespace, controller).running():
        await async_eventually(lambda: len(reconcile.names) == 2)
    ingress = (await services.get(key))["status"]["loadBalancer"]["ingress"]
    assert ingress == [theirs, {"hostname": "ours.test"}]


async def test_a_condition_is_added_to_a_pod_beside_those_of_the_kubelet(plane, client, namespace):
    key, pods = Key(namespace, "a"), client.raw(Pod)
    plane.kubectl("create", "serviceaccount", "own", "--namespace", namespace)
    spec = {"serviceAccountName": "own", "containers": [{"name": "a", "image": "a"}]}
    await pods.create({"metadata": key._asdict(), "spec": spec})
    theirs = {"type": "Ready", "status": "True", "lastProbeTime": "2020-01-01T00:00:00Z"}
    await pods.patch(key, {"status": {"conditions": [theirs]}}, subresource="status")

    async def open_gate(pod, ctx):
        set_condition(ctx.status, "test.example/gate", True, "Open", generation=1)
        return Result.done()

    reconcile = Recording(open_gate)
    controller = Controller.for_(Pod).build(reconcile, report=None)
    async with manager_for(plane, namespace, controller).running():
        await async_eventually(lambda: len(reconcile.names) == 2, timeout=10)
    kubelets, ours = (await pods.get(key))["status"]["conditions"]
    assert (kubelets, ours["reason"]) == ({**theirs, "lastTransitionTime": None}, "Open")


async def test_a_status_that_the_cache_drops_is_not_wiped(plane, client, namespace):
    key = (await client.create(site(namespace))).key
    await client.raw(Site).patch(key, {"status": {"url": "theirs"}}, subresource="status")
    projection = Projection(transform=lambda one: {k: v for k, v in one.items() if k != "status"})
    controller = Controller.for_(Site, when=generation_changed, projection=projection)
    async with manager_for(plane, namespace, controller.build(Recording())).running():
        found = await stored_when(client, key, lambda found: found.status.is_true("Ready"))
    assert found.status.url == "theirs"


async def test_a_second_status_write_survives_an_edit_after_an_uncached_field_was_set(
    plane, client, namespace
):
    def without_records(document):
        document["status"].pop("records", None)
        return document

    async def twice(one, ctx):
        ctx.set_status_field("records", [{}])
        await ctx.flush_status()
        await client.patch(Site, one.key, {"metadata": {"labels": {"a": "b"}}})
        ctx.status.runs = 1
        return Result.done()

    key = (await client.create(site(namespace))).key
    projection = Projection(transform=without_records)
    controller = Controller.for_(Site, when=generation_changed, projection=projection)
    async with manager_for(plane, namespace, controller.build(Recording(twice))).running():
        found = await stored_when(client, key, lambda found: found.status.is_true("Ready"))
    assert (found.status.runs, found.status.records) == (1, [{}])


@pytest.mark.parametrize("arrives_by", ["list", "watch"])
async def test_an_object_nested_too_deep_to_parse_stops_no_other(
    plane, client, namespace, arrives_by
):
    async def add_objects():
        for name in ("deep", "plain"):
            await client.create(site(namespace, name))
            if name == "deep":
                # Each patch hangs 200 more levels under the last, as no encoder here goes deeper.
                levels, path = {}, "/status/records/0"
                for _ in range(200):
                    levels = {"a": levels}
                patch = [{"op": "add", "path": "/status/records", "value": [{}]}]
                for depth in range(6):
                    patch.append({"op": "add", "path": path + "/a" * 200 * depth, "value": levels})
                await client.raw(Site).patch(
                    Key(namespace, name), patch, type="json", subresource="status"
                )

    reconcile = Recording()
    if arrives_by == "list":
        await add_objects()
    controller = Controller.for_(Site).build(reconcile, report=None)
    manager = manager_for(plane, namespace, controller)
    cache = manager.cache(Site)
    try:
        async with manager.running():
            if arrives_by == "watch":
                await add_objects()
            await async_eventually(lambda: "plain" in reconcile.names)
            assert [one.key.name for one in cache.list(Site)] == ["plain"]
    finally:
        await client.delete(Site, Key(namespace, "deep"))


class Zone(Object, api_version="runtime.test.example/v1", namespaced=False):
    status: Status = Status()


async def test_a_cluster_scoped_kind_with_no_spec_is_reconciled_and_woken_by_what_it_owns(
    plane, client, namespace
):
    async def fill(zone, ctx):
        await ctx.client.apply(site(namespace), owner=zone)
        return Result.done()

    plane.install_crds([crd_for(Zone)])
    reconcile = Recording(*[fill] * 9)
    controller = Controller.for_(Zone, when=generation_changed).owns(Site).build(reconcile)
    async with manager_for(plane, namespace, controller).running():
        key = (await client.create(Zone(metadata=ObjectMeta(name=namespace)))).key
        await async_eventually(lambda: len(reconcile.names) >= 2)
        assert (await client.get(Zone, key)).status.is_true("Ready")
        first = await client.get(Site, Key(namespace, "a"))
        await client.delete(Site, first.key)
        await async_eventually(partial(client.find, Site, first.key))
