"""Descriptors as CEL sees them."""

from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

from discovery_controller.cel import from_json
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.access import Origin
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor, Reference
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.pipeline.results import Selected
from discovery_controller.pipeline.scheduler import Work

_BYTES_PER_UNIT = 16
_LONGEST_NAME = 300

_views: WeakKeyDictionary[Descriptor, Json] = WeakKeyDictionary()


def view_of(descriptor: Descriptor, work: Work) -> Json:
    """The document with every number a double: made once, and kept as long as the descriptor."""
    view = _views.get(descriptor)
    if view is None:
        work.step(descriptor.size / _BYTES_PER_UNIT)
        view = _views.setdefault(descriptor, from_json(descriptor.document))
    return view


def reference_identity(reference: Reference) -> dict[str, str]:
    return {**reference.identity, "componentName": reference.target.name}


def located(owner: ComponentId, kind: str = "resource", element: Json | None = None) -> str:
    """Name what an expression was evaluated on, as a suffix for an error message."""
    if element is None:
        return f"(component {owner})"
    extra = "".join(f" {key}={value}" for key, value in element.get("extraIdentity", {}).items())
    name = f"{element['name']}:{element.get('version', '')}{extra}"
    return f"(component {owner}, {kind} {name[:_LONGEST_NAME]})"


class VisibleComponents:
    """The components that an evaluation can see, for functions that ask where a value is from."""

    def __init__(self, graph: Graph, components: Sequence[Selected], work: Work) -> None:
        self._graph = graph
        self._components = components
        self._work = work
        self._owners: dict[int, ComponentId] | None = None

    def origin_of(self, access: Mapping[str, Any]) -> Origin | None:
        """Find the access by object identity, since two components may hold equal ones."""
        if len(self._components) == 1:
            owner: ComponentId | None = self._components[0].id
        else:
            owner = self._index().get(id(access))
        node = self._graph.nodes.get(owner) if owner else None
        return Origin(node.repository, owner.name) if owner and node else None

    def _index(self) -> dict[int, ComponentId]:
        if self._owners is None:
            self._owners = {}
            for selected in self._components:
                component = view_of(selected.descriptor, self._work)["component"]
                artifacts = [*(component["resources"] or ()), *(component["sources"] or ())]
                self._work.step(len(artifacts) + 4)
                self._owners.update((id(each["access"]), selected.id) for each in artifacts)
        return self._owners


class Lineage:
    """`referencePath` and `parents`. Paths share the identities of the references on them."""

    def __init__(self, graph: Graph, work: Work) -> None:
        self._graph = graph
        self._work = work
        self._identities: dict[Reference, dict[str, str]] = {}

    def reference_path(self, id: ComponentId) -> list[dict[str, str]]:
        path = self._graph.reference_path(id)
        # This costs budget, since the paths of a chain add up to the square of its length.
        self._work.budget.spend(len(path))
        known = self._identities
        return [
            known.get(step) or known.setdefault(step, reference_identity(step)) for step in path
        ]

    def parents(self, id: ComponentId) -> list[dict[str, str]]:
        parents = self._graph.parents(id)
        self._work.step(2 * len(parents))
        return [{"name": name, "version": version} for name, version in parents]
