"""Builds the peers under build/bench, each apart from our own environment."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from hack.bench.harness import BenchError, say

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "bench"
CACHED_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(BUILD / "bytecode")}
"""For the environment of a timed Python process: an installed program does not compile itself."""


def conda_python(version: str) -> Path:
    """That version of Python, from conda-forge."""
    prefix = BUILD / f"python-{version}"
    if not (prefix / "bin" / "python").exists():
        say(f"Installing Python {version}")
        installer = "discovery_controller.testing.conda"
        _run(sys.executable, "-m", installer, BUILD / "conda", f"python={version}", prefix)
    return prefix / "bin" / "python"


def python_environment(name: str, requirements: Path, base: str | Path = sys.executable) -> Path:
    """The interpreter of an environment that holds exactly the pinned `requirements`."""
    directory = BUILD / name
    python, installed = directory / "bin" / "python", directory / "installed.txt"
    pins = requirements.read_text()
    if not installed.exists() or installed.read_text() != pins:
        say(f"Installing {name}")
        _run(base, "-m", "venv", "--clear", directory)
        _run(python, "-m", "pip", "install", "--quiet", "--no-deps", "--requirement", requirements)
        installed.write_text(pins)
    return python


def go_program(name: str, source: Path) -> Path:
    """The program built from the module at `source`. Go's own cache makes a rebuild quick."""
    if shutil.which("go") is None:
        raise BenchError(f"the {name} peer needs Go, and there is no `go` on PATH")
    say(f"Building {name}")
    _run("go", "build", "-C", source, "-buildvcs=false", "-o", BUILD / name, ".")
    return BUILD / name


def cache_bytecode(python: str | Path, script: str | Path) -> None:
    """Compiles what `script` imports, without running its main part."""
    _run(python, "-c", "import runpy, sys; runpy.run_path(sys.argv[1])", script)


def _run(*command: str | Path) -> None:
    environment = os.environ | CACHED_BYTECODE
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        raise BenchError(f"{' '.join(map(str, command))} failed:\n{done.stderr.strip()}")
