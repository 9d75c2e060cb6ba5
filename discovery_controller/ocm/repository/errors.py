"""Failures to read from a repository."""

from collections.abc import Sequence
from datetime import timedelta

from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.repository_spec import RepositorySpec


class RepositoryError(OcmError):
    """The message names the repository, the cause, and whether credentials matched.

    The component and the path that led to it are the caller's to add.
    """

    def __init__(
        self,
        message: str,
        *,
        repository: RepositorySpec | None = None,
        status: int | None = None,
        credentials_matched: bool = False,
        retry_after: timedelta | None = None,
    ) -> None:
        super().__init__(message)
        self.repository = repository
        self.status = status
        self.credentials_matched = credentials_matched
        self.retry_after = retry_after


class NotFoundError(RepositoryError):
    """Every repository that was asked says that it has no such component or version."""

    @classmethod
    def everywhere(cls, absences: Sequence["NotFoundError"]) -> "NotFoundError":
        """One error that names each repository in the order tried."""
        first = absences[0]
        return cls(
            "; ".join(map(str, absences)),
            repository=first.repository,
            status=first.status,
            credentials_matched=first.credentials_matched,
        )
