"""An Installation's state, with the Ready condition that goes with it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from discovery_controller.api.installation import Installation
from discovery_controller.formats.duration import format_duration
from discovery_controller.runtime import set_condition

STATES = ("Pending", "Processing", "Ready", "Error", "DeletionPending", "Deleting")
REASONS = (
    "Suspended",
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
    """As `enter`, minding the timeout. Returns the time until that, if it is still to come."""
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


def said(installation: Installation) -> tuple[str, str]:
    ready = installation.status.condition("Ready")
    return (ready.reason, ready.message) if ready else ("", "")
