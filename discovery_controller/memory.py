"""Sizes the process's memory budget from its limit, and reports on it."""

from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from discovery_controller.concurrency.budget import MemoryBudget
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.runtime.errors import ReconcileError

EXCEEDED = "MemoryLimitExceeded"
DEFAULT_LIMIT = 1024 * MIB
SMALLEST_LIMIT = 192 * MIB

# What the budget does not count: the program, the watch caches and the small fixed caches, and
# then a quarter for parsers at work and for memory that the allocator has not given back.
_FIXED = 96 * MIB
_USABLE = 0.75
_CGROUP_FILES = ("memory.max", "memory/memory.limit_in_bytes")
# Version 1 of cgroups says "no limit" with a number near 2**63.
_NO_LIMIT = 2**60


def cgroup_limit(root: Path = Path("/sys/fs/cgroup")) -> int | None:
    for name in _CGROUP_FILES:
        with suppress(OSError, ValueError):
            if (limit := int((root / name).read_text())) < _NO_LIMIT:
                return limit
    return None


def budget_for(
    limit: int = DEFAULT_LIMIT, metrics: CollectorRegistry | None = None
) -> MemoryBudget:
    capacity = int(max(limit, SMALLEST_LIMIT) * _USABLE) - _FIXED

    def refusal(needed: int) -> ReconcileError:
        return ReconcileError(
            EXCEEDED,
            f"this needs over {needed // MIB} MiB, and the controller's --memory-limit of "
            f"{format_size(limit)} leaves {capacity // MIB} MiB for work",
        )

    budget = MemoryBudget(capacity, refusal)
    for name, meaning, value in (
        ("capacity_bytes", "Memory that jobs and caches may use.", lambda: budget.capacity),
        ("used_bytes", "Memory that jobs use, or keep for a retry.", lambda: budget.used),
        ("cached_bytes", "Memory of the caches, which give way to jobs.", lambda: budget.cached),
        ("jobs_waiting", "Jobs that wait for memory.", lambda: budget.waiting),
    ):
        Gauge(f"discovery_controller_memory_{name}", meaning, registry=metrics).set_function(value)
    return budget
