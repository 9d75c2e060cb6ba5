import asyncio
import gc
import json
import time
import tracemalloc

import pytest
from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from discovery_controller.formats.sizes import KIB, MIB
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.repository import AccessOptions, NotFoundError, Repositories
from discovery_controller.testing import async_eventually
from tests.ocm.repository.reading import (
    APP,
    EVER,
    NO_RETRIES,
    failure,
    fetch,
    http,
    login,
    open_url,
)
from tests.ocm.scripted_registry import component

ID = ComponentId(APP, "1.0.0")


@pytest.fixture(autouse=True)
def content(server):
    server.add(component(APP))


def labelled(name, value):
    return component(name, labels=[{"name": "data", "value": value}])


async def test_concurrent_readers_share_two_requests_and_one_descriptor(repositories, server):
    catalogs = [open_url(repositories, server.url, tenant=f"t{number}") for number in range(200)]
    results = await asyncio.gather(*map(fetch, catalogs))
    assert server.count() == 2
    assert len({id(fetched.descriptor) for fetched in results}) == 1


async def test_a_reader_that_arrives_during_the_download_costs_nothing(repositories, server):
    server.hang(path="/blobs/")
    early = asyncio.create_task(fetch(open_url(repositories, server.url)))
    await async_eventually(lambda: server.count("blob"))
    late = asyncio.create_task(fetch(open_url(repositories, server.url)))
    await asyncio.sleep(0)
    server.heal()
    assert await early is await late
    assert server.count() == 2


async def test_a_hit_never_waits(repositories, server):
    fetched = await fetch(open_url(repositories, server.url))
    catalog = open_url(repositories, server.url)
    with pytest.raises(StopIteration) as finished:
        catalog.fetch(ID, not_before=EVER).send(None)
    assert finished.value.value is fetched
    assert catalog.cached(ID, not_before=EVER) is fetched
    assert catalog.cached(ID, not_before=time.monotonic()) is None


async def test_a_stale_tag_costs_one_request_and_no_download(repositories, server):
    catalog = open_url(repositories, server.url)
    first = await fetch(catalog)
    since = time.monotonic()
    again = await asyncio.gather(*(catalog.fetch(ID, not_before=since) for _ in range(5)))
    assert await catalog.fetch(ID, not_before=since) is first
    assert all(fetched is first for fetched in again)
    assert [seen.kind for seen in server.requests] == ["manifest", "blob", "manifest"]


async def test_a_moved_tag_is_seen_only_by_who_asks_for_a_fresh_one(repositories, server):
    catalog = open_url(repositories, server.url)
    first = await fetch(catalog)
    server.add(component(APP, provider="new"))
    assert await fetch(catalog) is first
    second = await fetch(catalog, fresh=True)
    assert second.descriptor.component["provider"] == "new"
    assert second.manifest_digest != first.manifest_digest
    assert await fetch(catalog) is second


async def test_a_new_manifest_around_the_same_layer_downloads_nothing(repositories, server):
    catalog = open_url(repositories, server.url)
    first = await fetch(catalog)
    server.put_manifest(APP, "1.0.0", server.add(component(APP)).manifest + b"\n")
    second = await fetch(catalog, fresh=True)
    assert second.manifest_digest != first.manifest_digest
    assert second.descriptor is first.descriptor
    assert server.count("blob") == 1


@pytest.mark.parametrize("was_absent", [False, True])
async def test_a_check_that_began_too_early_does_not_count_as_fresh(
    repositories, server, was_absent
):
    answered = asyncio.Event()
    old = server.add(component(APP)).manifest

    async def slow_and_outdated(request):
        await answered.wait()
        return web.Response(status=404) if was_absent else web.Response(body=old)

    server.on(slow_and_outdated, times=1)
    catalog = open_url(repositories, server.url)
    early = asyncio.create_task(fetch(catalog))
    await async_eventually(server.count)
    server.add(component(APP, provider="new"))
    late = asyncio.create_task(fetch(catalog, fresh=True))
    await asyncio.sleep(0)
    answered.set()
    await asyncio.gather(early, return_exceptions=True)
    assert (await late).descriptor.component["provider"] == "new"
    assert await fetch(catalog) is await late


