"""Results kept as JSON text, so that a page costs a slice and not a query."""

import asyncio
from array import array
from collections import OrderedDict
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

import orjson

from discovery_controller.api import Summary
from discovery_controller.pipeline import Outcome

# The key, the summary, the timer and the records around them.
_OVERHEAD_BYTES = 4096


@dataclass(frozen=True, slots=True)
class Result:
    hash: str
    graph_hash: str
    summary: Summary
    _text: bytearray = field(repr=False)
    """Each item, followed by a comma."""
    _starts: "array[int]" = field(repr=False)
    """Where each item starts, and where the text ends."""

    @classmethod
    def of(cls, outcome: Outcome) -> "Result":
        text, starts = bytearray(), array("Q", [0])
        for item in outcome.items:
            text += orjson.dumps(item, option=orjson.OPT_SORT_KEYS)
            text += b","
            starts.append(len(text))
        return cls(outcome.payload_hash, outcome.graph_hash, outcome.summary, text, starts)

    def __len__(self) -> int:
        return len(self._starts) - 1

    @property
    def memory(self) -> int:
        return len(self._text) + self._starts.itemsize * len(self._starts) + _OVERHEAD_BYTES

    def items(self, start: int, end: int) -> memoryview:
        """The inside of a JSON array."""
        return memoryview(self._text)[self._starts[start] : self._starts[end]][:-1]


class _Kept(NamedTuple):
    result: Result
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

    def get(self, tenant: str, key: Hashable) -> Result | None:
        shelf = self._shelves.get(tenant)
        if shelf is None or key not in shelf.kept:
            return None
        shelf.kept.move_to_end(key)
        return shelf.kept[key].result

    def put(self, tenant: str, key: Hashable, result: Result) -> None:
        self.drop(tenant, key)
        loop = asyncio.get_running_loop()
        expiry = loop.call_later(self._max_age_seconds, self.drop, tenant, key)
        shelf = self._shelves.setdefault(tenant, _Shelf())
        shelf.kept[key] = _Kept(result, expiry)
        shelf.used += result.memory
        self.used += result.memory
        while self.used > self._max_bytes:
            largest = max(self._shelves, key=lambda name: self._shelves[name].used)
            self.drop(largest, next(iter(self._shelves[largest].kept)))

    def drop(self, tenant: str, key: Hashable) -> None:
        shelf = self._shelves.get(tenant)
        if shelf is None or (kept := shelf.kept.pop(key, None)) is None:
            return
        kept.expiry.cancel()
        shelf.used -= kept.result.memory
        self.used -= kept.result.memory
        if not shelf.kept:
            del self._shelves[tenant]
