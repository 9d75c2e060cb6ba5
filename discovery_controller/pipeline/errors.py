"""How a stage fails. The class says the condition's reason, and whether trying again can help."""

from datetime import timedelta
from typing import ClassVar

from discovery_controller.runtime.errors import require_timedelta


class StageError(Exception):
    """A stage could not do its work. Subclass it for a reason of your own."""

    reason: ClassVar[str] = "Failed"
    """The reason of the Ready condition."""
    retry: ClassVar[bool] = False
    """Whether the cause tends to pass. If not, the object stalls until something changes."""

    message: str
    retry_after: timedelta | None
    """The least time before a retry, such as what a registry asked for."""

    def __init__(self, message: str, *, retry_after: timedelta | None = None) -> None:
        require_timedelta("retry_after", retry_after)
        super().__init__(message)
        self.message = message
        self.retry_after = retry_after
        self.graph_hash: str | None = None
        """Set by the pipeline if the graph had been resolved."""


class ResolutionError(StageError):
    """The whole graph could not be fetched, or is not one that can be queried."""

    reason = "ResolutionFailed"
    retry = True


class VerificationFailedError(StageError):
    """A signature or a digest of the graph does not hold. A new push may mend that."""

    reason = "VerificationFailed"
    retry = True


class SelectorError(StageError):
    """A selector does not compile, or failed on an element."""

    reason = "SelectorFailed"


class ExtractError(StageError):
    """An extraction does not compile, failed, or gave something other than records."""

    reason = "ExtractFailed"


class SlowSelectorError(SelectorError):
    """A selector ran out of processor time, which may be down to a busy machine."""

    retry = True


class SlowExtractError(ExtractError):
    """An extraction ran out of processor time, which may be down to a busy machine."""

    retry = True


class MarshalError(StageError):
    """A result has no JSON form."""

    reason = "MarshalFailed"


class PayloadTooLargeError(StageError):
    """The result is more than the writer takes."""

    reason = "PayloadTooLarge"


class WriteError(StageError):
    """The writer could not deliver the result."""

    reason = "WriteFailed"
    retry = True


class PipelineLoadError(Exception):
    """`module:function` does not give a pipeline."""
