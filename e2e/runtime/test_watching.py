import asyncio
from datetime import timedelta

import pytest
from pydantic import Field
from structlog.testing import capture_logs

from discovery_controller.runtime import (
    Client,
    ClusterConfig,
    ConfigMap,
    Controller,
    Index,
    Key,
    Object,
    ObjectMeta,
    Projection,
    Resource,
    Result,
    SyncFailed,
    generation_changed,
)
from discovery_controller.testing import ControlPlane, async_eventually
from e2e.runtime.sites import Site, SiteSpec, SiteStatus, manager_for, site, stored_when
from tests.runtime.managed import Recording


def config_map(namespace, name, **data):
    return ConfigMap(metadata=ObjectMeta(namespace=namespace, name=name), data=data)


async def settled(client, namespace, reconcile):
    """The runs so far. Events arrive in order, so a marker's run comes after all of them."""
    name = f"marker-{len(reconcile.names)}"
    await client.create(site(namespace, name))
    await async_eventually(lambda: name in reconcile.names)
    return [name for name in reconcile.names if not name.startswith("marker")]


async def test_ten_owners_of_ten_children_start_with_ten_reconciles(plane, client, namespace):
    owners = [await client.create(site(namespace, f"s{number}")) for number in range(10)]
    children = [
        client.apply(config_map("", f"{owner.key.name}-{number}"), owner=owner)
        for owner in owners
        for number in range(10)
    ]
    await asyncio.gather(*children)
    reconcile = Recording()
    controller = Controller.for_(Site).owns(ConfigMap).build(reconcile, report=None)
    async with manager_for(plane, namespace, controller).running():
        await async_eventually(lambda: len(reconcile.names) >= 10)
        assert sorted(await settled(client, namespace, reconcile)) == [f"s{n}" for n in range(10)]


async def test_only_a_controller_owner_of_our_group_and_kind_is_woken(plane, client, namespace):
    owners = {name: await client.create(site(namespace, name)) for name in ("a", "b", "c", "d")}
    reconcile = Recording()
    controller = Controller.for_(Site).owns(ConfigMap).build(reconcile, report=None)
    async with manager_for(plane, namespace, controller).running():
        await async_eventually(lambda: len(reconcile.names) == 4)
        for name, differences in {
            "a": {"controller": False},
            "b": {"apiVersion": "other.example/v1"},
            "c": {"kind": "Other"},
            "d": {"apiVersion": "runtime.test.example/v2"},
        }.items():
            reference = {"apiVersion": Site.resource_type.api_version, "kind": "Site"}
            reference |= {"name": name, "uid": owners[name].metadata.uid, "controller": True}
            metadata = {"namespace": namespace, "name": name}
            metadata["ownerReferences"] = [reference | differences]
            await client.raw(ConfigMap).create({"metadata": metadata})
        await async_eventually(lambda: len(reconcile.names) > 4)
        assert reconcile.names[4:] == ["d"]


async def test_a_watch_maps_the_old_and_the_new_object_and_an_index_follows_edits(
    plane, client, namespace
):
    by_theme = Index(Site, lambda one: [one.key.sibling(one.spec.theme)])
    reconcile = Recording()
    controller = (
        Controller.for_(Site, when=lambda _: False)
        .watches(ConfigMap, enqueue=lambda one: [one.key.sibling(one.data["site"])])
        .watches(ConfigMap, enqueue=by_theme)
        .build(reconcile, report=None)
    )
    for name in ("first", "second", "themed", "rethemed"):
        await client.create(site(namespace, name, theme="dark" if "themed" in name else "none"))
    manager = manager_for(plane, namespace, controller)
    cache = manager.cache(Site)
    async with manager.running():
        await client.apply(config_map(namespace, "dark", site="first"))
        await async_eventually(lambda: sorted(reconcile.names) == ["first", "rethemed", "themed"])
        await client.patch(Site, Key(namespace, "rethemed"), {"spec": {"theme": "light"}})
        await async_eventually(lambda: cache.lookup(by_theme, Key(namespace, "light")))
        await client.apply(config_map(namespace, "dark", site="second"))
        await async_eventually(lambda: sorted(reconcile.names[3:]) == ["first", "second", "themed"])


async def test_generation_changed_passes_spec_edits_deletion_and_re_creation_only(
    plane, client, namespace
):
    reconcile = Recording()
    controller = Controller.for_(Site, when=generation_changed).build(
        reconcile, include_terminating=True
    )
    async with manager_for(plane, namespace, controller).running():
        key = (await client.create(site(namespace))).key
        await stored_when(client, key, lambda found: found.status.is_true("Ready"))
        marks = {"labels": {"a": "b"}, "annotations": {"a": "b"}, "finalizers": ["a.example/b"]}
        await client.patch(Site, key, {"metadata": marks})
        assert await settled(client, namespace, reconcile) == ["a"]
        await client.patch(Site, key, {"spec": {"size": 1}})
        await stored_when(client, key, lambda found: found.status.observed_generation == 2)
        await client.delete(Site, key)
        dying = await stored_when(client, key, lambda found: found.status.observed_generation == 3)
        await client.remove_finalizer(dying, "a.example/b")
        await client.create(site(namespace))
        reborn = await stored_when(client, key, lambda found: found.status.is_true("Ready"))
        assert reborn.status.observed_generation == 1


