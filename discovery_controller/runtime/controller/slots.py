"""Worker slots: the bound on reconciles that work at once, not counting those that wait."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class Slots:
    def __init__(self, size: int) -> None:
        self._free = asyncio.Semaphore(size)
        self.in_use = 0

    async def take(self) -> "Slot":
        slot = Slot(self)
        await slot.acquire()
        return slot


class Slot:
    """One reconcile's claim. Giving it up twice is harmless."""

    def __init__(self, slots: Slots) -> None:
        self._slots = slots
        self._held = False
        self._waits = 0
        self._ended = False

    async def acquire(self) -> None:
        await self._slots._free.acquire()
        if self._held or self._ended:
            # Another task of the same reconcile got there first, or this one has outlived it.
            self._slots._free.release()
        else:
            self._held = True
            self._slots.in_use += 1

    def release(self) -> None:
        if self._held:
            self._held = False
            self._slots.in_use -= 1
            self._slots._free.release()

    def end(self) -> None:
        self._ended = True
        self.release()

    @asynccontextmanager
    async def given_up(self) -> AsyncIterator[None]:
        self._waits += 1
        self.release()
        try:
            yield
        finally:
            self._waits -= 1
            task = asyncio.current_task()
            if not self._waits and not (task is not None and task.cancelling()):
                await self.acquire()
