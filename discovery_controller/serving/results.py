"""Results kept as JSON text, so that a page costs a slice and not a query."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from discovery_controller.pipeline.encode import EncodedResult

# The key, the summary, the timer and the records around them.
_OVERHEAD_BYTES = 4096


class _Kept(NamedTuple):
    result: EncodedResult
    memory: int
    expiry: asyncio.TimerHandle


@dataclass(slots=True)
class _Shelf:
    """One tenant's results, least recently used first."""

    kept: OrderedDict[Hashable, _Kept] = field(default_factory=OrderedDict)
    used: int = 0


class Results:
    """Bounded in bytes and in age. Room is made at the cost of the tenant that holds the most."""

    def __init__(self, max_bytes: int, max_age_seconds: float) -> None:
        self.used = 0
        self._max_bytes = max_bytes
        self._max_age_seconds = max_age_seconds
        self._shelves: dict[str, _Shelf] = {}

    def get(self, tenant: str, key: Hashable) -> EncodedResult | None:
        shelf = self._shelves.get(tenant)
        if shelf is None or key not in shelf.kept:
            return None
        shelf.kept.move_to_end(key)
        return shelf.kept[key].result

    def put(self, tenant: str, key: Hashable, result: EncodedResult) -> None:
        self.drop(tenant, key)
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(self._max_age_seconds, self.drop, tenant, key)
        memory = result.items.memory + _OVERHEAD_BYTES
        shelf = self._shelves.setdefault(tenant, _Shelf())
        shelf.kept[key] = _Kept(result, memory, expiry)
        shelf.used += memory
        self.used += memory
        while self.used > self._max_bytes:
            largest = max(self._shelves, key=lambda name: self._shelves[name].used)
            self.drop(largest, next(iter(self._shelves[largest].kept)))

    def drop(self, tenant: str, key: Hashable) -> None:
        shelf = self._shelves.get(tenant)
        if shelf is None or (kept := shelf.kept.pop(key, None)) is None:
            return
        kept.expiry.cancel()
        shelf.used -= kept.memory
        self.used -= kept.memory
        if not shelf.kept:
            del self._shelves[tenant]
