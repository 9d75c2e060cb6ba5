"""The cost meter: what bounds the time and memory of an evaluation.

A unit is about one of cel-go's. Work that cel-go leaves uncounted (copying lists, walking deep
values) costs a small fraction of a unit for each element, and anything that allocates is charged
first. Units are the same on every machine. Only work that cannot be priced beforehand, which is
that of regular expressions, is bounded by processor time.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from discovery_controller.cel.errors import CancelledError, CostError, TimeLimitError
from discovery_controller.cel.values import Value

T = TypeVar("T")

COST_LIMIT = 1_000_000
DEFAULT_BUDGET = 100 * COST_LIMIT
SECONDS_LIMIT = 1.0

# Units for one element that is copied, visited by Python code, or compared as raw memory.
COPY = 1 / 8
VISIT = 1 / 4
COMPARED_CHARACTER = 1 / 512
# An error that is raised, unwinds and is absorbed.
ABSORBED_ERROR = 3.0

# The limits and the cancel flag are looked at once in this many units.
_SLICE = 2_000.0
_PAUSE_EVERY = 5_000.0
# A full garbage collection is billed to whichever thread sets it off, and must not fail that one.
_MAX_CALL_SECONDS = 0.5
# Timed work is reported as progress at this rate, so that it takes turns with other work.
_UNITS_PER_SECOND = 4_000_000


def text_cost(text: str | bytes, length: int | None = None) -> float:
    """The price of producing `text`, or `length` characters as wide as its own."""
    narrow = type(text) is bytes or text.isascii()
    return (len(text) if length is None else length) / (32 if narrow else 8)


class Budget:
    """A total that many evaluations draw on, and the way to stop them from another thread.

    `on_progress` is called on the evaluating thread every few thousand units, with the units
    since its last call. It may block, or raise to end the evaluation.
    """

    def __init__(
        self, total: int = DEFAULT_BUDGET, *, on_progress: Callable[[int], None] | None = None
    ) -> None:
        self.total = total
        self._on_progress = on_progress
        self._spent = self._seconds = 0.0
        self._last_pause = 0.0
        self._cancelled = False
        self._lock = threading.Lock()

    @property
    def spent(self) -> int:
        return round(self._spent)

    def cancel(self) -> None:
        self._cancelled = True

    def spend(self, units: float) -> None:
        """Record work, and raise if it has to stop."""
        with self._lock:
            self._spent = spent = self._spent + units
        if self._cancelled:
            raise CancelledError("evaluation cancelled")
        if spent > self.total:
            raise CostError(
                f"cost limit exceeded: all evaluations of one query may use {self.total:,} units "
                "together; narrow the selectors or simplify the expressions"
            )
        if (progress := spent - self._last_pause) > _PAUSE_EVERY:
            self._last_pause = spent
            if self._on_progress is not None:
                self._on_progress(round(progress))
            # Offer the interpreter lock. The event loop gives it up at every system call, and
            # would otherwise wait a whole switch interval (5 ms) to get it back each time.
            time.sleep(0)

    def spend_time(self, seconds: float) -> None:
        with self._lock:
            self._seconds += seconds
            self._last_pause -= seconds * _UNITS_PER_SECOND
        allowed = SECONDS_LIMIT * max(1, self.total / COST_LIMIT)
        if self._seconds > allowed:
            raise _out_of_time("one query", allowed)
        self.spend(0)


def _out_of_time(whose: str, seconds: float) -> TimeLimitError:
    return TimeLimitError(
        f"cost limit exceeded: the regular expressions of {whose} may compute for {seconds:g} s"
    )


class Meter:
    """All the state of one evaluation, which is why programs can be shared between threads.

    Hot code subtracts from `fuel` itself, and calls `refill` when that has turned negative.
    """

    __slots__ = ("_budget", "_granted", "_seconds", "_used", "context", "fuel", "searches", "slots")

    def __init__(self, slots: list[Value], budget: Budget | None, context: object) -> None:
        self.slots = slots
        self.context = context
        self.searches: dict[int, Any] | None = None
        """What `in` knows of the long lists that it has searched."""
        self.fuel = self._granted = _SLICE
        self._budget = budget
        self._used = self._seconds = 0.0

    def charge(self, units: float) -> None:
        self.fuel -= units
        if self.fuel < 0:
            self.refill()

    def refill(self) -> None:
        """Account for the work since the last call, and raise if the evaluation has to stop."""
        units = self._granted - self.fuel
        self.fuel = self._granted = _SLICE
        self._used += units
        if self._budget is not None:
            # Work beyond the limit was refused before it was done.
            self._budget.spend(units if units < COST_LIMIT else COST_LIMIT)
        if self._used > COST_LIMIT:
            raise CostError(f"cost limit exceeded: one evaluation may use {COST_LIMIT:,} units")

    def timed(self, function: Callable[..., T], argument: object) -> T:
        """Call the function, on this thread's processor clock: time spent waiting is not on it."""
        started = time.thread_time()
        result = function(argument)
        seconds = min(time.thread_time() - started, _MAX_CALL_SECONDS)
        self._seconds += seconds
        if self._budget is not None:
            self._budget.spend_time(seconds)
        if self._seconds > SECONDS_LIMIT:
            raise _out_of_time("one evaluation", SECONDS_LIMIT)
        return result
