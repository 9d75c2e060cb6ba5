"""Why a pass fails. No message holds a value of a Secret."""

import re

from discovery_controller.formats.text import shown
from discovery_controller.runtime import ApiError, ControllerError, ReconcileError

_LONGEST_CAUSE = 1000
_RBAC_REFUSAL = re.compile(r'User "[^"]*" cannot \w+ resource "[^"]*"[-\w ".]*')


class ManifestError(ReconcileError):
    """The set is refused as a whole. Nothing has been written."""

    def __init__(self, message: str) -> None:
        super().__init__("InvalidManifests", message)


class DependentError(ReconcileError):
    """An object could not be read, adopted, written or pruned."""

    def __init__(self, message: str) -> None:
        super().__init__("DependentFailed", message)


def cause_of(error: ControllerError, *, secret: bool = False) -> str:
    """`secret` is for a refused write of a Secret: validators and webhooks quote what they get."""
    if not isinstance(error, ApiError):
        return shown(str(error), _LONGEST_CAUSE)
    if not secret or names_missing_namespace(error):
        return f"{shown(error.message, _LONGEST_CAUSE)} (HTTP {error.code})"
    if error.code == 403 and (refusal := _RBAC_REFUSAL.search(error.message)):
        return f"forbidden: {refusal[0]} (HTTP 403)"
    causes = (error.status.get("details") or {}).get("causes") or ()
    fields = sorted({shown(str(cause["field"])) for cause in causes if cause.get("field")})
    where = f" at {', '.join(fields[:5])}" if fields else ""
    return (
        f"{shown(error.reason) or 'refused'}{where} (HTTP {error.code}); the server's words are "
        "withheld because they may quote the Secret: `kubectl apply --dry-run=server` shows them"
    )


def names_missing_namespace(error: ApiError) -> bool:
    return error.code == 404 and (error.status.get("details") or {}).get("kind") == "namespaces"
