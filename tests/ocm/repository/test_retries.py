"""Failing, slow and rate-limited registries."""

import asyncio
import socket
import time
from datetime import timedelta
from email.utils import formatdate

import pytest
from aiohttp import web

from discovery_controller.ocm.config import HttpSettings
from discovery_controller.ocm.repository import AccessOptions, NotFoundError, Repositories
from discovery_controller.ocm.storage.oci.retry import backoff, parse_retry_after
from discovery_controller.testing import async_eventually
from tests.ocm.repository.reading import (
    APP,
    NO_RETRIES,
    QUICK_RETRIES,
    failure,
    fetch,
    http,
    login,
    open_url,
)
from tests.ocm.scripted_registry import component

NAMES = [f"acme.org/service-{number}" for number in range(40)]


@pytest.fixture(autouse=True)
def content(server):
    server.add(component(APP), *map(component, NAMES))


def start_fetches(catalog, names=NAMES):
    return asyncio.gather(*(fetch(catalog, name) for name in names))


@pytest.mark.parametrize("status", [408, 429, 500, 502, 503, 504])
async def test_a_passing_failure_is_retried_five_times(repositories, server, status):
    catalog = open_url(repositories, server.url, QUICK_RETRIES)
    server.fail(status, times=6 + 5)
    error = await failure(fetch(catalog))
    assert (error.status, server.count()) == (status, 6)
    assert "after 6 attempts" in str(error)
    await fetch(catalog)


@pytest.mark.parametrize("status", [400, 401, 403, 404, 410])
async def test_other_failures_are_final_and_only_404_means_absent(repositories, server, status):
    server.fail(status)
    error = await failure(fetch(open_url(repositories, server.url)))
    assert (error.status, server.count()) == (status, 1)
    assert isinstance(error, NotFoundError) == (status == 404)


@pytest.mark.parametrize(("max_retries", "attempts"), [(-1, 1), (2, 3), (0, 21)])
async def test_the_number_of_retries_is_configurable(repositories, server, max_retries, attempts):
    server.fail(503, times=20)
    server.fail(400)
    settings = http(retry={"maxRetries": max_retries, "maxWait": "1ms"})
    await failure(fetch(open_url(repositories, server.url, settings)))
    assert server.count() == attempts


async def test_a_dropped_connection_is_retried(repositories, server):
    async def drop(request):
        request.transport.close()
        return web.Response()

    server.on(drop, times=2)
    await fetch(open_url(repositories, server.url, QUICK_RETRIES))


async def test_a_closed_port_fails_at_once(repositories):
    with socket.socket() as bound:
        bound.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{bound.getsockname()[1]}"
        error = await failure(fetch(open_url(repositories, f"http://{host}")))
    assert f"cannot connect to {host}: Connection refused (no credentials" in str(error)


async def test_an_answer_that_is_not_http_is_not_quoted(repositories, server):
    async def banner(request):
        request.transport.write(b"SSH-2.0-internal-secret\r\n\r\n")
        request.transport.close()
        return web.Response()

    server.on(banner)
    error = await failure(fetch(open_url(repositories, server.url)))
    assert "is not valid HTTP" in str(error)
    assert "secret" not in str(error)


async def test_an_endless_body_is_cut_off_at_the_limit(repositories, server):
    async def endless(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b" " * 65536)

    server.on(endless)
    assert "limit of 4 MiB" in str(await failure(fetch(open_url(repositories, server.url))))


def test_waits_double_within_their_bounds():
    waits = [backoff(made, HttpSettings()) for made in range(6)]
    assert waits == pytest.approx([0.25, 0.5, 1, 2, 3, 3], rel=0.101)
    assert backoff(10_000, HttpSettings()) == 3
    assert backoff(0, HttpSettings(min_wait=1)) == 1


def test_retry_after_is_seconds_or_a_date():
    assert parse_retry_after("120") == 120
    assert parse_retry_after(formatdate(time.time() + 600, usegmt=True)) == pytest.approx(
        600, abs=30
    )
    assert parse_retry_after("9" * 400) == 3600
    for useless in (None, "", "soon", "-1", "nan", formatdate(0, usegmt=True)):
        assert parse_retry_after(useless) is None


async def test_a_429_in_mid_walk_pauses_everything_and_halves_the_concurrency(repositories, server):
    resumed, in_flight = asyncio.Event(), []

    async def limited(request):
        await async_eventually(lambda: server.count() >= 16)
        return web.Response(status=429, headers={"Retry-After": "1"})

    async def observe(request):
        in_flight.append(server.in_flight)
        if len(in_flight) == 8:
            resumed.set()
        await resumed.wait()

    server.on(limited, times=16)
    server.on(observe, times=16)
    await start_fetches(open_url(repositories, server.url))
    assert server.requests[16].at - server.requests[15].at >= 1
    assert 8 <= max(in_flight) <= 9  # On a slow machine one slot may have been regained.
    assert server.count() == 16 + 2 * len(NAMES)


