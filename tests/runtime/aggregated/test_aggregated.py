import asyncio
import socket
from datetime import timedelta
from weakref import WeakSet

import aiohttp
import pytest
from aiohttp import web

from discovery_controller.runtime import (
    ConfigurationError,
    Forbidden,
    Key,
    Manager,
    Model,
    ResourceType,
)
from discovery_controller.runtime.aggregated import (
    AggregatedApi,
    StatusError,
    Stream,
    Upgrade,
    User,
)
from discovery_controller.testing import async_eventually
from discovery_controller.testing.certificates import Authority
from tests.garbage import Large, no_collections
from tests.runtime.aggregated.aggregated_server import API_VERSION, ROOT, serving
from tests.runtime.scripted_api import Thing, refusal

PATH = f"{ROOT}/namespaces/ns/things/one/poke"


class Options(Model):
    tail_lines: int = 0
    command: list[str] | None = None


def api_with(handler=None, **options):
    async def record(call):
        api.calls.append(call)
        return await handler(call) if handler else {}

    api = AggregatedApi(API_VERSION)
    api.calls = []
    api.add(Thing, "poke", record, **options)
    return api


async def test_the_handler_and_the_review_see_the_user_that_the_proxy_names(tmp_path):
    headers = [
        ("X-Remote-User", "jäne"),
        ("X-Remote-Uid", "7"),
        ("X-Remote-Group", "a, b"),
        ("X-Remote-Group", "c"),
        ("X-Remote-Extra-Acme.com%2Fproject", "x"),
        ("X-Remote-Extra-Acme.com%2Fproject", "y"),
    ]
    async with serving(tmp_path, api := api_with()) as served:
        assert await served.call(PATH, headers=headers) == (200, {})
    [call], [review] = api.calls, served.reviews
    extra = {"acme.com/project": ("x", "y")}
    assert call.user == User(name="jäne", uid="7", groups=("a, b", "c"), extra=extra)
    assert call.key == Key("ns", "one")
    assert review == {
        "user": "jäne",
        "uid": "7",
        "groups": ["a, b", "c"],
        "extra": {"acme.com/project": ["x", "y"]},
        "resourceAttributes": {
            "group": "subresources.test.example",
            "version": "v1",
            "namespace": "ns",
            "resource": "things",
            "name": "one",
            "subresource": "poke",
            "verb": "get",
        },
    }


async def test_only_the_front_proxy_may_name_a_user(tmp_path):
    async with serving(tmp_path, api := api_with()) as served:
        for path in (PATH, ROOT):
            for options in (
                {"ssl": served.tls(None)},
                {"ssl": served.tls(served.authority.client("another-name"))},
                {"headers": {}},
            ):
                code, status = await served.call(path, **options)
                assert (code, status["kind"], status["reason"]) == (401, "Status", "Unauthorized")
        stranger = Authority(tmp_path, "another-ca").client("proxy")
        with pytest.raises(aiohttp.ClientError):
            await served.call(PATH, ssl=served.tls(stranger))
        assert served.metric("requests_total", resource="", code="401") == 6
    assert api.calls == served.reviews == []


@pytest.mark.parametrize(
    ("verdict", "code"),
    [
        (lambda: web.json_response({"status": {"allowed": False}}), 403),
        (lambda: web.json_response({}), 403),
        (lambda: refusal(403, "the controller may not create reviews"), 500),
        (lambda: web.Response(text="not JSON"), 503),
    ],
)
async def test_a_call_needs_a_clear_yes_and_discovery_needs_no_api_server(tmp_path, verdict, code):
    async with serving(tmp_path, api := api_with()) as served:
        served.verdict = verdict
        assert (await served.call(PATH))[0] == code
        _, listed = await served.call(ROOT)
    assert api.calls == []
    assert [(each["name"], each["verbs"]) for each in listed["resources"]] == [
        ("things", []),
        ("things/poke", ["get"]),
    ]


