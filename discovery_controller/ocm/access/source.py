"""One repository as seen with one set of credentials and transport settings.

Every cache entry and every shared fetch is keyed by the source's `scope`, which stands for all
three, so nothing that one tenant's credentials opened is served to a tenant without them.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm import layout
from discovery_controller.ocm.access.artifacts import ArtifactReader
from discovery_controller.ocm.access.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.access.parsing import Parsed, Parser, check_layer_size
from discovery_controller.ocm.cache import ByteCache
from discovery_controller.ocm.descriptor import ComponentId, Descriptor
from discovery_controller.ocm.flights import Flights
from discovery_controller.ocm.metrics import AccessMetrics
from discovery_controller.ocm.repository_spec import OciSpec, RepositorySpec
from discovery_controller.ocm.store import AbsentError, Caller, ReadError, Store

_BULK_BYTES = MIB
# How long listing relies on having seen that a tag holds a component version.
_LISTED_SECONDS = 30 * 60


@dataclass(frozen=True, slots=True)
class Fetched:
    descriptor: Descriptor
    manifest_digest: str
    repository: RepositorySpec
    """Where the descriptor really came from, after resolvers."""
    memory: int = 0
    """The bytes that the descriptor occupies in memory."""


@dataclass(frozen=True, slots=True)
class _Entry:
    fetched: Fetched
    parsed: Parsed
    checked_at: float


@dataclass(frozen=True, slots=True)
class Shared:
    """What all sources of a process have in common."""

    cache: ByteCache[Any]
    flights: Flights
    parser: Parser
    metrics: AccessMetrics


class Source:
    def __init__(
        self,
        spec: RepositorySpec,
        store: Store,
        shared: Shared,
        *,
        scope: bytes,
        has_credentials: bool,
    ) -> None:
        self.spec = spec
        self._store = store
        self._shared = shared
        self._has_credentials = has_credentials
        self._scope = scope

    def cached(self, id: ComponentId, not_before: float) -> Fetched | None:
        entry: _Entry | None = self._shared.cache.get((self._scope, id))
        if entry is None or entry.checked_at < not_before:
            return None
        self._shared.metrics.hits.inc()
        return entry.fetched

    async def fetch(self, id: ComponentId, caller: Caller) -> Fetched:
        if (fetched := self.cached(id, caller.not_before)) is not None:
            return fetched
        key, flights = (self._scope, id), self._shared.flights
        with self._explained():
            while True:
                joined = key in flights
                if joined:
                    self._shared.metrics.merged.inc()
                outcome = await flights.share(key, lambda: self._load(id, caller))
                # A fetch that was already running may have seen the tag too early for this caller.
                if joined and outcome.checked_at < caller.not_before:
                    continue
                if isinstance(outcome, _Absence):
                    raise AbsentError(outcome.problem, status=outcome.status)
                return outcome.fetched

    async def tags(self, name: str, caller: Caller) -> list[str]:
        with self._explained():
            return await self._store.tags(name, caller)

    async def version_at(self, name: str, tag: str, caller: Caller) -> str | None:
        key, cache = (self._scope, "listed", name, tag), self._shared.cache
        known: tuple[str, float] | None = cache.get(key)
        if known is not None and time.monotonic() < known[1]:
            return known[0]
        reader = ArtifactReader(self._store, name, caller)
        with self._explained():
            version = await self._shared.flights.share(key, lambda: reader.version_at(tag))
        if version is not None:
            cache.put(key, (version, time.monotonic() + _LISTED_SECONDS), len(name))
        return version

    async def local_blob(self, fetched: Fetched, reference: str, limit: int, tenant: str) -> bytes:
        name = fetched.descriptor.id.name
        key = (self._scope, "blob", name, fetched.manifest_digest, reference, limit)
        data: bytes | None = self._shared.cache.get(key)
        if data is None:
            # Digests never go stale.
            reader = ArtifactReader(self._store, name, Caller(tenant, float("-inf")))
            with self._explained():
                data = await self._shared.flights.share(
                    key, lambda: reader.local_blob(fetched.manifest_digest, reference, limit)
                )
            # One large blob must not push out every graph.
            if len(data) <= self._shared.cache.limit // 8:
                self._shared.cache.put(key, data, len(data) + len(reference))
        return data

    async def check_health(self, caller: Caller) -> None:
        with self._explained():
            await self._store.ping(caller)

    async def _load(self, id: ComponentId, caller: Caller) -> "_Entry | _Absence":
        cache, key = self._shared.cache, (self._scope, id)
        started = time.monotonic()
        try:
            stamped = await self._store.manifest(id.name, layout.tag_of(id.version), caller)
        except AbsentError as error:
            cache.discard(key)
            return _Absence(str(error), error.status, started)

        digest = layout.digest_of(stamped.data)
        previous: _Entry | None = cache.get(key)
        if previous is not None and previous.fetched.manifest_digest == digest:
            self._shared.metrics.revalidated.inc()
            entry = _Entry(previous.fetched, previous.parsed, stamped.checked_at)
        else:
            # The tag has moved: if what follows fails, the old content must not be served.
            cache.discard(key)
            self._shared.metrics.misses.inc()
            reader = ArtifactReader(self._store, id.name, caller)
            layer = await reader.descriptor_layer(layout.parse_manifest(stamped.data))
            unchanged = previous is not None and previous.parsed.layer == layer
            parsed = previous.parsed if previous and unchanged else await self._read(reader, layer)
            if parsed.descriptor.id != id:
                raise ReadError(
                    f"the tag holds the descriptor of {str(parsed.descriptor.id)[:300]!r} instead"
                )
            fetched = Fetched(parsed.descriptor, digest, self.spec, parsed.memory)
            entry = _Entry(fetched, parsed, stamped.checked_at)
        cache.put(key, entry, entry.parsed.memory)
        return entry

    async def _read(self, reader: ArtifactReader, layer: layout.Pointer) -> Parsed:
        check_layer_size(layer)
        tenant = reader.caller.tenant
        async with self._store.bulk.hold(tenant) if layer.size > _BULK_BYTES else nullcontext():
            data = await reader.content(layer, "the descriptor")
            return await self._shared.parser.parse(layer, data, tenant)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except ReadError as error:
            message = f"repository {self.spec}: {error}"
            if isinstance(self.spec, OciSpec):
                message += f" ({'' if self._has_credentials else 'no '}credentials matched)"
            wait = error.retry_after
            raise (NotFoundError if isinstance(error, AbsentError) else RepositoryError)(
                message,
                repository=self.spec,
                status=error.status,
                credentials_matched=self._has_credentials,
                retry_after=None if wait is None else timedelta(seconds=wait),
            ) from None


@dataclass(frozen=True, slots=True)
class _Absence:
    """Handed to those who wait for the fetch, and never cached."""

    problem: str
    status: int | None
    checked_at: float
