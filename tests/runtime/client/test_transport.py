import asyncio
import gzip
import socket
from weakref import WeakSet

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from discovery_controller.runtime import (
    ApiError,
    Client,
    ClusterConfig,
    ConfigurationError,
    ConnectionFailed,
    Key,
    LeadershipLost,
    NotFound,
)
from discovery_controller.runtime.client.transport import (
    ApiRequest,
    Transport,
    _keepalive_socket,
    split_lines,
)
from discovery_controller.runtime.manager.election import ApiLeaseStore
from tests.garbage import Large, no_collections
from tests.runtime.scripted_api import DROP, HANG, Stream, Thing, refusal, scripted_api, thing
from tests.runtime.virtual_time import now, on_virtual_time, until

A = Key("ns", "a")


@pytest.mark.parametrize("code", [429, 503])
@on_virtual_time
async def test_retry_after_is_honoured_ten_times(code):
    async with scripted_api() as api, Client(api.config) as client:
        api.default["POST"] = lambda: refusal(code, headers={"Retry-After": "3"})
        with pytest.raises(ApiError) as raised:
            await client.raw(Thing).create(thing("a", 1))
        assert (raised.value.code, len(api.calls), now()) == (code, 11, 30)


@on_virtual_time
async def test_a_refusal_without_retry_after_is_final_and_quotes_the_server():
    async with scripted_api() as api, Client(api.config) as client:
        api.on("GET", web.Response(status=502, text="upstream\nis away"))
        with pytest.raises(ApiError, match=r"things/a: upstream is away \(HTTP 502\)"):
            await client.get(Thing, A)
        assert len(api.calls) == 1


@on_virtual_time
async def test_a_refused_write_is_freed_without_a_collection():
    alive = WeakSet()

    async def write(client):
        alive.add(document := Large(thing("a", 1)))
        try:
            await client.raw(Thing).create(document)
        except ApiError as error:
            return error.code

    with no_collections():
        async with scripted_api() as api, Client(api.config) as client:
            api.on("POST", refusal(409))
            assert await write(client) == 409
            assert not alive


@on_virtual_time
async def test_a_broken_connection_is_retried_for_reads_only():
    async with scripted_api() as api, Client(api.config) as client:
        things = client.raw(Thing)
        api.on("GET", DROP, DROP, DROP, thing("a", 1))
        assert (await client.get(Thing, A)).key == A
        for method, write in {
            "PUT": lambda: things.replace(thing("a", 1)),
            "DELETE": lambda: things.delete(A),
            "POST": lambda: things.create(thing("a", 1)),
            "PATCH": lambda: things.patch(A, {}),
        }.items():
            api.on("GET", thing("a", 1))
            await things.get(A)  # leaves a pooled connection, on which aiohttp would retry
            api.on(method, DROP, {})
            with pytest.raises(ConnectionFailed):
                await write()
            assert len(api.called(method)) == 1


@on_virtual_time
async def test_a_request_times_out_after_60_s_and_one_for_the_lease_after_5():
    async with scripted_api() as api, Client(api.config) as client:
        transport = Transport(api.config)
        with pytest.raises(ConnectionFailed, match="timed out"):
            await ApiLeaseStore(transport, A).get()
        assert now() == 5
        with pytest.raises(ConnectionFailed, match="timed out"):
            await client.get(Thing, A)
        assert now() == 65
        await transport.close()


@on_virtual_time
async def test_full_pools_of_requests_and_watches_do_not_hold_up_the_lease():
    async with scripted_api() as api:
        transport = Transport(api.config)

        async def watch():
            request = ApiRequest("GET", "/w", {"watch": "1"}, pool="streams")
            async with transport.stream(request):
                await asyncio.Future()

        api.default["watch"] = Stream
        api.on("GET", *[HANG] * 100, {"spec": {}})
        busy = [asyncio.create_task(watch()) for _ in range(110)]
        await until(lambda: len(api.called("watch")) == 110, within=20)
        busy += [asyncio.create_task(transport.send(ApiRequest("GET", "/x"))) for _ in range(110)]
        await until(lambda: len(api.called("GET")) == 100, within=20)
        assert await ApiLeaseStore(transport, A).get() == {"spec": {}}
        for task in busy:
            task.cancel()
        await asyncio.wait(busy)
        await transport.close()


@on_virtual_time
async def test_a_write_is_not_sent_if_leadership_ends_while_it_connects():
    checks = []

    def fence():
        checks.append(now())
        if len(checks) > 1:
            raise LeadershipLost("lost")

    async with scripted_api() as api:
        transport = Transport(api.config)
        api.default["PATCH"] = dict
        with pytest.raises(LeadershipLost):
            await transport.send(ApiRequest("PATCH", "/x", body=b"{}", fence=fence))
        await asyncio.sleep(1)
        assert api.calls == []
        await transport.close()


@on_virtual_time
async def test_a_name_cannot_lead_to_another_path():
    async with scripted_api() as api, Client(api.config) as client:
        api.on("GET", refusal(404))
        assert await client.find(Thing, Key("ns", "x?y#z")) is None
        for name in ("", ".", "..", "../../other/secrets/x", "a/status", "a%2Fstatus"):
            with pytest.raises(NotFound):
                await client.get(Thing, Key("ns", name))
        [call] = api.calls
        assert call.path.endswith("/ns/things/x%3Fy%23z")


async def test_impersonation_never_falls_back_to_the_controllers_own_rights():
    server = "http://127.0.0.1:1"
    with pytest.raises(ValueError, match="empty user"):
        Client(ClusterConfig(server=server)).impersonating("")
    with pytest.raises(ConfigurationError, match="already impersonates"):
        Client(ClusterConfig(server=server, impersonate_user="admin")).impersonating("tenant")


def test_a_dead_connection_is_noticed_after_45_seconds():
    with _keepalive_socket((socket.AF_INET, socket.SOCK_STREAM, 0, "", ())) as opened:
        assert opened.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        idle, interval, probes = (
            opened.getsockopt(socket.IPPROTO_TCP, option)
            for option in (socket.TCP_KEEPIDLE, socket.TCP_KEEPINTVL, socket.TCP_KEEPCNT)
        )
    assert idle + interval * probes == 45


@pytest.mark.parametrize("piece", [1, 7, 10_000], ids=lambda size: f"{size} bytes a chunk")
async def test_a_stream_of_several_gzip_members_is_read_to_its_end(piece):
    lines = [b"line %d" % number for number in range(5)]
    body = b"".join(gzip.compress(line + b"\n") for line in lines)

    async def answer(request):
        await (response := web.StreamResponse(headers={"Content-Encoding": "gzip"})).prepare(
            request
        )
        for start in range(0, len(body), piece):
            await response.write(body[start : start + piece])
            await asyncio.sleep(0)
        return response

    async with RawTestServer(answer, host="127.0.0.1") as server:
        transport = Transport(ClusterConfig(server=str(server.make_url(""))))
        async with transport.stream(ApiRequest("GET", "/watch")) as chunks:
            read = [line async for batch in split_lines(chunks) for line in batch]
        await transport.close()
    assert read == lines
