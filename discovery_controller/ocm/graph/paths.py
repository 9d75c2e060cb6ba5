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
class _Path:
    """A path as a linked list from its end, so that paths share a common beginning."""

    length: int
    end: ComponentId
    before: "_Path | None"


class Paths:
    """Counts all paths and keeps the `most` shortest, in one pass over the references."""

    def __init__(self, graph: Graph, targets: Iterable[ComponentId], most: int) -> None:
        self._counts = {graph.root: 1}
        self._paths = {graph.root: [_Path(0, graph.root, None)]}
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
            ways = merge(*(self._paths[parent] for parent in parents), key=lambda way: way.length)
            self._paths[id] = [_Path(way.length + 1, id, way) for way in islice(ways, most)]

    def count(self, id: ComponentId) -> int:
        return self._counts[id]

    def shortest(self, id: ComponentId) -> list[list[ComponentId]]:
        """Each path begins with the root and ends with the component."""
        return [_unwind(path) for path in self._paths[id]]


def _unwind(last: _Path | None) -> list[ComponentId]:
    path = []
    while last is not None:
        path.append(last.end)
        last = last.before
    return path[::-1]
