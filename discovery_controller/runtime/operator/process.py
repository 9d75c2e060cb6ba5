"""Runs a manager as the whole process, and turns its end into an exit code."""

import gc
import sys
from collections.abc import Awaitable, Callable

import click
import structlog
import uvloop

from discovery_controller.runtime.client.config import ClusterConfig
from discovery_controller.runtime.errors import ConfigurationError, ControllerError
from discovery_controller.runtime.logs import configure_logging
from discovery_controller.runtime.manager.election import Election
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.operator.flags import StandardFlags

_log = structlog.get_logger()

# While a thread computes, the event loop waits this long for the GIL after each system call. At
# Python's default of 5 ms, a reconcile beside a large parse takes seconds.
_SWITCH_SECONDS = 0.0005
# Watch events are many objects with no cycles, so frequent collections find nothing.
_GC_THRESHOLD = 10_000


def manager_for(flags: StandardFlags, config: ClusterConfig | None) -> Manager:
    election = Election(flags.lease_name, flags.leader_election_namespace or None)
    return Manager(
        config=config,
        name=flags.name,
        lease=election if flags.leader_elect else None,
        namespace=flags.namespace,
        label_selector=flags.watch_label_selector,
        metrics_address=flags.metrics_bind_address,
        probe_address=flags.health_probe_bind_address,
    )


def run_process(
    flags: StandardFlags,
    assemble: Callable[[ClusterConfig], Manager],
    run: Callable[[Manager], Awaitable[None]] = Manager.run,
    **about: str,
) -> int:
    """`about` goes into the first line of the log."""

    async def serve() -> None:
        try:
            config = ClusterConfig.load(flags.kubeconfig, context=flags.context)
        except ConfigurationError as error:
            raise click.UsageError(str(error)) from None
        manager = assemble(config)
        scope = {"namespace": flags.namespace, "selector": flags.watch_label_selector}
        _log.info("starting", **about, server=config.server, **scope)
        # Later garbage collections, which stall the event loop, then skip modules and models.
        gc.freeze()
        await run(manager)

    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_GC_THRESHOLD)
    configure_logging(flags.log_level, flags.log_format)
    try:
        uvloop.run(serve())
    except click.ClickException:
        raise
    except ControllerError as error:
        _log.error("exiting", error=str(error))
        return 1
    except Exception:
        _log.exception("exiting after an unexpected error")
        return 1
    return 0
