"""Turns a failure of OCM access into a reconcile's."""

from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository import RepositoryError
from discovery_controller.runtime import ReconcileError


def registry_failure(reason: str, subject: str, error: OcmError) -> ReconcileError:
    """A retry that waits at least as long as the registry asked."""
    wait = error.retry_after if isinstance(error, RepositoryError) else None
    return ReconcileError(reason, f"{subject}: {error}", retry_after=wait)
