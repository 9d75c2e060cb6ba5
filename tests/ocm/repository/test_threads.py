"""A tenant's blocking work stays within its share of threads, and off the default executor."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import orjson
import pytest

from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.ocm.repository import AccessOptions, Repositories
from discovery_controller.ocm.repository.parsing import Parser
from discovery_controller.ocm.storage.layout import Pointer, digest_of
from discovery_controller.ocm.storage.publish import write_ctf
from tests.ocm.repository.reading import APP, fetch, open_path, open_url
from tests.ocm.scripted_registry import component

LARGE = [{"name": "filler", "value": "x" * 200_000}]


@pytest.fixture
def gate():
    """Threads that call `gate.block()` are counted, and wait until the test ends."""

    class Gate(threading.Event):
        entered = 0

        def block(self):
            self.entered += 1
            self.wait()

    made = Gate()
    yield made
    made.set()


def add_many_tags(server):
    manifest = server.add(component(APP)).manifest
    for number in range(600):
        server.put_manifest(APP, f"0.0.{number}", manifest)


async def test_cancelled_listings_hold_a_tenants_threads_and_no_others(repositories, server, gate):
    add_many_tags(server)
    busy, other = (open_url(repositories, server.url, tenant=name) for name in ("busy", "other"))
    for _ in range(12):
        listing = asyncio.create_task(busy.newest(APP, lambda version: gate.block()))
        assert await other.newest(APP) == "1.0.0"
        listing.cancel()
        await asyncio.wait([listing])
    assert gate.entered == 2


async def test_an_abandoned_parse_holds_the_tenants_thread_and_no_other(gate):
    class SlowToRead(str):
        def endswith(self, suffix):
            gate.block()
            return False

    parser = Parser(SingleFlight(grace_seconds=0))

    async def parse(version, tenant, media_type):
        data = orjson.dumps(component(APP, version, labels=LARGE))
        return await parser.parse(Pointer(media_type, digest_of(data), len(data)), data, tenant)

    for number in range(12):
        slow = asyncio.create_task(parse(f"1.0.{number}", "busy", SlowToRead()))
        async with asyncio.timeout(30):
            assert (await parse(f"2.0.{number}", "other", "")).descriptor.id.name == APP
        slow.cancel()
        await asyncio.wait([slow])
    assert gate.entered == 1


async def test_nothing_runs_on_the_default_executor(tls_server, server, authority, tmp_path):
    class Refusing(ThreadPoolExecutor):
        def submit(self, *arguments):
            raise AssertionError("credential reloads need the default executor")

    asyncio.get_running_loop().set_default_executor(Refusing())
    large = component(APP, "2.0.0", labels=LARGE)
    add_many_tags(tls_server)
    tls_server.add(large)
    server.add(large)
    write_ctf(tmp_path / "archive.tgz", [large])
    options = AccessOptions(allow_local_paths=True, ca_file=authority.certificate)
    async with Repositories(options) as repositories:
        for catalog in (
            open_url(repositories, tls_server.url),
            open_url(repositories, f"http://localhost:{server.port}"),
            open_path(repositories, tmp_path / "archive.tgz"),
        ):
            assert await catalog.newest(APP) == "2.0.0"
            assert (await fetch(catalog, version="2.0.0")).descriptor.component["labels"] == LARGE
