import asyncio
from datetime import timedelta

import pytest

from discovery_controller import runtime as rt
from discovery_controller.testing import async_eventually
from e2e.harness.cluster import new_control_plane
from e2e.runtime.sites import Site, gone, manager_for, site, stored_when


async def done(obj, ctx):
    return rt.Result.done()


async def test_a_timer_ticks_and_a_daemon_lives_as_long_as_its_generation(plane, client, namespace):
    story = []

    async def tick(site, ctx):
        ctx.status.runs += 1

    async def follow(site, ctx):
        story.append(f"start {site.spec.text}")
        if len(story) == 1:
            raise OSError("the first start fails")
        try:
            await asyncio.Future()
        finally:
            story.append(f"stop {site.spec.text}")

    async def cleanup(site, ctx):
        story.append("cleanup")
        return rt.Result.done()

    sites = (
        rt.Controller.for_(Site, when=rt.generation_changed)
        .every(timedelta(milliseconds=50), tick)
        .daemon(follow)
        .finalize("test.example/clean", cleanup)
        .build(done)
    )
    async with manager_for(plane, namespace, sites).running():
        key = (await client.create(site(namespace, text="a"))).key
        await stored_when(client, key, lambda found: found.status.runs > 2 and len(story) == 2)
        await client.patch(Site, key, {"spec": {"text": "b"}})
        await stored_when(
            client, key, lambda s: s.status.observed_generation == 2 and len(story) == 4
        )
        await client.delete(Site, key)
        await gone(client, key)
    assert story == ["start a", "start a", "stop a", "start b", "stop b", "cleanup"]


async def test_several_namespaces_are_watched_and_no_other(plane, client):
    *watched, other = names = [plane.create_namespace() for _ in range(3)]
    seen = set()

    async def reconcile(site, ctx):
        seen.add(site.key.namespace)
        return rt.Result.done()

    sites = rt.Controller.for_(Site).build(reconcile)
    await client.create(site(other))
    async with manager_for(plane, ",".join(watched), sites).running():
        for name in names[:2]:
            key = (await client.create(site(name))).key
            await stored_when(client, key, lambda found: found.status.is_true("Ready"))
    assert seen == set(watched)
    with pytest.raises(rt.ConfigurationError, match="not the name of a namespace"):
        rt.Manager(namespaces=["a/b"])


async def test_a_mapper_reads_the_cache_for_an_object_of_a_second_cluster(plane, client, namespace):
    def users_of(theme, cache):
        return [each.key for each in cache.list(Site) if each.spec.theme == theme.key.name]

    async def reconcile(site, ctx):
        there, cache = ctx.in_cluster(cluster)
        if cache.get(rt.ConfigMap, rt.Key("default", site.spec.theme)) is None:
            return rt.Result.waiting("ThemeMissing")
        await there.apply(rt.Secret(metadata=rt.ObjectMeta(namespace="default", name="seen")))
        return rt.Result.done()

    with new_control_plane() as second:
        manager = manager_for(plane, namespace)
        cluster = manager.add_cluster(rt.ClusterConfig.load(second.kubeconfig))
        sites = rt.Controller.for_(Site, when=rt.generation_changed).watches(
            rt.ConfigMap, enqueue=users_of, field_selector="metadata.name=dark", cluster=cluster
        )
        manager.add(sites.build(reconcile))
        async with manager.running():
            key = (await client.create(site(namespace, theme="dark"))).key
            await stored_when(client, key, lambda found: found.status.conditions)
            second.apply(rt.ConfigMap(metadata=rt.ObjectMeta(name="dark")))
            await async_eventually(lambda: second.get("v1", "Secret", "seen", namespace="default"))
