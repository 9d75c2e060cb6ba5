"""The runtime's exception tree.

ControllerError
    ConfigurationError   the program, its flags or its kubeconfig are wrong
    ConnectionFailed     the API server gave no answer
    ApiError             it refused: NotFound, Conflict, Forbidden, Gone, Invalid, EvictionBlocked
    InvalidObject        a stored object does not fit its model
    NotWatched           a cache read of something that no informer holds
    SyncFailed           a cache did not fill in time
    LeadershipLost       this replica may no longer write
    Denied               raised by an admission hook
    ReconcileError       raised by a reconciler: retried, unless it is a TerminalError
"""

from datetime import timedelta
from typing import Any


class ControllerError(Exception):
    """Base of every error that the runtime raises."""


class ConfigurationError(ControllerError):
    """The program, its flags or its kubeconfig are wrong."""


def require_timedelta(name: str, value: object) -> None:
    if value is not None and not isinstance(value, timedelta):
        raise ConfigurationError(f"{name} must be a timedelta, not {value!r}")


class ConnectionFailed(ControllerError):
    """The API server gave no answer. A write may or may not have happened."""


class ApiError(ControllerError):
    """The API server refused a request. `status` is its Status object, if it sent one."""

    code: int
    message: str
    status: dict[str, Any]

    def __init__(self, code: int, message: str, status: dict[str, Any] | None = None) -> None:
        super().__init__(f"{message} (HTTP {code})")
        self.code = code
        self.message = message
        self.status = status or {}

    @property
    def reason(self) -> str:
        return str(self.status.get("reason", ""))

    def has_cause(self, reason: str) -> bool:
        causes = (self.status.get("details") or {}).get("causes") or ()
        return any(cause.get("reason") == reason for cause in causes)


class Forbidden(ApiError):
    """HTTP 403."""


class NotFound(ApiError):
    """HTTP 404."""


class Conflict(ApiError):
    """HTTP 409: the object changed since it was read, or already exists."""


class Gone(ApiError):
    """HTTP 410: a resourceVersion or a continue token has expired."""


class Invalid(ApiError):
    """HTTP 422."""


class EvictionBlocked(ApiError):
    """HTTP 429: the Pod's disruption budget is spent."""


_BY_CODE = {403: Forbidden, 404: NotFound, 409: Conflict, 410: Gone, 422: Invalid}


def api_error(code: int, status: dict[str, Any], fallback: str) -> ApiError:
    """The error for a Status object; `fallback` describes it if the Status has no message."""
    return _BY_CODE.get(code, ApiError)(code, str(status.get("message") or fallback), status)


class InvalidObject(ControllerError):
    """A stored object does not fit its model."""


class NotWatched(ControllerError):
    """A cache read asked for a kind, namespace or index that no informer holds."""


class SyncFailed(ControllerError):
    """A cache did not fill in time."""


class LeadershipLost(ControllerError):
    """The Lease was not renewed in time, so another replica may be writing."""


class ReconcileError(ControllerError):
    """An expected failure, retried with backoff but no sooner than `retry_after`.

    `reason` is CamelCase and becomes the Ready condition's.
    """

    reason: str
    message: str
    retry_after: timedelta | None

    def __init__(self, reason: str, message: str, *, retry_after: timedelta | None = None) -> None:
        require_timedelta("retry_after", retry_after)
        super().__init__(message)
        self.reason = reason
        self.message = message
        self.retry_after = retry_after


class TerminalError(ReconcileError):
    """A failure that no retry can mend. Only a watch event runs the object again."""


class OwnershipConflict(ReconcileError):
    """An apply would have taken an object that is someone else's."""

    def __init__(self, message: str) -> None:
        super().__init__("OwnershipConflict", message)


class Denied(ControllerError):
    """Raised by an admission hook to refuse a request. `field` is a path such as `spec.size`."""

    message: str
    field: str | None

    def __init__(self, message: str, *, field: str | None = None) -> None:
        super().__init__(f"{field}: {message}" if field else message)
        self.message = message
        self.field = field


def drop_tracebacks(error: BaseException) -> None:
    """Remove the tracebacks of `error` and its causes, which frees their frames' variables.

    Frames and errors often refer to each other. The garbage collector counts objects and not
    bytes, so it can leave large values in such cycles for a long time.
    """
    seen: set[int] = set()
    waiting: list[BaseException | None] = [error]
    while waiting:
        if (current := waiting.pop()) is not None and id(current) not in seen:
            seen.add(id(current))
            current.__traceback__ = None
            waiting += (current.__cause__, current.__context__)
            if isinstance(current, BaseExceptionGroup):
                waiting += current.exceptions


NO_THREAD = "the system has no thread to spare: raise the limit on processes, or on memory"


def is_lack_of_threads(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and str(error) == "can't start new thread"
