"""The paths from the root to some components, of which there can be exponentially many."""

from collections.abc import Iterable
from dataclasses import dataclass
from heapq import merge
from itertools import islice

from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.graph.model import Graph

MAX_COUNT = 2**53 - 1
"""Counting stops here, at the largest integer that every JSON parser reads exactly."""


@dataclass(frozen=True, slots=True, eq=False)
class _Trail:
    """A path, sharing its beginning with the others that start the same way."""

    length: int
    end: ComponentId
    before: "_Trail | None"


class Paths:
    """Counts all paths and keeps the `most` shortest, in one pass over the references."""

    def __init__(self, graph: Graph, targets: Iterable[ComponentId], most: int) -> None:
        self._counts = {graph.root: 1}
        self._trails = {graph.root: [_Trail(0, graph.root, None)]}
        waiting = list(targets)
        while waiting:
            id = waiting.pop()
            if id in self._counts:
                continue
            parents = graph.parents(id)
            if unknown := [parent for parent in parents if parent not in self._counts]:
                waiting += [id, *unknown]
                continue
            self._counts[id] = min(MAX_COUNT, sum(self._counts[parent] for parent in parents))
            ways = merge(*(self._trails[parent] for parent in parents), key=lambda way: way.length)
            self._trails[id] = [_Trail(way.length + 1, id, way) for way in islice(ways, most)]

    def count(self, id: ComponentId) -> int:
        return self._counts[id]

    def shortest(self, id: ComponentId) -> list[list[ComponentId]]:
        """Each path begins with the root and ends with the component."""
        return [_unwind(trail) for trail in self._trails[id]]


def _unwind(trail: _Trail | None) -> list[ComponentId]:
    path = []
    while trail is not None:
        path.append(trail.end)
        trail = trail.before
    return path[::-1]
