"""The flags of every command that reads a graph."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import click

REF_HELP = (
    "REF is REPOSITORY//COMPONENT[:VERSION]; without a version it means the newest, and with a "
    "constraint such as 1.x the newest that fits. REPOSITORY is a registry, a transport archive, "
    "or a folder of descriptor files."
)
TRIPPED = 3
FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True, slots=True)
class ReadOptions:
    config: Path | None
    registry_ca_file: Path | None
    registry_concurrency: int | None
    pipeline: str | None


def read_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the flags, and pass them to the command as one argument, `options`."""

    @click.option(
        "--config",
        type=FILE,
        help="OCM configuration: credentials, resolvers and HTTP settings. Your docker login "
        "applies too.  [default: ~/.ocmconfig]",
    )
    @click.option(
        "--registry-ca-file", type=FILE, help="PEM certificates to trust beside the system's."
    )
    @click.option(
        "--registry-concurrency",
        type=click.IntRange(min=1),
        metavar="N",
        help="Requests under way to one registry.  [default: 16 to 64, as it keeps up]",
    )
    @click.option(
        "--pipeline",
        metavar="MODULE:FUNCTION",
        help="A function that swaps stages of the pipeline, as for `run`.",
    )
    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        values = [arguments.pop(field.name) for field in fields(ReadOptions)]
        command(options=ReadOptions(*values), **arguments)

    return with_options


def output_option(*formats: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """The first format is the default."""
    return click.option(
        "-o",
        "--output",
        type=click.Choice(formats, case_sensitive=False),
        default=formats[0],
        show_default=True,
        help="Format of the result.",
    )


def gate_options(command: Callable[..., None]) -> Callable[..., None]:
    for name, when in (("empty", "nothing"), ("any", "anything")):
        text = f"Exit with {TRIPPED} if {when} is found."
        command = click.option(f"--fail-if-{name}", is_flag=True, help=text)(command)
    return command


def pass_gates(*, found: bool, fail_if_any: bool, fail_if_empty: bool) -> None:
    if fail_if_any if found else fail_if_empty:
        raise click.exceptions.Exit(TRIPPED)
