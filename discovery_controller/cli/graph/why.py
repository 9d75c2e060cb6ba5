"""The output of `why`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from discovery_controller.cli.terminal import Paint, count
from discovery_controller.ocm.descriptor.access import Origin
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.paths import MAX_COUNT, Paths
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of
from discovery_controller.ocm.graph.search import (
    SHORTEST_DIGEST,
    Search,
    component_entries,
    entry_of,
    resource_entry,
)

if TYPE_CHECKING:
    from discovery_controller.ocm.graph.attached import AttachedSbom, Package


@dataclass(frozen=True, slots=True)
class _Match:
    id: ComponentId
    itself: bool
    resources: list[ResourceFacts]
    packages: list[tuple[ResourceFacts, "Package"]]


class WhyView:
    def __init__(
        self, graph: Graph, text: str, attached: Sequence["AttachedSbom"], *, max_paths: int
    ) -> None:
        self._graph = graph
        self._text = text
        self._search = Search(text)
        self._attached = attached
        self._matches = list(_find(graph, self._search, attached))
        self.found = bool(self._matches)
        self._paths = Paths(graph, (match.id for match in self._matches), max_paths)

    def to_json(self) -> dict[str, Any]:
        matches = [
            {
                "component": match.id._asdict(),
                "componentMatches": match.itself,
                "resources": [resource.to_json() for resource in match.resources],
                "pathCount": self._paths.count(match.id),
                "paths": [list(map(str, path)) for path in self._paths.shortest(match.id)],
            }
            | _packages_json(match)
            for match in self._matches
        ]
        unread = [
            {
                "component": each.component._asdict(),
                "sbom": each.resource.title,
                "problem": each.problem,
            }
            for each in self._attached
            if each.problem
        ]
        answer = {"root": self._graph.root._asdict(), "text": self._text, "matches": matches}
        return answer | ({"unreadSboms": unread} if unread else {})

    def totals(self) -> str:
        searched = f"in {count(len(self._graph.nodes), 'component version')}"
        if self._attached:
            searched += f" and {count(sum(not each.problem for each in self._attached), 'SBOM')}"
        if not self._matches:
            short = f"; a digest needs {SHORTEST_DIGEST} digits" * self._search.may_be_short_digest
            return f'nothing matches "{self._text}" {searched}{short}'
        components = count(sum(match.itself for match in self._matches), "component")
        resources = count(sum(len(match.resources) for match in self._matches), "resource")
        if packages := sum(len(match.packages) for match in self._matches):
            components, resources = f"{components}, {resources}", count(packages, "package")
        return f'{components} and {resources} match "{self._text}" {searched}'

    def lines(self) -> Iterator[str]:
        paint = Paint()
        for number, match in enumerate(self._matches):
            if number:
                yield ""
            yield paint.component(*match.id)
            for resource in match.resources:
                title, kind = paint(resource.title, fg="yellow"), paint(resource.type, fg="green")
                yield f"  ships {title}  {kind}  {paint(resource.address)}".rstrip()
                if self._search.finds_digest(resource.digest):
                    yield f"        {paint(resource.digest)}"
            for sbom, package in match.packages:
                yield f"  lists {paint(package, fg='yellow')}  in the SBOM {paint(sbom.title)}"
            paths = self._paths.shortest(match.id)
            for path in paths:
                way = paint(" > ", dim=True).join(map(paint, path))
                yield f"  path  {way}{'' if len(path) > 1 else ' (the root)'}"
            total = self._paths.count(match.id)
            if total > len(paths):
                at_least = "at least " if total == MAX_COUNT else ""
                yield paint(f"  and {at_least}{count(total - len(paths), 'more path')}", dim=True)


def _find(graph: Graph, search: Search, attached: Sequence["AttachedSbom"]) -> Iterator[_Match]:
    packages: dict[ComponentId, list[tuple[ResourceFacts, Package]]] = {}
    for sbom in attached:
        for package in sbom.packages:
            if search.matches(entry_of((str(package), package.purl))):
                packages.setdefault(sbom.component, []).append((sbom.resource, package))
    entries = component_entries(graph)
    for id in graph.ids:
        origin = Origin(graph.nodes[id].repository, id.name)
        itself = search.matches(entries[id])
        resources = [
            r for r in resources_of(graph, id) if search.matches(resource_entry(r, origin))
        ]
        if itself or resources or id in packages:
            yield _Match(id, itself, resources, packages.get(id, []))


def _packages_json(match: _Match) -> dict[str, Any]:
    listed = [{**package._asdict(), "sbom": sbom.title} for sbom, package in match.packages]
    return {"packages": listed} if listed else {}
