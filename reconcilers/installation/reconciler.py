"""One pass over an Installation. Every call for its objects is made as its service account."""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime

import orjson

from discovery_controller.api.installation import Installation, InstallationStatus, Release
from discovery_controller.catalogs.roots import RESOLVING, is_resolving
from discovery_controller.formats.sizes import KIB
from discovery_controller.lifecycle import (
    Options,
    Progress,
)
from discovery_controller.lifecycle.inventory import deletes, orphan_all, retry_failed
from discovery_controller.lifecycle.options import MAX_INVENTORY_BYTES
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
from discovery_controller.sources.loader import Loaded, Sources
from reconcilers.conventions import next_poll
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

# etcd takes 1,536 KiB. The rest is for the conditions, and for managedFields, which we never see.
_LARGEST_INSTALLATION = 1400 * KIB


def requests_of(installation: Installation) -> tuple[str | None, str | None]:
    """The annotations that ask for a pass now, and for failed Jobs and hooks to run again."""
    annotations = installation.metadata.annotations
    requested = " ".join(annotations[name] for name in _REQUESTED_AT if name in annotations)
    return requested[:256] or None, annotations.get(_RETRY_AT, "")[:256] or None


class InstallationReconciler:
    def __init__(self, sources: Sources, default_account: str) -> None:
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
            return await self._apply(installation, ctx)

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
        status.release = status.release or _first_release(status)

    async def _apply(self, installation: Installation, ctx: Ctx) -> Result:
        spec, status = installation.spec, installation.status
        if spec.suspend or status.observed_generation != installation.metadata.generation:
            status.processing_since = None
        if spec.suspend:
            if spec.delete_policy == "Orphan":
                orphan_all(status.inventory)
            enter(installation, "Pending", "Suspended", "spec.suspend is set")
            return Result.done(reason="Suspended")
        ocm = spec.source.ocm
        if ocm and is_resolving(ctx.cache, installation.key.sibling(ocm.component_ref.name)):
            return Result.skipped(RESOLVING)
        if status.state is None:
            enter(installation, "Pending", "FirstSeen", "reading the source")
            await ctx.flush_status()
        tenant = ctx.client.impersonating(self._account(installation))
        # Only loading may be cancelled: a create left in flight could outlive its inventory entry.
        async with ctx.waiting(cancel_on_change=True):
            loaded = await self._sources.load(installation, ctx.cache, ctx.client, tenant)
        if (revision := _revision(installation, loaded)) != status.revision:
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
        others = [name for name in installation.metadata.finalizers if name != FINALIZER]
        if others and any(deletes(entry, options, pruning=False) for entry in status.inventory):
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
            ctx.client.impersonating(self._account(installation)),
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

    def _account(self, installation: Installation) -> str:
        name = installation.spec.service_account_name or self._default_account
        return f"system:serviceaccount:{installation.key.namespace}:{name}"

    def _options(self, installation: Installation, own: Client) -> Options:
        spec, namespace = installation.spec, installation.key.namespace
        besides = len(installation.model_dump_json(exclude={"status"}).encode())
        return Options(
            namespace=spec.namespace or namespace,
            adoption_policy=spec.adoption_policy,
            update_policy=spec.update_policy,
            delete_policy=spec.delete_policy,
            create_namespaces=spec.missing_namespaces_policy == "Create",
            allow_empty=spec.allow_empty,
            reapply_interval=spec.reapply_interval,
            additional_managed_types=spec.additional_managed_types or (),
            ignore_fields=spec.ignore_fields or (),
            own_namespace=namespace,
            protected_namespaces=(namespace, own.config.namespace),
            account=self._account(installation),
            revision=installation.status.revision or "",
            max_inventory_bytes=min(MAX_INVENTORY_BYTES, _LARGEST_INSTALLATION - besides),
        )


def _first_release(status: InstallationStatus) -> Release:
    """Release 0.1.0 stored none. It applied hooks as ordinary objects, and number 0 says so."""
    if not status.inventory:
        return Release()
    ready = status.state == "Ready"
    since = status.processing_since or datetime.now(UTC)
    upgrading = any(e.last_applied_at and e.last_applied_at < since for e in status.inventory)
    return Release(revision=status.revision or "", installed=ready or upgrading, pending=not ready)


def _revision(installation: Installation, loaded: Loaded) -> str:
    # Without defaults, so that a field added by a later release changes no revision.
    spec = installation.spec.model_dump(mode="json", exclude={"suspend"}, exclude_defaults=True)
    inputs = [spec, loaded.description, [manifest.digest for manifest in loaded.manifests]]
    return hashlib.sha256(orjson.dumps(inputs, option=orjson.OPT_SORT_KEYS)).hexdigest()[:32]


async def _if_terminating(own: Client, namespace: str) -> str | None:
    with suppress(Forbidden):
        found = await own.raw(NAMESPACES).find(Key("", namespace), metadata_only=True)
        if found is not None and is_terminating(found):
            return namespace
    return None