async def test_a_deleted_version_leaves_the_cache_and_its_absence_is_not_kept(repositories, server):
    catalog = open_url(repositories, server.url)
    await fetch(catalog)
    server.manifests.clear()
    assert isinstance(await failure(fetch(catalog, fresh=True)), NotFoundError)
    assert isinstance(await failure(fetch(catalog)), NotFoundError)
    server.add(component(APP))
    await fetch(catalog)


async def test_an_outage_loses_nothing_that_was_fetched(repositories, server):
    catalog = open_url(repositories, server.url, NO_RETRIES)
    first = await fetch(catalog)
    server.fail(503, times=1)
    await failure(fetch(catalog, fresh=True))
    assert await fetch(catalog, fresh=True) is first
    assert server.count("blob") == 1


async def test_a_failed_download_has_the_tag_checked_again(repositories, server):
    catalog = open_url(repositories, server.url, NO_RETRIES)
    server.fail(503, times=1, path="/blobs/")
    await failure(fetch(catalog))
    server.add(component(APP, provider="new"))
    assert (await fetch(catalog)).descriptor.component["provider"] == "new"


async def test_cancelling_the_reader_that_started_a_fetch_spares_the_others(repositories, server):
    server.hang()
    first = asyncio.create_task(fetch(open_url(repositories, server.url)))
    second = asyncio.create_task(fetch(open_url(repositories, server.url)))
    await async_eventually(server.count)
    first.cancel()
    await asyncio.wait([first])
    server.heal()
    assert (await second).descriptor.id == ID
    assert server.count() == 2


async def test_closing_leaves_no_task_behind(server):
    server.hang()
    async with Repositories() as repositories:
        reader = asyncio.create_task(fetch(open_url(repositories, server.url)))
        await async_eventually(server.count)
        reader.cancel()
    ours = ("Source.", "Authenticator.")
    assert not [t for t in asyncio.all_tasks() if t.get_coro().__qualname__.startswith(ours)]
    await async_eventually(lambda: server.in_flight == 0)


async def test_a_download_can_be_declined_by_its_size(repositories, server):
    def decline(size):
        raise OverflowError(size)

    with pytest.raises(OverflowError) as declined:
        await fetch(open_url(repositories, server.url), admit=decline)
    assert declined.value.args == (len(json.dumps(component(APP), separators=",:")),)
    assert server.count("blob") == 0


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
async def test_what_credentials_opened_is_not_served_without_them(repositories, server, scheme):
    getattr(server, f"demand_{scheme}")({"alice": "secret"})
    alice = open_url(repositories, server.url, login(server, username="alice", password="secret"))
    others = [
        open_url(repositories, server.url),
        open_url(repositories, server.url, login(server, username="alice", password="guess")),
    ]
    during = await asyncio.gather(*map(fetch, [alice, *others]), return_exceptions=True)
    assert [getattr(result, "status", None) for result in during] == [None, 401, 401]
    await alice.versions(APP)
    for other in others:
        assert other.cached(ID, not_before=EVER) is None
        assert (await failure(fetch(other))).status == 401
        assert (await failure(other.versions(APP))).status == 401


async def test_each_scope_fetches_for_itself_and_all_share_the_parsed_result(repositories, server):
    server.add(component(APP), prefix="mirror")
    results = [
        await fetch(open_url(repositories, server.url)),
        await fetch(open_url(repositories, f"{server.url}/mirror")),
        await fetch(open_url(repositories, server.url, http(insecureSkipVerify=True))),
        await fetch(open_url(repositories, server.url, login(server, username="a", password="b"))),
    ]
    assert server.count("blob") == 4
    assert len({id(fetched.descriptor) for fetched in results}) == 1


