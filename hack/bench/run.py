"""Measures us and our peers side by side, and prints a Markdown table. Exits 1 on a missed target.

docs/performance.md describes the method.
"""

import argparse
import importlib
import sys
import traceback
from contextlib import ExitStack

from hack.bench.harness import MINIMUM_RUNS, Bench, BenchError, Row, Workload, say
from hack.bench.report import hardware, table

_SUITES = ("runtime", "discovery", "memory")


def _workloads(suite: str) -> list[Workload]:
    return list(importlib.import_module(f"hack.bench.{suite}.workloads").WORKLOADS)


def main() -> int:
    suites = {suite: _workloads(suite) for suite in _SUITES}
    known = [*suites, *(workload.name for suite in suites.values() for workload in suite)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"suites or workloads: {', '.join(known)}")
    parser.add_argument("--runs", type=int, default=MINIMUM_RUNS, help="runs of each contender")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no workload is named {unknown[0]}; choose from {', '.join(known)}")
    if arguments.runs < MINIMUM_RUNS:
        parser.error(f"a median needs at least {MINIMUM_RUNS} runs")
    if sys.platform != "linux":
        parser.error("CPU time and memory are read from Linux's own interfaces")

    chosen = set(arguments.names or suites)
    results: dict[str, list[Row]] = {}
    failed = False
    for suite, workloads in suites.items():
        with ExitStack() as stack:
            bench = Bench(arguments.runs, stack)
            for workload in workloads:
                if not chosen & {suite, workload.name}:
                    continue
                say(workload.title)
                try:
                    results[workload.title] = list(workload.measure(bench))
                except Exception as error:
                    # One broken workload must not cost the table of the others.
                    cause = error if isinstance(error, BenchError) else traceback.format_exc()
                    say(f"{workload.name} FAILED: {cause}")
                    failed = True

    print(f"{hardware()}. Medians of {arguments.runs} runs.\n\n{table(results)}")
    return int(failed or any(row.missed for rows in results.values() for row in rows))


if __name__ == "__main__":
    sys.exit(main())
