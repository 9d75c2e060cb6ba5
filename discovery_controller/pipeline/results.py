"""What the stages hand to each other."""

import dataclasses
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from discovery_controller.api import Summary
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor
from discovery_controller.ocm.graph.model import Graph

PayloadField = Literal["components", "extracted"]


@dataclass(frozen=True, slots=True)
class Selected:
    """A component version that the selectors kept."""

    id: ComponentId
    descriptor: Descriptor
    kept: Sequence[int] | None = None
    """Positions of the resources that are left; None for all of them."""

    @property
    def resources(self) -> list[Json]:
        resources = self.descriptor.resources
        return resources if self.kept is None else [resources[index] for index in self.kept]

    @property
    def document(self) -> Json:
        """The descriptor with only those resources. It shares its parts: do not change it."""
        return self.trim(self.descriptor.document)

    def trim(self, document: Json) -> Json:
        """Leave only the kept resources in another form of this descriptor."""
        if self.kept is None:
            return document
        component = document["component"]
        resources = [component["resources"][index] for index in self.kept]
        return {**document, "component": {**component, "resources": resources}}


@dataclass(frozen=True, slots=True, kw_only=True)
class Selection:
    """What is left of a graph, in the order of the result."""

    graph: Graph
    components: Sequence[Selected]
    after_reference_selector: int
    after_component_selector: int
    emptied_by: Literal["reference", "component", "resource"] | None = None
    """The selector that left nothing, if one did."""


@dataclass(frozen=True, slots=True)
class Payload:
    """The result, and the status field that holds it."""

    field: PayloadField
    items: Iterable[Json]
    """Read once. With a generator, a result that is too large is never held in memory."""


@dataclass(frozen=True, slots=True)
class PayloadLimit:
    """The most that a writer takes, as compact JSON."""

    max_bytes: int
    advice: str = "narrow the selectors, or extract fewer fields"


@dataclass(frozen=True, slots=True, kw_only=True)
class Outcome:
    """The result of a query that succeeded."""

    field: PayloadField
    items: list[Json]
    """They share their parts with cached descriptors: do not change them."""
    size: int
    """The length of `items` as compact JSON."""
    payload_hash: str
    """The SHA-256, in hex, of that JSON with sorted keys."""
    summary: Summary
    message: str
    """For the Ready condition."""
    graph_hash: str
    digest_chain_whole: bool
    graph: Graph | None = dataclasses.field(default=None, repr=False, compare=False)
    """The graph that was queried. A pipeline always sets it."""
