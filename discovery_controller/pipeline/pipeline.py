"""Runs the stages in order, for the controller, the command line and the aggregated API."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Self, TypeVar

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from discovery_controller.api import Counts, Query, Root, Summary, Verified
from discovery_controller.concurrency.budget import charged, hold
from discovery_controller.formats.sizes import KIB
from discovery_controller.ocm.config.signing import PublicKey
from discovery_controller.ocm.descriptor.packed import count_resources
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.verify import Fault, verify_graph
from discovery_controller.pipeline.encode import (
    ITEM_OVERHEAD,
    EncodedItems,
    EncodedResult,
    Measured,
    measure,
)
from discovery_controller.pipeline.errors import (
    ExtractError,
    ResolutionError,
    SelectorError,
    StageError,
    VerificationFailedError,
    WriteError,
)
from discovery_controller.pipeline.results import Outcome, PayloadLimit, Selection
from discovery_controller.pipeline.scheduler import Scheduler, Work
from discovery_controller.pipeline.stages import (
    Extractor,
    MultiWriter,
    Request,
    Resolver,
    Selector,
    Writer,
)
from discovery_controller.runtime.errors import drop_tracebacks

_T = TypeVar("_T")
_log = logging.getLogger(__name__)

_PREFIX = "discovery_controller_pipeline"
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 1, 2.5, 10, 30, 120, 600)
_SMALL_RESULT = 256 * KIB
_FAULTS_NAMED = 3
_FAULTS_RECHECKED = 16
_STAGES = ("compile", "resolve", "select", "extract", "write")


class PipelineMetrics:
    """Where queries spend their time, and how they fail."""

    def __init__(self, registry: CollectorRegistry | None, workers: Scheduler) -> None:
        duration = Histogram(
            f"{_PREFIX}_stage_duration_seconds",
            "Time from the start of a stage to its end or its failure.",
            ["stage"],
            buckets=_SECONDS,
            registry=registry,
        )
        failures = Counter(
            f"{_PREFIX}_stage_failures", "Queries that failed.", ["stage"], registry=registry
        )
        self.duration = {stage: duration.labels(stage) for stage in _STAGES}
        self.failures = {stage: failures.labels(stage) for stage in _STAGES}
        self.cost = Counter(
            f"{_PREFIX}_cel_cost_units", "Cost of the CEL that was evaluated.", registry=registry
        )
        Gauge(
            f"{_PREFIX}_queries_running", "Queries that hold a worker thread.", registry=registry
        ).set_function(lambda: workers.running)
        Gauge(
            f"{_PREFIX}_queries_waiting",
            "Queries that wait for a worker thread.",
            registry=registry,
        ).set_function(lambda: workers.waiting)


@dataclass(frozen=True, slots=True)
class Pipeline:
    """Resolve, select, extract, write.

    Start from `default_pipeline()`, and swap stages with `dataclasses.replace`. Copies share one
    set of workers, so the bounds for each tenant hold across all of them.
    """

    resolver: Resolver
    selector: Selector
    extractor: Extractor
    writer: Writer
    _workers: Scheduler = field(default_factory=Scheduler, repr=False)
    _metrics: PipelineMetrics = field(
        default_factory=lambda: PipelineMetrics(None, Scheduler()), repr=False
    )

    def writing_to(self, writer: Writer) -> Self:
        """A copy that also writes there, after any writer that was plugged in."""
        return replace(self, writer=MultiWriter(self.writer, writer))

    async def run(self, request: Request, *, checked: bool = False) -> Outcome:
        """Answer the query, or raise the `StageError` of the first stage that fails.

        Pass `checked` if you have called `check` already.
        """
        if not checked:
            await self.check(request.query, tenant=request.tenant)
        return await self.run_on(await self.resolve(request), request)

    async def check(self, query: Query, *, tenant: str = "") -> None:
        """Compile the query's expressions. Nothing is fetched."""

        def check_stages(work: Work) -> None:
            with _failing_as(SelectorError, "select"):
                self.selector.check(query, work)
            with _failing_as(ExtractError, "extract"):
                self.extractor.check(query, work)

        with self._measured("compile"):
            await self._workers.run(tenant, check_stages)

    async def resolve(self, request: Request) -> Graph:
        """Run the first stage alone, which includes verifying the graph if the query says so."""
        graph = await self._resolve(request)
        not_before = await request.recheck(graph) if request.recheck else None
        if not_before is not None and not_before > request.not_before:
            request = replace(request, not_before=not_before)
            graph = await self._resolve(request)
        if not request.query.verify_graph:
            return graph
        faults = await self._faults_of(graph, request)
        if faults and await _was_pushed_again(graph, faults, request):
            graph = await self._resolve(request)
            faults = await self._faults_of(graph, request)
        if faults:
            self._metrics.failures["resolve"].inc()
            more = "; and more" if len(faults) > _FAULTS_NAMED else ""
            error = VerificationFailedError("; ".join(map(str, faults[:_FAULTS_NAMED])) + more)
            error.graph_hash = graph.hash
            raise error
        return graph

    async def _faults_of(self, graph: Graph, request: Request) -> list[Fault]:
        def verify(work: Work) -> list[Fault]:
            keys, pin, most = request.keys, request.pin, _FAULTS_RECHECKED
            return verify_graph(graph, keys=keys, pin=pin, step=work.step, most_faults=most).faults

        return await self._workers.run(request.tenant, verify)

    async def run_on(self, graph: Graph, request: Request) -> Outcome:
        """Run the other three stages on a graph that `resolve` gave."""
        evaluate = partial(self._evaluate, graph, request, self.writer.limit)
        try:
            outcome = await self._workers.run(request.tenant, evaluate)
            with self._measured("write"), _failing_as(WriteError, "write"):
                await self.writer.write(request, outcome)
        except StageError as error:
            error.graph_hash = graph.hash
            # The frames hold the half-built result, which must not wait for the error's report.
            drop_tracebacks(error)
            raise
        return outcome

    async def encode_result(
        self, graph: Graph, request: Request, limit: PayloadLimit
    ) -> EncodedResult:
        """Select and extract, and keep the result only as JSON text. No writer is called."""

        def evaluate(work: Work) -> EncodedResult:
            items = EncodedItems()
            with ExitStack() as room:

                def keep(item: bytes) -> None:
                    # Its size is not known ahead, so a result that is not small gets room for any.
                    if items.memory <= _SMALL_RESULT < items.memory + len(item) + ITEM_OVERHEAD:
                        room.enter_context(charged(limit.max_bytes * 5 // 4))
                    items.append(item)

                outcome = self._evaluate(graph, request, limit, work, keep)
            hold(items, items.memory)
            return EncodedResult(items, outcome.payload_hash, outcome.graph_hash, outcome.summary)

        return await self._workers.run(request.tenant, evaluate)

    async def _resolve(self, request: Request) -> Graph:
        with self._measured("resolve"), _failing_as(ResolutionError, "resolve"):
            return _expect(Graph, await self.resolver.resolve(request))

    def _evaluate(
        self,
        graph: Graph,
        request: Request,
        limit: PayloadLimit | None,
        work: Work,
        keep_text: Callable[[bytes], None] | None = None,
    ) -> Outcome:
        # Compute the hash on this thread. It is cached, so reporting a failure blocks no loop.
        graph_hash = graph.hash
        try:
            with self._measured("select"), _failing_as(SelectorError, "select"):
                selection = _expect(Selection, self.selector.select(graph, request.query, work))
                counts = _counts_of(selection)
            with self._measured("extract"), _failing_as(ExtractError, "extract"):
                payload = self.extractor.extract(selection, request.query, work)
                measured = measure(payload, limit, work, keep_text)
        finally:
            self._metrics.cost.inc(work.budget.spent)
        counts.results = measured.results
        return Outcome(
            field=payload.field,
            items=measured.items,
            size=measured.size,
            payload_hash=measured.sha256,
            summary=Summary(
                root=Root(name=graph.root.name, version=graph.root.version),
                counts=counts,
                fingerprint=request.catalog.fingerprint,
                verified=_verified(graph, request),
            ),
            message=_message(selection, counts.results) + _missing(request.query, measured),
            graph_hash=graph_hash,
            digest_chain_whole=graph.digest_chain_whole,
            graph=graph,
        )

    @contextmanager
    def _measured(self, stage: str) -> Iterator[None]:
        """Time a stage. A run that is cancelled, or that the scheduler restarts, is not counted."""
        started = time.monotonic()
        try:
            yield
        except StageError:
            self._metrics.failures[stage].inc()
            self._metrics.duration[stage].observe(time.monotonic() - started)
            raise
        self._metrics.duration[stage].observe(time.monotonic() - started)


@contextmanager
def _failing_as(failure: type[StageError], stage: str) -> Iterator[None]:
    try:
        yield
    except StageError:
        raise
    except Exception as error:
        _log.exception("unexpected error in the %s stage", stage)
        raise failure(f"{stage}: unexpected {type(error).__name__}: {error}") from error


def _expect(kind: type[_T], value: _T) -> _T:
    if not isinstance(value, kind):
        raise TypeError(f"the stage returned {type(value).__name__}, not a {kind.__name__}")
    return value


async def _was_pushed_again(graph: Graph, faults: list[Fault], request: Request) -> bool:
    """Check the tags of the versions at fault, since a cached one may have been mended."""
    now, moved = time.monotonic(), False
    for id in dict.fromkeys(id for fault in faults for id in fault.path[-2:]):
        with suppress(OcmError):
            fetched = await request.catalog.fetch(id, not_before=now, from_base=id == graph.root)
            moved |= fetched.manifest_digest != graph.nodes[id].manifest_digest
    return moved


def _verified(graph: Graph, request: Request) -> Verified | None:
    if not request.query.verify_graph:
        return None
    references = sum(len(graph.references(id)) for id in graph.nodes)
    return Verified(signatures=signatures_of(request.keys), references=references)


def signatures_of(keys: Iterable[PublicKey]) -> list[str]:
    return sorted({key.signature for key in keys})


def _missing(query: Query, measured: Measured) -> str:
    """A field that does not exist is no error, so a misspelt one would pass unnoticed."""
    extract = query.extract
    wanted = (extract.by_resources or extract.by_components or {}) if extract else {}
    absent = [f'"{name[:100]}"' for name in sorted(wanted) if name not in measured.fields]
    return f", but no record has {', '.join(absent[:10])}" if absent and measured.results else ""


def _counts_of(selection: Selection) -> Counts:
    return Counts(
        resolved=len(selection.graph.nodes),
        after_reference_selector=selection.after_reference_selector,
        after_component_selector=selection.after_component_selector,
        after_resource_selector=len(selection.components),
        resources=sum(
            count_resources(each.descriptor) if each.kept is None else len(each.kept)
            for each in selection.components
        ),
    )


def _message(selection: Selection, results: int) -> str:
    stage = selection.emptied_by
    if stage is not None and not results:
        return f"discovery succeeded, but no {stage}s matched the {stage} selector"
    return f"discovery succeeded with {results} results"
