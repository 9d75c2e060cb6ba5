"""What a reconcile returns."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from discovery_controller.runtime.errors import require_timedelta


@dataclass(frozen=True, slots=True)
class Result:
    """Made by one of the methods below. To fail, raise ReconcileError or TerminalError."""

    state: Literal["done", "waiting", "requeue", "skipped"]
    reason: str
    message: str
    requeue_after: timedelta | None

    def __post_init__(self) -> None:
        require_timedelta("requeue_after", self.requeue_after)

    @classmethod
    def done(
        cls, *, requeue_after: timedelta | None = None, reason: str = "Succeeded", message: str = ""
    ) -> "Result":
        """The object is as its spec asks. It runs again on an event, or after `requeue_after`."""
        return cls("done", reason, message, requeue_after)

    @classmethod
    def waiting(
        cls, reason: str, message: str = "", *, requeue_after: timedelta | None = None
    ) -> "Result":
        """Not ready, and no failure. It runs again on an event, or after `requeue_after`."""
        return cls("waiting", reason, message, requeue_after)

    @classmethod
    def requeue(cls, reason: str = "Progressing", message: str = "") -> "Result":
        """Not ready. It runs again with backoff, but is not counted or logged as an error."""
        return cls("requeue", reason, message, None)

    @classmethod
    def skipped(cls, reason: str, *, requeue_after: timedelta | None = None) -> "Result":
        """There is nothing new to say, so the conditions stay as they are."""
        return cls("skipped", reason, "", requeue_after)
