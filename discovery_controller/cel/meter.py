"""The cost meter: what bounds the time and memory of an evaluation.

A unit is about one of cel-go's. Work that cel-go leaves uncounted (copying lists, walking deep
values) costs a small fraction of a unit for each element, and anything that allocates is charged
first. Units are the same on every machine. Only work that cannot be priced beforehand, which is
that of regular expressions, is bounded by processor time.

Making a large value is charged for the time that it takes. The value's memory also counts toward
the limit, but only while the value is in use.
"""

import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from discovery_controller.cel.errors import CancelledError, CostError, TimeLimitError
from discovery_controller.cel.holdings import Holdings
from discovery_controller.cel.values import Value

T = TypeVar("T")

COST_LIMIT = 1_000_000
DEFAULT_BUDGET = 100 * COST_LIMIT
SECONDS_LIMIT = 1.0

# Units for one element that is copied, visited by Python code, or compared as raw memory.
COPY = 1 / 8
VISIT = 1 / 4
COMPARED_CHARACTER = 1 / 512
# The cost of raising and catching an error that `||`, `&&` or a macro ignores.
ABSORBED_ERROR = 3.0
# A result that cost more than this is cached for the value that it was computed from.
WORTH_A_NOTE = 32.0

# In bytes: one list element, the memory that counts as one unit, and the smallest tracked value.
ELEMENT_SIZE = 8
_UNIT_SIZE = 64
_LARGE_SIZE = 512
_COPIED_BYTE = 1 / 512
_TRACKING = 2.0
# Most evaluations track no value. They share this empty table, which is never written to.
_NO_HOLDINGS = Holdings()

# The limits and the cancel flag are checked each time this many units have been spent.
_SLICE = 2_000.0
_PAUSE_EVERY = 5_000.0
# One call counts for at most this long, so that a garbage collection during it cannot fail it.
_MAX_CALL_SECONDS = 0.5
# Timed work is reported as progress at this rate, so that it takes turns with other work.
_UNITS_PER_SECOND = 4_000_000


def text_cost(text: str | bytes, length: int | None = None) -> float:
    """The price of producing `text`, or `length` characters as wide as its own."""
    narrow = type(text) is bytes or text.isascii()
    return (len(text) if length is None else length) / (32 if narrow else 8)


def text_size(length: int, narrow: bool) -> int:
    """The most bytes that a string takes. One wide character widens all the others."""
    return length if narrow else 4 * length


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


class Tally:
    """Batches the cost of compiling, because reporting each small step would double the work."""

    __slots__ = ("_budget", "_units")

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._units = 0

    def add(self, units: int) -> None:
        self._units += units
        if self._units > _SLICE:
            self.report()

    def report(self) -> None:
        units, self._units = self._units, 0
        self._budget.spend(units)


def _out_of_time(whose: str, seconds: float) -> TimeLimitError:
    return TimeLimitError(
        f"cost limit exceeded: the regular expressions of {whose} may compute for {seconds:g} s"
    )


class Meter:
    """All the state of one evaluation, which is why programs can be shared between threads.

    Hot code subtracts from `fuel` itself, and calls `refill` when that has turned negative.
    """

    __slots__ = ("_budget", "_granted", "_seconds", "_used", "context", "fuel", "holdings", "slots")

    def __init__(self, slots: list[Value], budget: Budget | None, context: object) -> None:
        self.slots = slots
        self.context = context
        self.holdings = _NO_HOLDINGS
        self.fuel = self._granted = _SLICE
        self._budget = budget
        self._used = self._seconds = 0.0

    @property
    def spent(self) -> float:
        return self._used + self._granted - self.fuel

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
        if self._used + self.holdings.units > COST_LIMIT:
            self._make_room(0)

    def allocate(self, size: int, make: Callable[..., T], *arguments: object) -> T:
        """Call `make`, which does little but fill `size` bytes, if there is room for them."""
        units = size / _UNIT_SIZE
        if size < _LARGE_SIZE:
            self.charge(units)
            return make(*arguments)
        self.charge(_TRACKING + size * _COPIED_BYTE)
        holdings = self._make_room(units)
        value = make(*arguments)
        holdings.hold(value, units)
        return value

    def notes_on(self, value: Value) -> dict[object, Any]:
        """A cache for results computed from this list or map. It lives as long as the value."""
        held = self.holdings.get(id(value))
        if held is None:
            self.charge(_TRACKING)
            held = self._make_room(0).hold(value, 0)
        return held.notes

    def once(self, compute: Callable[["Meter", Value], T], value: Value) -> T:
        """Call `compute(meter, value)`, and cache the result for that value if it was expensive."""
        held = self.holdings.get(id(value))
        if held is not None and compute in held.notes:
            noted: T = held.notes[compute]
            return noted
        before = self.spent
        result = compute(self, value)
        if self.spent - before > WORTH_A_NOTE:
            self.notes_on(value)[compute] = result
        return result

    def _make_room(self, units: float) -> Holdings:
        if self.holdings is _NO_HOLDINGS:
            self.holdings = Holdings()
        holdings = self.holdings
        if holdings.units > min(holdings.sweep_at, COST_LIMIT - self.spent - units):
            self.fuel -= len(holdings) * VISIT
            holdings.sweep()
            if self.spent + holdings.units + units > COST_LIMIT:
                raise CostError(f"cost limit exceeded: one evaluation may use {COST_LIMIT:,} units")
        return holdings

    def timed(self, function: Callable[..., T], argument: object) -> T:
        """Call the function and charge the processor time that this thread spends in it."""
        started = time.thread_time()
        result = function(argument)
        seconds = min(time.thread_time() - started, _MAX_CALL_SECONDS)
        self._seconds += seconds
        if self._budget is not None:
            self._budget.spend_time(seconds)
        if self._seconds > SECONDS_LIMIT:
            raise _out_of_time("one evaluation", SECONDS_LIMIT)
        return result