@pytest.mark.parametrize(
    "value",
    [
        lambda number: [{} for _ in range(2000)],
        lambda number: {f"key-{number}-{key}": key * 1000 for key in range(1000)},
        lambda number: "x" * 100 * KIB + "😀",
        lambda number: None,
    ],
    ids=["empty objects", "unique keys", "wide characters", "tiny"],
)
async def test_the_cache_frees_no_more_memory_than_it_claims_to_hold(server, value):
    names = [f"acme.org/service-{number}" for number in range(20)]
    server.add(*(labelled(name, value(number)) for number, name in enumerate(names)))
    metrics = CollectorRegistry()
    async with Repositories(AccessOptions(cache_bytes=2 * MIB), metrics) as repositories:
        catalog = open_url(repositories, server.url)
        tracemalloc.start()
        try:
            for name in names:
                await fetch(catalog, name)
            claimed = metrics.get_sample_value("discovery_controller_descriptor_cache_bytes")
            gc.collect()
            full = tracemalloc.get_traced_memory()[0]
            server.manifests.clear()
            for name in names:
                await failure(fetch(catalog, name, fresh=True))
            del server.requests[-len(names) :]
            gc.collect()
            freed = full - tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert claimed <= 2 * MIB
    assert claimed / 3 < freed < claimed * 1.15


async def test_reading_works_with_no_cache_at_all(server):
    async with Repositories(AccessOptions(cache_bytes=0)) as repositories:
        catalog = open_url(repositories, server.url)
        for _ in range(2):
            # A descriptor is shared for as long as someone holds it.
            assert (await fetch(catalog)).descriptor.id.name == APP
            await asyncio.sleep(0)
    assert server.count() == 4


async def test_large_descriptors_are_downloaded_two_at_a_time(repositories, server):
    names = [f"acme.org/large-{number}" for number in range(5)]
    server.add(*(labelled(name, "x" * MIB) for name in names))
    server.hang(path="/large-0/blobs/")
    server.hang(path="/large-1/blobs/")
    catalog = open_url(repositories, server.url)
    first = asyncio.gather(*(fetch(catalog, name) for name in names[:2]))
    await async_eventually(lambda: server.count("blob") == 2)
    rest = asyncio.gather(*(fetch(catalog, name) for name in names[2:]))
    await async_eventually(lambda: server.count("manifest") == 5)
    await fetch(catalog)
    assert server.count("blob") == 3
    server.heal()
    await asyncio.gather(first, rest)


async def test_metrics_count_requests_and_lookups_and_name_nothing_of_a_tenant(server):
    metrics = CollectorRegistry()
    server.demand_bearer({"alice": "secret"})
    async with Repositories(metrics=metrics) as repositories:
        credentials = login(server, username="alice", password="secret")
        catalog = open_url(repositories, server.url, credentials, tenant="team-a")
        await asyncio.gather(fetch(catalog), fetch(catalog))
        await fetch(catalog)
        await fetch(catalog, fresh=True)
        server.fail(418)
        await failure(fetch(catalog, version="2.0.0"))

    def value(name, **labels):
        return metrics.get_sample_value(f"discovery_controller_{name}", labels)

    for result in ("hit", "merged", "miss", "revalidated"):
        assert value("descriptor_cache_lookups_total", result=result) == 1
    assert value("descriptor_cache_entries") == 1
    assert value("registry_requests_total", kind="manifest", code="200") == 2
    assert value("registry_requests_total", kind="manifest", code="401") == 1
    assert value("registry_requests_total", kind="manifest", code="4xx") == 1
    assert value("registry_request_duration_seconds_count", kind="token") == 1
    assert value("registry_requests_in_flight") == 0
    text = generate_latest(metrics).decode()
    assert not [word for word in ("acme", "127.0.0.1", "alice", "team-a") if word in text]


async def test_large_descriptors_do_not_flush_a_cache_that_is_short_of_memory(repositories, server):
    names = [f"acme.org/large-{number}" for number in range(20)]
    server.add(*(labelled(name, "x" * 100 * KIB) for name in names))
    repositories._shared.cache.resize(MIB)
    catalog = open_url(repositories, server.url)

    for name in (APP, *names):
        await fetch(catalog, name)

    assert catalog.cached(ID, not_before=EVER) is not None
