"""Runs the unit tests in two more environments: `test_versions.py NEWEST_PYTHON [PYTEST_ARG]...`.

One has each dependency at the lowest version that pyproject.toml allows. The other has the pinned
versions on the newest Python.
"""

import subprocess
import sys
import tomllib
from pathlib import Path

from hack.bench.peers import ROOT, conda_python


def run_tests(name: str, python: Path, install: list[str], arguments: list[str]) -> int:
    directory = ROOT / "build" / name
    own = directory / "bin" / "python"
    subprocess.run([python, "-m", "venv", "--clear", directory], check=True)
    pip: list[str | Path] = [own, "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, "--only-binary=:all:", *install], check=True)
    subprocess.run([*pip, "--no-deps", "--editable", ROOT], check=True)
    tests = ["--numprocesses=3", "--dist=loadfile", "-q", *(arguments or ["tests"])]
    return subprocess.run([own, "-m", "pytest", *tests], cwd=ROOT).returncode


def lowest_bounds() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    ours = [
        *project["project"]["dependencies"],
        *project["project"]["optional-dependencies"]["testing"],
    ]
    lowest = [each.partition(",")[0].replace(">=", "==") for each in ours]
    return [*lowest, "hypothesis", "jsonschema", "pytest-timeout", "pytest-xdist"]


if __name__ == "__main__":
    newest, *arguments = sys.argv[1:]
    pinned = ["--no-deps", f"--requirement={ROOT / 'requirements-dev.txt'}"]
    sys.exit(
        run_tests("lowest", Path(sys.executable), lowest_bounds(), arguments)
        or run_tests("newest", conda_python(newest), pinned, arguments)
    )
