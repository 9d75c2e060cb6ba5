"""An aggregated API server, for subresources that a CRD cannot have.

The names in `__all__` are the public API.
"""

from discovery_controller.runtime.aggregated.api import AggregatedApi
from discovery_controller.runtime.aggregated.call import Call
from discovery_controller.runtime.aggregated.replies import (
    Reply,
    StatusError,
    Stream,
    Upgrade,
    WebSocket,
)
from discovery_controller.runtime.kinds.user import User

__all__ = [
    "AggregatedApi",
    "Call",
    "Reply",
    "StatusError",
    "Stream",
    "Upgrade",
    "User",
    "WebSocket",
]
