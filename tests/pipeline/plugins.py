"""Functions for `--pipeline`."""

from dataclasses import dataclass, replace

from discovery_controller.pipeline import Payload, Pipeline, Selector


@dataclass
class Reversed:
    inner: Selector

    def check(self, query, work):
        self.inner.check(query, work)

    def select(self, graph, query, work):
        selection = self.inner.select(graph, query, work)
        return replace(selection, components=selection.components[::-1])


class Names:
    def check(self, query, work):
        pass

    def extract(self, selection, query, work):
        return Payload("extracted", ({"id": str(each.id)} for each in selection.components))


def reversed_names(pipeline):
    return replace(pipeline, selector=Reversed(pipeline.selector), extractor=Names())


def from_scratch(pipeline):
    return Pipeline(pipeline.resolver, pipeline.selector, Names(), pipeline.writer)


def forgetful(pipeline):
    pass


def broken(pipeline):
    raise RuntimeError("no licence")
