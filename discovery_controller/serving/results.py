"""Caches results as JSON text, so that fetching the next page does not run the query again."""

import asyncio
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from discovery_controller.pipeline.encode import EncodedResult

# Each result is charged this much for its key, its summary and its timer.
_OVERHEAD_BYTES = 4096


class _Kept(NamedTuple):
    result: EncodedResult
    memory: int
    expiry: asyncio.TimerHandle


@dataclass(slots=True)
class _TenantResults:
    """One tenant's results, least recently used first."""

    kept: OrderedDict[Hashable, _Kept] = field(default_factory=OrderedDict)
    used: int = 0


class Results:
    """Bounded in bytes and in age. The tenant that holds the most is evicted from first."""

    def __init__(self, max_bytes: int, max_age_seconds: float) -> None:
        self.used = 0
        self._max_bytes = max_bytes
        self._max_age_seconds = max_age_seconds
        self._tenants: dict[str, _TenantResults] = {}

    def get(self, tenant: str, key: Hashable) -> EncodedResult | None:
        own = self._tenants.get(tenant)
        if own is None or key not in own.kept:
            return None
        own.kept.move_to_end(key)
        return own.kept[key].result

    def put(self, tenant: str, key: Hashable, result: EncodedResult) -> None:
        self.drop(tenant, key)
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(self._max_age_seconds, self.drop, tenant, key)
        memory = result.items.memory + _OVERHEAD_BYTES
        own = self._tenants.setdefault(tenant, _TenantResults())
        own.kept[key] = _Kept(result, memory, expiry)
        own.used += memory
        self.used += memory
        while self.used > self._max_bytes:
            largest = max(self._tenants, key=lambda name: self._tenants[name].used)
            self.drop(largest, next(iter(self._tenants[largest].kept)))

    def drop(self, tenant: str, key: Hashable) -> None:
        own = self._tenants.get(tenant)
        if own is None or (kept := own.kept.pop(key, None)) is None:
            return
        kept.expiry.cancel()
        own.used -= kept.memory
        self.used -= kept.memory
        if not own.kept:
            del self._tenants[tenant]