async def test_only_registered_paths_and_verbs_reach_a_handler(tmp_path):
    api = api_with()
    api.add(ResourceType("", "v1", "Node", "nodes", namespaced=False), "poke", _key)
    async with serving(tmp_path, api, namespace="ns") as served:
        assert await served.call(f"{ROOT}/nodes/a:b/poke") == (200, {"key": "a:b"})
        for path in (
            "/apis",
            "/openapi/v3/apis/other.example/v1",
            f"{PATH}/more",
            f"{ROOT}/things/one/poke",
            f"{ROOT}/namespaces/ns/nodes/one/poke",
            PATH.removesuffix("/poke"),
            PATH.replace("/one/", "/a%2Fb/"),
            PATH.replace("/one/", "/../"),
            PATH.replace("/ns/", "//"),
            PATH.replace("/ns/", "/unwatched/"),
        ):
            assert (await served.call(path))[0] == 404, path
        assert (await served.call(PATH, "DELETE"))[1]["message"].endswith("takes GET, not DELETE")
    assert api.calls == []


async def _key(call):
    return {"key": str(call.key)}


async def test_a_dry_run_reaches_only_a_handler_that_honours_it(tmp_path):
    api = api_with(verb="create", dry_run=True)
    api.add(Thing, "poke", _key, verb="delete")
    async with serving(tmp_path, api) as served:
        assert (await served.call(f"{PATH}?dryRun=All", "DELETE"))[0] == 400
        assert (await served.call(f"{PATH}?dryRun=true", "POST"))[0] == 400
        for query in ("?dryRun=All", ""):
            await served.call(PATH + query, "POST")
    assert [call.dry_run for call in api.calls] == [True, False]


async def test_parameters_and_bodies_are_typed_and_bounded(tmp_path):
    async def echo(call):
        return await call.body(Options) if call.params(Options).command is None else {"ran": 1}

    async def endless():
        for _ in range(100):
            yield b" " * 100

    async with serving(
        tmp_path, api := api_with(echo, verb="create"), max_body_bytes=999
    ) as served:

        async def post(data, query=""):
            code, body = await served.call(PATH + query, "POST", data=data)
            return code, body.get("message", body)

        for data in (b'{"tailLines": 3}', b"\xef\xbb\xbftailLines: 3\r\n"):
            assert await post(data) == (200, {"tailLines": 3})
        assert await post(b"") == (200, {"tailLines": 0})
        assert await post(b"tail: 3") == (422, "tail: unknown field")
        assert await post(b"[]") == (400, "the request body is not an object")
        assert (await post(b"\xff\x00\xfe"))[0] == 400
        assert (await post(b"[" * 900))[0] == 400
        too_long = (413, "the request body is over the limit of 999 bytes")
        assert await post(b" " * 1000) == await post(endless()) == too_long
        assert (await post(b"", "?tailLines=many"))[0] == 400
        assert await post(b"", "?tailLines=") == (200, {"tailLines": 0})
        await post(b"", "?command=ls&command=-l&timeout=5s")
        assert api.calls[-1].params(Options).command == ["ls", "-l"]


@pytest.mark.parametrize(
    ("error", "status"),
    [
        (StatusError(409, "busy"), {"code": 409, "reason": "Conflict", "message": "busy"}),
        (
            StatusError(503, "later", reason="Warming", retry_after=timedelta(seconds=1.5)),
            {"code": 503, "reason": "Warming", "details": {"retryAfterSeconds": 2}},
        ),
        (ValueError("hunter2"), {"code": 500, "reason": "InternalError"}),
        (Forbidden(403, "hunter2"), {"code": 500}),
        (TimeoutError("hunter2"), {"code": 500}),
    ],
)
async def test_a_failure_is_a_status_that_tells_only_what_the_handler_chose(
    tmp_path, error, status
):
    async def fail(call):
        raise error

    async with serving(tmp_path, api_with(fail)) as served:
        code, body = await served.call(PATH)
        assert served.metric("requests_total", resource="things/poke", code=str(code)) == 1
    assert code == status["code"]
    assert status.items() <= body.items()
    assert "hunter2" not in str(body)


