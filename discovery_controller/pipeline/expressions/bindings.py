"""Descriptors as CEL sees them."""

import re
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary, finalize

import orjson

from discovery_controller.cel import from_json
from discovery_controller.concurrency.budget import hold
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.descriptor.access import Origin
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor, Reference
from discovery_controller.ocm.descriptor.packed import unpacked
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.pipeline.results import Selected, Selection
from discovery_controller.pipeline.scheduler import Work

_BYTES_PER_UNIT = 16
_LONGEST_NAME = 300

_KEPT_VIEWS_BYTES = 32 * MIB
# An expression can reach a label only by that word, or by an index that is not a number.
_MAY_READ_LABELS = re.compile(r"labels|(?<!\bin)(?<![\s(,:?\[+=])\s*\[\??\s*[^\d\s]|//")
_LARGE_INTEGER = re.compile(rb"[:,\[]-?[0-9]{16}")


class _Views:
    """Keeps views as long as their descriptors, while there is room. Threads share it."""

    def __init__(self) -> None:
        self._views: WeakKeyDictionary[Descriptor, Json] = WeakKeyDictionary()
        self._bytes = 0
        self._lock = threading.RLock()

    def get(self, descriptor: Descriptor, work: Work) -> tuple[Json, int]:
        """The view, and the memory that it takes if it is not kept."""
        if (view := self._views.get(descriptor)) is not None:
            return view, 0
        work.step(descriptor.size / _BYTES_PER_UNIT)
        view = from_json(descriptor.document)
        size = _copied_bytes(view, descriptor.document)
        with self._lock:
            if self._bytes + size > _KEPT_VIEWS_BYTES:
                return view, size
            if size:
                self._count(size)
                finalize(descriptor, self._count, -size)
            return self._views.setdefault(descriptor, view), 0

    def _count(self, size: int) -> None:
        with self._lock:
            self._bytes += size


_views = _Views()


def view_of(descriptor: Descriptor, work: Work) -> Json:
    """The document with every number a double."""
    return _views.get(unpacked(descriptor), work)[0]


def views_for(source: str, selection: Selection, work: Work) -> list[Json]:
    """The views that one expression sees together. They count against the memory budget."""
    views, reads_labels = [], _MAY_READ_LABELS.search(source)
    for selected in selection.components:
        work.step(10)
        parsed = unpacked(selected.descriptor)
        if parsed is not selected.descriptor and (node := selection.graph.nodes.get(selected.id)):
            hold(parsed, node.memory)
        document = parsed.document
        view, size = _views.get(parsed, work)
        # Unread, an integer gives the same JSON as its double, unless it is too large for one.
        if size and not reads_labels and not _LARGE_INTEGER.search(orjson.dumps(document)):
            view = _with_stored_labels(view, document)
            size = _copied_bytes(view, document)
        if size:
            hold(view, size)
        views.append(selected.trim(view))
    return views


def _with_stored_labels(view: Any, stored: Any) -> Any:
    """Undoes the copying of labels in a view that nobody else has."""
    if view is stored or not isinstance(view, dict | list):
        return view
    keys = list(view) if isinstance(view, dict) else range(len(view))
    for key in keys:
        view[key] = stored[key] if key == "labels" else _with_stored_labels(view[key], stored[key])
    return stored if all(view[key] is stored[key] for key in keys) else view


def _copied_bytes(view: Any, stored: Any) -> int:
    if view is stored:
        return 0
    if isinstance(view, dict):
        return sys.getsizeof(view) + sum(map(_copied_bytes, view.values(), stored.values()))
    parts = map(_copied_bytes, view, stored) if isinstance(view, list) else ()
    return sys.getsizeof(view) + sum(parts)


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

    def __init__(
        self, graph: Graph, components: Sequence[Selected], work: Work, views: Sequence[Json] = ()
    ) -> None:
        """Several components need their `views`."""
        self._graph = graph
        self._components = components
        self._work = work
        self._views = views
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
            for selected, view in zip(self._components, self._views, strict=True):
                component = view["component"]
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
