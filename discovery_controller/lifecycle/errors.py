"""Why a pass fails. No message holds a value of a Secret."""

import re

from discovery_controller.formats.text import shown
from discovery_controller.runtime import ApiError, ControllerError, ReconcileError

_LONGEST_CAUSE = 1000
_RBAC_REFUSAL = re.compile(r'User "[^"]*" cannot \w+ resource "[^"]*"[-\w ".]*')
_REPEATED_KEY = re.compile(r"\.(\S[^\n:]{0,500}): duplicate entries for key (\[[^\n]{0,500}?\])")
# The API server has no code for an immutable field, and words it in each of these ways.
_IMMUTABLE = re.compile(
    r"immutable|may not (change|be changed|be updated)|cannot (change|be changed)"
    r"|updates to .{0,300} (are|is) forbidden|updates may not",
    re.IGNORECASE,
)
_UNREACHABLE_WEBHOOK = re.compile(r'failed calling webhook "([^"]+)"')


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
    if repeated := _REPEATED_KEY.search(error.message):
        key = "" if secret else f" {shown(repeated[2])}"
        return (
            f"{shown(repeated[1], 200)} repeats the key{key}, which server-side apply refuses: "
            "remove one of the entries, or use the update policy Replace"
        )
    if not secret or names_missing_namespace(error):
        return f"{shown(error.message, _LONGEST_CAUSE)} (HTTP {error.code})"
    if error.code == 403 and (refusal := _RBAC_REFUSAL.search(error.message)):
        return f"forbidden: {refusal[0]} (HTTP 403)"
    fields = sorted({shown(field) for field in faults_of(error)})
    where = f" at {', '.join(fields[:5])}" if fields else ""
    return (
        f"{shown(error.reason) or 'refused'}{where} (HTTP {error.code}); the server's words are "
        "withheld because they may quote the Secret: `kubectl apply --dry-run=server` shows them"
    )


def names_missing_namespace(error: ApiError) -> bool:
    return error.code == 404 and (error.status.get("details") or {}).get("kind") == "namespaces"


def faults_of(error: ApiError) -> dict[str, str]:
    """What the server says of each field that it refused."""
    causes = (error.status.get("details") or {}).get("causes") or ()
    return {str(c["field"]): str(c.get("message", "")) for c in causes if c.get("field")}


def immutable_fields(error: ApiError) -> list[str]:
    if error.code != 422:
        return []
    # A message may quote a whole struct before it says why, so only its end is searched.
    return [field for field, said in faults_of(error).items() if _IMMUTABLE.search(said[-2000:])]


def repeats_a_key(error: ApiError) -> bool:
    return bool(_REPEATED_KEY.search(error.message))


def unreachable_webhooks(text: str) -> set[str]:
    """The names of the webhooks that a refusal says the API server could not call."""
    return set(_UNREACHABLE_WEBHOOK.findall(text))
