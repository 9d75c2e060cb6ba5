"""Runs stages on threads, so that cheap queries never wait for costly ones.

This is a multilevel feedback queue. Python threads share one core, and each busy thread slows the
event loop down. Every job starts on the first level, where a few run freely. A job that uses up a
level's units moves to the next, and all jobs past the first level take turns to run. If its tenant
has no slot on the next level, the job is stopped, and restarted when there is one. That bounds the
threads and the half-built results however many queries wait, and is why stages must be pure.
"""

import asyncio
import contextvars
import math
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from discovery_controller.cel import DEFAULT_BUDGET, Budget
from discovery_controller.concurrency import limits
from discovery_controller.concurrency.fair_semaphore import FairSemaphore
from discovery_controller.concurrency.threads import DaemonThreads

T = TypeVar("T")

_UNITS_PER_TURN = 50_000
_UNITS_PER_PAUSE = 5_000


class _Stopped(BaseException):
    """Unwinds a job's thread. It is not an Exception, so that no stage swallows it."""


class _Steps:
    def __init__(self, checkpoint: Callable[[float], None]) -> None:
        self._checkpoint = checkpoint
        self._unreported = 0.0

    def add(self, units: float) -> None:
        self._unreported += units
        if self._unreported >= _UNITS_PER_PAUSE:
            units, self._unreported = self._unreported, 0
            self._checkpoint(units)


class Work:
    """A stage's link to the scheduler. It belongs to one thread and one query."""

    def __init__(self, budget: int, checkpoint: Callable[[float], None]) -> None:
        # Passing `self.step` to the budget would make a cycle that keeps the job's result alive.
        self._steps = _Steps(checkpoint)
        self.budget = Budget(budget, on_progress=self._steps.add)
        """For CEL evaluations, which report their own progress."""

    def step(self, units: float = 50) -> None:
        """Report work done; a unit is a quarter of a microsecond or so.

        Call it in every long loop: here a query yields to others, and ends if it is cancelled.
        """
        self._steps.add(units)


@dataclass(frozen=True, slots=True)
class _Level:
    most_units: float
    slots: FairSemaphore


class Scheduler:
    """One process's CPU for queries, shared fairly among tenants."""

    def __init__(self, *, budget: int = DEFAULT_BUDGET) -> None:
        self._budget = budget
        self._levels = (
            # The first bound is low because a new job waits until those ahead of it reach it.
            _Level(25_000, limits.NEW_QUERIES.semaphore()),
            _Level(500_000, limits.COSTLY_QUERIES.semaphore()),
            _Level(10_000_000, limits.COSTLY_QUERIES.semaphore()),
            _Level(math.inf, limits.COSTLY_QUERIES.semaphore()),
        )
        self._threads = DaemonThreads("query")
        self._turn = FairSemaphore(1)
        # One job of each tenant queues for the turn, so a tenant gains nothing from more jobs.
        self._in_line = FairSemaphore(sys.maxsize, per_tenant=1)

    @property
    def running(self) -> int:
        return sum(level.slots.in_use for level in self._levels)

    @property
    def waiting(self) -> int:
        return sum(level.slots.waiting for level in self._levels)

    async def run(self, tenant: str, function: Callable[[Work], T]) -> T:
        """Call the function on a thread, maybe more than once. Cancelling this stops it."""
        job: _Job[T] | None = None
        try:
            for level in self._levels:
                if job is not None and not level.slots.has_room(tenant):
                    job.stop()
                    job = None
                async with level.slots.hold(tenant):
                    # Create the job late, since thousands may be waiting and each takes 5 KB.
                    job = job or _Job(function, self._budget, self._threads)
                    await self._advance(job, tenant, level)
                if job.result.done():
                    return job.take_result()
            raise AssertionError("the last level has no bound")
        finally:
            if job is not None:
                job.stop()

    async def _advance(self, job: "_Job[T]", tenant: str, level: _Level) -> None:
        if level is self._levels[0]:
            await job.run_until(level.most_units)
            return
        while not job.result.done() and job.units < level.most_units:
            async with self._in_line.hold(tenant), self._turn.hold(tenant):
                await job.run_until(job.units + _UNITS_PER_TURN)


class _Job(Generic[T]):
    """A function on a thread of its own, which runs only as far as it is told to."""

    def __init__(self, function: Callable[[Work], T], budget: int, threads: DaemonThreads) -> None:
        self.units = 0.0
        self.result: Future[T] = Future()
        # The job's memory account is in the context.
        self._context = contextvars.copy_context()
        self._function = function
        self._budget = budget
        self._threads = threads
        self._loop = asyncio.get_running_loop()
        self._started = False
        self._stopped = False
        self._allowed = 0.0
        self._go_on = threading.Semaphore(0)
        self._halted = asyncio.Event()

    async def run_until(self, units: float) -> None:
        self._allowed = units
        self._halted.clear()
        if self._started:
            self._go_on.release()
        else:
            self._started = True
            self._threads.start(self._main)
        await self._halted.wait()

    def take_result(self) -> T:
        try:
            return self.result.result()
        finally:
            del self.result  # A failure's traceback leads back to this job.

    def stop(self) -> None:
        self._stopped = True
        self._go_on.release()

    def _main(self) -> None:
        try:
            work = Work(self._budget, self._checkpoint)
            self.result.set_result(self._context.run(self._function, work))
        except _Stopped:
            return
        except BaseException as error:
            self.result.set_exception(error)
        self._report_halt()

    def _checkpoint(self, units: float) -> None:
        self.units += units
        if self.units >= self._allowed and not self._stopped:
            self._report_halt()
            self._go_on.acquire()
        else:
            # Release the GIL, or the event loop waits 5 ms for it after each system call.
            time.sleep(0)
        if self._stopped:
            raise _Stopped

    def _report_halt(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._halted.set)
