"""`discovery-controller demo`."""

from pathlib import Path

import click

__all__ = ["demo"]


@click.command(
    epilog="""\b
Examples:
  discovery-controller demo
  discovery-controller demo --keep --dir ./demo"""
)
@click.option(
    "--keep",
    is_flag=True,
    help="Stay up, serving all but Deployers, until Ctrl-C or SIGTERM. DIR/kubeconfig appears once "
    "all of it is ready.",
)
@click.option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="Where to put the kubeconfig and the controller's log.  [default: a temporary directory]",
)
def demo(keep: bool, directory: Path | None) -> None:
    """Run sample Discoveries on a local control plane.

    Starts etcd, kube-apiserver, a registry and the controller on loopback, publishes a sample
    catalog and prints what the Discoveries find. No cluster of yours is touched. The servers are
    downloaded on first use, which needs the `testing` extra.
    """
    from discovery_controller.cli.demo.servers import run_demo

    run_demo(keep=keep, directory=directory)
