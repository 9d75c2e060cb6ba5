"""One run of a Discovery. A failure changes the conditions, and keeps the last good result."""

import time
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import timedelta

from discovery_controller.api.cached import CachedDiscovery, CachedDiscoveryStatus
from discovery_controller.catalogs.freshness import Freshness
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.roots import (
    RESOLVING,
    ResolvedComponent,
    is_resolving,
    resolved_component,
)
from discovery_controller.concurrency.budget import Account
from discovery_controller.memory import EXCEEDED
from discovery_controller.pipeline import (
    ComponentId,
    Outcome,
    Pipeline,
    PublicKey,
    Request,
    ResolutionError,
    StageError,
)
from discovery_controller.pipeline.pipeline import signatures_of
from discovery_controller.runtime import Context, Key, ReconcileError, Result, TerminalError
from reconcilers.conventions import report_ready
from reconcilers.discovery.payload import StatusPayloadWriter
from reconcilers.discovery.refreshes import Refreshes

REASONS = (
    "DigestUnchanged",
    "ResourceIsNotAvailable",
    "ResolutionFailed",
    "VerificationFailed",
    "SelectorFailed",
    "ExtractFailed",
    "MarshalFailed",
    "PayloadTooLarge",
    EXCEEDED,
)

_SLOW = timedelta(seconds=2)
_BEFORE_THE_WALK = ("ResourceIsNotAvailable", "GetConfigurationFailed", "GetRepositoryFailed")
_STARTS_OVER = (
    "; what the last attempt had fetched was dropped for lack of memory, so this one started over: "
    "raise --memory-limit if that goes on"
)


@dataclass(frozen=True, slots=True)
class DiscoveryReconciler:
    catalogs: Catalogs
    pipeline: Pipeline
    freshness: Freshness
    refreshes: Refreshes
    failed_on: dict[Key, ComponentId] = field(default_factory=dict)
    """The root that each Discovery's last failure was about."""

    def forget(self, key: Key) -> None:
        self.freshness.forget(key)
        self.failed_on.pop(key, None)

    async def reconcile(
        self, discovery: CachedDiscovery, ctx: Context[CachedDiscoveryStatus]
    ) -> Result:
        key, spec, status, now = discovery.key, discovery.spec, ctx.status, time.monotonic()
        refresh_asked = self.refreshes.begin(key)
        if spec.suspend:
            return Result.skipped("Suspended")
        if is_resolving(ctx.cache, key.sibling(spec.component_ref.name)):
            return Result.skipped(RESOLVING)
        resolved = resolved_component(ctx.cache, key.sibling(spec.component_ref.name))
        may_skip = refresh_asked is None and _describes_digest(discovery, resolved)

        # Each step has its own limits for each namespace, so none needs the worker's slot.
        async with ctx.waiting(cancel_on_change=True), _stage_errors_reported(status):
            # Open the Component's repository, with this Discovery's configuration.
            config = await self.catalogs.effective_config(ctx.client, discovery, resolved.component)
            status.effective_ocm_config = config or None
            if not may_skip:
                # A query that does not compile is reported first, whatever else is wrong.
                await self.pipeline.check(spec, tenant=key.namespace)
            catalog = await self.catalogs.open(
                ctx.client, resolved.repository_spec, config, key.namespace
            )
            keys = await self.catalogs.keys_for(ctx.client, resolved, catalog, spec)
            if may_skip and _has_same_inputs(discovery, catalog.fingerprint, keys):
                return Result.skipped("DigestUnchanged")

            # Say which graph to read, and how recently its tags must have been checked.
            request = self.catalogs.request(
                resolved,
                catalog,
                spec,
                name=key.name,
                keys=keys,
                not_before=self.freshness.not_before(discovery, resolved, now, refresh_asked),
                after_push=lambda: self.freshness.after_push(key, resolved, time.monotonic()),
            )

            # Resolve, select, extract, and write the payload into the status.
            pipeline = self.pipeline.writing_to(StatusPayloadWriter(key, ctx))
            account = self.catalogs.memory.account(key.namespace)
            ctx.defer(account.close)
            async with self._saying_if_slow(discovery, resolved, account, ctx):
                outcome = await _run(pipeline, request, account, ctx, checked=not may_skip)
        _describe(status, outcome, resolved)
        self.forget(key)
        return Result.done(message=outcome.message)

    def _saying_if_slow(
        self,
        discovery: CachedDiscovery,
        resolved: ResolvedComponent,
        account: Account,
        ctx: Context[CachedDiscoveryStatus],
    ) -> AbstractAsyncContextManager[None]:
        """A retry of the same work keeps its reason, and a Ready Discovery stays Ready."""
        ready, generation = discovery.status.condition("Ready"), discovery.metadata.generation
        same_root = self.failed_on.get(discovery.key, resolved.root) == resolved.root
        self.failed_on[discovery.key] = resolved.root
        if ready is not None:
            is_retry = same_root and ready.observed_generation == generation
            if ready.status == "True" or (is_retry and ready.reason not in _BEFORE_THE_WALK):
                return nullcontext()

        def say() -> None:
            doing = "waiting for memory to read" if account.is_waiting else "reading"
            message = f"{doing} the graph below {resolved.root}"
            report_ready(ctx.status, generation, Result.waiting("Progressing", message))

        return ctx.if_slow(_SLOW, say)


