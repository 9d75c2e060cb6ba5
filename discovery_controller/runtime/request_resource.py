"""Request resources: kinds that mean "do this once"."""

from datetime import datetime

from pydantic import Field

from discovery_controller.runtime.resource import Model, Status


class RequestSpec(Model):
    """Base of a request's spec."""

    ttl_seconds_after_finished: int | None = Field(default=None, ge=0, le=2**31 - 1)
    """Deletes the request this long after it ends. Without it the request stays."""


class RequestStatus(Status):
    """Base of a request's status."""

    completion_time: datetime | None = None
    """When the request ended. Once this is set it never runs again."""
