"""`discovery-controller plan`: its flags."""

from pathlib import Path
from typing import BinaryIO

import click

from discovery_controller.cli.options import FILE, output_option
from discovery_controller.cli.terminal import Failure, note, print_json, print_lines


@click.command(
    epilog="""\b
Example:
  discovery-controller plan -f installation.yaml --namespace shop"""
)
@click.option(
    "-f", "--file", type=click.File("rb"), required=True, help="The Installation; - is stdin."
)
@click.option("--delete", is_flag=True, help="Plan its deletion instead.")
@click.option(
    "-n", "--namespace", metavar="NAME", help="If the file names none.  [default: the context's]"
)
@click.option("--kubeconfig", type=FILE, help="[default: $KUBECONFIG, then ~/.kube/config]")
@click.option("--context", metavar="NAME", help="The kubeconfig's context.")
@click.option(
    "--registry-ca-file", type=FILE, help="PEM certificates to trust beside the system's."
)
@click.option(
    "--allow-unsandboxed-rendering",
    is_flag=True,
    help="Where the system has no sandbox, let a chart reach files and the network.",
)
@output_option("text", "json")
def plan(
    file: BinaryIO,
    delete: bool,
    namespace: str | None,
    kubeconfig: Path | None,
    context: str | None,
    registry_ca_file: Path | None,
    allow_unsandboxed_rendering: bool,
    output: str,
) -> None:
    """Show what applying an Installation would do, wave by wave. Nothing is written.

    It reads the cluster and the source with your own rights. Exits with 1 if the controller would
    fail or be blocked.
    """
    from discovery_controller.cli.plan.planning import Planner, installation_in
    from discovery_controller.cli.plan.view import PlanView

    planner = Planner(kubeconfig, context, registry_ca_file, allow_unsandboxed_rendering)
    view = PlanView(planner.run(installation_in(file), namespace, delete=delete))
    if output == "json":
        print_json(view.to_json())
    else:
        print_lines(view.lines())
        note(view.totals())
    if view.plan.problem:
        raise Failure(view.plan.problem)
