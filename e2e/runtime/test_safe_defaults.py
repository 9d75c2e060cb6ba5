"""Defaults that must not do damage silently."""

import asyncio
from datetime import datetime

import pytest
from kubernetes_asyncio import client as k8s
from structlog.testing import capture_logs

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds import apps_v1, core_v1, meta_v1
from discovery_controller.testing import async_eventually
from e2e.runtime.sites import Site, gone, manager_for, requests_sent, site, stored_when


def named(namespace, name="child", **more):
    return rt.ObjectMeta(namespace=namespace, name=name, **more)


async def test_a_child_is_taken_only_as_far_as_adopt_allows(plane, client, namespace):
    first, second = [await client.create(site(namespace, name)) for name in "ab"]
    child = await client.create(rt.ConfigMap(metadata=named(namespace)))
    wanted = rt.ConfigMap(metadata=named(namespace), data={"a": "b"})

    with pytest.raises(rt.OwnershipConflict, match="not ours"):
        await client.apply(wanted, owner=first, adopt="never")
    await client.apply(wanted, owner=first)
    with pytest.raises(rt.OwnershipConflict, match="belongs to Site a"):
        await client.apply(wanted, owner=second)
    await client.apply(wanted, owner=second, adopt="always")

    stored = await client.get(rt.ConfigMap, child.key)
    assert [each.name for each in stored.metadata.owner_references] == ["b"]


async def test_adopting_warns_and_a_cached_child_costs_no_read(plane, client, namespace):
    async def reconcile(site, ctx):
        child = rt.ConfigMap(metadata=named(namespace), data={"text": site.spec.text})
        await ctx.client.apply(child, owner=site)
        return rt.Result.done()

    await client.create(rt.ConfigMap(metadata=named(namespace)))
    sites = rt.Controller.for_(Site).owns(rt.ConfigMap).build(reconcile)
    async with manager_for(plane, namespace, sites).running() as manager:
        key = (await client.create(site(namespace))).key
        await stored_when(client, key, lambda found: found.status.is_true("Ready"))
        reads = requests_sent(manager, "GET")
        await client.patch(Site, key, {"spec": {"text": "new"}})
        await stored_when(client, key, lambda found: found.status.observed_generation == 2)
        assert requests_sent(manager, "GET") == reads
    [event] = await client.list(core_v1.Event, namespace=namespace)
    assert (event.type, event.reason) == ("Warning", "Adopted")


async def test_a_built_in_kind_gets_no_report_and_no_right_to_its_status(plane, client, namespace):
    class Node(rt.Object, api_version="v1", namespaced=False):
        status: rt.Status = rt.Status()

    reconciled = asyncio.Event()

    async def reconcile(node, ctx):
        reconciled.set()
        return rt.Result.done()

    nodes = rt.Controller.for_(Node, field_selector=f"metadata.name={namespace}").build(reconcile)
    node = await client.create(core_v1.Node(metadata=rt.ObjectMeta(name=namespace)))
    async with manager_for(plane, None, nodes).running():
        await reconciled.wait()

    assert not (await client.get(Node, node.key)).status.conditions
    assert [each.resource for each in nodes.permissions()] == ["nodes"]
    await client.delete(Node, node.key)


async def test_a_misspelt_field_is_logged_once_or_refused(plane, client, namespace):
    class Spec(rt.Model):
        cluster_ip: str = "None"
        ports: list[dict] = [{"port": 80}]  # noqa: RUF012

    class Service(rt.Object, api_version="v1"):
        spec: Spec = Spec()

    with capture_logs() as logs:
        for name in "ab":
            await client.create(Service(metadata=named(namespace, name)))
    assert ["clusterIp" in each["warning"] for each in logs] == [True]
    async with rt.Client(client.config, field_validation="Strict") as strict:
        with pytest.raises(rt.ApiError, match="clusterIp"):
            await strict.create(Service(metadata=named(namespace, "c")))


async def test_what_is_left_out_of_an_apply_goes_or_stays_as_meant(plane, client, namespace):
    await client.apply(rt.Secret(metadata=named(namespace), string_data={"a": "1", "b": "2"}))
    secret = rt.Secret(metadata=named(namespace), string_data={"a": "1"}, immutable=True)
    secret = await client.apply(secret)
    assert (list(secret.data), secret.immutable) == (["a"], True)

    pod = core_v1.PodSpec(containers=[core_v1.Container(name="a", image="a")])
    spec = apps_v1.DeploymentSpec(
        replicas=None,
        selector=meta_v1.LabelSelector(match_labels={"a": "b"}),
        template=core_v1.PodTemplateSpec(metadata=rt.ObjectMeta(labels={"a": "b"}), spec=pod),
    )
    deployment = apps_v1.Deployment(metadata=named(namespace), spec=spec)
    assert deployment.to_json()["spec"]["template"]["metadata"] == {"labels": {"a": "b"}}
    await client.apply(deployment)
    await client.set_scale(apps_v1.Deployment, deployment.key, 7)
    assert (await client.apply(deployment)).spec.replicas == 7


async def test_an_object_that_left_its_shard_is_cleaned_up_once(plane, client, namespace):
    cleaned = []

    def shard(name):
        async def reconcile(site, ctx):
            ctx.status.url = name
            return rt.Result.done()

        async def cleanup(site, ctx):
            cleaned.append((name, site.key.name))
            return rt.Result.done()

        sites = rt.Controller.for_(Site).finalize("test.example/clean", cleanup).build(reconcile)
        return manager_for(plane, namespace, sites, label_selector=f"shard={name}").running()

    async with shard("a"), shard("b"):
        for name, label, last in (("dropped", None, "a"), ("moved", "b", "b")):
            key = (await client.create(site(namespace, name, labels={"shard": "a"}))).key
            await stored_when(client, key, lambda found: found.status.url == "a")
            await client.patch(Site, key, {"metadata": {"labels": {"shard": label}}})
            await stored_when(client, key, lambda found, last=last: found.status.url == last)
            await client.delete(Site, key)
            await gone(client, key)
    assert cleaned == [("a", "dropped"), ("b", "moved")]


async def test_a_time_without_a_zone_is_stored(plane, client, namespace):
    class Stamped(rt.Status):
        at: datetime | None = None

    class Clock(rt.Resource[rt.Model, Stamped], api_version="runtime.test.example/v1"): ...

    async def reconcile(clock, ctx):
        ctx.status.at = datetime(2026, 1, 2, 3, 4)
        return rt.Result.done()

    async def stamped():
        return (await client.get(Clock, clock.key)).status.at

    plane.install_crds(rt.crd_for(Clock))
    clock = await client.create(Clock(metadata=named(namespace), spec=rt.Model()))
    async with manager_for(plane, namespace, rt.Controller.for_(Clock).build(reconcile)).running():
        assert await async_eventually(stamped) == datetime(2026, 1, 2, 3, 4).astimezone()


async def test_code_written_for_kubernetes_asyncio_comes_along(plane, client, namespace):
    owner = await client.create(site(namespace))
    theirs = k8s.V1ConfigMap(metadata=k8s.V1ObjectMeta(name="theirs"), data={"a": "b"})

    applied = await client.apply(theirs, owner=owner)

    async with client.api_client() as api:
        read = await k8s.CoreV1Api(api).read_namespaced_config_map("theirs", namespace)
    assert read == applied and read.metadata.owner_references[0].name == "a"
    async with client.impersonating("nobody").api_client() as api:
        with pytest.raises(k8s.ApiException, match="403"):
            await k8s.CoreV1Api(api).read_namespaced_config_map("theirs", namespace)
