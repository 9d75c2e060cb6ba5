"""One repository as seen with one set of credentials and transport settings.

Every cache entry and every shared fetch is keyed by the source's `scope`, which stands for all
three, so nothing that one tenant's credentials opened is served to a tenant without them.
"""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any
from weakref import WeakValueDictionary, ref

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.budget import charged, hold
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.formats.sizes import KIB, MIB
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor
from discovery_controller.ocm.descriptor.packed import resident
from discovery_controller.ocm.repository.artifacts import ArtifactReader
from discovery_controller.ocm.repository.errors import NotFoundError, RepositoryError
from discovery_controller.ocm.repository.parsing import Parsed, Parser, check_layer_size
from discovery_controller.ocm.repository_spec import OciSpec, RepositorySpec
from discovery_controller.ocm.semver import Version
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.oci.metrics import AccessMetrics
from discovery_controller.ocm.storage.store import AbsentError, ArtifactStore, ReadError, Requester

FEW_TAGS = 500

_MEDIUM_BYTES = 32 * KIB
_BULK_BYTES = MIB
_BYTES_PER_RANKED_TAG = 600
# How long listing relies on having seen that a tag holds a component version.
_LISTED_SECONDS = 30 * 60


@dataclass(frozen=True, slots=True, weakref_slot=True)
class Fetched:
    descriptor: Descriptor
    manifest_digest: str
    repository: RepositorySpec
    """Where the descriptor really came from, after resolvers."""
    memory: int = 0
    """The bytes that the descriptor occupies in memory when it is parsed."""
    _entry: "_Entry | None" = field(default=None, repr=False, compare=False)


@dataclass(slots=True, weakref_slot=True)
class _Entry:
    """What a tag pointed to when it was last checked. The descriptor follows in a second step."""

    manifest_digest: str
    layer: layout.Pointer
    checked_at: float
    parsed: Parsed | None = None
    # The descriptor keeps its entry alive. A strong reference back would be a cycle.
    result: ref[Fetched] | None = None

    @property
    def fetched(self) -> Fetched | None:
        return self.result() if self.result else None


@dataclass(frozen=True, slots=True)
class _Absence:
    """A tag was not found. This goes to the callers that shared the check, and is not cached."""

    problem: str
    status: int | None
    checked_at: float


@dataclass(frozen=True, slots=True)
class Shared:
    """What all sources of a process have in common."""

    cache: LruCache[Any]
    flights: SingleFlight
    parser: Parser
    metrics: AccessMetrics
    entries: WeakValueDictionary[Hashable, _Entry] = field(default_factory=WeakValueDictionary)
    """Of the descriptors in the cache, and of those outside it that a graph still uses."""


