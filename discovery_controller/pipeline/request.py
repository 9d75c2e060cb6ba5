"""What a pipeline is asked to do."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from discovery_controller.api import Query
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.repository import Fetched
from discovery_controller.ocm.repository_spec import RepositorySpec


class Catalog(Protocol):
    """Where descriptors come from: a base repository with its resolvers and credentials."""

    @property
    def fingerprint(self) -> str:
        """Changes with the repository and the resolver rules, never with credentials."""

    def repositories_for(
        self, id: ComponentId, /, *, from_base: bool = False
    ) -> Sequence[RepositorySpec]:
        """The repositories that `fetch` would try."""

    def cached(
        self, id: ComponentId, /, *, not_before: float, from_base: bool = False
    ) -> Fetched | None:
        """What `fetch` would give, if that takes no request."""

    async def fetch(
        self,
        id: ComponentId,
        /,
        *,
        not_before: float,
        from_base: bool = False,
        admit: Callable[[int], None] | None = None,
    ) -> Fetched:
        """One component version. With `from_base`, resolvers are not consulted.

        Before a download, `admit` is told its size in bytes, and may raise to prevent it.
        """


@dataclass(frozen=True, slots=True, kw_only=True)
class Request:
    """One query over the graph below one root."""

    query: Query
    catalog: Catalog
    root: ComponentId
    not_before: float
    """A tag that was checked since this time of `time.monotonic()` is trusted."""
    tenant: str = ""
    """Whose share of walks and CPU this uses: in a cluster, the namespace."""
    name: str = ""
    """The Discovery's name, if the query has one."""
    on_progress: Callable[[int, int], None] | None = None
    """Told, on the event loop, how many versions are fetched and how many are known of."""
