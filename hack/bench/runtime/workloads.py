"""The runtime against other ways to write a controller.

Both workloads come from the same runs: a process first converges, and then gets the edits.
"""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from discovery_controller.testing import ControlPlane
from hack.bench.harness import Bench, Row, Sample, Target, Workload, at_most
from hack.bench.peers import (
    CACHED_BYTECODE,
    ROOT,
    cache_bytecode,
    conda_python,
    go_program,
    python_environment,
)
from hack.bench.runtime.admission import admission
from hack.bench.runtime.installation import kube_prometheus
from hack.bench.runtime.trial import Command, Trials
from hack.bench.runtime.widgets import COUNT

CONTENDERS = Path(__file__).parent / "contenders"
WORKERS = "16"

OURS, GO, BARE = "ours", "controller-runtime", "bare aiohttp"
HANDLERS, EVENTS = "kopf handlers", "kopf `on.event`"
CLOUDCOIL = "cloudcoil"
_RESTARTED, _OURS_BESIDE_CLOUDCOIL = "ours, restarted", "ours on its Python"
_CLOUDCOILS_PYTHON = "3.14"

Medians = dict[str, Sample]


def commands() -> dict[str, Command]:
    kopf = python_environment("kopf", CONTENDERS / "kopf-requirements.txt")
    go = go_program("controller-runtime", CONTENDERS / "controller_runtime")
    newer = conda_python(_CLOUDCOILS_PYTHON)
    cloudcoil = python_environment(CLOUDCOIL, CONTENDERS / "cloudcoil-requirements.txt", newer)
    beside = python_environment("ours", ROOT / "requirements.txt", newer)
    site_packages = beside.parents[1] / f"lib/python{_CLOUDCOILS_PYTHON}/site-packages"
    (site_packages / "ours.pth").write_text(str(ROOT))
    scripts: dict[str, Command] = {
        CLOUDCOIL: [cloudcoil, CONTENDERS / "cloudcoil_operator.py", WORKERS],
        _OURS_BESIDE_CLOUDCOIL: [beside, CONTENDERS / "ours.py", WORKERS],
        OURS: [sys.executable, CONTENDERS / "ours.py", WORKERS],
        BARE: [sys.executable, CONTENDERS / "bare_loop.py", WORKERS],
        HANDLERS: [kopf, CONTENDERS / "kopf_operator.py", "handlers"],
        EVENTS: [kopf, CONTENDERS / "kopf_operator.py", "events"],
    }
    for python, script, _ in scripts.values():
        cache_bytecode(python, script)
    return {**scripts, GO: [go, f"--workers={WORKERS}"]}


@contextmanager
def _medians(bench: Bench) -> Iterator[Medians]:
    contenders = commands()
    with ControlPlane() as plane:
        trials = Trials(plane)
        medians = bench.alternate(
            {name: partial(trials.converge_then_edit, line) for name, line in contenders.items()},
            counts=["writes"],
        )
        medians |= bench.alternate(
            {_RESTARTED: partial(trials.restart, contenders[OURS])}, counts=["writes"]
        )
    yield medians


def _against(
    medians: Medians, figure: str, label: str, unit: str, targets: dict[str, Target | None]
) -> Iterator[Row]:
    for peer, target in targets.items():
        yield Row(label, medians[OURS][figure], unit, target, peer, medians[peer][figure])


def _converge(bench: Bench) -> Iterator[Row]:
    medians = bench.shared(_medians)
    compare = partial(_against, medians)
    yield from compare(
        "cpu",
        "CPU",
        "s",
        {HANDLERS: at_most(0.33), EVENTS: at_most(0.5), BARE: at_most(1.4), GO: None},
    )
    ours, theirs = medians[_OURS_BESIDE_CLOUDCOIL]["cpu"], medians[CLOUDCOIL]["cpu"]
    yield Row(f"CPU on Python {_CLOUDCOILS_PYTHON}", ours, "s", at_most(0.5), CLOUDCOIL, theirs)
    yield from compare(
        "converged", "Time to converge", "s", {GO: at_most(1.05), HANDLERS: None, BARE: None}
    )
    yield from compare("server", "The API server's CPU", "s", {GO: None})
    yield from compare("memory", "Peak memory", "MiB", dict.fromkeys([HANDLERS, BARE, GO]))
    yield Row("Writes an object", medians[OURS]["writes"], target=at_most(1))
    yield Row("Writes on restart", medians[_RESTARTED]["writes"], target=at_most(0))


def _edit(bench: Bench) -> Iterator[Row]:
    compare = partial(_against, bench.shared(_medians))
    yield from compare(
        "p99", "p99", "ms", {GO: at_most(1.5), **dict.fromkeys([HANDLERS, EVENTS, BARE])}
    )
    yield from compare("p50", "Median", "ms", {GO: None})


def _imports(bench: Bench) -> Iterator[Row]:
    script = (
        "import time; from discovery_controller.runtime import Manager\n"
        "start = time.perf_counter()\n"
        "from discovery_controller.runtime.kinds import apps_v1; print(time.perf_counter() - start)"
    )

    def run() -> Sample:
        command, environment = [sys.executable, "-c", script], os.environ | CACHED_BYTECODE
        return {"ms": 1000 * float(subprocess.check_output(command, env=environment))}

    [ours] = bench.alternate({OURS: run}, times=3).values()
    yield Row("Time, beyond the runtime's", ours["ms"], "ms", at_most(150))


WORKLOADS = [
    Workload("imports", "Importing `apps_v1`", _imports),
    Workload("admission", "Creating a Pod through a mutating webhook", admission),
    Workload("install", "Installing kube-prometheus", kube_prometheus),
    Workload("converge", f"observedGeneration on {COUNT:,} objects", _converge),
    Workload("edit", f"Edit to status, {COUNT:,} objects cached", _edit),
]
