"""Lists and watches one resource for ever, and tells a sink what it sees.

It first loads every object with a streaming list, or with a paged list if the server has none,
and then watches from that resourceVersion. It lists again only if the server finds the
resourceVersion expired or too new. After any other failure it resumes the watch.
"""

import asyncio
import random
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Protocol

import structlog

from discovery_controller.concurrency.backoff import exponential_backoff
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.cache.store import Entry, Projection
from discovery_controller.runtime.client.endpoint import (
    METADATA_ONLY,
    Caller,
    Endpoint,
    collection_path,
    decode_answer,
    has_metadata,
)
from discovery_controller.runtime.client.transport import JSON, split_lines
from discovery_controller.runtime.errors import (
    ApiError,
    ConnectionFailed,
    ControllerError,
    Gone,
    api_error,
)
from discovery_controller.runtime.objects.resource import ResourceType

_log = structlog.get_logger()

_WATCH_SECONDS = (300, 600)
# The server ends a watch at its timeout, so one that outlasts it by this much is a dead connection.
_WATCH_GRACE_SECONDS = 5
# A server that ignores sendInitialEvents would otherwise keep a sync waiting for minutes.
_STREAM_SILENCE_SECONDS = 15
_SHORTEST_HEALTHY_WATCH_SECONDS = 1
_FIRST_PAUSE, _LONGEST_PAUSE, _PAUSE_RESET_SECONDS = 0.8, 30.0, 120.0
_WARM_UP_PAUSE, _WARM_UP_TRIES = 0.1, 3
_INITIAL_EVENTS_END = "k8s.io/initial-events-end"
_STREAMING_LIST = {"sendInitialEvents": "true", "resourceVersionMatch": "NotOlderThan"}


@dataclass(frozen=True, slots=True)
class Scope:
    """What one reflector covers."""

    resource_type: ResourceType
    namespace: str | None = None
    label_selector: str | None = None
    projection: Projection = Projection()  # noqa: RUF009 (immutable)
    field_selector: str | None = None


class Sink(Protocol):
    def prepare(self, document: Json) -> Entry: ...
    async def replace(self, entries: Iterable[Entry], resource_version: str) -> None: ...
    def update(self, entry: Entry) -> None: ...
    def delete(self, entry: Entry) -> None: ...
    def set_failure(self, failure: ControllerError | None) -> None: ...


_Events = AsyncIterator[tuple[str, Json]]


