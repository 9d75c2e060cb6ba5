"""Prints where our CPU goes in the `converge` workload, as Markdown tables."""

import json
import sys
from pathlib import Path

from discovery_controller.testing import ControlPlane
from hack.bench.peers import cache_bytecode
from hack.bench.runtime.trial import Trials
from hack.bench.runtime.workloads import CONTENDERS, WORKERS


def main() -> None:
    cache_bytecode(sys.executable, CONTENDERS / "ours.py")
    with ControlPlane() as plane:
        report = Path(plane.directory, "profile.json")
        Trials(plane).converge([sys.executable, CONTENDERS / "ours_profiled.py", WORKERS, report])
        phases: dict[str, dict[str, float]] = json.loads(report.read_text())
    print(f"Imports take {sum(phases['Imports'].values()):.2f} s.")
    for phase, seconds in phases.items():
        print(f"\n| {phase} | Share |\n|---|---|")
        for part in sorted(seconds, key=seconds.__getitem__, reverse=True):
            print(f"| {part} | {seconds[part] / sum(seconds.values()):.0%} |")


if __name__ == "__main__":
    main()
