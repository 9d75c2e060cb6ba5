"""How many requests one registry host gets at a time, and when it gets none."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.fair_semaphore import FairSemaphore

START, _MOST = 16, 64
# A round of answers may be this much slower than the host's best, and the limit still grows; and
# this much before it falls. The best is forgotten slowly, since a host's speed changes.
_STILL_WELL, _OVERLOADED, _FORGETTING = 1.5, 2.5, 1.02
# After a 429 the limit stays at or below `START` for this long.
_WARY_SECONDS = 300.0
# A host that stopped complaining regains one slot in this many seconds.
_RECOVERY_SECONDS = 2.0
# A request this old may be cancelled to give its slot to a tenant that holds fewer.
_STUCK_SECONDS = 2.0
_WATCH_SECONDS = 0.05


class PreemptedError(Exception):
    """The request had to give up its slot, and has to queue again."""


class HostPace:
    """Shared by every repository and tenant on one `host:port`.

    `concurrency` is a fixed cap. Without one, the limit follows how quickly the host answers.
    """

    def __init__(
        self, concurrency: int | None, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._usual, self._most = concurrency or START, concurrency or _MOST
        self.slots = FairSemaphore(self._usual)
        self.bulk = limits.LARGE_DOWNLOADS.semaphore()
        self._delays: list[float] = []
        self._best_delay = math.inf
        self._clock = clock
        self._lowered_at = self._changed_at = float("-inf")
        self._paused_until: dict[Hashable, float] = {}
        self._running: dict[asyncio.Timeout, tuple[str, float]] = {}
        self._watching = False

    @property
    def throttled(self) -> bool:
        return self.slots.limit < self._usual

    @asynccontextmanager
    async def turn(self, tenant: str) -> AsyncIterator[None]:
        """Hold a slot for one request. Raises `PreemptedError` if it is taken away.

        One path of a shared registry may hang, for example behind a pull-through cache. With fair
        queueing alone, the tenant that reads that path would end up holding every slot.
        """
        if not self.slots.has_room(tenant):
            self._watch()
        async with self.slots.hold(tenant):
            try:
                async with asyncio.timeout(None) as lease:
                    self._running[lease] = (tenant, self._clock())
                    try:
                        yield
                    finally:
                        self._running.pop(lease, None)
            except TimeoutError:
                raise PreemptedError from None

    def rate_limited(self, sent_at: float) -> None:
        # Requests that were already under way say nothing about the lowered limit.
        if sent_at > self._lowered_at:
            self._lowered_at = self._changed_at = self._clock()
            self.slots.resize(max(1, min(self._usual, self.slots.limit // 2)))

    def served(self, sent_at: float) -> None:
        now = self._clock()
        if self.throttled:
            if now - self._changed_at >= _RECOVERY_SECONDS:
                self._changed_at = now
                self.slots.resize(self.slots.limit + 1)
        elif self._most > self._usual and now - self._lowered_at >= _WARY_SECONDS:
            self._delays.append(now - sent_at)
            if len(self._delays) >= self.slots.limit:
                self._adapt(sorted(self._delays)[len(self._delays) // 2])
                self._delays.clear()

    def _adapt(self, delay: float) -> None:
        self._best_delay, limit = min(delay, self._best_delay * _FORGETTING), self.slots.limit
        if delay > _OVERLOADED * self._best_delay:
            self.slots.resize(max(self._usual, limit * 3 // 4))
        elif delay <= _STILL_WELL * self._best_delay and self.slots.waiting:
            self.slots.resize(min(self._most, limit * 3 // 2))

    def pause(self, account: Hashable, seconds: float) -> None:
        """Hold back one account's requests. Quotas are per account, so the others carry on."""
        now = self._clock()
        self._paused_until = {key: end for key, end in self._paused_until.items() if end > now}
        self._paused_until[account] = max(now + seconds, self._paused_until.get(account, now))

    def pause_left(self, account: Hashable) -> float:
        end = self._paused_until.get(account)
        return 0.0 if end is None else max(0.0, end - self._clock())

    def _watch(self) -> None:
        if not self._watching:
            self._watching = True
            asyncio.get_running_loop().call_later(_WATCH_SECONDS, self._preempt_one)

    def _preempt_one(self) -> None:
        self._watching = False
        if not self.slots.waiting:
            return
        self._watch()
        stuck_since = self._clock() - _STUCK_SECONDS
        # Preempt the newest stuck request, which wastes the least work.
        for lease, (tenant, started) in reversed(self._running.items()):
            if started <= stuck_since and self.slots.exceeds_share(tenant):
                del self._running[lease]
                lease.reschedule(0)
                return