class StrictSpec(SiteSpec):
    size: int = Field(default=0, ge=0)


class StrictSite(
    Resource[StrictSpec, SiteStatus], api_version="runtime.test.example/v1", kind="Site"
): ...


async def test_an_object_that_fails_validation_is_reported_alone(plane, client, namespace):
    await client.create(site(namespace, "bad", size=-1))
    good = await client.create(site(namespace, "good"))
    async with manager_for(
        plane, namespace, Controller.for_(StrictSite).build(Recording())
    ).running():
        await stored_when(client, good.key, lambda found: found.status.is_true("Ready"))
    [event] = plane.request("GET", f"/api/v1/namespaces/{namespace}/events")["items"]
    assert (event["involvedObject"]["name"], event["reason"]) == ("bad", "InvalidObject")
    assert "spec.size" in event["message"]


async def test_a_metadata_only_watch_holds_no_content(plane, client, namespace):
    await client.create(config_map(namespace, "listed", big="content"))
    reconcile = Recording()
    projection = Projection(metadata_only=True, page_size=1)
    controller = Controller.for_(ConfigMap, projection=projection).build(reconcile)
    async with manager_for(plane, namespace, controller).running():
        await client.create(config_map(namespace, "watched", big="content"))
        await async_eventually(lambda: {"listed", "watched"} <= set(reconcile.names))
    assert {one.data for one in reconcile.objects} == {None}


async def test_an_event_of_several_megabytes_is_delivered_whole(plane, client, namespace):
    reconcile, text = Recording(), "<" * 900_000  # The server escapes each to six bytes.
    async with manager_for(plane, namespace, Controller.for_(ConfigMap).build(reconcile)).running():
        await client.create(config_map(namespace, "big", text=text))
        await async_eventually(lambda: "big" in reconcile.names)
    assert reconcile.objects[reconcile.names.index("big")].data == {"text": text}


@pytest.mark.parametrize(("granted", "missing"), [("list", "watch"), ("watch", "list")])
async def test_a_missing_right_is_named_at_once(plane, namespace, granted, missing):
    inside = ("--namespace", namespace)
    plane.kubectl("create", "role", "r", f"--verb={granted}", "--resource=secrets", *inside)
    plane.kubectl("create", "rolebinding", "r", "--role=r", f"--user={namespace}", *inside)

    class Secret(Object, api_version="v1"): ...

    manager = manager_for(
        plane,
        namespace,
        Controller.for_(Secret).build(Recording()),
        kubeconfig=plane.user_kubeconfig(namespace),
        sync_timeout=timedelta(seconds=3),
    )
    expected = f'cannot {missing} resource "secrets"'
    with capture_logs() as logs, pytest.raises(SyncFailed, match=expected):
        async with manager.running():
            pytest.skip("this server streams lists, so the right to watch is enough")
    assert any(expected in log.get("error", "") for log in logs)


async def test_deletions_during_an_outage_are_reported_once_the_version_has_expired():
    # Without its watch cache the server streams lists even on old etcd, and expires with it.
    with ControlPlane(api_server_flags=["--watch-cache=false"]) as plane:
        gone, reconcile, namespace = [], Recording(), plane.create_namespace()
        controller = Controller.for_(ConfigMap).on_gone(gone.append).build(reconcile)
        doomed = plane.apply(config_map(namespace, "doomed"))[0]
        async with (
            manager_for(plane, namespace, controller).running(),
            Client(ClusterConfig.load(plane.kubeconfig)) as client,
        ):
            await async_eventually(lambda: reconcile.names == ["doomed"])
            # These calls block the loop, so the watch cannot resume between them.
            plane.restart_api_server()
            plane.delete(doomed)
            plane.apply([config_map(namespace, "new"), config_map("default", "later")])
            plane.compact_etcd()
            with capture_logs() as logs:
                await async_eventually(lambda: gone == [Key(namespace, "doomed")])
            assert "watch expired; listing again" in [log["event"] for log in logs]
            await client.create(config_map(namespace, "after"))
            await async_eventually(lambda: reconcile.names == ["doomed", "new", "after"])


async def test_a_shard_reconciles_its_own_objects_and_sees_all_that_they_refer_to(
    plane, client, namespace
):
    seen = {}

    async def look(one, ctx):
        seen[one.key.name] = ctx.cache.get(ConfigMap, one.key.sibling("shared")) is not None
        return Result.done()

    await client.create(config_map(namespace, "shared"))
    for shard in ("b", "a"):
        await client.create(site(namespace, shard, labels={"shard": shard}))
    controller = Controller.for_(Site).reads(ConfigMap).build(look)
    async with manager_for(plane, namespace, controller, label_selector="shard=b").running():
        await async_eventually(lambda: seen)
    assert seen == {"b": True}
