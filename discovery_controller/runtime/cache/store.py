"""An informer's objects and indexes.

Objects are kept as JSON bytes: a third of the memory of dicts, and no reader can change them.
"""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic

import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import InvalidObject
from discovery_controller.runtime.objects.resource import Key, ObjectT, key_of


def _log() -> Any:
    # Modules of models import Index and Projection, and should not pay for the logger.
    import structlog

    return structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class Projection:
    """What a cache keeps of each object. `managedFields` is always dropped.

    Watches of one kind share an informer if their projections are equal.
    """

    transform: Callable[[Json], Json] | None = None
    """Changes an object, in place or not, before it is stored."""
    metadata_only: bool = False
    """Ask the server for metadata alone. Every other field of the model needs a default."""
    page_size: int = 500
    """Objects in one page of a list. Lower it for kinds with large objects."""

    def apply(self, document: Json) -> Json:
        document["metadata"].pop("managedFields", None)
        if self.transform is None:
            return document
        has_status = "status" in document
        document = self.transform(document)
        if has_status:
            # A status that looks absent would be replaced whole by the next status write.
            document.setdefault("status", {})
        return document


@dataclass(frozen=True, eq=False)
class Index(Generic[ObjectT]):
    """Finds cached objects of `kind` by the values that `values` gives for each.

    With the keys of other objects as values, it can be the `enqueue` of a watch on those.
    """

    kind: type[ObjectT]
    values: Callable[[ObjectT], Iterable[Hashable]]


_IndexKey = tuple[Index[Any], Hashable]


@dataclass(slots=True)
class Entry:
    """One stored version of one object."""

    key: Key
    uid: str
    resource_version: str
    generation: int
    terminating: bool
    data: bytes
    index_keys: tuple[_IndexKey, ...] = ()
    readable: bool = True

    @classmethod
    def of(cls, document: Json) -> "Entry":
        metadata = document["metadata"]
        return cls(
            key_of(document),
            metadata.get("uid", ""),
            metadata.get("resourceVersion", ""),
            metadata.get("generation", 0),
            metadata.get("deletionTimestamp") is not None,
            # orjson allocates more than it fills, and the copy frees the excess.
            bytes(memoryview(orjson.dumps(document))),
        )

    def json(self) -> Json:
        document: Json = orjson.loads(self.data)
        return document

    def read(self, kind: type[ObjectT]) -> ObjectT:
        if not self.readable:
            raise InvalidObject(
                f"{self.key} is nested too deeply, or made the cache's transform fail"
            )
        try:
            return kind.from_json(self.data)
        except InvalidObject as error:
            raise InvalidObject(f"{self.key} is {error}") from None


class Store:
    def __init__(self) -> None:
        self.entries: dict[Key, Entry] = {}
        self.indexes: list[Index[Any]] = []
        self._indexed: dict[_IndexKey, dict[Key, None]] = {}

    def prepare(self, document: Json) -> Entry:
        """An entry with its index values, not yet stored."""
        entry = Entry.of(document)
        index_keys: dict[_IndexKey, None] = {}
        for index in self.indexes:
            try:
                for value in index.values(entry.read(index.kind)):
                    index_keys[index, value] = None
            except InvalidObject as error:
                _log().warning("object left out of an index", error=str(error))
            except Exception:
                _log().exception("indexer failed", kind=index.kind.__name__, key=str(entry.key))
        entry.index_keys = tuple(index_keys)
        return entry

    def put(self, entry: Entry) -> Entry | None:
        """Store the entry, and return the one that it replaces."""
        old = self.remove(entry.key)
        self.entries[entry.key] = entry
        for index_key in entry.index_keys:
            self._indexed.setdefault(index_key, {})[entry.key] = None
        return old

    def remove(self, key: Key) -> Entry | None:
        old = self.entries.pop(key, None)
        for index_key in old.index_keys if old else ():
            keys = self._indexed[index_key]
            del keys[key]
            if not keys:
                del self._indexed[index_key]
        return old

    def replace(self, entries: Iterable[Entry]) -> dict[Key, Entry]:
        """Swap the whole content, and return the old one."""
        old, self.entries, self._indexed = self.entries, {}, {}
        for entry in entries:
            self.put(entry)
        return old

    def keys_under(self, index: Index[Any], value: Hashable) -> list[Key]:
        return list(self._indexed.get((index, value), ()))
