"""The request that a pipeline takes, and the interfaces of its four stages.

To change a stage, wrap the default one and delegate the rest to it. A stage fails by raising a
`StageError`, and any other exception becomes that stage's error. Selectors and extractors run on
worker threads and may be restarted, so they must be pure and do no I/O.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

from discovery_controller.api import Query
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.walk import Catalog
from discovery_controller.pipeline.results import Outcome, Payload, PayloadLimit, Selection
from discovery_controller.pipeline.scheduler import Work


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
    recheck: Callable[[Graph], Awaitable[float | None]] | None = None
    """Given the graph. If it returns a later `not_before`, the graph is resolved once more."""
    keys: Sequence[PublicKey] = ()
    """The signatures that the root must have, if the query says to verify the graph."""
    pin: Json | None = None
    """The digest that the root must have then."""


class Resolver(Protocol):
    async def resolve(self, request: Request) -> Graph:
        """Fetch the whole graph, or raise `ResolutionError`."""


class Selector(Protocol):
    def check(self, query: Query, work: Work) -> None:
        """Raise `SelectorError` for a query that no graph could make work."""

    def select(self, graph: Graph, query: Query, work: Work) -> Selection:
        """Choose and order components and their resources, or raise `SelectorError`."""


class Extractor(Protocol):
    def check(self, query: Query, work: Work) -> None:
        """Raise `ExtractError` for a query that no graph could make work."""

    def extract(self, selection: Selection, query: Query, work: Work) -> Payload:
        """Make the result, or raise `ExtractError`."""


class Writer(Protocol):
    @property
    def limit(self) -> PayloadLimit | None:
        """A larger result fails with `PayloadTooLargeError`, and no writer sees it."""

    async def write(self, request: Request, outcome: Outcome) -> None:
        """Deliver the result, or raise a `StageError`."""


@dataclass(frozen=True, slots=True)
class ReturnOnly:
    """Writes nowhere, for callers that take the outcome from `Pipeline.run`."""

    limit: PayloadLimit | None = None

    async def write(self, request: Request, outcome: Outcome) -> None:
        pass


@dataclass(frozen=True, slots=True)
class MultiWriter:
    """Writes to both in order, under the smaller of their limits."""

    first: Writer
    second: Writer

    @property
    def limit(self) -> PayloadLimit | None:
        limits = filter(None, (self.first.limit, self.second.limit))
        return min(limits, key=lambda limit: limit.max_bytes, default=None)

    async def write(self, request: Request, outcome: Outcome) -> None:
        await self.first.write(request, outcome)
        await self.second.write(request, outcome)
