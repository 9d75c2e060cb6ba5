"""What the reconcilers of upstream's kinds share: conditions, Events, polling and retries.

The conditions follow upstream and not the runtime's default: `observedGeneration` advances only
on success, and `Reconciling` is never set.
"""

from datetime import timedelta
from typing import Any

from discovery_controller.formats.duration import format_duration
from discovery_controller.runtime import (
    Backoff,
    Context,
    Object,
    ReconcileError,
    Result,
    Status,
    TerminalError,
    remove_condition,
    set_condition,
)

BACKOFF = Backoff(cap=timedelta(minutes=5), per_namespace=True)
COMMON_REASONS = (
    "Succeeded",
    "Suspended",
    "Superseded",
    "ReconcileFailed",
    "GetConfigurationFailed",
    "GetRepositoryFailed",
)

_ON_THE_WAY = ("Progressing", "ComponentDriftResolutionInProgress")
_SHORTEST_INTERVAL = timedelta(seconds=1)


def report_ready(status: Status, generation: int, outcome: Result | ReconcileError) -> None:
    """Report in the Ready condition alone."""
    ready = isinstance(outcome, Result) and outcome.state == "done"
    set_condition(status, "Ready", ready, outcome.reason, outcome.message, generation=generation)
    remove_condition(status, "Stalled")
    remove_condition(status, "Reconciling")
    if ready:
        status.observed_generation = generation


def report_ready_or_stalled(
    status: Status, generation: int, outcome: Result | ReconcileError
) -> None:
    """Report as `report_ready` does, and set Stalled after a terminal error."""
    if not isinstance(outcome, TerminalError):
        report_ready(status, generation, outcome)
        return
    set_condition(status, "Ready", False, outcome.reason, outcome.message, generation=generation)
    set_condition(status, "Stalled", True, outcome.reason, outcome.message, generation=generation)


def record_events(obj: Object, ctx: Context[Any], outcome: Result | ReconcileError) -> None:
    """Record a changed status or a retry. An idle controller thus writes nothing."""
    if isinstance(outcome, Result) and outcome.state == "skipped":
        return
    retried = isinstance(outcome, ReconcileError) and not isinstance(outcome, TerminalError)
    if not retried and ctx.status.to_json() == ctx.original_status.to_json():
        return
    if isinstance(outcome, Result) and outcome.state == "done":
        after = outcome.requeue_after
        when = "on the next change" if after is None else f"in {format_duration(after)}"
        ctx.events.normal(outcome.reason, outcome.message)
        ctx.events.normal(outcome.reason, f"Reconciliation finished, next run {when}")
        ctx.log.info("ready", message=outcome.message)
    elif outcome.reason in _ON_THE_WAY:
        ctx.events.normal(outcome.reason, outcome.message)
    else:
        ctx.events.warning(outcome.reason, outcome.message)


def next_poll(interval: timedelta) -> timedelta | None:
    """Zero turns polling off, as upstream. The minimum keeps a tenant from hogging a worker."""
    return max(interval, _SHORTEST_INTERVAL) if interval > timedelta(0) else None