async def test_the_variables_of_a_failed_handler_are_freed_without_a_collection(tmp_path):
    alive = WeakSet()

    async def fail(call):
        alive.add(value := Large())
        error = StatusError(409, str(len(value)))
        raise error

    with no_collections():
        async with serving(tmp_path, api_with(fail)) as served:
            assert (await served.call(PATH))[0] == 409
            assert not alive


async def test_a_handler_that_overruns_is_cancelled_and_frees_its_slot(tmp_path):
    async def hang(call):
        await asyncio.Future()

    options = {"timeout": timedelta(milliseconds=50), "concurrency": 1}
    async with serving(tmp_path, api_with(hang), **options) as served:
        assert [(await served.call(PATH))[1]["reason"] for _ in range(2)] == ["Timeout"] * 2
        assert served.metric("requests_in_flight") == 0


async def test_a_stream_arrives_as_it_is_made_and_holds_its_slot_until_the_caller_leaves(tmp_path):
    closed = asyncio.Event()

    async def chunks():
        try:
            yield b"first\n"
            await asyncio.Future()
        finally:
            closed.set()

    async def stream(call):
        return Stream(chunks()) if call.key.name == "one" else {}

    async with serving(tmp_path, api := api_with(stream), concurrency=1) as served:
        async with served.open(PATH) as response:
            assert await response.content.readline() == b"first\n"
            waiting = asyncio.create_task(served.call(PATH.replace("/one/", "/two/")))
            await async_eventually(lambda: served.metric("requests_in_flight") == 2)
            assert await served.call(f"{ROOT}/namespaces/other/things/three/poke") == (200, {})
            assert [call.key.name for call in api.calls] == ["one", "three"]
        assert await waiting == (200, {})
        assert closed.is_set()


async def test_a_stream_that_fails_does_not_look_complete(tmp_path):
    async def chunks():
        yield b"half"
        raise ValueError

    async def stream(call):
        return Stream(chunks())

    async with serving(tmp_path, api_with(stream)) as served, served.open(PATH) as response:
        with pytest.raises(aiohttp.ClientPayloadError):
            await response.read()


@pytest.mark.parametrize(
    ("message", "close_code"), [("end", 1000), ("refuse", 4409), ("crash", 1011), ("x" * 99, 1009)]
)
async def test_a_websocket_says_why_it_closes(tmp_path, message, close_code):
    async def talk(socket):
        await socket.send(socket.protocol)
        async for received in socket:
            if received == "end":
                return
            raise StatusError(409, "é" * 100) if received == "refuse" else ValueError()

    async def upgrade(call):
        return Upgrade(talk, protocols=["v2", "v1"])

    async with serving(tmp_path, api_with(upgrade), max_body_bytes=50) as served:
        assert (await served.call(PATH))[0] == 400
        options = served.options(protocols=["v1"])
        async with served.http.ws_connect(served.url(PATH), **options) as opened:
            assert await opened.receive_str() == "v1"
            await opened.send_str(message)
            assert (await opened.receive()).data == close_code


def test_a_declaration_that_cannot_work_is_refused():
    with pytest.raises(ConfigurationError, match="not group/version"):
        AggregatedApi("v1")
    with pytest.raises(ConfigurationError, match=r"such as subresources\.test\.example"):
        AggregatedApi("test.example/v1").add(Thing, "poke", _key)
    with pytest.raises(ConfigurationError, match="already has a handler"):
        api_with().add(Thing, "poke", _key)
    with pytest.raises(ConfigurationError, match="not the name of a subresource"):
        api_with().add(Thing, "a/b", _key)
    with pytest.raises(ConfigurationError, match="not a listen address"):
        api_with().serve(Manager(), "8443")


async def test_a_port_in_use_ends_the_manager(tmp_path):
    async with serving(tmp_path, api_with()) as served:
        manager = Manager(config=served.manager.client.config)
        with socket.create_server(("127.0.0.1", 0)) as taken:
            api_with().serve(manager, f"127.0.0.1:{taken.getsockname()[1]}")
            with pytest.raises(ConfigurationError, match="cannot listen"):
                await manager.run()
