import asyncio

import pytest

from discovery_controller.runtime import (
    ApiError,
    Client,
    ClusterConfig,
    ConfigMap,
    Conflict,
    Controller,
    Election,
    Forbidden,
    Invalid,
    Key,
    NotFound,
    ObjectMeta,
    Projection,
    Result,
    TerminalError,
    generation_changed,
)
from discovery_controller.testing import async_eventually
from e2e.runtime.sites import Site, gone, manager_for, requests_sent, site, stored_when
from tests.runtime.managed import Recording


def is_ready(found):
    return found.status.is_true("Ready")


async def test_each_run_sees_the_status_and_the_children_that_the_last_one_wrote(
    plane, client, namespace
):
    seen = []

    async def count(one, ctx):
        child = ctx.cache.get(ConfigMap, one.key)
        seen.append((one.status.runs, child and int(child.data["runs"])))
        if one.status.runs == 30:
            return Result.done()
        ctx.status.runs += 1
        if ctx.status.runs % 3:
            data = {"runs": str(ctx.status.runs)}
            await ctx.client.apply(ConfigMap(metadata=ObjectMeta(name="a"), data=data), owner=one)
        else:
            await ctx.client.delete(ConfigMap, one.key)
        return Result.requeue()

    manager = manager_for(plane, namespace, Controller.for_(Site).owns(ConfigMap).build(count))
    async with manager.running():
        await stored_when(client, (await client.create(site(namespace))).key, is_ready)
    assert seen[:31] == [(runs, runs if runs % 3 else None) for runs in range(31)]


async def test_a_large_object_costs_one_write_and_a_restart_none(plane, client, namespace):
    key = (await client.create(site(namespace, text="x" * 300_000))).key
    for writes in (1, 0):
        reconcile = Recording()
        manager = manager_for(plane, namespace, Controller.for_(Site).build(reconcile))
        async with manager.running():
            await async_eventually(lambda r=reconcile, n=writes: len(r.names) > n)
        assert requests_sent(manager, "PATCH") == writes
    stored = await client.get(Site, key)
    assert is_ready(stored) and stored.metadata.annotations == {}


async def test_a_status_write_keeps_nulls_and_uncached_fields_and_removes_unset_ones(
    plane, client, namespace
):
    records = [{"null": None, "empty": []}]

    def without_records(document):
        document.get("status", {}).pop("records", None)
        return document

    async def step(one, ctx):
        assert one.status.records is None
        ctx.status.url = "set" if one.spec.size == 1 else None
        if one.spec.size == 1:
            ctx.set_status_field("records", records)
        elif one.spec.size > 2:
            ctx.remove_status_field("records")
        return Result.done()

    projection = Projection(transform=without_records)
    controller = Controller.for_(Site, when=generation_changed, projection=projection).build(step)
    async with manager_for(plane, namespace, controller).running():
        steps = [("set", records), (None, records), (None, None), (None, None)]
        for size, expected in enumerate(steps, 1):
            key = (await client.apply(site(namespace, size=size))).key
            found = await stored_when(
                client, key, lambda f, n=size: f.status.observed_generation == n
            )
            assert (found.status.url, found.status.records, is_ready(found)) == (*expected, True)


@pytest.mark.parametrize(
    ("meanwhile", "urls"),
    [("label", [None]), ("status", [None, "theirs"]), ("re-create", [None] * 2)],
)
async def test_a_status_survives_an_edit_but_never_overwrites_another_status_or_object(
    plane, client, namespace, meanwhile, urls
):
    async def race(one, ctx):
        if meanwhile == "label":
            await client.patch(Site, one.key, {"metadata": {"labels": {"a": "b"}}})
        elif meanwhile == "status":
            theirs = {"status": {"url": "theirs"}}
            await client.raw(Site).patch(one.key, theirs, subresource="status")
        else:
            await client.delete(Site, one.key)
            await client.create(site(namespace))
        ctx.status.runs = 1
        return Result.done()

    reconcile = Recording(race)
    controller = Controller.for_(Site, when=generation_changed).build(reconcile)
    async with manager_for(plane, namespace, controller).running():
        key = (await client.create(site(namespace))).key
        await async_eventually(lambda: len(reconcile.names) >= len(urls))
        found = await stored_when(client, key, is_ready)
    assert found.status.runs == (1 if meanwhile == "label" else 0)
    assert found.status.url == urls[-1]


async def test_a_stall_is_current_and_an_unseen_object_is_not(plane, client, namespace):
    created = await client.raw(Site).create(
        {k: v for k, v in site(namespace).to_json().items() if k != "status"}
    )
    assert created["status"]["observedGeneration"] == -1
    controller = Controller.for_(Site, when=generation_changed).build(
        Recording(TerminalError("Hopeless", "é" * 40_000))
    )
    async with manager_for(plane, namespace, controller).running():
        found = await stored_when(
            client, Key(namespace, "a"), lambda f: f.status.is_true("Stalled")
        )
    assert found.status.observed_generation == 1


