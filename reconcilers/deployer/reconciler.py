"""One pass over a Deployer. Every call for its objects is made as the operator's account."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import timedelta

from discovery_controller.api import (
    Deployer,
    DeployerStatus,
    InventoryEntry,
    Release,
    Resource,
)
from discovery_controller.catalogs.opener import Catalogs
from discovery_controller.catalogs.resources import RESOURCE_FAILED, content_of
from discovery_controller.catalogs.roots import RESOLVING, is_resolving, resolved_component
from discovery_controller.formats.sizes import KIB
from discovery_controller.lifecycle import Lifecycle, Manifest, Options
from discovery_controller.lifecycle.apply_set import parent_marks, was_applied_by_another
from discovery_controller.runtime import (
    Client,
    Conflict,
    Context,
    ControllerError,
    LeadershipLost,
    ReconcileError,
    Result,
    TerminalError,
)
from discovery_controller.runtime.client.typed import caller_of, client_for
from discovery_controller.sources.loader import Sources
from reconcilers.deployer.marks import listing_objects, marked, marks_for
from reconcilers.lifecycles import Lifecycles

FINALIZER = "delivery.ocm.software/applyset-prune"
UNAVAILABLE, LAGGING = "ResourceIsNotAvailable", "ComponentDriftResolutionInProgress"

# Go's controller stops its watches with this one. We have none.
_WATCH_FINALIZER = "delivery.ocm.software/watch"
# Go's field manager, so that either controller removes the fields that the other has set.
_FIELD_MANAGER = "delivery.ocm.software/applyset"
_NAMESPACE = "default"
_DRIFT_CHECK = timedelta(minutes=1)
# The status lists each object a second time, in `deployed`.
_MAX_INVENTORY_BYTES = 900 * KIB

Ctx = Context[DeployerStatus]


@dataclass(frozen=True, slots=True)
class DeployerReconciler:
    catalogs: Catalogs
    sources: Sources
    account: str
    lifecycles: Lifecycles = field(default_factory=Lifecycles)

    async def reconcile(self, deployer: Deployer, ctx: Ctx) -> Result:
        self.lifecycles.lookout.forget(deployer.key)
        await ctx.client.remove_finalizer(deployer, _WATCH_FINALIZER)
        if deployer.terminating:
            return Result.skipped("Released")
        if deployer.spec and deployer.spec.suspend:
            return Result.skipped("Suspended")
        if (key := deployer.resource_key) is None:
            raise TerminalError(UNAVAILABLE, "spec.resourceRef needs a name and a namespace")
        resource = ctx.cache.get(Resource, key)
        if resource is None or resource.terminating or not _is_ready(resource):
            raise ReconcileError(UNAVAILABLE, f"Resource {key} is absent or not ready")
        if is_resolving(ctx.cache, key.sibling(resource.spec.component_ref.name)):
            return Result.skipped(RESOLVING, requeue_after=_DRIFT_CHECK)
        account = self.catalogs.memory.account(key.namespace)
        ctx.defer(account.close)
        async with ctx.waiting(cancel_on_change=True):
            manifests = await account.run(lambda: self._load(deployer, resource, ctx))
        if manifests is None:
            message = f"Resource {key} has yet to follow its Component"
            return Result.waiting(LAGGING, message, requeue_after=_DRIFT_CHECK)
        async with ctx.waiting(), self.lifecycles.passes.hold(""):
            with _failing_as("ApplyFailed"), listing_objects(ctx.status):
                return await self._apply(deployer, resource, manifests, ctx)

    async def cleanup(self, deployer: Deployer, ctx: Ctx) -> Result:
        status = deployer.status
        await ctx.client.remove_finalizer(deployer, _WATCH_FINALIZER)
        async with ctx.waiting():
            with _failing_as("DeletionFailed"), listing_objects(status):
                engine = await self._engine(deployer, [], ctx)
                await self.lifecycles.honour_cascade(deployer, status.inventory, ctx)
                progress = await engine.delete(
                    self._client(ctx),
                    status.inventory,
                    self._options(ctx),
                    store=ctx.flush_status,
                    warn=ctx.events.warning,
                    note=ctx.events.normal,
                )
        if progress.state == "done":
            return Result.done(reason="Released")
        self.lifecycles.lookout.watch(deployer.key, progress)
        reason = "DeletionFailed" if progress.state == "blocked" else "Progressing"
        return Result.waiting(reason, progress.message, requeue_after=_DRIFT_CHECK)

    async def _load(
        self, deployer: Deployer, resource: Resource, ctx: Ctx
    ) -> list[Manifest] | None:
        """None while the Resource's status lags. No address is taken from that status."""
        namespace, published = resource.key.namespace, resource.status.component
        component = resource.key.sibling(resource.spec.component_ref.name)
        resolved = resolved_component(ctx.cache, component)
        config = await self.catalogs.effective_config(ctx.client, deployer, resource)
        ctx.status.effective_ocm_config = config or None
        content = await content_of(
            self.catalogs, ctx.client, resource, resolved, config, fresh=False
        )
        owner = content.fetched.descriptor.id
        if published is None or owner != (published.component, published.version):
            return None
        with _failing_as(RESOURCE_FAILED):
            loaded = await self.sources.from_resource(namespace, content)
            marks = marks_for(deployer, resource)
            return await self.catalogs.off_loop(
                namespace, lambda: [marked(each, marks) for each in loaded.manifests]
            )

    async def _apply(
        self, deployer: Deployer, resource: Resource, manifests: list[Manifest], ctx: Ctx
    ) -> Result:
        status = deployer.status
        revision = hashlib.sha256("".join(m.digest for m in manifests).encode()).hexdigest()[:32]
        if status.release is None or was_applied_by_another(deployer):
            # What is there already counts as this revision, so that taking it over runs no hook.
            installed = bool(status.deployed)
            status.release = Release(revision=revision if installed else "", installed=installed)
        engine = await self._engine(deployer, manifests, ctx)
        await _record_set(deployer, manifests, ctx, taken_over=False)
        progress = await engine.apply(
            self._client(ctx),
            manifests,
            status.inventory,
            replace(self._options(ctx), revision=revision),
            store=ctx.flush_status,
            warn=ctx.events.warning,
            note=ctx.events.normal,
            release=status.release,
        )
        if progress.state != "done":
            self.lifecycles.lookout.watch(deployer.key, progress)
            reason = "Progressing" if progress.state == "waiting" else "ApplyFailed"
            return Result.waiting(reason, progress.message, requeue_after=_DRIFT_CHECK)
        await _record_set(deployer, manifests, ctx, taken_over=True)
        owner, info = resource.status.component, resource.status.resource
        assert owner is not None and info is not None
        message = f"Applied {owner.component}:{owner.version}, resource {info.name}"
        return Result.done(message=message, requeue_after=_DRIFT_CHECK)

    async def _engine(
        self, deployer: Deployer, manifests: Sequence[Manifest], ctx: Ctx
    ) -> Lifecycle:
        """Also takes over what Go's controller has applied."""
        inventory = deployer.status.inventory
        engine = await self.lifecycles.of(deployer, ctx.client, apply_set=True)
        # The inventory is also empty if Go's CRD is installed, which has no field for it.
        if was_applied_by_another(deployer) or not inventory:
            await engine.inherit(
                self._client(ctx),
                deployer,
                manifests,
                inventory,
                self._options(ctx),
                store=ctx.flush_status,
                warn=ctx.events.warning,
            )
        return engine

    def _client(self, ctx: Ctx) -> Client:
        caller = caller_of(ctx.client.impersonating(self.account))
        return client_for(replace(caller, field_manager=_FIELD_MANAGER))

    def _options(self, ctx: Ctx) -> Options:
        home = self.account.split(":")[2]
        return Options(
            namespace=_NAMESPACE,
            own_namespace=home,
            protected_namespaces=(_NAMESPACE, home, ctx.client.config.namespace),
            account=self.account,
            max_inventory_bytes=_MAX_INVENTORY_BYTES,
        )


async def _record_set(
    deployer: Deployer, manifests: Sequence[Manifest], ctx: Ctx, *, taken_over: bool
) -> None:
    members: list[Manifest | InventoryEntry] = [*manifests, *deployer.status.inventory]
    marks = parent_marks(deployer, members, _NAMESPACE, taken_over=taken_over)
    if not marks["annotations"].items() <= deployer.metadata.annotations.items():
        await ctx.flush_status()
        await ctx.client.raw(Deployer).patch(deployer.key, {"metadata": marks})
        deployer.metadata.annotations |= marks["annotations"]


def _is_ready(resource: Resource) -> bool:
    return resource.status.is_true("Ready") and resource.status.resource is not None


@contextmanager
def _failing_as(reason: str) -> Iterator[None]:
    """Gives the failures of the engine and the sources upstream's reasons."""
    try:
        yield
    except (Conflict, LeadershipLost):
        raise
    except ControllerError as error:
        wait = error.retry_after if isinstance(error, ReconcileError) else None
        raise ReconcileError(reason, str(error), retry_after=wait) from error
