"""The work queue.

A key is pending at most once and held by at most one worker; one that is added while held runs
once more afterwards. Merging keeps the earlier due time and the higher priority. Within a priority
namespaces take turns. A key that is neither pending, held nor failing takes no memory.
"""

import asyncio
import math
from collections import OrderedDict
from dataclasses import dataclass
from functools import partial

from discovery_controller.runtime.controller.backoff import Backoff, TokenBuckets
from discovery_controller.runtime.metrics import Metrics
from discovery_controller.runtime.objects.resource import Key

CHANGE = 0
BACKGROUND = -100


@dataclass(slots=True)
class _Pending:
    priority: int
    due_at: float
    timer: asyncio.TimerHandle | None = None  # None once it is due
    holds_token: bool = False


class _Line:
    """Keys that are due. Each namespace's go oldest first, and the namespaces take turns."""

    def __init__(self) -> None:
        self._namespaces: OrderedDict[str, OrderedDict[Key, None]] = OrderedDict()
        self.length = 0

    def add(self, key: Key) -> None:
        keys = self._namespaces.get(key.namespace)
        if keys is None:
            keys = self._namespaces[key.namespace] = OrderedDict()
        self.length += key not in keys
        keys[key] = None

    def discard(self, key: Key) -> None:
        if (keys := self._namespaces.get(key.namespace)) and key in keys:
            self.length -= 1
            del keys[key]
            if not keys:
                del self._namespaces[key.namespace]

    def take(self) -> Key:
        namespace, keys = self._namespaces.popitem(last=False)
        key, _ = keys.popitem(last=False)
        self.length -= 1
        if keys:
            self._namespaces[namespace] = keys
        return key


class WorkQueue:
    def __init__(
        self, name: str, backoff: Backoff, metrics: Metrics, *, standby: bool = False
    ) -> None:
        # A standby replica only collects keys for a takeover, so its depth metric stays at zero.
        self.standby = standby
        self._backoff = backoff
        self._buckets = TokenBuckets(backoff.rate, backoff.burst) if backoff.rate else None
        self._pending: dict[Key, _Pending] = {}
        # Due and not held, by priority.
        self._runnable = {CHANGE: _Line(), BACKGROUND: _Line()}
        self._held_since: dict[Key, float] = {}
        self._failures: dict[Key, int] = {}
        self._has_runnable = asyncio.Event()

        self._adds = metrics.adds.labels(name, name)
        self._retries = metrics.retries.labels(name, name)
        self._queue_time = metrics.queue_time.labels(name, name)
        self._work_time = metrics.work_time.labels(name, name)
        for priority, keys in self._runnable.items():
            metrics.depth.labels(name, name, str(priority)).set_function(
                partial(self._backlog, keys)
            )
        metrics.unfinished.labels(name, name).set_function(lambda: sum(self._ages()))
        metrics.longest.labels(name, name).set_function(lambda: max(self._ages(), default=0))

    @property
    def depth(self) -> int:
        return self._runnable[CHANGE].length + self._runnable[BACKGROUND].length

    @property
    def known_keys(self) -> set[Key]:
        return {*self._pending, *self._held_since, *self._failures}

    def add(self, key: Key, *, priority: int = CHANGE, delay: float = 0.0) -> None:
        loop = asyncio.get_running_loop()
        due_at = loop.time() + delay
        if delay > 0:
            self._retries.inc()
        pending = self._pending.get(key)
        if pending is None:
            pending = self._pending[key] = _Pending(priority, due_at)
        elif pending.timer is None:
            if priority > pending.priority:
                self._runnable[pending.priority].discard(key)
                pending.priority = priority
                self._offer(key, pending)
            return
        else:
            pending.priority = max(pending.priority, priority)
            if due_at >= pending.due_at:
                return
            pending.timer.cancel()
            pending.due_at = due_at
            if pending.holds_token and self._buckets is not None:
                # The retry that took the token will not happen.
                self._buckets.refund(self._bucket_of(key))
                pending.holds_token = False
        if delay > 0:
            pending.timer = loop.call_at(due_at, self._fall_due, key, pending)
        else:
            self._fall_due(key, pending)

    def retry(
        self, key: Key, *, priority: int = CHANGE, at_least: float = 0.0, at_most: float = math.inf
    ) -> None:
        """Count a failure, and add the key after its backoff. `at_least` outranks `at_most`."""
        failures = self._failures.get(key, 0)
        self._failures[key] = failures + 1
        delay, holds_token = self._backoff.seconds_after(failures), False
        if self._buckets is not None and key not in self._pending:
            bucket = self._bucket_of(key)
            until_token = self._buckets.reserve(bucket, asyncio.get_running_loop().time())
            delay, holds_token = max(delay, until_token), until_token <= at_most
            if not holds_token:
                self._buckets.refund(bucket)
        self.add(key, priority=priority, delay=max(min(delay, at_most), at_least))
        self._pending[key].holds_token |= holds_token

    def forget(self, key: Key) -> None:
        """Reset the key's failure count."""
        self._failures.pop(key, None)

    def discard(self, key: Key) -> None:
        """Drop a key that a standby has collected."""
        if (pending := self._pending.pop(key, None)) is not None:
            self._runnable[pending.priority].discard(key)

    def take_over(self) -> None:
        """End the standby. The collected keys count as due from now."""
        self.standby, now = False, asyncio.get_running_loop().time()
        for pending in self._pending.values():
            pending.due_at = now

    async def wait(self) -> None:
        """Returns once `take` has a key to give."""
        while not self.depth:
            self._has_runnable.clear()
            await self._has_runnable.wait()

    def take(self) -> tuple[Key, int]:
        """The next key and its priority. The caller holds it until `done`."""
        key = self._runnable[CHANGE if self._runnable[CHANGE].length else BACKGROUND].take()
        pending = self._pending.pop(key)
        now = self._held_since[key] = asyncio.get_running_loop().time()
        self._queue_time.observe(max(0.0, now - pending.due_at))
        return key, pending.priority

    def done(self, key: Key) -> None:
        self._work_time.observe(asyncio.get_running_loop().time() - self._held_since.pop(key))
        pending = self._pending.get(key)
        if pending is not None and pending.timer is None:
            self._offer(key, pending)

    def close(self) -> None:
        for pending in self._pending.values():
            if pending.timer is not None:
                pending.timer.cancel()

    def _fall_due(self, key: Key, pending: _Pending) -> None:
        pending.timer = None
        self._adds.inc()
        self._offer(key, pending)

    def _offer(self, key: Key, pending: _Pending) -> None:
        if key not in self._held_since:
            self._runnable[pending.priority].add(key)
            self._has_runnable.set()

    def _backlog(self, keys: _Line) -> int:
        return 0 if self.standby else keys.length

    def _bucket_of(self, key: Key) -> str:
        return key.namespace if self._backoff.per_namespace else ""

    def _ages(self) -> list[float]:
        return [asyncio.get_running_loop().time() - since for since in self._held_since.values()]
