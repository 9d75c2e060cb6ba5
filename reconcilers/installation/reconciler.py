"""One pass over an Installation. Every call for its objects is made as its service account."""

from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

from discovery_controller.api.installation import Installation, InstallationStatus
from discovery_controller.catalogs.roots import RESOLVING, is_resolving, resolved_component
from discovery_controller.concurrency.budget import Account, MemoryBudget
from discovery_controller.lifecycle import (
    Options,
    Progress,
)
from discovery_controller.lifecycle.cluster.reader import Cluster
from discovery_controller.lifecycle.installations import account_of, first_release, options_of
from discovery_controller.lifecycle.inventory import deletes, orphan_all, retry_failed
from discovery_controller.lifecycle.ownership import NAMESPACES, is_terminating
from discovery_controller.lifecycle.progress import ORPHAN_INSTEAD
from discovery_controller.runtime import (
    Client,
    Context,
    Forbidden,
    Key,
    ReconcileError,
    Result,
)
from discovery_controller.sources.loader import Sources
from discovery_controller.sources.values import ResourceLagsError
from reconcilers.conventions import next_poll
from reconcilers.installation.dependencies import awaited_by, outlived_by
from reconcilers.installation.states import (
    enter,
    enter_unfinished,
    ready_reason,
    retry_interval,
    soonest,
)
from reconcilers.lifecycles import Lifecycles

FINALIZER = "lifecycle.discovery-controller.dev/finalizer"

# The second is Flux's, so that its tools and receivers work.
_REQUESTED_AT = (
    "lifecycle.discovery-controller.dev/requestedAt",
    "reconcile.fluxcd.io/requestedAt",
)
_RETRY_AT = "lifecycle.discovery-controller.dev/retryAt"

Ctx = Context[InstallationStatus]


def requests_of(installation: Installation) -> tuple[str | None, str | None]:
    """The annotations that ask for a pass now, and for failed Jobs and hooks to run again."""
    annotations = installation.metadata.annotations
    requested = " ".join(annotations[name] for name in _REQUESTED_AT if name in annotations)
    return requested[:256] or None, annotations.get(_RETRY_AT, "")[:256] or None


