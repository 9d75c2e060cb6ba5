"""The objects that every contender works on, and what the API server saw of that work."""

import asyncio
import base64
import json
import re
import ssl
import time
import urllib.request
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import orjson

from discovery_controller.testing import ControlPlane, eventually
from hack.bench.harness import BenchError

COUNT = 2_000

_PATH = "/apis/bench.example/v1/namespaces/default/widgets"
_ETCD_PREFIX = "/registry/bench.example/widgets/"
_ETCD_TRANSACTION_LIMIT = 128
_WRITES = re.compile(
    r'^apiserver_request_total\{.*resource="widgets".*verb="(?:PATCH|PUT|APPLY)".*\} (\S+)$', re.M
)
_SPEC = {
    "revision": {"type": "integer"},
    "settings": {"type": "object", "additionalProperties": {"type": "string"}},
}
_STATUS = {
    "observedGeneration": {"type": "integer"},
    "kopf": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
}
_SCHEMA = {
    "type": "object",
    "properties": {
        "spec": {"type": "object", "properties": _SPEC},
        "status": {"type": "object", "properties": _STATUS},
    },
}
_CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "metadata": {"name": "widgets.bench.example"},
    "spec": {
        "group": "bench.example",
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [
            {
                "name": "v1",
                "served": True,
                "storage": True,
                "subresources": {"status": {}},
                "schema": {"openAPIV3Schema": _SCHEMA},
            }
        ],
    },
}


def _name(number: int) -> str:
    return f"widget-{number % COUNT:04}"


class Observer:
    """One watch of the Widgets, from the moment that it was opened."""

    def __init__(self, session: aiohttp.ClientSession, events: aiohttp.StreamReader) -> None:
        self._session = session
        self._events = events

    async def until_all_observed(self) -> None:
        waiting = {_name(number) for number in range(COUNT)}
        while waiting:
            waiting.discard((await self._next_observed())[0])

    async def edit(self, number: int) -> float:
        """Changes one spec. The seconds from sending that until the status shows it."""
        name, started = _name(number), time.perf_counter()
        async with self._session.patch(
            f"{_PATH}/{name}",
            data=orjson.dumps({"spec": {"revision": time.monotonic_ns() // 1000}}),
            headers={"Content-Type": "application/merge-patch+json"},
        ) as response:
            generation = orjson.loads(await response.read())["metadata"]["generation"]
        while await self._next_observed() != (name, generation):
            pass
        return time.perf_counter() - started

    async def _next_observed(self) -> tuple[str, int]:
        """The name and generation of the next Widget whose status is current."""
        while line := await self._events.readline():
            event = orjson.loads(line)
            if event["type"] == "ERROR":
                break
            metadata, status = event["object"]["metadata"], event["object"].get("status", {})
            if status.get("observedGeneration") == metadata["generation"]:
                return metadata["name"], metadata["generation"]
        raise BenchError(f"the API server ended the benchmark's watch: {line!r}")


class Widgets:
    def __init__(self, plane: ControlPlane) -> None:
        self._plane = plane
        self._tls = ssl.create_default_context(cafile=plane.ca_file)
        plane.install_crds(_CRD)
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(self._create, range(COUNT)))
        first, past_last = (
            base64.b64encode(key.encode()).decode() for key in (_ETCD_PREFIX, f"{_ETCD_PREFIX}~")
        )
        self._as_created = self._etcd("range", {"key": first, "range_end": past_last})["kvs"]

    def reset(self) -> None:
        """Puts every Widget back as it was created.

        Straight into etcd: through the API server this would take as long as a run.
        """
        puts = [{"requestPut": {"key": kv["key"], "value": kv["value"]}} for kv in self._as_created]
        for start in range(0, len(puts), _ETCD_TRANSACTION_LIMIT):
            self._etcd("txn", {"success": puts[start : start + _ETCD_TRANSACTION_LIMIT]})

        def cache_has_caught_up() -> bool:
            cached = self._plane.request("GET", f"{_PATH}?resourceVersion=0")["items"]
            return len(cached) == COUNT and not any("status" in widget for widget in cached)

        eventually(cache_has_caught_up, timeout=120)

    def writes(self) -> int:
        """The updates and patches that the API server has answered, refused ones included."""
        counts = _WRITES.findall(self._plane.request("GET", "/metrics"))
        return round(sum(map(float, counts)))

    @asynccontextmanager
    async def observer(self) -> AsyncIterator[Observer]:
        now = await asyncio.to_thread(self._plane.request, "GET", f"{_PATH}?limit=1")
        params = {"watch": "1", "resourceVersion": now["metadata"]["resourceVersion"]}
        async with (
            aiohttp.ClientSession(
                self._plane.url,
                connector=aiohttp.TCPConnector(ssl=self._tls),
                headers={"Authorization": f"Bearer {self._plane.token}"},
                timeout=aiohttp.ClientTimeout(),
                raise_for_status=True,
            ) as session,
            session.get(_PATH, params=params) as response,
        ):
            yield Observer(session, response.content)

    def _create(self, number: int) -> None:
        settings = {f"setting-{n}": f"value {n} of widget {number} " * 3 for n in range(10)}
        widget = {
            "apiVersion": "bench.example/v1",
            "kind": "Widget",
            "metadata": {"name": _name(number)},
            "spec": {"revision": 0, "settings": settings},
        }
        self._plane.request("POST", _PATH, widget)

    def _etcd(self, call: str, arguments: dict[str, Any]) -> Any:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        url = f"{self._plane._etcd.url}/v3/kv/{call}"
        with direct.open(url, json.dumps(arguments).encode()) as reply:
            return json.load(reply)
