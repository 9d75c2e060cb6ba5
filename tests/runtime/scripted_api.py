"""An HTTP server that answers from a script, for faults that a real API server will not show."""

import asyncio
import json
from collections import defaultdict, deque
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web

from discovery_controller.runtime import ClusterConfig, Model, Object
from tests.runtime.virtual_time import now


class ThingSpec(Model):
    size: int = 0


class Thing(Object, api_version="test.example/v1"):
    spec: ThingSpec = ThingSpec()


def thing(name, version, *, uid=None, size=0, **metadata):
    identity = {"namespace": "ns", "name": name, "uid": uid or f"uid-{name}"}
    return {
        "metadata": {**identity, "resourceVersion": str(version), "generation": 1, **metadata},
        "spec": {"size": size},
    }


def line(type_, document):
    return json.dumps({"type": type_, "object": document}).encode() + b"\n"


def bookmark(version, *, initial_end=False):
    annotations = {"k8s.io/initial-events-end": "true"} if initial_end else {}
    metadata = {"resourceVersion": str(version), "annotations": annotations}
    return line("BOOKMARK", {"metadata": metadata})


def status(code, message="refused", **fields):
    return {"kind": "Status", "code": code, "message": message, **fields}


def refusal(code, message="refused", *, headers=None, **fields):
    return web.json_response(status(code, message, **fields), status=code, headers=headers)


def page(items, version, more=None):
    metadata = {"resourceVersion": str(version), "continue": more}
    return web.json_response({"items": items, "metadata": metadata})


HANG = object()
DROP = object()


class Stream:
    """Sends its chunks, then whatever `send` is given, until `end`."""

    def __init__(self, *chunks, end=False):
        self._chunks = asyncio.Queue()
        self.send(*chunks)
        if end:
            self.end()

    def send(self, *chunks):
        for chunk in chunks:
            self._chunks.put_nowait(chunk)

    def end(self):
        self.send(None)

    async def answer(self, request):
        response = web.StreamResponse()
        await response.prepare(request)
        while (chunk := await self._chunks.get()) is not None:
            await response.write(chunk)
        return response


def synced(*things, version=100):
    """A streaming list of `things` that stays open as the watch."""
    added = (line("ADDED", one) for one in things)
    return Stream(*added, bookmark(version, initial_end=True))


@dataclass
class Call:
    verb: str
    path: str
    query: dict
    headers: dict
    body: object
    at: float


class ScriptedApi:
    """`script[verb]` holds answers in order; past them `default[verb]()` answers, or nothing does.

    The verbs are `stream` (a streaming list), `watch`, `list` and the HTTP methods.
    """

    def __init__(self):
        self.script = defaultdict(deque)
        self.default = {}
        self.calls = []

    def on(self, verb, *answers):
        self.script[verb].extend(answers)
        return answers[-1]

    def called(self, verb):
        return [call for call in self.calls if call.verb == verb]

    async def handle(self, request):
        query, verb = dict(request.query), request.method
        if "watch" in query:
            verb = "stream" if "sendInitialEvents" in query else "watch"
        elif "limit" in query:
            verb = "list"
        body = json.loads(await request.read() or "null")
        path = request.rel_url.raw_path
        self.calls.append(Call(verb, path, query, request.headers, body, now()))
        if self.script[verb]:
            answer = self.script[verb].popleft()
        else:
            answer = self.default.get(verb, lambda: HANG)()
        if answer is HANG:
            await asyncio.Future()
        if answer is DROP:
            request.transport.close()
            return web.Response()
        if isinstance(answer, Stream):
            return await answer.answer(request)
        return web.json_response(answer) if isinstance(answer, dict) else answer


@asynccontextmanager
async def scripted_api():
    api = ScriptedApi()
    runner = web.ServerRunner(
        web.Server(api.handle, handler_cancellation=True, access_log=None), shutdown_timeout=0.01
    )
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    api.url = f"http://127.0.0.1:{runner.addresses[0][1]}"
    api.config = ClusterConfig(server=api.url)
    try:
        yield api
    finally:
        await runner.cleanup()
