"""A resolved component graph.

A graph is shared by every query that resolves to it, so neither it nor a descriptor in it is
ever changed. Whatever is derived from it is computed on first use, without recursion.
"""

import hashlib
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import orjson

from discovery_controller.ocm.descriptor.model import ComponentId, Reference
from discovery_controller.ocm.repository import Fetched


@dataclass(frozen=True, eq=False)
class Graph:
    """A root and every component version that it refers to, directly or not. It has no cycle."""

    root: ComponentId
    nodes: Mapping[ComponentId, Fetched]

    def references(self, id: ComponentId) -> Sequence[Reference]:
        return self.nodes[id].descriptor.references

    def children(self, id: ComponentId) -> list[ComponentId]:
        """The targets of a component's references, each once, in order of declaration."""
        return list(dict.fromkeys(reference.target for reference in self.references(id)))

    def parents(self, id: ComponentId) -> Sequence[ComponentId]:
        """The components that refer to this one, sorted."""
        return self._parents.get(id, ())

    def reference_path(self, id: ComponentId) -> list[Reference]:
        """The shortest way from the root; of equal ones, the first in order of declaration."""
        path = []
        while id != self.root:
            id, reference = self.reached_by[id]
            path.append(reference)
        return path[::-1]

    def with_descendants(self, ids: Iterable[ComponentId]) -> set[ComponentId]:
        found = set(ids)
        waiting = list(found)
        while waiting:
            for reference in self.references(waiting.pop()):
                if reference.target not in found:
                    found.add(reference.target)
                    waiting.append(reference.target)
        return found

    @cached_property
    def ids(self) -> Sequence[ComponentId]:
        """Every component version, sorted by name and then version, as text."""
        return sorted(self.nodes)

    @cached_property
    def hash(self) -> str:
        """Equal for two graphs exactly when they hold the same manifests."""
        listing = [(*id, self.nodes[id].manifest_digest) for id in self.ids]
        return f"sha256:{hashlib.sha256(orjson.dumps(listing)).hexdigest()}"

    @cached_property
    def digest_chain_whole(self) -> bool:
        """Whether every reference has a digest, so that the root's digest covers the graph."""
        return all(reference.has_digest for id in self.nodes for reference in self.references(id))

    @cached_property
    def _parents(self) -> dict[ComponentId, list[ComponentId]]:
        parents: dict[ComponentId, list[ComponentId]] = {}
        for id in self.ids:
            for child in self.children(id):
                parents.setdefault(child, []).append(id)
        return parents

    @cached_property
    def reached_by(self) -> Mapping[ComponentId, tuple[ComponentId, Reference]]:
        """The last step of each `reference_path`: the parent and its reference. Nearest first."""
        reached: dict[ComponentId, tuple[ComponentId, Reference]] = {}
        waiting = deque([self.root])
        while waiting:
            parent = waiting.popleft()
            for reference in self.references(parent):
                if reference.target not in reached:
                    reached[reference.target] = (parent, reference)
                    waiting.append(reference.target)
        return reached
