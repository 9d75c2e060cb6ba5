"""A store that a reflector keeps current, and the handlers that are told of its changes.

The store and its indexes change before any handler runs.
"""

import asyncio
import random
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

import structlog

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.cache.reflector import Reflector, Scope
from discovery_controller.runtime.cache.store import Entry, Projection, Store
from discovery_controller.runtime.client.endpoint import Caller, Write, collection_path
from discovery_controller.runtime.errors import ControllerError, Forbidden, NotFound, SyncFailed
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.labels import LabelSelector
from discovery_controller.runtime.objects.resource import (
    Key,
    Object,
    ResourceType,
    resource_type_of,
)

_log = structlog.get_logger()

_RESYNC_SECONDS = 10 * 3600
_LOOK_AGAIN_SECONDS = 60
_DELIVERIES_BETWEEN_YIELDS = 200


@dataclass(frozen=True, slots=True)
class Delta:
    """`old` is None for an add and `new` for a delete. In a resync they are one entry."""

    old: Entry | None
    new: Entry | None
    background: bool = False  # from the first list or a resync, not a change


class Informer:
    """With several `namespaces` it has a reflector for each, and the scope names none."""

    def __init__(self, scope: Scope, metrics: Metrics, namespaces: Sequence[str] = ()) -> None:
        self.scope = scope
        self.namespaces = tuple(namespaces or filter(None, [scope.namespace]))
        self._parts = {name: _Part(self, name) for name in self.namespaces or ("",)}
        self.store = Store()
        self.handlers: list[Callable[[Delta], None]] = []
        self.synced = asyncio.Event()
        self._selector = LabelSelector(scope.label_selector)
        self._down = metrics.watches_down.labels(str(scope.resource_type))
        self._waiters: dict[Key, list[asyncio.Future[None]]] = {}

    async def run(self, caller: Caller, *, optional: bool = False) -> None:
        if optional:
            await self._until_available(caller)
        async with asyncio.TaskGroup() as tasks:
            for name, part in self._parts.items():
                scope = replace(self.scope, namespace=name or None)
                tasks.create_task(Reflector(caller, scope, part).run())
            while True:
                await asyncio.sleep(_RESYNC_SECONDS * random.uniform(0.9, 1.1))
                await self._deliver_all(self._resync_deltas())

    async def _until_available(self, caller: Caller) -> None:
        """Count as synced, and empty, for as long as the kind cannot be listed."""
        served = self.scope.resource_type
        request = caller.request(
            "GET", collection_path(served, next(iter(self._parts))), params={"limit": "1"}
        )
        while True:
            try:
                await caller.transport.send(request)
                return
            except (NotFound, Forbidden) as error:
                if not self.synced.is_set():
                    cause = "it is not installed" if error.code == 404 else "it may not be listed"
                    _log.warning(f"serving without {served}, since {cause}")
                    self.synced.set()
            except ControllerError as error:
                next(iter(self._parts.values())).set_failure(error)
            await asyncio.sleep(_LOOK_AGAIN_SECONDS if self.synced.is_set() else 1)

    def prepare(self, document: Json) -> Entry:
        metadata = document["metadata"]
        try:
            return self.store.prepare(self.scope.projection.apply(document))
        except Exception:
            _log.exception("transform failed", name=metadata.get("name"))
            # Dropping the object would look like a deletion, so it stays and reading it fails.
            entry = Entry.of({"metadata": metadata})
            entry.readable = False
            return entry

    def update(self, entry: Entry) -> None:
        old = self.store.put(entry)
        self._reached(entry)
        for delta in _deltas(old, entry, background=False):
            self._deliver(delta)

    def delete(self, entry: Entry) -> None:
        self.store.remove(entry.key)
        self._reached(entry)
        self._deliver(Delta(entry, None))

    async def replace(
        self, entries: Iterable[Entry], resource_version: str, namespace: str = ""
    ) -> None:
        """Swap the objects of one reflector."""
        part = self._part_for(namespace)
        others = [
            e for e in self.store.entries.values() if self._part_for(e.key.namespace) is not part
        ]
        before = self.store.replace([*others, *entries])
        after = self.store.entries
        deltas = [Delta(old, None) for key, old in before.items() if key not in after]
        for key, entry in after.items():
            deltas.extend(_deltas(before.get(key), entry, background=not part.synced))
        # The version may be lower than before, because an etcd restore sets versions back.
        part.newest_version = _number(resource_version)
        for key in list(self._waiters):
            self._wake(key)
        await self._deliver_all(deltas)
        part.synced = True
        if all(each.synced for each in self._parts.values()):
            self.synced.set()

    @property
    def failure(self) -> ControllerError | None:
        return next((part.failure for part in self._parts.values() if part.failure), None)

    def covers(self, namespace: str) -> bool:
        return not self.namespaces or namespace in self.namespaces

    def _part_for(self, namespace: str) -> "_Part":
        return self._parts.get(namespace) or next(iter(self._parts.values()))

    def watches(self, served: ResourceType) -> bool:
        """Whether this is the watched resource, at any API version."""
        ours = self.scope.resource_type
        return served.plural == ours.plural and served.group == ours.group

    def selects(self, labels: Mapping[str, str]) -> bool:
        return self._selector.matches(labels)

    def has_seen(self, write: Write) -> bool:
        """Whether the store reflects the write, or never will because it is out of scope."""
        entry = self.store.entries.get(write.key)
        if write.removed:
            # The answer to a deletion has no new resourceVersion to wait for.
            return entry is None or entry.uid != write.uid
        if entry is None and not self._covers(write):
            return True
        if entry is not None and entry.resource_version == write.resource_version:
            return True
        return self._part_for(write.key.namespace).newest_version >= _number(write.resource_version)

    async def catch_up(self, write: Write) -> None:
        while not self.has_seen(write):
            changed = asyncio.get_running_loop().create_future()
            waiters = self._waiters.setdefault(write.key, [])
            waiters.append(changed)
            try:
                await changed
            finally:
                waiters.remove(changed)
                if not waiters:
                    del self._waiters[write.key]

    def _covers(self, write: Write) -> bool:
        # Whether a field selector takes the object cannot be told from its metadata.
        selected = self.selects(write.labels) and not self.scope.field_selector
        return self.covers(write.key.namespace) and selected

    def _reached(self, entry: Entry) -> None:
        part = self._part_for(entry.key.namespace)
        part.newest_version = max(part.newest_version, _number(entry.resource_version))
        self._wake(entry.key)

    def _wake(self, key: Key) -> None:
        for waiter in self._waiters.get(key, ()):
            if not waiter.done():
                waiter.set_result(None)

    def _resync_deltas(self) -> Iterator[Delta]:
        for key in list(self.store.entries):
            if (entry := self.store.entries.get(key)) is not None:
                yield Delta(entry, entry, background=True)

    def _deliver(self, delta: Delta) -> None:
        for handler in self.handlers:
            handler(delta)

    async def _deliver_all(self, deltas: Iterable[Delta]) -> None:
        for count, delta in enumerate(deltas, 1):
            self._deliver(delta)
            if count % _DELIVERIES_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)


