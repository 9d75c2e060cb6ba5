"""Finds the programs of a local control plane, and installs the missing ones on first use."""

import fcntl
import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from discovery_controller.testing.errors import SetupError

_KUBERNETES = "1.34"
_PACKAGES = {
    "etcd": "etcd",
    "kube-apiserver": f"kubernetes-server={_KUBERNETES}",
    "kube-controller-manager": f"kubernetes-server={_KUBERNETES}",
    "kubectl": f"kubernetes-client={_KUBERNETES}",
    "crane": "crane",
    "helm": "kubernetes-helm",
    "kustomize": "kustomize",
}
# These work only within one minor version of the API server, so a stray copy on PATH (cloud
# SDKs ship a dispatcher named kubectl) must not be paired with an API server from elsewhere.
_TIED_TO_API_SERVER = frozenset({"kubectl", "kube-controller-manager"})


def find_program(name: str) -> Path:
    """The path of a control plane's program, or of kubectl, crane, helm or kustomize.

    Looks in `KUBEBUILDER_ASSETS`, then on PATH, and otherwise installs the conda-forge package
    into the user's cache. Any number of processes may call this at once.
    """
    return find_programs([name])[0]


def find_programs(names: Sequence[str]) -> list[Path]:
    """Like `find_program`, with the downloads side by side."""
    if unknown := sorted(set(names) - _PACKAGES.keys()):
        raise SetupError(f"unknown program {unknown[0]!r}: choose from {', '.join(_PACKAGES)}")
    provided = {name: _provided(name) for name in names}
    _install({_PACKAGES[name] for name in names if provided[name] is None})
    return [provided[name] or _prefix(_PACKAGES[name]) / "bin" / name for name in names]


def path_with(*names: str) -> dict[str, str]:
    """The environment variable that lets a child process find these programs."""
    folders = [str(program.parent) for program in find_programs(names)]
    return {"PATH": os.pathsep.join([*folders, os.environ.get("PATH", "")])}


def _provided(name: str) -> Path | None:
    assets = os.environ.get("KUBEBUILDER_ASSETS")
    if assets and (found := shutil.which(name, path=assets)):
        return Path(found).absolute()
    if name in _TIED_TO_API_SERVER and not shutil.which("kube-apiserver"):
        return None
    found = shutil.which(name)
    return Path(found).absolute() if found else None


def _cache() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(base) / "discovery-controller" / "programs"


def _prefix(package: str) -> Path:
    return _cache() / package.replace("=", "-")


def _completion_mark(package: str) -> Path:
    return _prefix(package) / ".complete"


def _missing(packages: set[str]) -> list[str]:
    return sorted(package for package in packages if not _completion_mark(package).exists())


@contextmanager
def _cache_lock() -> Iterator[None]:
    _cache().mkdir(parents=True, exist_ok=True)
    with (_cache() / ".lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def _install(packages: set[str]) -> None:
    if not _missing(packages):
        return
    from importlib.util import find_spec

    from discovery_controller.testing.process import Process

    if find_spec("rattler") is None:
        raise SetupError(
            f"cannot install {', '.join(_missing(packages))}: install discovery-controller with "
            "its `testing` extra, or put the programs on PATH or in KUBEBUILDER_ASSETS"
        )
    with _cache_lock():
        if not (missing := _missing(packages)):
            return
        print(f"Installing {', '.join(missing)} into {_cache()}", file=sys.stderr)
        # A child process can be interrupted at any point, and may run its own event loop.
        command = [sys.executable, "-P", "-m", "discovery_controller.testing.conda", str(_cache())]
        for package in missing:
            shutil.rmtree(_prefix(package), ignore_errors=True)
            command += [package, str(_prefix(package))]
        with Process(command, log_file=_cache() / "install.log") as installer:
            if installer.wait(timeout=None) != 0:
                raise SetupError(
                    f"cannot install {', '.join(missing)} from conda-forge; put the programs on "
                    f"PATH or in KUBEBUILDER_ASSETS instead:\n{installer.log_tail()}"
                )
        for package in missing:
            _completion_mark(package).touch()
