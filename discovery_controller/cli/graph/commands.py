"""The commands that look at a whole graph: `tree`, `why`, `diff` and `graph`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import click

from discovery_controller.cli.options import (
    REF_HELP,
    TRIPPED,
    ReadOptions,
    gate_options,
    output_option,
    pass_gates,
    read_options,
)
from discovery_controller.cli.terminal import (
    Failure,
    InputError,
    count,
    note,
    print_data,
    print_json,
    print_lines,
)


class _View(Protocol):
    def to_json(self) -> object: ...
    def lines(self) -> Iterable[str]: ...
    def totals(self) -> str: ...


def _show(view: _View, output: str) -> None:
    if output == "json":
        print_json(view.to_json())
    else:
        print_lines(view.lines())
        note(view.totals())


@click.command(
    help=f"""Show the graph below a component version.

    What several components share is shown once, where it is nearest to the root.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller tree ./catalog.tgz//acme.org/shop:1.1.0 --resources""",
)
@click.argument("ref")
@click.option("-r", "--resources", is_flag=True, help="List each component's resources too.")
@click.option(
    "--depth", type=click.IntRange(min=0), metavar="N", help="Stop N references below the root."
)
@output_option("text", "json")
@read_options
def tree(ref: str, resources: bool, depth: int | None, output: str, options: ReadOptions) -> None:
    from discovery_controller.cli.graph.tree import TreeView
    from discovery_controller.cli.session import load_graphs

    (whole,) = load_graphs([ref], options)
    view = TreeView(whole, with_resources=resources, max_depth=depth)
    _show(view, output)


@click.command(
    help=f"""Find who ships something, and by which paths.

    Lists every component and resource that has each word of TEXT, in either case, in its name,
    version, access, label values or digest.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller why ./catalog.tgz//acme.org/shop:1.1.0 postgres""",
)
@click.argument("ref")
@click.argument("text")
@click.option(
    "--max-paths",
    type=click.IntRange(1, 1000),
    default=5,
    show_default=True,
    metavar="N",
    help="Paths to list for each component, shortest first. The rest are counted.",
)
@click.option("--sboms", is_flag=True, help="Also search the SBOMs that components carry.")
@gate_options
@output_option("text", "json")
@read_options
def why(
    ref: str,
    text: str,
    max_paths: int,
    sboms: bool,
    output: str,
    options: ReadOptions,
    **gates: bool,
) -> None:
    from discovery_controller.cli.graph.why import WhyView
    from discovery_controller.cli.session import load_with_sboms
    from discovery_controller.ocm.graph.search import Search

    if not text.strip():
        raise click.UsageError("TEXT is empty")
    try:
        Search(text)
    except ValueError as error:
        raise click.UsageError(str(error)) from None
    whole, attached = load_with_sboms(ref, options, sboms=sboms)
    view = WhyView(whole, text.strip(), attached, max_paths=max_paths)
    _show(view, output)
    if any(gates.values()) and not view.found and any(each.problem for each in attached):
        raise Failure("an SBOM was not searched, so the gate has no answer")
    pass_gates(found=view.found, **gates)


@click.command(
    help=f"""Show what changed between two graphs.

    Lists the components and resources that were added, removed and changed.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller diff ./catalog.tgz//acme.org/shop:1.0.0 \\
      ./catalog.tgz//acme.org/shop:1.1.0""",
)
@click.argument("old", metavar="REF")
@click.argument("new", metavar="REF")
@click.option("--exit-code", is_flag=True, help=f"Exit with {TRIPPED} if anything differs.")
@output_option("text", "json")
@read_options
def diff(old: str, new: str, exit_code: bool, output: str, options: ReadOptions) -> None:
    from discovery_controller.cli.graph.diff import DiffView
    from discovery_controller.cli.session import load_graphs

    view = DiffView(*load_graphs([old, new], options))
    _show(view, output)
    pass_gates(found=view.differs, fail_if_any=exit_code, fail_if_empty=False)


@click.command(
    help=f"""Draw the graph as one web page that works offline.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller graph ./catalog.tgz//acme.org/shop:1.1.0 --html shop.html""",
)
@click.argument("ref")
@click.option(
    "--html",
    required=True,
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Where to write the page; - is stdout.",
)
@read_options
def graph(ref: str, html: str, options: ReadOptions) -> None:
    from discovery_controller.cli.graph.page import render_page
    from discovery_controller.cli.session import load_graphs

    (whole,) = load_graphs([ref], options)
    page = render_page(whole)
    if html == "-":
        print_data(page)
        return
    try:
        Path(html).write_bytes(page.encode())
    except OSError as error:
        raise InputError(f"cannot write {html}: {error.strerror}") from None
    note(f"Wrote {count(len(whole.nodes), 'component version')} to {html}")