class _Part:
    """What one reflector feeds into an informer."""

    def __init__(self, informer: Informer, namespace: str) -> None:
        self.synced = False
        self.newest_version = 0
        self.failure: ControllerError | None = None
        self.prepare, self.update, self.delete = informer.prepare, informer.update, informer.delete
        self._informer, self._namespace = informer, namespace

    async def replace(self, entries: Iterable[Entry], resource_version: str) -> None:
        await self._informer.replace(entries, resource_version, self._namespace)

    def set_failure(self, failure: ControllerError | None) -> None:
        self._informer._down.inc((failure is not None) - (self.failure is not None))
        self.failure = failure


class Informers:
    """The informers of one manager: one for each kind, namespace, selector and projection."""

    def __init__(
        self, namespaces: Sequence[str], shard_selector: str | None, metrics: Metrics
    ) -> None:
        self.shard_selector = shard_selector
        self.optional: set[ResourceType] = set()
        self._namespaces = namespaces
        self._metrics = metrics
        self._by_scope: dict[Scope, Informer] = {}

    def __iter__(self) -> Iterator[Informer]:
        return iter(self._by_scope.values())

    def shared(
        self,
        kind: type[Object],
        projection: Projection,
        label_selector: str | None = None,
        field_selector: str | None = None,
    ) -> Informer:
        served = resource_type_of(kind)
        namespaces = self._namespaces if served.namespaced else ()
        only = namespaces[0] if len(namespaces) == 1 else None
        scope = Scope(served, only, label_selector or None, projection, field_selector or None)
        if scope not in self._by_scope:
            self._by_scope[scope] = Informer(scope, self._metrics, namespaces)
        return self._by_scope[scope]

    def runs(self, caller: Caller) -> list[Coroutine[None, None, None]]:
        return [i.run(caller, optional=i.scope.resource_type in self.optional) for i in self]

    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self)

    async def wait_for_sync(self, timeout: timedelta) -> None:
        try:
            async with asyncio.timeout(timeout.total_seconds()):
                for informer in self:
                    await informer.synced.wait()
        except TimeoutError:
            causes = "; ".join(
                f"{informer.scope.resource_type}: {informer.failure or 'no answer yet'}"
                for informer in self
                if not informer.synced.is_set()
            )
            raise SyncFailed(
                f"caches did not sync within {timeout.total_seconds():g} s; "
                f"check that the CRDs are installed and RBAC allows list and watch. {causes}"
            ) from None


def _deltas(old: Entry | None, new: Entry, *, background: bool) -> tuple[Delta, ...]:
    if old is not None and old.uid != new.uid:
        return Delta(old, None), Delta(None, new)
    if old is not None and old.resource_version == new.resource_version:
        return ()
    return (Delta(old, new, background),)


def _number(resource_version: str) -> int:
    """An aggregated server's versions may not be numbers. As 0, they are never waited for."""
    return int(resource_version) if resource_version.isdecimal() else 0
