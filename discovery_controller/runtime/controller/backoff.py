"""How long a retry waits: doubling for each key, and a token bucket shared between keys."""

from collections.abc import Hashable
from dataclasses import dataclass
from datetime import timedelta

from discovery_controller.concurrency.backoff import exponential_backoff
from discovery_controller.runtime.errors import ConfigurationError


@dataclass(frozen=True, slots=True, kw_only=True)
class Backoff:
    """A retry waits for the longer of its key's delay and the bucket's."""

    base: timedelta = timedelta(milliseconds=5)
    """The delay after a first failure. Each further failure doubles it."""
    cap: timedelta = timedelta(seconds=1000)
    rate: float | None = 10.0
    """Retries a second over all keys, once `burst` is used up. None turns the bucket off."""
    burst: int = 100
    per_namespace: bool = False
    """A bucket for each namespace, so that one tenant's failures delay no other's retries."""

    def __post_init__(self) -> None:
        if not timedelta(0) < self.base <= self.cap:
            raise ConfigurationError("Backoff needs 0 < base <= cap")
        if self.burst < 1 or (self.rate is not None and self.rate <= 0):
            raise ConfigurationError("Backoff needs a positive rate and burst")

    def seconds_after(self, earlier_failures: int) -> float:
        base, cap = self.base.total_seconds(), self.cap.total_seconds()
        return exponential_backoff(earlier_failures, base=base, cap=cap)


class TokenBuckets:
    """One bucket for each name. Each is kept as the time at which it is full again."""

    def __init__(self, rate: float, burst: int) -> None:
        self._interval = 1 / rate
        self._depth = burst / rate
        self._full_at: dict[Hashable, float] = {}
        self._sweep_at_size = 16

    def __len__(self) -> int:
        return len(self._full_at)

    def reserve(self, name: Hashable, now: float) -> float:
        """Take a token, on credit if need be. Returns the seconds until it is there."""
        if len(self._full_at) >= self._sweep_at_size:
            self._full_at = {n: full for n, full in self._full_at.items() if full > now}
            self._sweep_at_size = 2 * len(self._full_at) + 16
        full_at = self._full_at[name] = max(self._full_at.get(name, now), now) + self._interval
        # Rounded, so that float error cannot cost the last token of a burst.
        return max(0.0, round(full_at - self._depth - now, 6))

    def refund(self, name: Hashable) -> None:
        if name in self._full_at:
            self._full_at[name] -= self._interval

    def try_take(self, name: Hashable, now: float) -> bool:
        if self.reserve(name, now) > 0:
            self.refund(name)
            return False
        return True
