"""A least-recently-used cache, and a measure of the memory that a JSON value takes."""

import gc
import sys
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

V = TypeVar("V")

# Each entry is charged this many bytes for its key, its map node and the records around its value.
ENTRY_OVERHEAD = 1024


class LruCache(Generic[V]):
    """Bounded in bytes, in entries or in both. It is not thread-safe."""

    def __init__(self, max_bytes: int = sys.maxsize, *, max_entries: int = sys.maxsize) -> None:
        self.limit = self.full_size = max_bytes
        self._max_entries = max_entries
        self.used = 0
        self.evictions = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._entries

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: V, size: int = 0) -> None:
        """Store a value of `size` bytes. One larger than the cache is not stored."""
        self.discard(key)
        size += ENTRY_OVERHEAD
        if size > self.limit:
            return
        self._entries[key] = (value, size)
        self.used += size
        while self.used > self.limit or len(self._entries) > self._max_entries:
            self.evict()

    def resize(self, limit: int) -> None:
        self.limit = limit
        while self.used > limit:
            self.evict()

    def evict(self) -> None:
        """Drop the least recently used entry."""
        self.used -= self._entries.popitem(last=False)[1][1]
        self.evictions += 1

    def discard(self, key: Hashable) -> None:
        entry = self._entries.pop(key, None)
        if entry is not None:
            self.used -= entry[1]


def memory_of(document: Any) -> int:
    """The bytes that a JSON value occupies as Python objects.

    The length of the text is no guide: the objects are 4 times larger for a usual descriptor,
    and over 20 times for a list of empty objects.
    """
    total = 0
    keys: set[str] = set()
    level = [document]
    while level:
        total += sum(map(sys.getsizeof, level))
        keys.update(*[value for value in level if type(value) is dict])
        # These are the items of lists and the values of dicts, whose keys are all strings.
        level = gc.get_referents(*level)
    # Parsers share the strings of repeated keys.
    return total + sum(map(sys.getsizeof, keys))
