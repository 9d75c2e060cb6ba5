"""Sizes the process's memory budget from its limit, and reports on it."""

import ctypes
import os
import platform
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from prometheus_client import CollectorRegistry, Gauge

from discovery_controller.concurrency.budget import MemoryBudget
from discovery_controller.formats.sizes import KIB, MIB, format_size
from discovery_controller.ocm.descriptor import packed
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
_M_MMAP_THRESHOLD = -3


def cgroup_limit(root: Path = Path("/sys/fs/cgroup")) -> int | None:
    for name in _CGROUP_FILES:
        with suppress(OSError, ValueError):
            if (limit := int((root / name).read_text())) < _NO_LIMIT:
                return limit
    return None


def govern_process(limit: int, metrics: CollectorRegistry) -> MemoryBudget:
    """The budget for a process that does nothing else, so that its resident size is a guide."""
    budget = budget_for(limit, metrics, _headroom_below(int(max(limit, SMALLEST_LIMIT) * _USABLE)))
    budget.add_cache(packed.recent, packed.RECENT_BYTES)
    return budget


def _headroom_below(ceiling: int) -> Callable[[], int]:
    if platform.libc_ver()[0] != "glibc":
        return lambda: sys.maxsize
    # By default glibc raises this threshold up to 32 MiB, and then keeps freed blocks below it.
    ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 128 * KIB)
    resident = resident_size_reader()
    return lambda: ceiling - resident()


def resident_size_reader() -> Callable[[], int]:
    # The file stays open, since after each system call the event loop has to wait for the GIL.
    statm, page = os.open("/proc/self/statm", os.O_RDONLY), os.sysconf("SC_PAGE_SIZE")
    return lambda: int(os.pread(statm, 128, 0).split()[1]) * page


def budget_for(
    limit: int = DEFAULT_LIMIT,
    metrics: CollectorRegistry | None = None,
    headroom: Callable[[], int] = lambda: sys.maxsize,
) -> MemoryBudget:
    capacity = int(max(limit, SMALLEST_LIMIT) * _USABLE) - _FIXED

    def refusal(needed: int) -> ReconcileError:
        return ReconcileError(
            EXCEEDED,
            f"this needs over {needed // MIB} MiB, and the controller's --memory-limit of "
            f"{format_size(limit)} leaves {capacity // MIB} MiB for work",
        )

    budget = MemoryBudget(capacity, refusal, headroom)
    for name, meaning, value in (
        ("capacity_bytes", "Memory that jobs and caches may use.", lambda: budget.capacity),
        ("used_bytes", "Memory that jobs use, or keep for a retry.", lambda: budget.used),
        ("cached_bytes", "Memory of the caches, which give way to jobs.", lambda: budget.cached),
        ("jobs_waiting", "Jobs that wait for memory.", lambda: budget.waiting),
    ):
        Gauge(f"discovery_controller_memory_{name}", meaning, registry=metrics).set_function(value)
    return budget
