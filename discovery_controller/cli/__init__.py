"""The `discovery-controller` command.

Command modules import only click at the top, so that `--help` and completion are quick.
"""

from importlib import import_module

import click

__all__ = ["main"]

# Each is the attribute of that name in the module of that name, listed in this order.
_COMMANDS = ("query", "run", "demo")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name)
        return command


@click.group(
    "discovery-controller",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
@click.version_option(package_name="discovery-controller")
def main() -> None:
    """Query Open Component Model graphs, here or in a cluster."""
