"""Caches results as JSON text, so that fetching the next page does not run the query again."""

import asyncio
import weakref
from collections import defaultdict
from collections.abc import Hashable

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.pipeline.encode import EncodedItems, EncodedResult

# Each result is charged this much for its summary and its timer.
_OVERHEAD_BYTES = 3072


class Results:
    """Bounded in bytes and in age. The tenant that holds the most is evicted from first."""

    def __init__(self, max_bytes: int, max_age_seconds: float) -> None:
        self._max_bytes = max_bytes
        self._max_age_seconds = max_age_seconds
        self._tenants: defaultdict[str, LruCache[EncodedResult]] = defaultdict(LruCache)

    @property
    def used(self) -> int:
        return sum(own.used for own in self._tenants.values())

    def get(self, tenant: str, key: Hashable) -> EncodedResult | None:
        return self._tenants[tenant].get(key) if tenant in self._tenants else None

    def put(self, tenant: str, key: Hashable, result: EncodedResult) -> None:
        # The timer must not keep an evicted result alive.
        items = weakref.ref(result.items)
        asyncio.get_running_loop().call_later(self._max_age_seconds, self._end, tenant, key, items)
        self._tenants[tenant].put(key, result, result.items.memory + _OVERHEAD_BYTES)
        self.resize(self._max_bytes)

    def resize(self, limit: int) -> None:
        self._max_bytes = limit
        while self.used > limit:
            max(self._tenants.values(), key=lambda own: own.used).evict()

    def drop(self, tenant: str, key: Hashable) -> None:
        self._tenants[tenant].discard(key)
        if not self._tenants[tenant]:
            del self._tenants[tenant]

    def _end(self, tenant: str, key: Hashable, items: weakref.ref[EncodedItems]) -> None:
        if (kept := self.get(tenant, key)) is None or kept.items is items():
            self.drop(tenant, key)
