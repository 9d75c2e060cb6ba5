"""Resource: publishes one resource of a Component's graph, and stays while a Deployer names it."""

from dataclasses import dataclass
from functools import partial

from discovery_controller.api import (
    Component,
    ComponentInfo,
    Deployer,
    Resource,
    ResourceInfo,
    ResourceStatus,
)
from discovery_controller.catalogs.keys import FETCH_FAILED
from discovery_controller.catalogs.ocm_config import INHERITANCE_PERMISSIONS
from discovery_controller.catalogs.opener import Catalogs, registry_failure
from discovery_controller.catalogs.resources import RESOURCE_FAILED, content_of
from discovery_controller.catalogs.roots import (
    RESOLVING,
    is_resolving,
    repository_used,
    resolved_component,
    what_readers_see,
)
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.errors import OcmError
from discovery_controller.pipeline import status_fields
from discovery_controller.runtime import (
    Context,
    Controller,
    Index,
    Manager,
    Result,
    changed,
    generation_changed,
)
from discovery_controller.services import Services
from reconcilers.conventions import BACKOFF, COMMON_REASONS, record_events, report_ready
from reconcilers.protection import (
    DEPLOYERS_BY_RESOURCE,
    RESOURCE_REFERRERS,
    only_terminating,
    protect_components,
    release,
)

FINALIZER = "finalizers.ocm.software/resource"

_REASONS = (
    "ResourceIsNotAvailable",
    FETCH_FAILED,
    RESOURCE_FAILED,
    status_fields.FAILED,
    "DeletionFailed",
)
_LARGEST_CHART = 64 * MIB
_BY_COMPONENT = Index(Resource, lambda each: [each.key.sibling(each.spec.component_ref.name)])


@dataclass(frozen=True, slots=True)
class ResourceReconciler:
    catalogs: Catalogs
    fields: status_fields.StatusFields

    async def reconcile(self, resource: Resource, ctx: Context[ResourceStatus]) -> Result:
        spec, status, namespace = resource.spec, ctx.status, resource.key.namespace
        component = resource.key.sibling(spec.component_ref.name)
        if spec.suspend:
            return Result.skipped("Suspended")
        if is_resolving(ctx.cache, component):
            return Result.skipped(RESOLVING)
        resolved = resolved_component(ctx.cache, component)

        async with ctx.waiting(cancel_on_change=True):
            config = await self.catalogs.effective_config(ctx.client, resource, resolved.component)
            status.effective_ocm_config = config or None
            content = await content_of(
                self.catalogs, ctx.client, resource, resolved, config, fresh=True
            )
            found, additional = content.resource, None
            if spec.verification_policy == "Always":
                try:
                    with self.catalogs.memory.account(namespace) as account:
                        found = await account.run(lambda: content.pinned(limit=_LARGEST_CHART))
                except OcmError as error:
                    raise registry_failure(RESOURCE_FAILED, str(content), error) from error
            if fields := spec.additional_status_fields:
                additional = await self.fields.evaluate(namespace, fields, found, content.origin)

        owner = content.fetched.descriptor.id
        status.resource = ResourceInfo.model_validate(found | {"access": found["access"] or {}})
        status.component = ComponentInfo(
            repository_spec=repository_used(resolved.repository_spec, content.fetched),
            component=owner.name,
            version=owner.version,
        )
        status.additional = additional
        status.observed_component_digest = str(resolved.digest) if resolved.digest else None
        return Result.done(message=f"Applied version {status.resource.version}")


def setup(manager: Manager) -> None:
    services = manager.require(Services)
    fields = status_fields.StatusFields(services.pipeline)
    reconciler = ResourceReconciler(Catalogs.of(manager), fields)
    manager.needs(*INHERITANCE_PERMISSIONS, *(each.permission for each in RESOURCE_REFERRERS))
    builder = (
        Controller.for_(Resource, when=generation_changed)
        .watches(Component, enqueue=_BY_COMPONENT, when=changed(what_readers_see))
        .finalize(FINALIZER, partial(release, referrers=RESOURCE_REFERRERS))
        .on_outcome(record_events)
        .reasons(*COMMON_REASONS, *_REASONS)
    )
    # A controller of one namespace has no right to a cluster-scoped kind.
    if not manager.namespaces:
        wake = only_terminating(manager, Resource, DEPLOYERS_BY_RESOURCE)
        builder.watches(Deployer, enqueue=wake, when=generation_changed)
    workers = services.settings.workers
    manager.add(
        builder.build(reconciler.reconcile, workers=workers, backoff=BACKOFF, report=report_ready)
    )
    protect_components(manager, _BY_COMPONENT)
