"""Notes on a query that succeeded, but probably does not ask what its author meant."""

from collections.abc import Iterator, Sequence

from discovery_controller.api import Query
from discovery_controller.cli.query.answers import Answer
from discovery_controller.pipeline import Outcome

_MOST_TYPES = 20


def hints(answers: Sequence[Answer], query: Query) -> Iterator[str]:
    outcomes = [each.result for each in answers if isinstance(each.result, Outcome)]
    if not outcomes:
        return
    references, resources = query.reference_selector, query.resource_selector
    if query.include_descendants and not (references and references.active):
        yield "descendants are added only to what a reference selector (--reference) keeps"
    records = [item for outcome in outcomes for item in outcome.items]
    if records and query.extract is not None:
        for name in query.extract.by_resources or query.extract.by_components or ():
            if not any(name in record for record in records):
                yield f'no record has "{name}": what it reads is missing everywhere, or misspelt'
    counts = [outcome.summary.counts for outcome in outcomes]
    emptied = any(each.after_component_selector for each in counts) and not any(
        each.after_resource_selector for each in counts
    )
    if emptied and resources and "resource.type" in (resources.expression or ""):
        types = _resource_types(answers)
        more = ", ..." if len(types) > _MOST_TYPES else ""
        yield f"resource types in the graph: {', '.join(types[:_MOST_TYPES]) or 'none'}{more}"


def _resource_types(answers: Sequence[Answer]) -> list[str]:
    nodes = [node for each in answers if each.graph for node in each.graph.nodes.values()]
    return sorted({resource["type"] for node in nodes for resource in node.descriptor.resources})
