"""The `discovery-controller` command.

Modules that define a command import only click at the top, so that `--help` and completion are
quick. Results go to stdout; progress, counts and errors to stderr.
"""

import atexit
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

__all__ = ["main"]

# Each command's module, in the order of the help page.
_COMMANDS = {
    "query": "query.command",
    "tree": "graph.commands",
    "why": "graph.commands",
    "diff": "graph.commands",
    "graph": "graph.commands",
    "verify": "graph.supply_chain",
    "images": "graph.supply_chain",
    "sbom": "graph.supply_chain",
    "versions": "graph.supply_chain",
    "plan": "plan.command",
    "sample": "demo.sample",
    "run": "run.command",
    "init": "author",
    "import-crd": "author",
    "demo": "demo",
    "completion": "completion",
}
# What a shell reports for a program that SIGINT or SIGPIPE ended.
_INTERRUPTED = 130
_PIPE_CLOSED = 141
# Descriptors are many objects with no cycles. At Python's default threshold of 700, the garbage
# collector took a tenth of a walk's CPU. A much higher one would make each pause longer.
_GC_THRESHOLD = 10_000


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        module = import_module(f"{__name__}.{_COMMANDS[cmd_name]}")
        command: click.Command = getattr(module, cmd_name.replace("-", "_"))
        return command

    def invoke(self, ctx: click.Context) -> Any:
        gc.set_threshold(_GC_THRESHOLD)
        # Otherwise the interpreter searches every object for cycles as it exits.
        atexit.register(gc.freeze)
        if sys.stdout is None:  # It was closed. A write to this one fails, with a clear message.
            sys.stdout = os.fdopen(os.open(os.devnull, os.O_RDONLY), "w", closefd=False)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(_INTERRUPTED)
        except BrokenPipeError:
            # Otherwise the interpreter complains when it flushes at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(_PIPE_CLOSED)
        except RuntimeError as error:
            from discovery_controller.runtime.errors import NO_THREAD, is_lack_of_threads

            if not is_lack_of_threads(error):
                raise
            raise click.ClickException(NO_THREAD) from None


@click.group(
    "discovery-controller",
    cls=_Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog="""\b
Example, which needs no cluster and no registry:
  discovery-controller sample catalog.tgz
  discovery-controller tree ./catalog.tgz//acme.org/shop:1.1.0""",
)
@click.version_option(package_name="discovery-controller")
def main() -> None:
    """Query Open Component Model graphs, here or in a cluster.

    Exits with 0 on success, 1 if a query fails, 2 for bad usage or an unreadable file, and 3 if a
    gate such as --fail-if-any trips.
    """
