"""The four stages of a query. To change one, wrap the default and delegate the rest to it.

A stage fails by raising a `StageError`; any other exception becomes that stage's error. Selectors
and extractors run on worker threads and may be started again, so they are pure and do no I/O.
"""

from typing import Protocol

from discovery_controller.api import Query
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.pipeline.request import Request
from discovery_controller.pipeline.results import Outcome, Payload, PayloadLimit, Selection
from discovery_controller.pipeline.scheduler import Work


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