async def test_a_long_retry_after_is_handed_back_and_holds_only_that_account(repositories, server):
    server.fail(429, headers={"Retry-After": "120"}, times=1)
    first = await failure(fetch(open_url(repositories, server.url)))
    assert first.retry_after == timedelta(seconds=120)
    assert "HTTP 429 Too Many Requests with Retry-After 120s" in str(first)

    second = await failure(fetch(open_url(repositories, f"{server.url}/other"), NAMES[0]))
    assert timedelta(seconds=60) < second.retry_after <= first.retry_after
    assert server.count() == 1
    await fetch(open_url(repositories, server.url, login(server, username="paying", password="x")))


async def test_a_caller_without_a_work_queue_can_wait_longer(server):
    server.fail(503, headers={"Retry-After": "0.3"}, times=2)
    async with Repositories(AccessOptions(longest_wait=timedelta(seconds=0.1))) as hasty:
        error = await failure(fetch(open_url(hasty, server.url, QUICK_RETRIES)))
    assert error.retry_after == timedelta(seconds=0.3)
    async with Repositories(AccessOptions(longest_wait=timedelta(minutes=2))) as patient:
        await fetch(open_url(patient, server.url, QUICK_RETRIES))
    assert server.requests[2].at - server.requests[1].at >= 0.3


@pytest.mark.parametrize("setting", ["timeout", "responseHeaderTimeout"])
async def test_deadlines_are_configurable_for_each_host(repositories, server, setting):
    server.delay = 0.2
    impatient = http(**{setting: "20ms"}, retry={"maxRetries": 1, "maxWait": "1ms"})
    error = await failure(fetch(open_url(repositories, server.url, impatient)))
    assert "timed out" in str(error)
    assert "after 2 attempts" in str(error)
    patient = http(hosts={server.host: {setting: "1m"}})
    await fetch(open_url(repositories, server.url, impatient, patient))


async def test_a_body_that_trickles_meets_the_deadline(repositories, server):
    async def trickle(request):
        response = web.StreamResponse()
        await response.prepare(request)
        while True:
            await response.write(b" ")
            await asyncio.sleep(0.01)

    server.on(trickle)
    catalog = open_url(repositories, server.url, NO_RETRIES, http(timeout="100ms"))
    assert "timed out" in str(await failure(fetch(catalog)))


async def test_a_hung_registry_holds_up_no_other(repositories, server, other_server):
    other_server.add(component(APP))
    server.hang()
    stuck = start_fetches(open_url(repositories, server.url))
    await async_eventually(lambda: server.in_flight == 16)
    await fetch(open_url(repositories, other_server.url))
    assert not stuck.done()
    server.heal()
    await stuck
    assert server.most_in_flight == 16


async def test_a_tenant_with_one_request_does_not_queue_behind_one_with_many(server):
    server.hang()
    async with Repositories(AccessOptions(concurrency=1)) as repositories:
        many = start_fetches(open_url(repositories, server.url, tenant="busy"))
        await async_eventually(lambda: server.in_flight)
        one = start_fetches(open_url(repositories, server.url, tenant="quiet"), [APP])
        server.heal()
        await asyncio.gather(many, one)
    turns = [number for number, seen in enumerate(server.requests) if f"{APP}/" in seen.target]
    assert len(turns) == 2
    assert max(turns) < 10


async def test_a_tenant_whose_path_hangs_cannot_keep_all_slots_of_a_shared_host(
    repositories, server
):
    server.hang(path="/service-")
    endless = open_url(repositories, server.url, http(timeout="0s"), NO_RETRIES, tenant="stuck")
    stuck = start_fetches(endless)
    await async_eventually(lambda: server.in_flight == 16)
    await fetch(open_url(repositories, server.url, tenant="neighbour"))
    assert not stuck.done()
    server.heal()
    await stuck


async def test_a_rate_limit_on_reading_leaves_the_repository_healthy(repositories, server):
    server.fail(429, headers={"Retry-After": "120"})
    catalog = open_url(repositories, server.url)
    assert (await failure(catalog.check_health())).status == 429
    assert (await failure(catalog.check_health())).status == 429
    await failure(fetch(catalog))
    await catalog.check_health()
    assert [seen.kind for seen in server.requests] == ["ping", "ping", "manifest"]