class RepositoryReader:
    def __init__(
        self,
        spec: RepositorySpec,
        store: ArtifactStore,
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
        self._medium = limits.MEDIUM_DOWNLOADS.semaphore()

    def cached(self, id: ComponentId, not_before: float) -> Fetched | None:
        entry = self._entry(id)
        if entry is None or entry.checked_at < not_before or (fetched := entry.fetched) is None:
            return None
        self._shared.metrics.hits.inc()
        return fetched

    def _entry(self, id: ComponentId) -> _Entry | None:
        key = (self._scope, id)
        self._shared.cache.get(key)  # It counts as used.
        return self._shared.entries.get(key)

    def _forget(self, id: ComponentId) -> None:
        self._shared.cache.discard((self._scope, id))
        self._shared.entries.pop((self._scope, id), None)

    async def fetch(
        self, id: ComponentId, caller: Requester, admit: Callable[[int], None] | None
    ) -> Fetched:
        if (fetched := self.cached(id, caller.not_before)) is not None:
            return fetched
        flights, metrics = self._shared.flights, self._shared.metrics
        with self._explained():
            entry, checked_here = await self._locate(id, caller)
            if (fetched := entry.fetched) is not None:
                (metrics.revalidated if checked_here else metrics.merged).inc()
                return fetched
            if admit is not None:
                admit(entry.layer.size)
            key = (self._scope, id, entry.manifest_digest)
            (metrics.merged if key in flights else metrics.misses).inc()
            return await flights.share(key, lambda: self._download(id, entry, caller))

    async def tags(self, name: str, caller: Requester) -> list[str]:
        with self._explained():
            return await self._store.tags(name, caller)

    async def ranked(self, name: str, caller: Requester) -> Sequence[tuple[Version, str]]:
        """The versions that the tags may hold, each with its tag, the highest first."""
        key, flights = (self._scope, "ranked", name), self._shared.flights
        while True:
            joined = key in flights
            started, ranking = await flights.share(key, lambda: self._rank(key, name, caller))
            if not joined or started >= caller.not_before:
                hold(ranking, len(ranking) * _BYTES_PER_RANKED_TAG)
                return ranking

    async def _rank(
        self, key: Hashable, name: str, caller: Requester
    ) -> tuple[float, Sequence[tuple[Version, str]]]:
        started, cache = time.monotonic(), self._shared.cache
        tags = await self.tags(name, caller)
        if len(tags) <= FEW_TAGS:
            return started, _ranked(tags)
        # A long list takes a second to rank, and is mostly the same as at the last poll.
        if (known := cache.get(key)) is None or known[0] != tags:
            size = len(tags) * _BYTES_PER_RANKED_TAG
            with charged(size):
                known = tags, await caller.off_loop(lambda: _ranked(tags))
            cache.put(key, known, size)
        return started, known[1]

    async def version_at(self, name: str, tag: str, caller: Requester) -> str | None:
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

    async def local_blob(
        self, fetched: Fetched, reference: str, limit: int, caller: Requester
    ) -> bytes:
        name = fetched.descriptor.id.name
        key = (self._scope, "blob", name, fetched.manifest_digest, reference, limit)
        data: bytes | None = self._shared.cache.get(key)
        if data is None:
            reader = ArtifactReader(self._store, name, caller)
            with self._explained():
                data = await self._shared.flights.share(
                    key, lambda: reader.local_blob(fetched.manifest_digest, reference, limit)
                )
            # One large blob must not push out every graph.
            if len(data) <= self._shared.cache.limit // 8:
                self._shared.cache.put(key, data, len(data) + len(reference))
        return data

    async def manifest(self, name: str, reference: str, caller: Requester) -> bytes:
        with self._explained():
            data = (await self._store.manifest(name, reference, caller)).data
            if layout.is_digest(reference) and not layout.has_digest(data, reference):
                raise ReadError(f"the manifest does not match its digest {reference}")
            return data

    async def layer(self, name: str, layer: layout.Pointer, caller: Requester) -> bytes:
        with self._explained():
            return await ArtifactReader(self._store, name, caller).content(layer, "the layer")

    async def file(self, target: str, limit: int, caller: Requester) -> bytes:
        with self._explained():
            return await self._store.file(target, limit, caller)

    async def check_health(self, caller: Requester) -> None:
        with self._explained():
            await self._store.ping(caller)

    async def _locate(self, id: ComponentId, caller: Requester) -> tuple[_Entry, bool]:
        """Return a fresh enough entry, and whether this call sent the request for the tag."""
        key, flights = (self._scope, id), self._shared.flights
        entry = self._entry(id)
        if entry is not None and entry.checked_at >= caller.not_before:
            return entry, False
        while True:
            joined = key in flights
            outcome = await flights.share(key, lambda: self._check_tag(id, caller))
            # A check that was already running may have started before `not_before`.
            if joined and outcome.checked_at < caller.not_before:
                continue
            if isinstance(outcome, _Absence):
                raise AbsentError(outcome.problem, status=outcome.status)
            return outcome, not joined

    async def _check_tag(self, id: ComponentId, caller: Requester) -> _Entry | _Absence:
        cache, key = self._shared.cache, (self._scope, id)
        started = time.monotonic()
        try:
            stamped = await self._store.manifest(id.name, layout.tag_of(id.version), caller)
        except AbsentError as error:
            self._forget(id)
            return _Absence(str(error), error.status, started)

        digest = layout.digest_of(stamped.data)
        previous = self._entry(id)
        if previous is not None and previous.manifest_digest == digest:
            previous.checked_at = stamped.checked_at
            return previous
        # The tag has moved: even if what follows fails, the old content must not be served.
        self._forget(id)
        reader = ArtifactReader(self._store, id.name, caller)
        layer = await reader.descriptor_layer(
            await caller.process(layout.parse_manifest, stamped.data)
        )
        check_layer_size(layer)
        entry = self._shared.entries[key] = _Entry(digest, layer, stamped.checked_at)
        cache.put(key, entry, len(id.name))
        if previous is not None and previous.parsed is not None and previous.layer == layer:
            self._complete(entry, previous.parsed)
        return entry

    async def _download(self, id: ComponentId, entry: _Entry, caller: Requester) -> Fetched:
        size = entry.layer.size
        slots = self._store.bulk if size > _BULK_BYTES else self._medium
        try:
            async with slots.hold(caller.tenant) if size > _MEDIUM_BYTES else nullcontext():
                reader = ArtifactReader(self._store, id.name, caller)
                data = await reader.content(entry.layer, "the descriptor")
                parsed = await self._shared.parser.parse(entry.layer, data, caller.tenant)
            if (found := parsed.descriptor.id) != id:
                raise ReadError(f"the tag holds the descriptor of {str(found)[:300]!r} instead")
        except ReadError:
            # The version may be pushed again to repair it, so the next attempt checks the tag.
            self._forget(id)
            raise
        return self._complete(entry, parsed)

    def _complete(self, entry: _Entry, parsed: Parsed) -> Fetched:
        descriptor, memory = parsed.descriptor, parsed.memory
        fetched = Fetched(descriptor, entry.manifest_digest, self.spec, memory, entry)
        entry.parsed, entry.result = parsed, ref(fetched)
        key = (self._scope, descriptor.id)
        # During the download a later check may have found that the tag has moved on or is gone.
        if self._shared.entries.get(key) is entry:
            cache, size = self._shared.cache, resident(descriptor, memory)
            # In a cache that is short of memory, large descriptors would flush all small ones.
            if size > _MEDIUM_BYTES and cache.limit < cache.full_size // 4:
                cache.discard(key)
            else:
                cache.put(key, fetched, size)
        return fetched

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


def _ranked(tags: Iterable[str]) -> list[tuple[Version, str]]:
    found = [
        (version, tag)
        for tag in tags
        for version in map(Version.try_parse, layout.versions_of(tag))
        if version is not None
    ]
    return sorted(found, key=lambda each: rank_of(each[0]), reverse=True)


def rank_of(version: Version) -> tuple[object, ...]:
    """The spelling breaks ties, so that no choice depends on a registry's order of tags."""
    return *version.precedence, version.text
