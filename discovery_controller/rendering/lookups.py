"""What a chart sees of the cluster: its version and types, and the objects that `lookup` reads.

Helm gets a server on loopback for one render. That server answers discovery by itself, and passes
on only plain reads, as the Installation's account. The one-time credential is part of the address,
since Helm sends no token over plain HTTP.
"""

import re
import secrets
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from hmac import compare_digest
from typing import TYPE_CHECKING

import orjson

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster
from discovery_controller.rendering.redaction import data_of
from discovery_controller.runtime import ApiError, ControllerError, Json, ResourceType
from discovery_controller.runtime.client.typed import caller_of

if TYPE_CHECKING:
    from aiohttp import web

_LARGEST_ANSWER = 16 * MIB
_NAME = r"(?!\.\.?(?:/|$))[\w.:@-]+"
# A collection or an object. A subresource, such as a Pod's log or proxy, does not match.
_READ = re.compile(
    rf"/(?:api/v1|apis/{_NAME}/{_NAME})(?:/namespaces/{_NAME})?/(?!watch\b|proxy\b)(?P<plural>[a-z0-9]+)"
    rf"(?:/{_NAME})?",
    re.ASCII,
)


@dataclass(slots=True)
class Capabilities:
    version: Json
    types: dict[str, dict[str, ResourceType]]
    """By API version, the preferred one of a group first, and then by kind."""

    @classmethod
    async def of(cls, cluster: Cluster) -> "Capabilities":
        async def kinds(served: tuple[str, str]) -> dict[str, ResourceType]:
            with suppress(ApiError):  # As for Helm, an aggregated server that is down is no error.
                return {kind: each.type for kind, each in (await cluster.kinds(*served)).items()}
            return {}

        served = [(g, v) for g, versions in (await cluster.groups()).items() for v in versions]
        found = await map_concurrently(kinds, served, limit=CONCURRENCY)
        types = {
            "/".join(each).lstrip("/"): kinds for each, kinds in zip(served, found, strict=True)
        }
        return cls(await cluster.client.request("GET", "/version"), types)

    def add(self, coming: Iterable[ResourceType]) -> None:
        for type_ in coming:
            self.types.setdefault(type_.api_version, {}).setdefault(type_.kind, type_)

    def names(self) -> Iterator[str]:
        for api_version, kinds in self.types.items():
            yield from (api_version, *(f"{api_version}/{kind}" for kind in kinds))

    def documents(self) -> dict[str, Json]:
        """The discovery documents, by their paths."""
        documents: dict[str, Json] = {"/version": self.version, "/api": {"versions": ["v1"]}}
        groups: dict[str, list[Json]] = {}
        for api_version, kinds in self.types.items():
            group, _, version = api_version.rpartition("/")
            if group and kinds:
                groups.setdefault(group, []).append(
                    {"groupVersion": api_version, "version": version}
                )
            resources = [
                {
                    "name": t.plural,
                    "kind": t.kind,
                    "namespaced": t.namespaced,
                    "verbs": ["get", "list"],
                }
                for t in kinds.values()
            ]
            path = f"/apis/{api_version}" if group else "/api/v1"
            documents[path] = {"groupVersion": api_version, "resources": resources}
        listed = [{"name": n, "versions": v, "preferredVersion": v[0]} for n, v in groups.items()]
        return documents | {"/apis": {"groups": listed}}


@dataclass(slots=True)
class LookupServer:
    cluster: Cluster
    documents: dict[str, Json]
    port: int = 0
    seen_secrets: set[str] = field(default_factory=set)
    failure: ControllerError | None = None
    """Set if the API server gave no answer, which is no fault of the chart's."""
    _token: str = field(default_factory=secrets.token_hex)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.port}/{self._token}"

    @asynccontextmanager
    async def serving(self) -> AsyncIterator[None]:
        from aiohttp import web

        runner = web.ServerRunner(web.Server(self._answer, access_log=None), shutdown_timeout=0.1)
        await runner.setup()
        try:
            await web.TCPSite(runner, "127.0.0.1", 0).start()
            self.port = runner.addresses[0][1]
            yield
        finally:
            await runner.cleanup()

    async def _answer(self, request: "web.BaseRequest") -> "web.Response":
        from aiohttp import web

        token, _, rest = request.path[1:].partition("/")
        try:
            if request.method != "GET" or not compare_digest(token.encode(), self._token.encode()):
                raise ApiError(403, "a chart may only read")
            code, body = 200, await self._read(f"/{rest}")
        except ApiError as error:
            status = {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": error.code}
            code, body = (
                error.code,
                orjson.dumps(status | {"message": error.message} | error.status),
            )
        except ControllerError as error:
            self.failure, code, body = error, 502, b"{}"
        return web.Response(status=code, body=body, content_type="application/json")

    async def _read(self, path: str) -> bytes:
        if path in self.documents:
            return orjson.dumps(self.documents[path])
        if (found := _READ.fullmatch(path)) is None:
            raise ApiError(404 if path.count("/") < 4 else 403, "this is not served to a chart")
        caller, body = caller_of(self.cluster.client), bytearray()
        async with (
            self.cluster.gate(),
            caller.transport.stream(caller.request("GET", path)) as chunks,
        ):
            async for chunk in chunks:
                body += chunk
                if len(body) > _LARGEST_ANSWER:
                    limit = format_size(_LARGEST_ANSWER)
                    raise ApiError(413, f"the answer to a lookup is over the limit of {limit}")
        if found["plural"] == "secrets":
            answer = orjson.loads(body)
            self.seen_secrets.update(
                t for each in answer.get("items") or [answer] for t in data_of(each)
            )
        return bytes(body)
