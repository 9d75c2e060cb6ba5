"""Bounds the large results that are made and not yet stored. Internal.

A megabyte is far quicker to make than to write, so a new root would otherwise put the results of
all its Discoveries in memory at once. Places are taken after a result is made, so that costly
queries hold none. A result that finds no place is dropped, and made again when it has one.
"""

from collections.abc import Callable

from discovery_controller.concurrency.fair_semaphore import FairSlots
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.pipeline.pipeline import Pipeline
from discovery_controller.pipeline.request import Request
from discovery_controller.pipeline.results import Outcome

PLACES = 32
# Fewer than the default workers, so that one tenant's large writes leave some to the others.
PLACES_PER_TENANT = 4
# About what a waiting reconcile takes anyway.
SMALL_BYTES = 32 * 1024


class Backlog:
    def __init__(self) -> None:
        self._places = FairSlots(PLACES, per_tenant=PLACES_PER_TENANT)
        self._holders: set[tuple[str, str]] = set()

    async def run_on(
        self,
        pipeline: Pipeline,
        graph: Graph,
        request: Request,
        is_stored: Callable[[Outcome], bool],
    ) -> Outcome:
        """As `Pipeline.run_on`. However it ends, call `release` once the result is gone."""
        outcome = await pipeline._outcome_of(graph, request)
        if outcome.size > SMALL_BYTES and not is_stored(outcome):
            if self._places.has_room(request.tenant):
                await self._take_place(request)
            else:
                del outcome
                await self._take_place(request)
                outcome = await pipeline._outcome_of(graph, request)
        await pipeline._write(graph, request, outcome)
        return outcome

    def release(self, tenant: str, name: str) -> None:
        if (tenant, name) in self._holders:
            self._holders.remove((tenant, name))
            self._places.release(tenant)

    async def _take_place(self, request: Request) -> None:
        await self._places.acquire(request.tenant)
        self._holders.add((request.tenant, request.name))