class InstallationReconciler:
    def __init__(self, sources: Sources, memory: MemoryBudget, default_account: str) -> None:
        self._memory = memory
        self.lifecycles = Lifecycles()
        self.states: dict[Key, str | None] = {}
        self._sources = sources
        self._default_account = default_account

    def forget(self, key: Key) -> None:
        self.lifecycles.forget(key)
        self.states.pop(key, None)

    def note_state(
        self, installation: Installation, ctx: Ctx, outcome: Result | ReconcileError
    ) -> None:
        self.states[installation.key] = installation.status.state

    async def reconcile(self, installation: Installation, ctx: Ctx) -> Result:
        self._begin(installation)
        async with ctx.waiting():
            with self._memory.account(installation.key.namespace) as account:
                return await self._apply(installation, account, ctx)

    async def cleanup(self, installation: Installation, ctx: Ctx) -> Result:
        self._begin(installation)
        async with ctx.waiting():
            return await self._delete(installation, ctx)

    def _begin(self, installation: Installation) -> None:
        self.lifecycles.lookout.forget(installation.key)
        status = installation.status
        status.last_handled_reconcile_at, retry = requests_of(installation)
        if retry not in (None, status.last_handled_retry_at):
            status.last_handled_retry_at, status.processing_since = retry, None
            retry_failed(status.inventory)
        status.release = status.release or first_release(status)

    async def _apply(self, installation: Installation, account: Account, ctx: Ctx) -> Result:
        spec, status = installation.spec, installation.status
        if spec.suspend or status.observed_generation != installation.metadata.generation:
            status.processing_since = None
        if spec.suspend:
            if spec.delete_policy == "Orphan":
                orphan_all(status.inventory)
            enter(installation, "Pending", "Suspended", "spec.suspend is set")
            return Result.done(reason="Suspended")
        if awaited := awaited_by(installation, ctx.cache):
            return self._wait(installation, "DependencyNotReady", awaited)
        ocm = spec.source.ocm
        component = ocm and installation.key.sibling(ocm.component_ref.name)
        if component and is_resolving(ctx.cache, component):
            return Result.skipped(RESOLVING)
        if status.state is None:
            enter(installation, "Pending", "FirstSeen", "reading the source")
            await ctx.flush_status()
        tenant = self._tenant(installation, ctx)
        root = resolved_component(ctx.cache, component) if component else None
        cluster = Cluster(tenant, self.lifecycles.gate(installation.key))
        # Only loading may be cancelled: a create left in flight could outlive its inventory entry.
        try:
            async with ctx.waiting(cancel_on_change=True):
                load = partial(self._sources.load, installation, root, ctx.client, cluster)
                loaded = await account.run(load)
        except ResourceLagsError as lag:
            return self._wait(installation, "ResourceNotReady", [lag.resource])
        if (revision := loaded.revision(spec)) != status.revision:
            reason = "Restarting" if status.revision else "Processing"
            status.revision, status.source = revision, loaded.description
            status.processing_since = None
            enter_unfinished(installation, "Processing", reason, f"applying {status.source}")
        async with self.lifecycles.passes.hold(installation.key.namespace):
            progress = await (await self.lifecycles.of(installation, ctx.client)).apply(
                tenant,
                loaded.manifests,
                status.inventory,
                self._options(installation, ctx.client),
                store=ctx.flush_status,
                warn=ctx.events.warning,
                note=ctx.events.normal,
                release=status.release,
            )
        return self._applied(installation, progress)

    def _wait(self, installation: Installation, reason: str, awaited: list[str]) -> Result:
        """An Installation that is Ready for its spec stays so, and a watch ends the wait."""
        status, requeue = installation.status, next_poll(installation.spec.requeue_interval)
        if (
            status.state == "Ready"
            and status.observed_generation == installation.metadata.generation
        ):
            return Result.skipped(reason, requeue_after=requeue)
        message = f"waiting for {', '.join(awaited)}"
        left = enter_unfinished(installation, "Pending", reason, message, awaited)
        return Result.waiting(reason, message, requeue_after=soonest(requeue, left))

    def _applied(self, installation: Installation, progress: Progress) -> Result:
        requeue = next_poll(installation.spec.requeue_interval)
        if progress.state == "done":
            installation.status.processing_since = None
            enter(installation, "Ready", "Ready", progress.message)
            reapply = progress.next_reapply - datetime.now(UTC) if progress.next_reapply else None
            return Result.done(reason="Ready", requeue_after=soonest(requeue, reapply))
        state = "Error" if progress.state == "failed" else "Processing"
        left = enter_unfinished(installation, state, state, progress.message, progress.waiting_for)
        self.lifecycles.lookout.watch(installation.key, progress)
        return Result.waiting(
            *ready_reason(installation.status), requeue_after=soonest(requeue, left)
        )

    async def _delete(self, installation: Installation, ctx: Ctx) -> Result:
        status, options = installation.status, self._options(installation, ctx.client)
        await self.lifecycles.honour_cascade(installation, status.inventory, ctx)
        deletes_any = any(deletes(entry, options, pruning=False) for entry in status.inventory)
        if deletes_any and (users := outlived_by(installation, ctx.cache)):
            message = f"waiting for the deletion of {', '.join(users)}, which depend on this one"
            enter(installation, "Deleting", "DeletionBlocked", message, users)
            return Result.waiting("DeletionBlocked", message)
        others = [name for name in installation.metadata.finalizers if name != FINALIZER]
        if others and deletes_any:
            message = (
                f"waiting for the other finalizers of this Installation: {', '.join(others)}. "
                f"See that their controllers run, {ORPHAN_INSTEAD}"
            )
            enter(installation, "Deleting", "DeletionBlocked", message)
            return Result.waiting("DeletionBlocked", message)
        enter(installation, "Deleting", "DeletionProcessing", "deleting")
        if not status.inventory:
            return Result.done(reason="DeletionProcessing")
        progress = await (await self.lifecycles.of(installation, ctx.client)).delete(
            self._tenant(installation, ctx),
            status.inventory,
            options,
            store=ctx.flush_status,
            warn=ctx.events.warning,
            note=ctx.events.normal,
            vanishing_namespace=await _if_terminating(ctx.client, installation.key.namespace),
        )
        reason = "DeletionBlocked" if progress.state == "blocked" else "DeletionProcessing"
        enter(installation, "Deleting", reason, progress.message, progress.waiting_for)
        if progress.state == "done":
            return Result.done(reason=reason)
        self.lifecycles.lookout.watch(installation.key, progress)
        return Result.waiting(reason, progress.message, requeue_after=retry_interval(installation))

    def _tenant(self, installation: Installation, ctx: Ctx) -> Client:
        return ctx.client.impersonating(account_of(installation, self._default_account))

    def _options(self, installation: Installation, own: Client) -> Options:
        return options_of(installation, self._default_account, own.config.namespace)


async def _if_terminating(own: Client, namespace: str) -> str | None:
    with suppress(Forbidden):
        found = await own.raw(NAMESPACES).find(Key("", namespace), metadata_only=True)
        if found is not None and is_terminating(found):
            return namespace
    return None
