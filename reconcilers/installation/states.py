"""An Installation's state, with the Ready condition and the Events that go with it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from discovery_controller.api.installation import Installation, InstallationStatus
from discovery_controller.formats.duration import format_duration
from discovery_controller.lifecycle import DependentError, ManifestError
from discovery_controller.runtime import (
    Context,
    ReconcileError,
    Result,
    TerminalError,
    set_condition,
)
from reconcilers.conventions import next_poll

STATES = ("Pending", "Processing", "Ready", "Error", "DeletionPending", "Deleting")
REASONS = (
    "Suspended",
    "DependencyNotReady",
    "ResourceNotReady",
    "Retrying",
    "Timeout",
    "Processing",
    "Restarting",
    "Ready",
    "Error",
    "DeletionRetrying",
    "DeletionBlocked",
    "DeletionProcessing",
)
_READY = {"Ready": True, "Error": False}
_WARNINGS = ("Error", "Timeout", "Retrying", "DeletionBlocked", "DeletionRetrying")
_SOONEST = timedelta(seconds=1)


def enter(
    installation: Installation,
    state: str,
    reason: str,
    message: str,
    waiting_for: Sequence[str] = (),
) -> None:
    status, generation = installation.status, installation.metadata.generation
    status.state, status.waiting_for = state, list(waiting_for) or None
    status.observed_generation = generation
    set_condition(status, "Ready", _READY.get(state), reason, message, generation=generation)


def enter_unfinished(
    installation: Installation,
    state: str,
    reason: str,
    message: str,
    waiting_for: Sequence[str] = (),
) -> timedelta | None:
    """Enter the state, or report a timeout if that has passed. Return the time left until it."""
    spec, status = installation.spec, installation.status
    now = datetime.now(UTC)
    status.processing_since = status.processing_since or now.replace(microsecond=0)
    timeout = spec.requeue_interval if spec.timeout is None else spec.timeout
    left = status.processing_since + timeout - now if timeout else None
    if left is not None and left <= timedelta(0):
        state = "Pending" if state == "Pending" else "Error"
        reason, message = "Timeout", f"not ready after {format_duration(timeout)}: {message}"
        left = None
    enter(installation, state, reason, message, waiting_for)
    return left


def enter_failed(
    installation: Installation, ctx: Context[InstallationStatus], error: ReconcileError
) -> ReconcileError:
    """Enter the state for a failed pass, and retry it by the retry interval or the timeout."""
    left = None
    if installation.terminating:
        enter(installation, "DeletionPending", "DeletionRetrying", error.message)
    elif isinstance(error, ManifestError | DependentError):
        left = enter_unfinished(installation, "Error", "Error", error.message)
    else:
        left = enter_unfinished(installation, "Pending", "Retrying", error.message)
    if delay := soonest(retry_interval(installation), left):
        ctx.retry_within(delay)
    failure = TerminalError if isinstance(error, TerminalError) else ReconcileError
    return failure(*ready_reason(installation.status), retry_after=error.retry_after)


def record_events(
    installation: Installation, ctx: Context[InstallationStatus], outcome: Result | ReconcileError
) -> None:
    """Record a new reason, a new revision, or a warning's new message."""
    status, before = ctx.status, ctx.original_status
    reason, message = ready_reason(status)
    if outcome.reason == "ReconcileFailed":  # The status was not stored.
        ctx.events.warning(outcome.reason, outcome.message)
    elif isinstance(outcome, Result) and outcome.state == "skipped":
        return
    elif reason in _WARNINGS:
        if (reason, message) != ready_reason(before):
            ctx.events.warning(reason, message)
    elif reason != ready_reason(before)[0] or status.revision != before.revision:
        ctx.events.normal(reason, message)
        ctx.log.info("state changed", state=status.state, message=message)


def ready_reason(status: InstallationStatus) -> tuple[str, str]:
    """The reason and the message of the Ready condition."""
    ready = status.condition("Ready")
    return (ready.reason, ready.message) if ready else ("", "")


def retry_interval(installation: Installation) -> timedelta | None:
    spec = installation.spec
    return next_poll(spec.requeue_interval if spec.retry_interval is None else spec.retry_interval)


def soonest(*delays: timedelta | None) -> timedelta | None:
    return min((max(delay, _SOONEST) for delay in delays if delay is not None), default=None)
