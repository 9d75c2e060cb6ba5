"""Prints the answers of `query`."""

from collections.abc import Iterator, Sequence

from discovery_controller.api import Query
from discovery_controller.cli.query.answers import Answer, root_key, status_of
from discovery_controller.cli.query.tables import print_csv, print_fields, print_table
from discovery_controller.cli.terminal import Failure, count, note, print_data, print_json
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.descriptor.access import Origin
from discovery_controller.ocm.graph.resources import describe_resource
from discovery_controller.pipeline import ComponentId, Outcome, StageError

_COMPONENT_COLUMNS = ("component", "version", "resources", "references")
_RESOURCE_COLUMNS = ("component", "version", "resource", "type", "address")
_PRINTERS = {"table": print_table, "csv": print_csv, "lines": print_fields}
_MOST_TYPES = 20


def print_answers(answers: Sequence[Answer], query: Query, output: str) -> None:
    """Prints the results that there are, and then fails if any root failed."""
    if output == "json":
        print_json(status_of(answers))
    elif output == "yaml":
        print_data(dump_yaml(status_of(answers)))
    elif output == "payload":
        # A script must not take a part of the answer for the whole.
        if all(isinstance(each.result, Outcome) for each in answers):
            status = status_of(answers)
            print_json(status.get("extracted", status.get("components")))
    elif any(isinstance(each.result, Outcome) for each in answers):
        _PRINTERS[output](*_table(answers, query))
        for each in answers:
            if isinstance(each.result, Outcome):
                note(_counts(each.root, each.result, query))
                if not each.result.items:
                    note(each.result.message)
    for hint in _hints(answers, query):
        note(hint)
    failures = [
        f"{f'{each.root}: ' if len(answers) > 1 else ''}{each.result.reason}: {each.result.message}"
        for each in answers
        if isinstance(each.result, StageError)
    ]
    if failures:
        raise Failure(*failures)


def _table(answers: Sequence[Answer], query: Query) -> tuple[list[str], list[Json]]:
    if query.extract is not None:
        columns = list(query.extract.by_resources or query.extract.by_components or ())
    else:
        columns = list(_RESOURCE_COLUMNS if _selects_resources(query) else _COMPONENT_COLUMNS)
    if any(
        isinstance(each.result, Outcome) and _is_reshaped(each.result, query) for each in answers
    ):
        columns = []
    key = root_key(answers)
    several = len(answers) > 1
    rows = [
        {key: each.root, **row} if several else row
        for each in answers
        for row in _rows(each, query)
    ]
    names = [key] * several + columns + [name for row in rows for name in row]
    return list(dict.fromkeys(names)), rows


def _is_reshaped(outcome: Outcome, query: Query) -> bool:
    """Whether a plugged-in stage made records where the query asks for descriptors."""
    return outcome.field == "extracted" and query.extract is None


def _selects_resources(query: Query) -> bool:
    return query.resource_selector is not None and query.resource_selector.active


def _rows(answer: Answer, query: Query) -> Iterator[Json]:
    if not isinstance(answer.result, Outcome) or answer.graph is None:
        return
    if answer.result.field == "extracted":
        yield from answer.result.items
        return
    for document in answer.result.items:
        component = document["component"]
        id = ComponentId(component["name"], component["version"])
        resources = component["resources"] or []
        if not _selects_resources(query):
            cells = (*id, len(resources), len(component["componentReferences"] or ()))
            yield dict(zip(_COMPONENT_COLUMNS, cells, strict=True))
            continue
        node = answer.graph.nodes.get(id)
        origin = Origin(node.repository, id.name) if node else None
        for resource in resources:
            about = describe_resource(resource, origin)
            texts = (*id, about.title, about.type, about.address)
            yield dict(zip(_RESOURCE_COLUMNS, texts, strict=True))


def _counts(root: str, outcome: Outcome, query: Query) -> str:
    counts = outcome.summary.counts
    steps = [f"{count(counts.resolved, 'component version')}"]
    for stage, selector, left in (
        ("reference", query.reference_selector, counts.after_reference_selector),
        ("component", query.component_selector, counts.after_component_selector),
        ("resource", query.resource_selector, counts.after_resource_selector),
    ):
        if selector is not None and selector.active:
            steps.append(f"{left:,} after the {stage} selector")
    steps[-1] += f", with {count(counts.resources, 'resource')}"
    if outcome.field == "extracted":
        steps.append(count(counts.results, "record"))
    return f"{root}: {' > '.join(steps)}"


def _hints(answers: Sequence[Answer], query: Query) -> Iterator[str]:
    """Notes on a query that succeeded, but probably does not ask what its author meant."""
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
        nodes = [node for each in answers if each.graph for node in each.graph.nodes.values()]
        types = sorted({each["type"] for node in nodes for each in node.descriptor.resources})
        more = ", ..." if len(types) > _MOST_TYPES else ""
        yield f"resource types in the graph: {', '.join(types[:_MOST_TYPES]) or 'none'}{more}"
