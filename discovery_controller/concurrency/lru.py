"""A least-recently-used map that is bounded in bytes, and an honest way to weigh its values."""

import sys
from collections import OrderedDict
from collections.abc import Hashable
from typing import Any, Generic, TypeVar

V = TypeVar("V")

# The key, the ordered map's node and the small records around a value.
ENTRY_OVERHEAD = 1024


class ByteCache(Generic[V]):
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.used = 0
        self.evictions = 0
        self._entries: OrderedDict[Hashable, tuple[V, int]] = OrderedDict()

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: Hashable) -> V | None:
        entry = self._entries.get(key)
        if entry is None:
            return None
        self._entries.move_to_end(key)
        return entry[0]

    def put(self, key: Hashable, value: V, size: int) -> None:
        """Store the value. One that would not fit alone is left out, and evicts nothing."""
        self.discard(key)
        size += ENTRY_OVERHEAD
        if size > self.limit:
            return
        self._entries[key] = (value, size)
        self.used += size
        while self.used > self.limit:
            _, (_, freed) = self._entries.popitem(last=False)
            self.used -= freed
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
        below: list[Any] = []
        for value in level:
            if type(value) is dict:
                keys.update(value)
                below.extend(value.values())
            elif type(value) is list:
                below.extend(value)
        level = below
    # Parsers share the strings of repeated keys.
    return total + sum(map(sys.getsizeof, keys))
