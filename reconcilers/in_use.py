"""Keeps the finalizer `discovery-controller.dev/in-use` on each Component that is named.

Each kind of referrer brings one such controller, and it makes no difference whether they share a
process: any adds the finalizer for its own kind, and any removes it once a live list of every
kind finds no one. They touch only metadata, so they also work on Components that upstream's
controller serves. Every shard runs them on every Component, which need not carry shard labels.
"""

from datetime import timedelta
from typing import Any, cast

from discovery_controller.api.common import DELIVERY_API_VERSION
from discovery_controller.runtime import (
    Context,
    Controller,
    Index,
    Key,
    Manager,
    Object,
    Projection,
    Result,
    changed,
    generation_changed,
)
from discovery_controller.runtime.objects.resource import ObjectT
from reconcilers.referrers import COMPONENT_REFERRERS, still_in_use, users_of
from reconcilers.reporting import BACKOFF

IN_USE = "discovery-controller.dev/in-use"

# The controller of the kind that still holds a Component may be down, or never installed.
_LOOK_AGAIN = timedelta(minutes=1)
_WHOLE = Projection()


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
        users = users or await users_of(ctx.client, component.key, COMPONENT_REFERRERS)
        if not users:
            await ctx.client.remove_finalizer(component, IN_USE)
        elif component.terminating:
            blocked = still_in_use(component, users)
            ctx.events.warning(blocked.reason, blocked.message)
            return Result.done(requeue_after=_LOOK_AGAIN)
        return Result.done()

    def named_components(referrer: ObjectT) -> list[Key]:
        return cast(list[Key], list(by_component.values(referrer)))

    def protection(component: _HeldComponent) -> object:
        return IN_USE in component.metadata.finalizers, component.terminating

    name = f"in-use-by-{by_component.kind.resource_type.kind.lower()}"
    manager.needs(*(referrer.permission for referrer in COMPONENT_REFERRERS))
    manager.add(
        Controller.for_(_HeldComponent, when=changed(protection), name=name, sharded=False)
        .watches(
            by_component.kind,
            enqueue=named_components,
            when=generation_changed,
            projection=projection,
        )
        .indexed(by_component)
        .needs(_HeldComponent, "patch")
        .build(reconcile, workers=4, backoff=BACKOFF, report=None, include_terminating=True)
    )
