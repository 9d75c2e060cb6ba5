"""Limits how many large results are computed and not yet stored.

A megabyte is far quicker to compute than to write, so a new root would otherwise put the results
of all its Discoveries in memory at once. A place is taken only after the result is computed, so
that a costly query does not hold one while it runs. A result that finds no free place is dropped,
and computed again when its query has got one.
"""

from collections.abc import Callable
from dataclasses import dataclass

from discovery_controller.concurrency.fair_semaphore import FairSemaphore
from discovery_controller.pipeline.results import Outcome
from discovery_controller.pipeline.stages import Request, Throttle

PLACES = 32
# This is below the default number of workers, so one tenant's large writes cannot occupy them all.
PLACES_PER_TENANT = 4
# Results this small skip the limit: a waiting reconcile uses as much memory.
SMALL_BYTES = 32 * 1024


class Backlog:
    def __init__(self) -> None:
        self.places = FairSemaphore(PLACES, per_tenant=PLACES_PER_TENANT)
        self.holders: set[tuple[str, str]] = set()

    def throttle(self, is_stored: Callable[[Outcome], bool]) -> Throttle:
        """For one `Pipeline.run`. However the run ends, call `release` once its result is gone."""
        return _BacklogThrottle(self, is_stored)

    def release(self, tenant: str, name: str) -> None:
        """Free the query's place, if it holds one."""
        if (tenant, name) in self.holders:
            self.holders.remove((tenant, name))
            self.places.release(tenant)


@dataclass(frozen=True, slots=True)
class _BacklogThrottle:
    backlog: Backlog
    is_stored: Callable[[Outcome], bool]

    async def try_acquire(self, request: Request, outcome: Outcome) -> bool:
        if outcome.size > SMALL_BYTES and not self.is_stored(outcome):
            if not self.backlog.places.has_room(request.tenant):
                return False
            await self.acquire(request)
        return True

    async def acquire(self, request: Request) -> None:
        await self.backlog.places.acquire(request.tenant)
        self.backlog.holders.add((request.tenant, request.name))
