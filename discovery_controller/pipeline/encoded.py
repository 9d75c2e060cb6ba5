"""A result kept only as JSON text. As objects it could take 25 times the memory. Internal."""

from array import array
from dataclasses import dataclass, replace

from discovery_controller.api import Summary
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.pipeline.pipeline import Pipeline
from discovery_controller.pipeline.request import Request
from discovery_controller.pipeline.results import PayloadLimit
from discovery_controller.pipeline.scheduler import Work
from discovery_controller.pipeline.writers import ReturnOnly


class EncodedItems:
    def __init__(self) -> None:
        self._text = bytearray()
        self._starts = array("Q", [0])

    def __len__(self) -> int:
        return len(self._starts) - 1

    @property
    def memory(self) -> int:
        return len(self._text) + self._starts.itemsize * len(self._starts)

    def append(self, item: bytes) -> None:
        self._text += item
        self._text += b","
        self._starts.append(len(self._text))

    def between(self, start: int, end: int) -> memoryview:
        """The inside of a JSON array."""
        return memoryview(self._text)[self._starts[start] : self._starts[end]][:-1]


@dataclass(frozen=True, slots=True)
class EncodedResult:
    items: EncodedItems
    hash: str
    graph_hash: str
    summary: Summary


async def encode_result(
    pipeline: Pipeline, graph: Graph, request: Request, limit: PayloadLimit
) -> EncodedResult:
    """Select and extract, as `Pipeline.run_on` does. The pipeline's writer is not called."""
    limited = replace(pipeline, writer=ReturnOnly(limit))

    def evaluate(work: Work) -> EncodedResult:
        items = EncodedItems()
        outcome = limited._evaluate(graph, request, work, items.append)
        return EncodedResult(items, outcome.payload_hash, outcome.graph_hash, outcome.summary)

    return await limited._workers.run(request.tenant, evaluate)
