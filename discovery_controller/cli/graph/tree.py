"""The output of `tree`."""

from collections.abc import Iterator
from typing import Any

from discovery_controller.cli.terminal import Paint, count
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.descriptor.packed import count_resources
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of


class TreeView:
    def __init__(self, graph: Graph, *, with_resources: bool, max_depth: int | None) -> None:
        self._graph = graph
        self._with_resources = with_resources
        self._max_depth = len(graph.nodes) if max_depth is None else max_depth
        self._paint = Paint()
        self._depths = {graph.root: 0}
        for id, (parent, _) in graph.reached_by.items():
            self._depths[id] = self._depths[parent] + 1

    def to_json(self) -> dict[str, Any]:
        """Lists the components nearest first, and flat, because JSON parsers limit nesting."""
        components = []
        for id, depth in self._depths.items():
            if depth > self._max_depth:
                break
            references = [child._asdict() for child in self._graph.children(id)]
            entry = {**id._asdict(), "depth": depth, "references": references}
            if self._with_resources:
                entry["resources"] = [each.to_json() for each in resources_of(self._graph, id)]
            components.append(entry)
        return {"root": self._graph.root._asdict(), "components": components}

    def totals(self) -> str:
        nodes = self._graph.nodes
        resources = sum(count_resources(node.descriptor) for node in nodes.values())
        return f"{count(len(nodes), 'component version')}, {count(resources, 'resource')}"

    def lines(self) -> Iterator[str]:
        graph, paint = self._graph, self._paint
        shown: set[ComponentId] = set()
        waiting: list[tuple[str, str, ComponentId | None, ComponentId | ResourceFacts]]
        waiting = [("", "", None, graph.root)]
        while waiting:
            branch, indent, parent, entry = waiting.pop()
            if isinstance(entry, ResourceFacts):
                about = f"{paint(entry.type, fg='green')}  {paint(entry.address, dim=True)}"
                yield f"{paint(branch, dim=True)}{paint(entry.title)}  {about}".rstrip()
                continue
            line = paint(branch, dim=True) + paint.component(*entry)
            if parent is not None and graph.reached_by[entry][0] != parent:
                yield line + paint(" (see above)" if entry in shown else " (see below)", dim=True)
                continue
            shown.add(entry)
            children = graph.children(entry)
            if children and self._depths[entry] >= self._max_depth:
                line += paint(f" ({count(len(children), 'reference')} not shown)", dim=True)
                children = []
            yield line
            below: list[ComponentId | ResourceFacts] = [
                *(resources_of(graph, entry) if self._with_resources else ()),
                *children,
            ]
            for place, item in enumerate(reversed(below)):
                fork, stem = ("├── ", "│   ") if place else ("└── ", "    ")
                waiting.append((indent + fork, indent + stem, entry, item))
