"""The results as a Markdown table, with the machine that they came from."""

import os
import platform
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from hack.bench.harness import Row

_COLUMNS = ("Workload", "Figure", "Ours", "Compared with", "Ratio", "Target", "Verdict")


def table(results: Mapping[str, Sequence[Row]]) -> str:
    lines = [_line(_COLUMNS), "|" + "---|" * len(_COLUMNS)]
    for title, rows in results.items():
        lines += [_line(["" if n else title, *_cells(row)]) for n, row in enumerate(rows)]
    return "\n".join(lines)


def hardware() -> str:
    model = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 2**30
    return (
        f"{len(os.sched_getaffinity(0))} cores of {model[1] if model else platform.machine()}, "
        f"{memory:.0f} GiB, {platform.system()}, Python {platform.python_version()}"
    )


def _cells(row: Row) -> list[str]:
    peer = "" if row.theirs is None else f"{row.peer}: {_amount(row.theirs, row.unit)}"
    ratio = target = verdict = ""
    if row.ratio is not None:
        ratio = _amount(row.ratio, "") + ("x faster" if row.speedup else "x")
    if row.target is not None:
        bound = _amount(row.target.bound, "" if ratio else row.unit) + ("x" if ratio else "")
        target = f"{'≤' if row.target.is_ceiling else '≥'} {bound}"
        verdict = "**MISSED**" if row.missed else "met"
    return [row.figure, _amount(row.ours, row.unit), peer, ratio, target, verdict]


def _amount(value: float, unit: str) -> str:
    number = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{number} {unit}".rstrip()


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"
