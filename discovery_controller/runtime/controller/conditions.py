"""Sets conditions, and turns the outcome of a reconcile into those that kstatus reads."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Literal

from discovery_controller.runtime.controller.result import Result
from discovery_controller.runtime.errors import ReconcileError, TerminalError
from discovery_controller.runtime.objects.resource import AnyStatusT, Condition, Status

READY = "Ready"
RECONCILING = "Reconciling"
STALLED = "Stalled"

_LONGEST_MESSAGE_BYTES = 32768
_OPPOSITE = {RECONCILING: STALLED, STALLED: RECONCILING}

Report = Callable[[AnyStatusT, int, Result | ReconcileError], None]
"""Called with the status, the object's generation and the outcome, before the status is written."""


def truncated(text: str, limit: int) -> str:
    """`text` as valid Unicode of at most `limit` UTF-8 bytes."""
    encoded = text.encode(errors="replace")
    if len(encoded) > limit:
        encoded = encoded[: limit - 3] + b"..."
    return encoded.decode(errors="ignore")


def set_condition(
    status: Status,
    type: str,
    holds: bool | None,
    reason: str,
    message: str = "",
    *,
    generation: int,
) -> None:
    """Add or update a condition; None means Unknown. Its time moves only when `holds` does.

    `Reconciling` and `Stalled` are kept only while true, and each removes the other.
    """
    if type in _OPPOSITE:
        remove_condition(status, _OPPOSITE[type] if holds else type)
        if not holds:
            return
    value: Literal["True", "False", "Unknown"] = (
        "Unknown" if holds is None else "True" if holds else "False"
    )
    old = status.condition(type)
    new = Condition(
        type=type,
        status=value,
        reason=reason,
        message=truncated(message, _LONGEST_MESSAGE_BYTES),
        observed_generation=generation,
        last_transition_time=(
            old.last_transition_time
            if old is not None and old.status == value
            else datetime.now(UTC).replace(microsecond=0)
        ),
    )
    if old is None:
        status.conditions = [*status.conditions, new]
    else:
        status.conditions = [new if found is old else found for found in status.conditions]


def remove_condition(status: Status, type: str) -> None:
    status.conditions = [found for found in status.conditions if found.type != type]


def report_kstatus(status: Status, generation: int, outcome: Result | ReconcileError) -> None:
    """The default report: Ready, with Reconciling while work goes on or Stalled if it cannot."""
    ready = isinstance(outcome, Result) and outcome.state == "done"
    stalled = isinstance(outcome, TerminalError)
    said = outcome.reason, outcome.message
    set_condition(status, READY, ready, *said, generation=generation)
    set_condition(status, RECONCILING, not ready and not stalled, *said, generation=generation)
    set_condition(status, STALLED, stalled, *said, generation=generation)
    # Also on failure: kstatus reads a stall as Failed only if this is current.
    status.observed_generation = generation