async def test_finalizers_come_before_any_work_and_two_controllers_drop_only_their_own(
    plane, client, namespace
):
    both_cleaning, cleanups = asyncio.Barrier(2), []

    def controller(name):
        finalizer = f"test.example/{name}"

        async def work(one, _):
            stored = await client.get(Site, one.key)
            cleanups.extend([] if finalizer in stored.metadata.finalizers else ["too early"])
            return Result.done()

        async def cleanup(*_):
            first = name not in cleanups
            cleanups.append(name)
            if first:
                await both_cleaning.wait()
            return Result.done()

        return (
            Controller.for_(Site, name=name).finalize(finalizer, cleanup).build(work, report=None)
        )

    async with manager_for(plane, namespace, controller("one"), controller("two")).running():
        key = (await client.create(site(namespace))).key
        await stored_when(client, key, lambda found: len(found.metadata.finalizers) == 2)
        await client.delete(Site, key)
        await gone(client, key)
    assert set(cleanups) == {"one", "two"}


async def test_a_finalizer_stays_until_cleanup_is_done(plane, client, namespace):
    cleanup = Recording(*[Result.waiting("InUse")] * 9)
    controller = Controller.for_(Site).finalize("test.example/f", cleanup).build(Recording())
    async with manager_for(plane, namespace, controller).running():
        key = (await client.create(site(namespace))).key
        await stored_when(client, key, is_ready)
        await client.delete(Site, key)
        held = await stored_when(
            client, key, lambda f: f.status.condition("Ready").reason == "InUse"
        )
        with pytest.raises(Invalid):
            await client.add_finalizer(held, "test.example/late")
        cleanup.outcomes.clear()
        await client.patch(Site, key, {"metadata": {"labels": {"wake": "up"}}})
        await gone(client, key)
    await client.remove_finalizer(held, "test.example/f")


async def test_apply_forces_removes_what_is_omitted_and_is_guarded_by_a_uid(
    plane, client, namespace
):
    plane.apply(site(namespace, size=1, labels={"theirs": "kept"}))
    await client.apply(site(namespace, size=2, labels={"ours": "dropped"}))
    applied = await client.apply(site(namespace))
    assert (applied.spec.size, applied.metadata.labels) == (None, {"theirs": "kept"})
    await client.delete(Site, applied.key)
    with pytest.raises(Conflict):
        await client.raw(Site).apply(applied.to_json())
    with pytest.raises(NotFound):
        await client.raw(Site).apply(applied.to_json(), subresource="status")
    assert (await client.apply(applied)).metadata.uid != applied.metadata.uid


async def test_events_are_accepted_cut_to_1024_bytes_and_counted_as_a_series(
    plane, client, namespace
):
    async def complain(_, ctx):
        for _ in range(3):
            ctx.events.warning("Long", "é" * 2000)
        return Result.done()

    await client.create(site(namespace))
    async with manager_for(
        plane, namespace, Controller.for_(Site).build(Recording(complain))
    ).running():
        await stored_when(client, Key(namespace, "a"), is_ready)
    path = f"/apis/events.k8s.io/v1/namespaces/{namespace}/events"
    [event] = plane.request("GET", path)["items"]
    assert (event["series"]["count"], len(event["note"].encode())) == (3, 1023)


async def test_a_second_manager_takes_over_a_released_lease(plane, client, namespace):
    await client.create(site(namespace))
    for _ in range(2):
        reconcile, lease = Recording(), Election("lock", namespace)
        controller = Controller.for_(Site).build(reconcile)
        async with manager_for(plane, namespace, controller, lease=lease).running():
            await async_eventually(lambda r=reconcile: r.names, timeout=10)
    spec = plane.get("coordination.k8s.io/v1", "Lease", "lock", namespace=namespace)["spec"]
    assert (spec["holderIdentity"], spec["leaseTransitions"]) == ("", 1)


async def test_a_rotated_client_certificate_and_impersonation_change_who_we_are(plane, tmp_path):
    async def who(client):
        path = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
        return (await client.request("POST", path, body={}))["status"]["userInfo"]["username"]

    admin = ClusterConfig.load(plane.kubeconfig)
    files = {"client_certificate": tmp_path / "crt", "client_key": tmp_path / "key"}
    jane = ClusterConfig.load(plane.user_kubeconfig("jane"))
    for path in files.values():
        path.write_bytes(b"")
    token = tmp_path / "token"
    token.write_text("expired")
    rotating = ClusterConfig(
        server=admin.server,
        certificate_authority=admin.certificate_authority,
        token_file=token,
        **files,
    )
    async with Client(rotating) as client:
        with pytest.raises(ApiError, match="401"):
            await who(client)
        for name, path in files.items():
            path.write_bytes(getattr(jane, name))
        assert await who(client) == "jane"
    async with Client(admin) as client:
        assert await who(client.impersonating("joe")) == "joe"
        with pytest.raises(Forbidden):
            await client.impersonating("joe").list(ConfigMap)
