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
class _Call:
    task: asyncio.Task[Any]
    waiters: dict[asyncio.Future[None], None] = field(default_factory=dict)
    deadline: asyncio.TimerHandle | None = None


class SingleFlight:
    def __init__(self, *, grace_seconds: float = 5.0) -> None:
        self._grace_seconds = grace_seconds
        self._calls: dict[Hashable, _Call] = {}
        self._tasks: set[asyncio.Task[Any]] = set()

    def __contains__(self, key: Hashable) -> bool:
        return key in self._calls

    async def share(self, key: Hashable, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The outcome of the task that runs under `key`; `start` makes it if there is none."""
        loop = asyncio.get_running_loop()
        call = self._calls.get(key)
        if call is None:
            call = self._calls[key] = _Call(loop.create_task(start()))
            self._tasks.add(call.task)
            call.task.add_done_callback(partial(self._finish, key, call))
        elif call.deadline is not None:
            call.deadline.cancel()
            call.deadline = None

        waiter: asyncio.Future[None] = loop.create_future()
        call.waiters[waiter] = None
        try:
            await waiter
        finally:
            del call.waiters[waiter]
            if not call.waiters and not call.task.done():
                call.deadline = loop.call_later(self._grace_seconds, self._abandon, key, call)
        result: T = call.task.result()
        return result

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def _abandon(self, key: Hashable, call: _Call) -> None:
        # The key is removed first, so that nobody joins a task that is being cancelled.
        self._forget(key, call)
        call.task.cancel()

    def _finish(self, key: Hashable, call: _Call, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        self._forget(key, call)
        if call.deadline is not None:
            call.deadline.cancel()
        if not task.cancelled():
            task.exception()  # A failure that nobody waits for any more is not worth a log line.
        for waiter in call.waiters:
            if not waiter.done():
                waiter.set_result(None)

    def _forget(self, key: Hashable, call: _Call) -> None:
        if self._calls.get(key) is call:
            del self._calls[key]
