"""What `ctx.waiting()` does: it frees the worker slot, and lets a change cancel the wait."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from discovery_controller.concurrency.fair_semaphore import FairSemaphore

# No namespace has this name. A reconcile starts under it, as its key is chosen only afterwards.
_STARTING = "/"


class Slots:
    """Limits how many reconciles work at once. Those that wait are not counted."""

    def __init__(self, size: int) -> None:
        self.turns = FairSemaphore(size)
        # When thousands of reconciles wait, saying so must not crowd out their results.
        self.reporting = asyncio.Semaphore(2)

    async def take(self) -> "Slot":
        slot = Slot(self)
        await slot.acquire(_STARTING)
        return slot


class Slot:
    """The slot of one reconcile. Releasing it twice is harmless."""

    def __init__(self, slots: Slots) -> None:
        self.reporting = slots.reporting
        self._turns = slots.turns
        self._held_as: str | None = None
        self._waits = 0
        self._ended = False

    async def acquire(self, tenant: str) -> None:
        await self._turns.acquire(tenant)
        if self._held_as is not None or self._ended:
            # Another task of this reconcile holds the slot already, or the reconcile is over.
            self._turns.release(tenant)
        else:
            self._held_as = tenant

    def release(self) -> None:
        tenant, self._held_as = self._held_as, None
        if tenant is not None:
            self._turns.release(tenant)

    def end(self) -> None:
        self._ended = True
        self.release()

    @asynccontextmanager
    async def given_up(self, namespace: str) -> AsyncIterator[None]:
        self._waits += 1
        self.release()
        try:
            yield
        finally:
            self._waits -= 1
            task = asyncio.current_task()
            if not self._waits and not (task is not None and task.cancelling()):
                await self.acquire(namespace)


class Superseded(Exception):
    """Leaves a reconcile whose wait was cancelled by a change. The runtime catches it."""


class Cancellation:
    """Cancels the cancellable waits of one reconcile: those in progress, and any later one."""

    def __init__(self) -> None:
        self.interrupted = False
        self._cancelled = False
        self._scopes: list[asyncio.Timeout] = []

    def cancel(self) -> None:
        if not self._cancelled:
            self._cancelled = True
            for scope in self._scopes:
                scope.reschedule(0)

    @asynccontextmanager
    async def scope(self) -> AsyncIterator[None]:
        if self._cancelled:
            self.interrupted = True
            raise Superseded
        try:
            async with asyncio.timeout(None) as scope:
                self._scopes.append(scope)
                yield
        except TimeoutError:
            if scope.expired():
                self.interrupted = True
                raise Superseded from None
            raise
        finally:
            self._scopes.remove(scope)
