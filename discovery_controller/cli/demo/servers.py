"""Starts the demo's servers, runs the tour, and stops everything however it ends."""

import shlex
import shutil
import signal
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import click

from discovery_controller.api import (
    Component,
    Deployer,
    Discovery,
    RefreshRequest,
    Repository,
    Resource,
)
from discovery_controller.api.installation import Installation
from discovery_controller.cli.demo.catalog import ROOT
from discovery_controller.cli.demo.tour import RESULT_PATH, Tour
from discovery_controller.formats.yaml.documents import dump_yaml, load_yaml
from discovery_controller.runtime.crd.generate import crd_for
from discovery_controller.testing import ControlPlane, Registry, SetupError, free_port
from discovery_controller.testing.certificates import write_private
from discovery_controller.testing.http import exchange
from discovery_controller.testing.ports import LOOPBACK
from discovery_controller.testing.process import Process
from discovery_controller.testing.programs import find_program, find_programs, path_with

_COMMAND = "discovery-controller"
_KINDS = (Repository, Component, Resource, Deployer, Discovery, RefreshRequest, Installation)
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_KUBECONFIG_HEADER = b"# Written by discovery-controller demo, and valid while it runs.\n"


def run_demo(*, keep: bool, directory: Path | None) -> None:
    with _exit_on_signals(), ExitStack() as stack:
        if directory is None:
            directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="demo-")))
        kubeconfig = _claim_kubeconfig(directory)
        stack.callback(kubeconfig.unlink, missing_ok=True)
        try:
            plane, registry = _start_servers(stack)
            tour = Tour(plane, registry)
            if keep:
                plane.start_controller_manager()
            metrics_url = _start_controller(tour, plane, directory / "controller.log", stack)
        except SetupError as error:
            raise click.ClickException(str(error)) from None
        click.echo(err=True)
        tour.show_discoveries()
        tour.show_query()
        tour.show_chart()
        tour.show_installation()
        if keep:
            _suggest_commands(kubeconfig, registry.url, metrics_url)
            _stay_up(tour, plane, kubeconfig)
        else:
            tour.show_deletion()
            click.echo("\nTo explore with kubectl, run the demo again with --keep.", err=True)


@contextmanager
def _exit_on_signals() -> Iterator[None]:
    def leave(number: int, _: object) -> None:
        # A second Ctrl-C must not cut the clean-up short.
        for each in _STOP_SIGNALS:
            signal.signal(each, signal.SIG_IGN)
        raise SystemExit(128 + number)

    previous = {each: signal.signal(each, leave) for each in _STOP_SIGNALS}
    try:
        yield
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


def _claim_kubeconfig(directory: Path) -> Path:
    """Removes the kubeconfig of a killed demo, which scripts would take as a sign of readiness."""
    path = directory.absolute() / "kubeconfig"
    try:
        directory.mkdir(parents=True, exist_ok=True)
        if path.exists() and not path.read_bytes().startswith(_KUBECONFIG_HEADER):
            raise click.BadParameter(f"{path} exists and is not the demo's", param_hint="--dir")
        path.unlink(missing_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        message = f"cannot write to {directory}: {error.strerror}"
        raise click.BadParameter(message, param_hint="--dir") from None
    return path


def _start_servers(stack: ExitStack) -> tuple[ControlPlane, Registry]:
    find_programs(["etcd", "kube-apiserver", "kubectl", "crane", "helm"])
    click.echo("Starting etcd, kube-apiserver and a registry on 127.0.0.1", err=True)
    plane = stack.enter_context(ControlPlane())
    registry = stack.enter_context(Registry())
    plane.install_crds(crd_for(kind) for kind in _KINDS)
    return plane, registry


def _start_controller(tour: Tour, plane: ControlPlane, log_file: Path, stack: ExitStack) -> str:
    """Returns the URL of its metrics."""
    click.echo("Starting the controller", err=True)
    metrics_port, probe_port = free_port(), free_port()
    command = [
        # Without -P, the modules of the working directory would hide ours.
        *(sys.executable, "-P", "-m", "discovery_controller.cli", "run"),
        f"--kubeconfig={plane.kubeconfig}",
        f"--metrics-bind-address={LOOPBACK}:{metrics_port}",
        f"--health-probe-bind-address={LOOPBACK}:{probe_port}",
        "--log-format=console",
        *tour.controller_flags,
    ]
    tour.controller = stack.enter_context(
        Process(command, log_file=log_file, env=path_with("helm"))
    )
    tour.controller.wait_until(lambda: exchange(probe_port, "/readyz").code == 200)
    return f"http://{LOOPBACK}:{metrics_port}/metrics"


def _suggest_commands(kubeconfig: Path, registry_url: str, metrics_url: str) -> None:
    kubectl = shlex.quote(str(find_program("kubectl")))
    # Another terminal may not have this virtual environment on its PATH.
    ours = shutil.which(_COMMAND, path=sysconfig.get_path("scripts")) or _COMMAND
    click.echo(
        f"""
The demo stays up until Ctrl-C. In another terminal:

  export KUBECONFIG={shlex.quote(str(kubeconfig))}
  {kubectl} get discoveries,installations
  {kubectl} get --raw {RESULT_PATH}
  {shlex.quote(ours)} tree {registry_url}//{ROOT}:1.1.0
  curl {metrics_url}
  tail -f {shlex.quote(str(kubeconfig.with_name("controller.log")))}""",
        err=True,
    )


def _stay_up(tour: Tour, plane: ControlPlane, kubeconfig: Path) -> None:
    content = dump_yaml(load_yaml(plane.kubeconfig.read_bytes())).encode()
    # From here on a signal is the expected way to end, and not a failure.
    with suppress(SystemExit):
        # Scripts wait for this file, so it must never be seen half written.
        partial = write_private(kubeconfig.with_suffix(".partial"), _KUBECONFIG_HEADER + content)
        partial.replace(kubeconfig)
        while True:
            tour.check_controller()
            time.sleep(0.5)
