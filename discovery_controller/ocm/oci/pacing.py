"""How many requests one registry host gets at a time, and when it gets none."""

import time
from collections.abc import Callable, Hashable

from discovery_controller.ocm.slots import FairSlots

# A host that stopped complaining regains one slot in this many seconds.
_RECOVERY_SECONDS = 2.0
# Large descriptors that are downloaded or parsed at a time.
_BULK_SLOTS = 2


class HostPace:
    """Shared by every repository and tenant on one `host:port`."""

    def __init__(self, concurrency: int, clock: Callable[[], float] = time.monotonic) -> None:
        self.slots = FairSlots(concurrency)
        self.bulk = FairSlots(_BULK_SLOTS)
        self._ceiling = concurrency
        self._clock = clock
        self._lowered_at = self._changed_at = float("-inf")
        self._paused_until: dict[Hashable, float] = {}

    @property
    def throttled(self) -> bool:
        return self.slots.limit < self._ceiling

    def rate_limited(self, sent_at: float) -> None:
        # Requests that were already under way say nothing about the lowered limit.
        if sent_at > self._lowered_at:
            self._lowered_at = self._changed_at = self._clock()
            self.slots.resize(max(1, self.slots.limit // 2))

    def served(self) -> None:
        if self.throttled and self._clock() - self._changed_at >= _RECOVERY_SECONDS:
            self._changed_at = self._clock()
            self.slots.resize(self.slots.limit + 1)

    def pause(self, account: Hashable, seconds: float) -> None:
        """Hold back one account's requests. Quotas are per account, so the others carry on."""
        now = self._clock()
        self._paused_until = {key: end for key, end in self._paused_until.items() if end > now}
        self._paused_until[account] = max(now + seconds, self._paused_until.get(account, now))

    def pause_left(self, account: Hashable) -> float:
        end = self._paused_until.get(account)
        return 0.0 if end is None else max(0.0, end - self._clock())
