"""The calls that a node would answer."""

import json
from contextlib import asynccontextmanager
from datetime import timedelta

import pytest
from aiohttp import web

from discovery_controller.runtime import (
    POD,
    ApiError,
    Client,
    ConfigurationError,
    ConnectionFailed,
    Forbidden,
    Key,
    ProcessOutput,
)
from tests.runtime.scripted_api import Stream, refusal, scripted_api

WEB = Key("ns", "web")


class Socket(Stream):
    """Hears `expects` messages, then sends `messages` and closes."""

    def __init__(self, *messages, expects=0, protocol="v5.channel.k8s.io"):
        self.messages, self.expects, self.protocol = messages, expects, protocol
        self.heard = []

    async def answer(self, request):
        self.query = request.query
        socket = web.WebSocketResponse(protocols=[self.protocol])
        await socket.prepare(request)
        for _ in range(self.expects):
            self.heard.append(await socket.receive_bytes())
        for message in self.messages:
            await socket.send_bytes(message)
        await socket.close()
        return socket


def verdict(**status):
    return b"\x03" + json.dumps(status).encode()


@asynccontextmanager
async def pod_answering(answer):
    async with scripted_api() as api, Client(api.config) as client:
        api.on("GET", answer)
        yield client.pod(WEB), api


async def test_a_log_is_streamed_as_it_is_written():
    stream = Stream(b"one\n")
    options = {"container": "app", "follow": True, "since": timedelta(minutes=1), "tail_lines": 0}
    async with pod_answering(stream) as (pod, api), pod.log(**options) as chunks:
        assert await anext(chunks) == b"one\n"
        stream.send(b"no newline", None)
        assert [chunk async for chunk in chunks] == [b"no newline"]
    [call] = api.calls
    assert call.path == "/api/v1/namespaces/ns/pods/web/log"
    assert call.query == {
        "container": "app",
        "follow": "true",
        "sinceSeconds": "60",
        "tailLines": "0",
    }


async def test_exec_carries_input_output_and_the_exit_code():
    exited = verdict(status="Failure", details={"causes": [{"reason": "ExitCode", "message": "3"}]})
    socket = Socket(b"\x01", b"\x01out", b"\x02err", b"\x01put", exited, expects=3)
    command = ["sh", "-c", "a & b=c"]
    async with pod_answering(socket) as (pod, _), pod.exec(command, stdin=True) as process:
        await process.write(b"input")
        await process.resize(columns=80, rows=24)
        await process.close_stdin()
        assert await process.communicate() == (b"output", b"err")
    assert process.exit_code == 3
    assert socket.heard == [b"\x00input", b'\x04{"Width":80,"Height":24}', b"\xff\x00"]
    assert socket.query.getall("command") == command


async def test_attach_works_on_the_older_protocol_which_cannot_close_stdin():
    socket = Socket(b"\x01$ ", verdict(status="Success"), protocol="v4.channel.k8s.io")
    async with pod_answering(socket) as (pod, api), pod.attach(tty=True) as process:
        with pytest.raises(ConfigurationError, match="closing stdin"):
            await process.close_stdin()
        assert [output async for output in process] == [ProcessOutput("stdout", b"$ ")]
    assert process.exit_code == 0
    assert api.calls[0].query == {"stdout": "true", "tty": "true"}


@pytest.mark.parametrize(
    ("answer", "error", "message"),
    [
        (lambda: Socket(b"\x01half"), ConnectionFailed, "ended before the process"),
        (
            lambda: Socket(verdict(status="Failure", message="no such file")),
            ApiError,
            "no such file",
        ),
        (lambda: refusal(403), Forbidden, "pods/web/exec"),
    ],
)
async def test_an_exec_that_did_not_run_to_its_end_is_an_error(answer, error, message):
    with pytest.raises(error, match=message):
        async with pod_answering(answer()) as (pod, _), pod.exec(["true"]) as process:
            await process.communicate()


async def test_a_forwarded_port_carries_bytes_and_reports_its_errors():
    opening = b"\x00\x50\x00", b"\x01\x50\x00"
    socket = Socket(*opening, b"\x00pong", b"\x01refused", expects=1, protocol="v4.channel.k8s.io")
    async with pod_answering(socket) as (pod, api), pod.port_forward(80) as tunnel:
        await tunnel.write(b"ping")
        assert await anext(aiter(tunnel)) == b"pong"
        with pytest.raises(ConnectionFailed, match="refused"):
            await anext(aiter(tunnel))
    assert (socket.heard, api.calls[0].query) == ([b"\x00ping"], {"ports": "80"})


async def test_a_proxied_call_stays_below_the_proxy_path():
    async with scripted_api() as api, Client(api.config) as client:
        api.on("GET", web.Response(text="plain"))
        assert await client.proxy(POD, WEB, "/a b?c", port=8443, https=True) == b"plain"
        with pytest.raises(ValueError, match="may not contain"):
            await client.proxy(POD, WEB, "../../secrets")
        [call] = api.calls
        assert call.path == "/api/v1/namespaces/ns/pods/https:web:8443/proxy/a%20b%3Fc"
