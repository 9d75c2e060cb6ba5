"""What a workload is, and how its contenders are measured.

A suite is a module with a `WORKLOADS` list, named in `run.py`. A workload yields one `Row` for each
figure, and raises `BenchError` if a contender did not do the work.
"""

import statistics
import sys
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass
from typing import Any, TypeVar, cast

MINIMUM_RUNS = 3

T = TypeVar("T")
Sample = Mapping[str, float]
"""The figures of one run of one contender, by name."""


class BenchError(Exception):
    """A measurement could not be taken, or would mean nothing."""


@dataclass(frozen=True)
class Target:
    bound: float
    is_ceiling: bool

    def met_by(self, value: float) -> bool:
        return value <= self.bound if self.is_ceiling else value >= self.bound


def at_most(bound: float) -> Target:
    return Target(bound, is_ceiling=True)


def at_least(bound: float) -> Target:
    return Target(bound, is_ceiling=False)


@dataclass(frozen=True)
class Row:
    """One figure. With a `peer`, the target is for the ratio; without, for our figure itself."""

    figure: str
    ours: float
    unit: str = ""
    target: Target | None = None
    peer: str = ""
    theirs: float | None = None
    speedup: bool = False
    """The ratio is theirs to ours ("10x faster") instead of ours to theirs."""

    @property
    def ratio(self) -> float | None:
        if self.theirs is None:
            return None
        return self.theirs / self.ours if self.speedup else self.ours / self.theirs

    @property
    def missed(self) -> bool:
        judged = self.ours if self.ratio is None else self.ratio
        return self.target is not None and not self.target.met_by(judged)


class Bench:
    """What the workloads of one suite have in common."""

    def __init__(self, runs: int, stack: ExitStack) -> None:
        self.runs = runs
        self._stack = stack
        self._shared: dict[object, Any] = {}

    def shared(self, start: "Callable[[Bench], AbstractContextManager[T]]") -> T:
        """Enters `start(self)` on first use, and keeps it until the suite ends."""
        if start not in self._shared:
            self._shared[start] = self._stack.enter_context(start(self))
        return cast(T, self._shared[start])

    def alternate(
        self,
        contenders: Mapping[str, Callable[[], Sample]],
        *,
        counts: Collection[str] = (),
        times: int = 1,
    ) -> dict[str, Sample]:
        """Runs the contenders in turn, `times` x `runs` times, and returns each figure's median.

        Each round starts with another contender, so none always follows the same one. `counts`
        are figures that owe nothing to noise: of those it returns the highest.
        """
        names = list(contenders)
        samples: dict[str, list[Sample]] = {name: [] for name in names}
        for number in range(times * self.runs):
            first = number % len(names)
            for name in names[first:] + names[:first]:
                samples[name].append(sample := contenders[name]())
                figures = ", ".join(f"{figure} {value:.4g}" for figure, value in sample.items())
                say(f"  {name}, run {number + 1}: {figures}")
        return {name: _summary(taken, counts) for name, taken in samples.items()}


@dataclass(frozen=True)
class Workload:
    name: str
    """What selects it on the command line."""
    title: str
    measure: Callable[[Bench], Iterable[Row]]


def say(text: str) -> None:
    """Progress goes to standard error, which leaves standard output to the table."""
    print(time.strftime("%H:%M:%S"), text, file=sys.stderr, flush=True)


def counted(what: str, count: int, *, least: int) -> int:
    """`count`, unless it is less than the work needs: a broken counter would meet any ceiling."""
    if count < least:
        raise BenchError(f"counted {count} {what}, but the work takes at least {least}")
    return count


def _summary(samples: list[Sample], counts: Collection[str]) -> Sample:
    figures = {name: [sample[name] for sample in samples] for name in samples[0]}
    return {
        name: max(values) if name in counts else statistics.median(values)
        for name, values in figures.items()
    }
