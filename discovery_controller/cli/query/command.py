"""`discovery-controller query`."""

from collections.abc import Callable
from typing import Any

import click

from discovery_controller.cli.options import (
    REF_HELP,
    ReadOptions,
    gate_options,
    output_option,
    pass_gates,
    read_options,
)


def _selector_options(command: Callable[..., None]) -> Callable[..., None]:
    for stage, bare, bindings in (
        ("resource", "its name", "identity, labels and resource"),
        ("component", "its name", "identity and labels"),
        ("reference", "its target's name", "identity and labels"),
    ):
        for suffix, metavar, text in (
            ("-where", "CEL", f"for which this is true, given {bindings}."),
            ("-label", "KEY=VALUE", "with this label."),
            ("", "NAME[:VERSION]|KEY=VALUE", f"by {bare}, or by an identity attribute."),
        ):
            kept = "the target of a reference" if stage == "reference" else f"a {stage}"
            option = click.option(
                f"--{stage}{suffix}", multiple=True, metavar=metavar, help=f"Keep {kept} {text}"
            )
            command = option(command)
    return command


@click.command(
    help=f"""Run a Discovery with no cluster and no size limit.

    The query comes from a file, from flags, or from both; flags can be repeated, and all must hold.
    JSON and YAML show what the Discovery's status would hold.

    {REF_HELP}""",
    epilog="""\b
Examples:
  discovery-controller query ./catalog.tgz//acme.org/shop:1.1.0 -f discovery.yaml -o yaml
  discovery-controller query ./catalog.tgz//acme.org/shop:1.1.0 --type ociImage \\
      -c 'image=resource.image()' -c 'via=referencePath.map(r, r.name).join(" > ")'""",
)
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@click.option(
    "-f",
    "--file",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="YAML or JSON that holds a Discovery; - is stdin.",
)
@click.option("--name", metavar="[NAMESPACE/]NAME", help="Which Discovery, if FILE has several.")
@output_option("table", "json", "yaml", "csv", "payload", "lines")
@gate_options
@_selector_options
@click.option(
    "--type", "types", multiple=True, metavar="TYPE", help="Keep a resource of any of these types."
)
@click.option(
    "--include-descendants", is_flag=True, help="Also keep what is below a reference's target."
)
@click.option(
    "--verify-graph", is_flag=True, help="Check every descriptor against its reference's digest."
)
@click.option(
    "-c",
    "--column",
    "columns",
    multiple=True,
    metavar="NAME=CEL",
    help="Add a field to each record, given component, resource, referencePath and parents.",
)
@click.option(
    "--per",
    type=click.Choice(["resource", "component"]),
    help="What a record stands for.  [default: resource, if a column reads it]",
)
@read_options
def query(
    refs: tuple[str, ...],
    file: str | None,
    name: str | None,
    output: str,
    fail_if_any: bool,
    fail_if_empty: bool,
    options: ReadOptions,
    **flags: Any,
) -> None:
    if name is not None and file is None:
        raise click.UsageError("--name picks a Discovery in a file, so it needs --file")

    from discovery_controller.api import Query
    from discovery_controller.cli.query.answers import answer
    from discovery_controller.cli.query.discovery_file import read_query
    from discovery_controller.cli.query.flags import with_flags
    from discovery_controller.cli.query.output import print_answers

    question = with_flags(Query() if file is None else read_query(file, name), flags)
    answers = answer(refs, question, options)
    print_answers(answers, question, output)
    found = any(getattr(each.result, "items", None) for each in answers)
    pass_gates(found=found, fail_if_any=fail_if_any, fail_if_empty=fail_if_empty)
