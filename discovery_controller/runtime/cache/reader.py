"""Typed reads from informers. Every read gives a fresh copy, which the reader may change."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import structlog

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.cache.informer import Informer
from discovery_controller.runtime.cache.store import Entry, Index
from discovery_controller.runtime.errors import InvalidObject, NotWatched
from discovery_controller.runtime.objects.resource import Key, Object, ObjectT, ResourceType

_log = structlog.get_logger()


class Cache:
    """The watched objects. Reading anything else raises NotWatched rather than call the server."""

    def __init__(self, informers: Iterable[Informer]) -> None:
        self._informers = list(informers)
        # If a kind has several informers, read from the one with whole objects and no selector.
        fullest_last = sorted(
            self._informers,
            key=lambda i: (not i.scope.projection.metadata_only, not _is_selective(i)),
        )
        self._by_type: dict[ResourceType, Informer] = {
            informer.scope.resource_type: informer for informer in fullest_last
        }

    def get(self, kind: type[ObjectT], key: Key) -> ObjectT | None:
        """None if absent. Raises InvalidObject if it does not fit the model."""
        if key.namespace and not kind.resource_type.namespaced:
            raise ValueError(f'{kind.__name__} is cluster-scoped: use Key("", name)')
        if not key.namespace and kind.resource_type.namespaced:
            raise ValueError(f"{kind.__name__} {key.name!r} needs a namespace")
        entry = self._informer(kind, key.namespace).store.entries.get(key)
        return None if entry is None else entry.read(kind)

    def list(self, kind: type[ObjectT], *, namespace: str | None = None) -> Sequence[ObjectT]:
        """Scans the whole kind; prefer `lookup`. Invalid objects are logged and left out."""
        entries = self._informer(kind, namespace).store.entries.values()
        return _valid(kind, (e for e in entries if namespace in (None, e.key.namespace)))

    def lookup(self, index: Index[ObjectT], value: Hashable) -> Sequence[ObjectT]:
        """The objects for which the index gave `value`."""
        store = self._indexed(index).store
        return _valid(index.kind, (store.entries[key] for key in store.keys_under(index, value)))

    def keys(self, index: Index[Any], value: Hashable) -> Sequence[Key]:
        """As `lookup`, without reading the objects."""
        return self._indexed(index).store.keys_under(index, value)

    def _document(self, served: ResourceType, key: Key) -> Json | None:
        """Raises NotWatched unless the cache would hold the object if it existed."""
        informer = self._by_type.get(served)
        if informer is not None and (entry := informer.store.entries.get(key)) is not None:
            return entry.json()
        if informer is None or _is_selective(informer) or not informer.covers(key.namespace):
            raise NotWatched
        return None

    def _informer(self, kind: type[Object], namespace: str | None) -> Informer:
        informer = self._by_type.get(kind.resource_type)
        if informer is None:
            raise NotWatched(
                f"{kind.__name__} is not watched: declare it with watches() or reads(), "
                "or read it live through the client"
            )
        if namespace and not informer.covers(namespace):
            raise NotWatched(
                f"{kind.__name__} is watched only in namespace {', '.join(informer.namespaces)}, "
                f"not in {namespace}: read it live through the client"
            )
        return informer

    def _indexed(self, index: Index[Any]) -> Informer:
        informer = self._informer(index.kind, None)
        if index not in informer.store.indexes:
            raise NotWatched(f"this index of {index.kind.__name__} must be declared with indexed()")
        return informer


def _is_selective(informer: Informer) -> bool:
    return bool(informer.scope.label_selector or informer.scope.field_selector)


def _valid(kind: type[ObjectT], entries: Iterable[Entry]) -> list[ObjectT]:
    objects = []
    for entry in entries:
        try:
            objects.append(entry.read(kind))
        except InvalidObject as error:
            _log.warning("object left out of a list", error=str(error))
    return objects
