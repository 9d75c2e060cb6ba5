"""Runs blocking work on daemon threads, never on the event loop's default executor.

The default executor has few threads, and reloading credentials and resolving the API server's name
need them. A `ThreadPoolExecutor` of our own would not do either: it joins its threads at exit, so
a call that never returns would keep the process from ending.
"""

import asyncio
import contextvars
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, TypeVar, TypeVarTuple

from discovery_controller.concurrency.fair_semaphore import FairSemaphore

T = TypeVar("T")
Args = TypeVarTuple("Args")

_IDLE_SECONDS = 2.0

InThread = Callable[[Callable[[], Any]], Awaitable[Any]]
"""Runs blocking work off the event loop, as `asyncio.to_thread` does."""

_Inbox = SimpleQueue[Callable[[], None]]


class DaemonThreads:
    """A pool with a thread for every running call. The caller must bound the number of calls.

    Idle threads are used again, because starting one blocks the event loop until it runs.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._idle: list[_Inbox] = []
        self._lock = threading.Lock()

    def start(self, function: Callable[[], None]) -> None:
        with self._lock:
            # Take the thread that was used last, so that the others time out after a burst.
            inbox = self._idle.pop() if self._idle else None
        if inbox is None:
            inbox = SimpleQueue()
            threading.Thread(target=self._serve, args=[inbox], name=self._name, daemon=True).start()
        inbox.put(function)

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                function = inbox.get(timeout=_IDLE_SECONDS)
            except Empty:
                with self._lock:
                    # A thread that is not listed as idle is about to be given a function.
                    if inbox in self._idle:
                        self._idle.remove(inbox)
                        return
                continue
            threading.current_thread().name = self._name
            function()
            del function  # An idle thread must not keep the last call's data alive.
            threading.current_thread().name = f"{self._name}-idle"
            with self._lock:
                self._idle.append(inbox)


class ThreadRunner:
    """Runs up to `limit` calls at once, shared fairly among tenants. It serves one event loop."""

    def __init__(self, name: str, limit: int, *, per_tenant: int | None = None) -> None:
        self._threads = DaemonThreads(name)
        self._slots = FairSemaphore(limit, per_tenant=per_tenant)

    async def run(self, tenant: str, function: Callable[[*Args], T], *args: *Args) -> T:
        """Wait for a slot, and call the function on a thread.

        A thread cannot be interrupted. If the caller is cancelled it returns at once, but the
        tenant's slot stays taken until the function has ended.
        """
        loop = asyncio.get_running_loop()

        def release(_: Future[T]) -> None:
            with suppress(RuntimeError):  # The loop has closed.
                loop.call_soon_threadsafe(self._slots.release, tenant)

        await self._slots.acquire(tenant)
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()  # From here on, only the thread can finish it.
        future.add_done_callback(release)
        call = partial(contextvars.copy_context().run, function, *args)
        try:
            self._threads.start(partial(_complete, future, call))
        except RuntimeError as error:  # The system has no thread to spare.
            future.set_exception(error)
        try:
            return await asyncio.wrap_future(future)
        finally:
            del future  # A failure's traceback holds this frame, which would make a cycle.


def _complete(future: Future[T], call: Callable[[], T]) -> None:
    try:
        future.set_result(call())
    except BaseException as error:
        future.set_exception(error)
        del future  # The traceback holds this frame too.
