"""The commands that look at a whole graph: `tree`, `why`, `diff` and `graph`."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import click

from discovery_controller.cli.options import REF_HELP, ReadOptions, output_option, read_options
from discovery_controller.cli.terminal import (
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

    Lists every component and resource whose name, address or digest contains TEXT, in either case.
    A name can be followed by :VERSION.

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
@output_option("text", "json")
@read_options
def why(ref: str, text: str, max_paths: int, output: str, options: ReadOptions) -> None:
    if not text.strip():
        raise click.UsageError("TEXT is empty")

    from discovery_controller.cli.graph.why import WhyView
    from discovery_controller.cli.session import load_graphs

    (whole,) = load_graphs([ref], options)
    view = WhyView(whole, text.strip(), max_paths=max_paths)
    _show(view, output)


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
@output_option("text", "json")
@read_options
def diff(old: str, new: str, output: str, options: ReadOptions) -> None:
    from discovery_controller.cli.graph.diff import DiffView
    from discovery_controller.cli.session import load_graphs

    view = DiffView(*load_graphs([old, new], options))
    _show(view, output)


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
