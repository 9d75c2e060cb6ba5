"""Runs stages on threads, so that cheap queries never wait for costly ones.

Python threads share one core, and each busy thread slows the event loop down. So work starts as
light, where a few jobs run freely. One that outgrows its class moves to the next, and all jobs
past the first class take turns on a single thread's worth of CPU. If its tenant has no room in
the next class, the job is dropped, and starts again when there is. That keeps threads and
half-built results bounded however many queries wait, and is why stages must be pure.
"""

import asyncio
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
        # Not `self.step`: that cycle would keep the job's result until a garbage collection.
        self._steps = _Steps(checkpoint)
        self.budget = Budget(budget, on_progress=self._steps.add)
        """For CEL evaluations, which report their own progress."""

    def step(self, units: float = 50) -> None:
        """Report work done; a unit is a quarter of a microsecond or so.

        Call it in every long loop: here a query yields to others, and ends if it is cancelled.
        """
        self._steps.add(units)


@dataclass(frozen=True, slots=True)
class _Class:
    most_units: float
    slots: FairSemaphore


class Scheduler:
    """One process's CPU for queries, shared fairly among tenants."""

    def __init__(self, *, budget: int = DEFAULT_BUDGET) -> None:
        self._budget = budget
        self._classes = (
            # The first bound is low because every newcomer waits while those before it reach it.
            _Class(25_000, FairSemaphore(3, per_tenant=2)),
            _Class(500_000, FairSemaphore(16, per_tenant=2)),
            _Class(10_000_000, FairSemaphore(16, per_tenant=2)),
            _Class(math.inf, FairSemaphore(16, per_tenant=2)),
        )
        self._threads = DaemonThreads("query")
        self._turn = FairSemaphore(1)
        # Only one job of a tenant stands in line for the turn, so more jobs buy no larger share.
        self._in_line = FairSemaphore(sys.maxsize, per_tenant=1)

    @property
    def running(self) -> int:
        return sum(size.slots.in_use for size in self._classes)

    @property
    def waiting(self) -> int:
        return sum(size.slots.waiting for size in self._classes)

    async def run(self, tenant: str, function: Callable[[Work], T]) -> T:
        """Call the function on a thread, maybe more than once. Cancelling this stops it."""
        job: _Job[T] | None = None
        try:
            for size in self._classes:
                if job is not None and not size.slots.has_room(tenant):
                    job.stop()
                    job = None
                async with size.slots.hold(tenant):
                    # Made only now: thousands may be waiting, and a job's locks take 5 KB.
                    job = job or _Job(function, self._budget, self._threads)
                    await self._advance(job, tenant, size)
                if job.result.done():
                    return job.take_result()
            raise AssertionError("the last class has no bound")
        finally:
            if job is not None:
                job.stop()

    async def _advance(self, job: "_Job[T]", tenant: str, size: _Class) -> None:
        if size is self._classes[0]:
            await job.run_until(size.most_units)
            return
        while not job.result.done() and job.units < size.most_units:
            async with self._in_line.hold(tenant), self._turn.hold(tenant):
                await job.run_until(job.units + _UNITS_PER_TURN)


class _Job(Generic[T]):
    """A function on a thread of its own, which runs only as far as it is told to."""

    def __init__(self, function: Callable[[Work], T], budget: int, threads: DaemonThreads) -> None:
        self.units = 0.0
        self.result: Future[T] = Future()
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
            self.result.set_result(self._function(Work(self._budget, self._checkpoint)))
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
            # Unasked, the interpreter keeps the loop waiting for 5 ms after each system call.
            time.sleep(0)
        if self._stopped:
            raise _Stopped

    def _report_halt(self) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            self._loop.call_soon_threadsafe(self._halted.set)
