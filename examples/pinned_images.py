"""A Discovery stage from outside the package: refuses results with an image that is not pinned.

PYTHONPATH=examples discovery-controller query REF --pipeline pinned_images:plug_in
PYTHONPATH=examples discovery-controller run --pipeline pinned_images:plug_in
"""

from dataclasses import dataclass, replace

from discovery_controller.api import Query
from discovery_controller.pipeline import Graph, Pipeline, Selection, Selector, SelectorError, Work


@dataclass(frozen=True)
class PinnedImagesOnly:
    """Selects as `inner` does, then checks what is left."""

    inner: Selector

    def check(self, query: Query, work: Work) -> None:
        self.inner.check(query, work)

    def select(self, graph: Graph, query: Query, work: Work) -> Selection:
        selection = self.inner.select(graph, query, work)
        for component in selection.components:
            for resource in component.resources:
                image = resource["access"].get("imageReference")
                if isinstance(image, str) and "@sha256:" not in image:
                    raise SelectorError(f"{component.id} ships {image}, which has no digest")
        return selection


def plug_in(pipeline: Pipeline) -> Pipeline:
    return replace(pipeline, selector=PinnedImagesOnly(pipeline.selector))
