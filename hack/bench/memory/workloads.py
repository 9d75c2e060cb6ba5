"""The process's memory under legal inputs. A peak needs no median, so each load runs once."""

import statistics
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from e2e.harness import cluster as shipped
from hack.bench.harness import Bench, Row, Workload, at_most
from hack.bench.memory.loads import LOADS, mix
from hack.bench.memory.rig import Load, Rig, running
from hack.bench.usage import peak_resident_mib

_LIMIT_MIB = 1024


@contextmanager
def _rig() -> Iterator[Rig]:
    with shipped.new_control_plane() as plane:
        shipped.install(plane)
        with running(plane, 1, plane.directory / "controller.log", "--memory-limit=1Gi") as rig:
            yield rig


def _peak(rig: Rig) -> Row:
    peak = peak_resident_mib(rig.replica.process.pid)
    return Row("peak resident", peak, "MiB", at_most(_LIMIT_MIB))


def _alone(load: Load, _: Bench) -> Iterator[Row]:
    with _rig() as rig:
        run = load(rig)
        started = time.monotonic()
        run()
        yield _peak(rig)
        yield Row("time", time.monotonic() - started, "s")


def _together(_: Bench) -> Iterator[Row]:
    with _rig() as rig:
        waits = mix(rig)
        yield _peak(rig)
        yield Row("a small neighbour's slowest Discovery", max(waits), "s", at_most(2))
        yield Row("its median", statistics.median(waits), "s")


WORKLOADS = [
    *(Workload(name, title, partial(_alone, load)) for name, (title, load) in LOADS.items()),
    Workload("mix", "All seven at once", _together),
]
