"""Keeps an object from being deleted while another names it.

A cache can lag, and a shard's cache holds only some objects, so a finalizer is removed only after
a live list finds no referrer.

Each kind that names Components brings a controller for the `in-use` finalizer. It adds the
finalizer for its own kind, and removes it once no kind names the Component, so the controllers
need not share a process. They change only metadata, so they also work on Components that
upstream's controller serves. Every shard runs them on every Component.
"""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any, cast

from discovery_controller.api import Component, Deployer, Discovery, Installation, Resource
from discovery_controller.api.common import DELIVERY_API_VERSION
from discovery_controller.formats.json_types import value_at
from discovery_controller.runtime import (
    ApiError,
    Client,
    Context,
    Controller,
    Forbidden,
    Index,
    Key,
    Manager,
    NotFound,
    Object,
    Permission,
    Projection,
    ReconcileError,
    ResourceType,
    Result,
    changed,
    generation_changed,
)
from discovery_controller.runtime.objects.resource import ObjectT, key_of
from reconcilers.conventions import BACKOFF

IN_USE = "discovery-controller.dev/in-use"

# No event may come: the controller of the last referrer's kind may be down or not installed.
_LOOK_AGAIN = timedelta(minutes=1)
_WHOLE = Projection()


@dataclass(frozen=True, slots=True)
class Referrer:
    """A kind whose objects name another object."""

    resource_type: ResourceType
    field: str
    namespace_field: str = ""
    """For a cluster-scoped kind. The others name an object of their own namespace."""
    optional: bool = False
    """Whether the controller may lack the right to list it, as with the roles of 0.1.0."""

    @property
    def permission(self) -> Permission:
        return Permission.on(self.resource_type, "list")

    async def naming(self, client: Client, target: Key) -> list[Key]:
        wanted = {self.field: target.name}
        if self.namespace_field:
            wanted[self.namespace_field] = target.namespace
        namespace = None if self.namespace_field else target.namespace
        endpoint = client.raw(self.resource_type)
        try:
            try:
                selector = ",".join(map("=".join, wanted.items()))
                found = await endpoint.list(
                    namespace=namespace, field_selector=selector, metadata_only=True
                )
                return list(map(key_of, found))
            except ApiError as error:
                if error.code != 400:
                    raise
            # Someone else's CRD, or an old server: the field is not selectable.
            return [
                key_of(item)
                async for page in endpoint.pages(namespace=namespace, page_size=20)
                for item in page["items"]
                if all(
                    value_at(item, *field.split(".")) == value for field, value in wanted.items()
                )
            ]
        except NotFound:
            return []  # The kind is not installed.
        except Forbidden:
            if self.optional:
                return []
            raise


COMPONENTS_BY_REPOSITORY = Index(
    Component, lambda component: [component.key.sibling(component.spec.repository_ref.name)]
)
REPOSITORY_REFERRERS = (Referrer(Component.resource_type, "spec.repositoryRef.name"),)
# Every kind is asked, whichever controllers run here: another process may serve the rest.
COMPONENT_REFERRERS = (
    Referrer(Discovery.resource_type, "spec.componentRef.name"),
    Referrer(Installation.resource_type, "spec.source.ocm.componentRef.name"),
    Referrer(Resource.resource_type, "spec.componentRef.name", optional=True),
)
DEPLOYERS_BY_RESOURCE = Index(Deployer, lambda deployer: filter(None, [deployer.resource_key]))
RESOURCE_REFERRERS = (
    Referrer(
        Deployer.resource_type, "spec.resourceRef.name", "spec.resourceRef.namespace", optional=True
    ),
)


async def release(target: Object, ctx: Context[Any], referrers: tuple[Referrer, ...]) -> Result:
    """The cleanup of a finalizer that holds `target` while anything names it."""
    if users := await _users_of(ctx.client, target.key, referrers):
        raise _still_in_use(target, users)
    return Result.done(reason="Released")


async def _users_of(client: Client, target: Key, referrers: tuple[Referrer, ...]) -> list[str]:
    """`Kind namespace/name` of each object that names the target."""
    return [
        f"{referrer.resource_type.kind} {key}"
        for referrer in referrers
        for key in sorted(await referrer.naming(client, target))
    ]


def _still_in_use(target: Object, users: list[str]) -> ReconcileError:
    return ReconcileError(
        "DeletionFailed",
        f"{target.resource_type.kind} {target.key} stays until these are deleted or name "
        f"another: {', '.join(users)}",
    )


def only_terminating(
    manager: Manager, kind: type[Object], by_target: Index[ObjectT], projection: Projection = _WHOLE
) -> Callable[[ObjectT], list[Key]]:
    """A mapper that wakes a referrer's target only if that is waiting to be released."""
    cache = manager.cache(kind, projection=projection)

    def waiting_targets(referrer: ObjectT) -> list[Key]:
        targets = (cache.get(kind, key) for key in _named(by_target, referrer))
        return [target.key for target in targets if target is not None and target.terminating]

    return waiting_targets


def _named(by_target: Index[ObjectT], referrer: ObjectT) -> list[Key]:
    return cast(list[Key], list(by_target.values(referrer)))


class _HeldComponent(Object, api_version=DELIVERY_API_VERSION, kind="Component"):
    """Metadata alone, so that a spec which we cannot read does not strand a finalizer."""


def protect_components(
    manager: Manager, by_component: Index[ObjectT], *, projection: Projection = _WHOLE
) -> None:
    """Protect the Components whose keys `by_component` gives for the objects of its kind.

    The kind must also be in `COMPONENT_REFERRERS`.
    """

    async def reconcile(component: _HeldComponent, ctx: Context[Any]) -> Result:
        kind = by_component.kind.resource_type.kind
        users = [f"{kind} {key}" for key in sorted(ctx.cache.keys(by_component, component.key))]
        if users and not component.terminating:
            await ctx.client.add_finalizer(component, IN_USE)
            return Result.done()
        if IN_USE not in component.metadata.finalizers:
            return Result.done()
        users = users or await _users_of(ctx.client, component.key, COMPONENT_REFERRERS)
        if not users:
            await ctx.client.remove_finalizer(component, IN_USE)
        elif component.terminating:
            blocked = _still_in_use(component, users)
            ctx.events.warning(blocked.reason, blocked.message)
            return Result.done(requeue_after=_LOOK_AGAIN)
        return Result.done()

    def protection(component: _HeldComponent) -> object:
        return IN_USE in component.metadata.finalizers, component.terminating

    name = f"in-use-by-{by_component.kind.resource_type.kind.lower()}"
    manager.needs(*(referrer.permission for referrer in COMPONENT_REFERRERS))
    manager.add(
        Controller.for_(_HeldComponent, when=changed(protection), name=name, sharded=False)
        .watches(
            by_component.kind,
            enqueue=partial(_named, by_component),
            when=generation_changed,
            projection=projection,
        )
        .indexed(by_component)
        .needs(_HeldComponent, "patch")
        .build(reconcile, workers=4, backoff=BACKOFF, report=None, include_terminating=True)
    )
