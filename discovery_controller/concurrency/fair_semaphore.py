"""A semaphore that is fair between tenants and whose size may change."""

import asyncio
from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class FairSemaphore:
    """A free slot goes to the waiting tenant that holds the fewest; equals take turns."""

    def __init__(self, limit: int, *, per_tenant: int | None = None) -> None:
        self.limit = limit
        self.in_use = 0
        self._per_tenant = per_tenant
        self._held: dict[str, int] = {}
        self._queues: dict[str, OrderedDict[asyncio.Future[None], None]] = {}

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def has_room(self, tenant: str) -> bool:
        """Whether `hold` would not have to wait."""
        return self.in_use < self.limit and self._may_take(tenant)

    def exceeds_share(self, tenant: str) -> bool:
        """Whether `tenant` holds at least two slots more than some tenant that is waiting."""
        held = self._held.get(tenant, 0)
        return any(self._held.get(other, 0) + 2 <= held for other in self._queues)

    def resize(self, limit: int) -> None:
        self.limit = limit
        self._hand_out()

    @asynccontextmanager
    async def hold(self, tenant: str) -> AsyncIterator[None]:
        await self.acquire(tenant)
        try:
            yield
        finally:
            self.release(tenant)

    async def acquire(self, tenant: str) -> None:
        if self.has_room(tenant):
            self._take(tenant)
            return
        waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        queue = self._queues.setdefault(tenant, OrderedDict())
        queue[waiter] = None
        try:
            await waiter
        except asyncio.CancelledError:
            if waiter.done() and not waiter.cancelled():
                self.release(tenant)  # The slot arrived together with the cancellation.
            elif waiter in queue:
                del queue[waiter]
                if not queue:
                    del self._queues[tenant]
            raise

    def _may_take(self, tenant: str) -> bool:
        return self._per_tenant is None or self._held.get(tenant, 0) < self._per_tenant

    def _take(self, tenant: str) -> None:
        self.in_use += 1
        self._held[tenant] = self._held.get(tenant, 0) + 1

    def release(self, tenant: str) -> None:
        self.in_use -= 1
        self._held[tenant] -= 1
        if not self._held[tenant]:
            del self._held[tenant]
        self._hand_out()

    def _hand_out(self) -> None:
        while self._queues and self.in_use < self.limit:
            # Few tenants hold a slot, however many wait, so the first search is short.
            tenant = next((name for name in self._queues if name not in self._held), None)
            if tenant is None:
                tenant = min(self._queues, key=self._held.__getitem__)
            if not self._may_take(tenant):
                return
            queue = self._queues.pop(tenant)
            waiter, _ = queue.popitem(last=False)
            if queue:
                self._queues[tenant] = queue  # The tenant now comes after its equals.
            if not waiter.done():
                self._take(tenant)
                waiter.set_result(None)