class Reflector:
    def __init__(self, caller: Caller, scope: Scope, sink: Sink) -> None:
        self._caller = caller
        self._scope = scope
        self._sink = sink
        self._resource_version: str | None = None
        self._failures = 0
        self._warm_up_tries = 0
        self._last_failure_at = 0.0

    async def run(self) -> None:
        while True:
            try:
                if self._resource_version is not None:
                    await self._watch(self._resource_version)
                elif not await self._stream():
                    await self._list()
            except ControllerError as error:
                await asyncio.sleep(self._pause_after(error))

    def _pause_after(self, error: ControllerError) -> float:
        now = asyncio.get_running_loop().time()
        if now - self._last_failure_at > _PAUSE_RESET_SECONDS:
            self._failures = self._warm_up_tries = 0
        self._last_failure_at = now
        if _is_warming_up(error) and self._warm_up_tries < _WARM_UP_TRIES:
            self._warm_up_tries += 1
            return _WARM_UP_PAUSE
        resource = str(self._scope.resource_type)
        if _needs_sync(error):
            self._resource_version = None
            _log.info("watch expired; listing again", resource=resource)
        else:
            self._sink.set_failure(error)
            _log.error("cannot list or watch", resource=resource, error=str(error))
        pause = exponential_backoff(self._failures, base=_FIRST_PAUSE, cap=_LONGEST_PAUSE)
        self._failures += 1
        return pause * random.uniform(1, 2)

    async def _stream(self) -> bool:
        """Sync by streaming list and go on watching it. False if a paged list is needed."""
        try:
            async with self._events(_STREAMING_LIST) as events:
                if await self._take_initial(events):
                    await self._follow(events)
        except ApiError as error:
            # Listing would hide a missing right to watch, or add load to a busy server.
            if self._resource_version is not None or error.code in (401, 403, 429):
                raise
        except TimeoutError:
            pass
        return self._resource_version is not None

    async def _take_initial(self, events: _Events) -> bool:
        loop = asyncio.get_running_loop()
        entries = {}
        async with asyncio.timeout(_STREAM_SILENCE_SECONDS) as silence:
            async for type_, document in events:
                silence.reschedule(loop.time() + _STREAM_SILENCE_SECONDS)
                if type_ == "BOOKMARK":
                    annotations = document["metadata"].get("annotations") or {}
                    if annotations.get(_INITIAL_EVENTS_END) == "true":
                        break
                    continue
                entry = self._sink.prepare(document)
                entries[entry.key] = entry
                if type_ == "DELETED":
                    del entries[entry.key]
            else:
                return False
        await self._synced(entries.values(), document["metadata"]["resourceVersion"])
        return True

    async def _list(self) -> None:
        scope = self._scope
        entries: list[Entry] = []
        async for page in Endpoint(self._caller, scope.resource_type).pages(
            namespace=scope.namespace,
            label_selector=scope.label_selector,
            field_selector=scope.field_selector,
            metadata_only=scope.projection.metadata_only,
            page_size=scope.projection.page_size,
        ):
            entries.extend(map(self._sink.prepare, page.pop("items")))
        await self._synced(entries, page["metadata"].get("resourceVersion", ""))

    async def _synced(self, entries: Iterable[Entry], resource_version: str) -> None:
        await self._sink.replace(entries, resource_version)
        self._resource_version = resource_version
        self._sink.set_failure(None)

    async def _watch(self, resource_version: str) -> None:
        loop = asyncio.get_running_loop()
        started = loop.time()
        try:
            async with self._events({"resourceVersion": resource_version}) as events:
                self._sink.set_failure(None)
                await self._follow(events)
        except TimeoutError:
            _log.warning("watch went silent", resource=str(self._scope.resource_type))
        brief = loop.time() - started < _SHORTEST_HEALTHY_WATCH_SECONDS
        if brief and self._resource_version == resource_version:
            raise ConnectionFailed("the watch ended at once, with no event")

    async def _follow(self, events: _Events) -> None:
        async for type_, document in events:
            resource_version = document["metadata"]["resourceVersion"]
            if type_ == "DELETED":
                self._sink.delete(self._sink.prepare(document))
            elif type_ != "BOOKMARK":
                self._sink.update(self._sink.prepare(document))
            self._resource_version = resource_version

    @asynccontextmanager
    async def _events(self, start: dict[str, str]) -> AsyncIterator[_Events]:
        scope = self._scope
        seconds = random.randint(*_WATCH_SECONDS)
        params = {"watch": "1", "allowWatchBookmarks": "true", "timeoutSeconds": str(seconds)}
        if scope.label_selector:
            params["labelSelector"] = scope.label_selector
        if scope.field_selector:
            params["fieldSelector"] = scope.field_selector
        request = self._caller.request(
            "GET",
            collection_path(scope.resource_type, scope.namespace),
            params=params | start,
            accept=METADATA_ONLY if scope.projection.metadata_only else JSON,
            timeout=None,
            retries=0,
            pool="streams",
        )
        async with (
            asyncio.timeout(seconds + _WATCH_GRACE_SECONDS),
            self._caller.transport.stream(request) as chunks,
        ):
            yield _decode_events(chunks)


async def _decode_events(chunks: AsyncIterator[bytes]) -> _Events:
    async for lines in split_lines(chunks):
        for line in filter(bytes.strip, lines):
            event = decode_answer(line)
            type_, document = event.get("type", ""), event.get("object")
            if isinstance(document, dict) and type_ == "ERROR":
                raise api_error(document.get("code", 500), document, "the watch failed")
            if not has_metadata(document) or "resourceVersion" not in document["metadata"]:
                raise ConnectionFailed("the watch sent something that is not an event")
            yield type_, document
        # Reading buffered data never suspends, so without this a burst would block the loop.
        await asyncio.sleep(0)


def _needs_sync(error: ControllerError) -> bool:
    return isinstance(error, Gone) or (
        isinstance(error, ApiError)
        and error.code == 504
        and (error.has_cause("ResourceVersionTooLarge") or "Too large" in error.message)
    )


def _is_warming_up(error: ControllerError) -> bool:
    """The server refuses the first watch of a custom kind while it starts its cache for it."""
    return isinstance(error, ApiError) and error.code == 429 and "initializing" in error.message
