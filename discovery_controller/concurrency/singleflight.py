"""Merges concurrent requests for one thing into one task.

The task belongs to no waiter, so cancelling a waiter never cancels it for the others. When the
last waiter has left, it runs on for a short while: a walk that failed elsewhere is about to be
retried and will want the result. After that it is cancelled, so a hung server keeps nothing alive.
"""

import asyncio
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

T = TypeVar("T")


@dataclass(slots=True)
class _Flight:
    task: asyncio.Task[Any]
    waiters: dict[asyncio.Future[None], None] = field(default_factory=dict)
    deadline: asyncio.TimerHandle | None = None


class Flights:
    def __init__(self, *, grace_seconds: float = 5.0) -> None:
        self._grace_seconds = grace_seconds
        self._flights: dict[Hashable, _Flight] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._flights

    async def share(self, key: Hashable, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The outcome of the task that runs under `key`; `start` makes it if there is none."""
        loop = asyncio.get_running_loop()
        flight = self._flights.get(key)
        if flight is None:
            flight = self._flights[key] = _Flight(loop.create_task(start()))
            self._tasks.add(flight.task)
            flight.task.add_done_callback(partial(self._landed, key, flight))
        elif flight.deadline is not None:
            flight.deadline.cancel()
            flight.deadline = None

        waiter: asyncio.Future[None] = loop.create_future()
        flight.waiters[waiter] = None
        try:
            await waiter
        finally:
            del flight.waiters[waiter]
            if not flight.waiters and not flight.task.done():
                flight.deadline = loop.call_later(self._grace_seconds, self._abandon, key, flight)
        result: T = flight.task.result()
        return result

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _abandon(self, key: Hashable, flight: _Flight) -> None:
        # Unlisted first, so that nobody joins a task that is being cancelled.
        self._unlist(key, flight)
        flight.task.cancel()

    def _landed(self, key: Hashable, flight: _Flight, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._unlist(key, flight)
        if flight.deadline is not None:
            flight.deadline.cancel()
        if not task.cancelled():
            task.exception()  # A failure that nobody waits for any more is not worth a log line.
        for waiter in flight.waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _unlist(self, key: Hashable, flight: _Flight) -> None:
        if self._flights.get(key) is flight:
            del self._flights[key]
