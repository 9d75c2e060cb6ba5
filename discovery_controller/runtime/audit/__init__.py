"""An audit webhook as a source of changes: what happened to an object, and who did it.

The names in `__all__` are the public API.
"""

from discovery_controller.runtime.audit.changes import AuditedChange, FieldPatch
from discovery_controller.runtime.audit.webhook import AuditWebhook
from discovery_controller.runtime.kinds.user import User

__all__ = ["AuditWebhook", "AuditedChange", "FieldPatch", "User"]
