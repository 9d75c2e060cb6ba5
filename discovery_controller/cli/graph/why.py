"""The output of `why`."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from discovery_controller.cli.terminal import Paint, count
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.paths import MAX_COUNT, Paths
from discovery_controller.ocm.graph.resources import ResourceFacts, digest_of, resources_of


@dataclass(frozen=True, slots=True)
class _Match:
    id: ComponentId
    itself: bool
    resources: list[ResourceFacts]


class WhyView:
    def __init__(self, graph: Graph, text: str, *, max_paths: int) -> None:
        self._graph = graph
        self._text = text
        self._matches = list(_find(graph, text.casefold()))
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
            for match in self._matches
        ]
        return {"root": self._graph.root._asdict(), "text": self._text, "matches": matches}

    def totals(self) -> str:
        searched = f"in {count(len(self._graph.nodes), 'component version')}"
        if not self._matches:
            return f'nothing matches "{self._text}" {searched}'
        components = count(sum(match.itself for match in self._matches), "component")
        resources = count(sum(len(match.resources) for match in self._matches), "resource")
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
                if resource.digest and _matches_digest(self._text.casefold(), resource.digest):
                    yield f"        {paint(resource.digest)}"
            paths = self._paths.shortest(match.id)
            for path in paths:
                way = paint(" > ", dim=True).join(map(paint, path))
                yield f"  path  {way}{'' if len(path) > 1 else ' (the root)'}"
            total = self._paths.count(match.id)
            if total > len(paths):
                at_least = "at least " if total == MAX_COUNT else ""
                yield paint(f"  and {at_least}{count(total - len(paths), 'more path')}", dim=True)


def _find(graph: Graph, text: str) -> Iterator[_Match]:
    by_digest = {
        reference.target
        for id in graph.nodes
        for reference in graph.references(id)
        if _matches_digest(text, digest_of(reference.document))
    }
    for id in graph.ids:
        itself = (
            text in str(id).casefold()
            or id in by_digest
            or _matches_digest(text, graph.nodes[id].manifest_digest)
        )
        resources = [each for each in resources_of(graph, id) if _matches_resource(text, each)]
        if itself or resources:
            yield _Match(id, itself, resources)


def _matches_resource(text: str, resource: ResourceFacts) -> bool:
    location, _, pinned = resource.address.casefold().partition("sha256:")
    return (
        text in resource.title.casefold()
        or text in (resource.address.casefold() if "@" in text else location)
        or any(_matches_digest(text, each) for each in (resource.digest, f"sha256:{pinned}"))
    )


def _matches_digest(text: str, digest: str) -> bool:
    """A short word such as `db` is inside many digests by chance, so it does not count.

    Of a whole address only the digest is compared, which finds the image in a mirror too.
    """
    wanted = text.rpartition("@")[2]
    return len(wanted) >= 8 and wanted in digest.casefold()
