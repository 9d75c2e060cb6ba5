"""Runs one query on each root, and says what a Discovery's status would hold."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from discovery_controller.api import ComponentDigest, Query
from discovery_controller.cli.options import ReadOptions
from discovery_controller.cli.session import Session, in_session, parse_references, pipeline_of
from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.reference import ComponentReference
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.pipeline import Graph, Outcome, Pipeline, StageError
from discovery_controller.runtime import Status, set_condition

_GENERATION = 1


@dataclass(frozen=True, slots=True)
class Answer:
    root: str
    """`name:version`, with the repository if that is all that tells two roots apart."""
    result: Outcome | StageError
    graph: Graph | None = None


def answer(refs: Sequence[str], query: Query, options: ReadOptions) -> list[Answer]:
    references = list(dict.fromkeys(parse_references(refs)))
    pipeline = pipeline_of(options)

    async def ask_all(session: Session) -> list[Answer]:
        return [await _ask(session, pipeline, reference, query) for reference in references]

    answers = in_session(options, ask_all, pipeline)
    uses = Counter(each.root for each in answers)
    return [
        replace(each, root=f"{reference.repository}//{each.root}") if uses[each.root] > 1 else each
        for reference, each in zip(references, answers, strict=True)
    ]


async def _ask(
    session: Session, pipeline: Pipeline, reference: ComponentReference, query: Query
) -> Answer:
    root = ":".join(filter(None, (reference.component, reference.version)))
    try:
        await pipeline.check(query)
        async with session.request(reference, query) as request:
            root = str(request.root)
            outcome = await pipeline.run(request, checked=True)
        return Answer(root, outcome, outcome.graph)
    except StageError as error:
        return Answer(root, error)


def status_of(answers: Sequence[Answer]) -> Json:
    """With several roots the payloads are joined, and `roots` has the rest of each status."""
    outcomes = [each.result for each in answers if isinstance(each.result, Outcome)]
    if len(answers) == 1:
        return _status(answers[0]) | {outcome.field: outcome.items for outcome in outcomes}
    failed = next((each for each in answers if isinstance(each.result, StageError)), None)
    key = root_key(answers)
    items = [
        {key: each.root, **item}
        for each in answers
        if isinstance(each.result, Outcome)
        for item in each.result.items
    ]
    if failed is not None and isinstance(failed.result, StageError):
        conditions = _conditions(f"{failed.root}: {failed.result.message}", failed.result)
    else:
        conditions = _conditions(f"discovery succeeded with {len(items)} results")
    roots = [{"root": each.root, **_status(each)} for each in answers]
    return {"conditions": conditions, "roots": roots} | {each.field: items for each in outcomes}


def root_key(answers: Sequence[Answer]) -> str:
    """The field that says which root a record came from: one that no record has already."""
    outcomes = [each.result for each in answers if isinstance(each.result, Outcome)]
    key = "root"
    while any(key in item for outcome in outcomes for item in outcome.items):
        key = f"_{key}"
    return key


def _status(answer: Answer) -> Json:
    result = answer.result
    if isinstance(result, StageError):
        graph_hash = {"graphHash": result.graph_hash} if result.graph_hash else {}
        return {"conditions": _conditions(result.message, result), **graph_hash}
    assert answer.graph is not None
    root = answer.graph.nodes[answer.graph.root].descriptor
    digest = str(ComponentDigest.model_validate(descriptor_digest(root).to_json()))
    summary = result.summary.to_json()
    summary["root"]["digest"] = digest
    return {
        "conditions": _conditions(result.message),
        "observedGeneration": _GENERATION,
        **({"observedComponentDigest": digest} if result.digest_chain_whole else {}),
        "graphHash": result.graph_hash,
        "summary": summary,
    }


def _conditions(message: str, error: StageError | None = None) -> list[Json]:
    status, reason = Status(), error.reason if error else "Succeeded"
    set_condition(status, "Ready", error is None, reason, message, generation=_GENERATION)
    if error and not error.retry:
        set_condition(status, "Stalled", True, reason, message, generation=_GENERATION)
    return [condition.to_json() for condition in status.conditions]
