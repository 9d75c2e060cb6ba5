"""One run of a Discovery. A failure changes the conditions, and keeps the last good result."""

import time
from dataclasses import dataclass, replace

from discovery_controller.api.cached import CachedDiscovery, CachedDiscoveryStatus
from discovery_controller.catalogs import Catalogs, ResolvedComponent, resolved_component
from discovery_controller.catalogs.freshness import Freshness
from discovery_controller.pipeline import Outcome, Pipeline, Request, StageError
from discovery_controller.pipeline.backlog import Backlog
from discovery_controller.runtime import Context, ReconcileError, Result, TerminalError
from reconcilers.discovery.payload import StatusPayloadWriter
from reconcilers.discovery.refreshes import Refreshes
from reconcilers.reporting import DIGEST_UNCHANGED, SUSPENDED
from reconcilers.superseding import SlowRuns

REASONS = (
    DIGEST_UNCHANGED.reason,
    "ResourceIsNotAvailable",
    "GetConfigurationFailed",
    "GetRepositoryFailed",
    "ResolutionFailed",
    "SelectorFailed",
    "ExtractFailed",
    "MarshalFailed",
    "PayloadTooLarge",
)


@dataclass(frozen=True, slots=True)
class DiscoveryReconciler:
    catalogs: Catalogs
    pipeline: Pipeline
    freshness: Freshness
    refreshes: Refreshes
    slow: SlowRuns
    backlog: Backlog

    async def reconcile(
        self, discovery: CachedDiscovery, ctx: Context[CachedDiscoveryStatus]
    ) -> Result:
        if discovery.spec.suspend:
            return SUSPENDED
        key = discovery.key.sibling(discovery.spec.component_ref.name)
        resolved = resolved_component(ctx.cache, key)
        try:
            # Each step has its own bounds for each namespace, so none needs the worker's slot.
            return await self.slow.run(
                discovery, ctx, lambda: self._discover(discovery, resolved, ctx), parent=key
            )
        except StageError as error:
            ctx.status.graph_hash = error.graph_hash or ctx.status.graph_hash
            raise _as_reconcile_error(error) from error

    async def _discover(
        self,
        discovery: CachedDiscovery,
        resolved: ResolvedComponent,
        ctx: Context[CachedDiscoveryStatus],
    ) -> Result:
        key, status, now = discovery.key, ctx.status, time.monotonic()
        refresh_seen = self.refreshes.latest_asked(key)
        entries = await self.catalogs.effective_config(ctx.client, discovery, resolved.component)
        status.effective_ocm_config = entries or None

        may_skip = refresh_seen is None and _describes_digest(discovery, resolved)
        if not may_skip:
            # A query that cannot compile says so, whatever else is wrong.
            await self.pipeline.check(discovery.spec, tenant=key.namespace)
        catalog = await self.catalogs.open(
            ctx.client, resolved.repository_spec, entries, key.namespace
        )
        if may_skip and status.summary and status.summary.fingerprint == catalog.fingerprint:
            return DIGEST_UNCHANGED

        request = Request(
            query=discovery.spec,
            catalog=catalog,
            root=resolved.root,
            not_before=self.freshness.not_before(discovery, resolved, now, refresh_seen),
            tenant=key.namespace,
            name=key.name,
        )
        graph = await self.pipeline.resolve(request)
        if await self.catalogs.cached_root_differs(catalog, resolved):
            pushed = self.freshness.after_push(key, resolved, time.monotonic())
            if pushed > request.not_before:
                request = replace(request, not_before=pushed)
                graph = await self.pipeline.resolve(request)
        writer = StatusPayloadWriter(key, ctx)
        pipeline = self.pipeline.writing_to(writer)
        outcome = await self.backlog.run_on(pipeline, graph, request, writer.is_stored)
        _describe(status, outcome, resolved)
        self.freshness.forget(key)
        return Result.done(message=outcome.message)


def _describes_digest(discovery: CachedDiscovery, resolved: ResolvedComponent) -> bool:
    """Whether the stored result is this query's, over a graph that this digest pins whole."""
    status = discovery.status
    return (
        resolved.digest is not None
        and status.observed_component_digest == str(resolved.digest)
        and status.observed_generation == discovery.metadata.generation
        and status.stored_payload is not None
        and status.is_true("Ready")
    )


def _describe(status: CachedDiscoveryStatus, outcome: Outcome, resolved: ResolvedComponent) -> None:
    digest = str(resolved.digest) if resolved.digest else None
    root = outcome.summary.root.model_copy(update={"digest": digest})
    status.summary = outcome.summary.model_copy(update={"root": root})
    status.graph_hash = outcome.graph_hash
    status.observed_component_digest = digest if outcome.digest_chain_whole else None


def _as_reconcile_error(error: StageError) -> ReconcileError:
    if not error.retry:
        return TerminalError(error.reason, error.message)
    return ReconcileError(error.reason, error.message, retry_after=error.retry_after)