async def _run(
    pipeline: Pipeline,
    request: Request,
    account: Account,
    ctx: Context[CachedDiscoveryStatus],
    *,
    checked: bool,
) -> Outcome:
    """A failed walk leaves its descriptors for the retry, since the cache may be too small."""
    progress = request.tenant, request.root, request.catalog.fingerprint
    try:
        outcome = await account.run(lambda: pipeline.run(request, checked=checked))
    except ResolutionError as error:
        starts_over = account.lost_what_was_kept(progress)
        got_further = account.keep_for(progress)
        if starts_over:
            error.message += _STARTS_OVER
        elif got_further and error.retry_after is not None:
            # A rate limit lets a large graph through in parts. Backing off would only delay them.
            ctx.retry_within(max(error.retry_after, _SLOW))
        raise
    account.drop_kept(progress)
    return outcome


def _describes_digest(discovery: CachedDiscovery, resolved: ResolvedComponent) -> bool:
    """Whether the stored result is for this spec and digest, which pins the whole graph."""
    status = discovery.status
    return (
        resolved.digest is not None
        and status.observed_component_digest == str(resolved.digest)
        and status.observed_generation == discovery.metadata.generation
        and status.stored_payload is not None
        and status.is_true("Ready")
    )


def _has_same_inputs(discovery: CachedDiscovery, fingerprint: str, keys: list[PublicKey]) -> bool:
    """Whether the stored result came from these repositories, and passed the checks now due."""
    summary = discovery.status.summary
    if summary is None or summary.fingerprint != fingerprint:
        return False
    checked = summary.verified.signatures if summary.verified else None
    return checked == (signatures_of(keys) if discovery.spec.verify_graph else None)


def _describe(status: CachedDiscoveryStatus, outcome: Outcome, resolved: ResolvedComponent) -> None:
    digest = str(resolved.digest) if resolved.digest else None
    root = outcome.summary.root.model_copy(update={"digest": digest})
    status.summary = outcome.summary.model_copy(update={"root": root})
    status.graph_hash = outcome.graph_hash
    status.observed_component_digest = digest if outcome.digest_chain_whole else None


@asynccontextmanager
async def _stage_errors_reported(status: CachedDiscoveryStatus) -> AsyncIterator[None]:
    try:
        yield
    except StageError as error:
        status.graph_hash = error.graph_hash or status.graph_hash
        failure = ReconcileError if error.retry else TerminalError
        raise failure(error.reason, error.message, retry_after=error.retry_after) from error
