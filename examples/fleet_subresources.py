"""One kind with each sort of subresource, as docs/write/subresources.md walks through it."""

from collections.abc import AsyncGenerator
from typing import ClassVar

from pydantic import Field

from discovery_controller import runtime as rt
from discovery_controller.runtime.aggregated import (
    AggregatedApi,
    Call,
    StatusError,
    Stream,
    Upgrade,
    WebSocket,
)


class FleetSpec(rt.Model):
    size: int = Field(default=1, ge=0, le=100)


class FleetStatus(rt.Status):
    size: int = 0


class Fleet(rt.Resource[FleetSpec, FleetStatus], api_version="fleets.example.test/v1"):
    crd_options: ClassVar = rt.CrdOptions(
        subresources=[
            rt.ScaleSubresource(spec_replicas=".spec.size", status_replicas=".status.size")
        ]
    )


async def reconcile(fleet: Fleet, ctx: rt.Context[FleetStatus]) -> rt.Result:
    ctx.status.size = fleet.spec.size
    return rt.Result.done()


fleets = rt.Controller.for_(Fleet, when=rt.generation_changed).build(reconcile)


class DrainSpec(rt.RequestSpec):
    fleet_ref: rt.LocalRef


class Drain(rt.Resource[DrainSpec, rt.RequestStatus], api_version="fleets.example.test/v1"): ...


async def drain(request: Drain, ctx: rt.Context[rt.RequestStatus]) -> rt.Result:
    fleet = request.key.sibling(request.spec.fleet_ref.name)
    try:
        await ctx.client.set_scale(Fleet, fleet, 0)
    except rt.NotFound:
        raise rt.TerminalError("FleetMissing", f"there is no Fleet {fleet}") from None
    return rt.Result.done(reason="Drained")


drains = rt.run_once(rt.Controller.for_(Drain).needs(Fleet, "patch", subresource="scale"), drain)


class Growth(rt.Model):
    by: int = Field(default=1, ge=1)


class Grown(rt.Model):
    size: int
    requested_by: str


async def grow(call: Call) -> Grown:
    growth = await call.body(Growth)
    fleet = await call.parent(Fleet)
    size, seen = fleet.spec.size + growth.by, fleet.metadata.resource_version
    if size > 100:
        raise StatusError(422, f"a Fleet has at most 100 members, not {size}")
    if not call.dry_run:
        try:
            await call.client.set_scale(Fleet, call.key, size, resource_version=seen)
        except rt.Conflict:
            raise StatusError(409, "the Fleet has just changed: try again") from None
    return Grown(size=size, requested_by=call.user.name)


class Listing(rt.Model):
    prefix: str = "member"


async def members(call: Call) -> Stream:
    prefix = call.params(Listing).prefix
    fleet = await call.parent(Fleet)

    async def lines() -> AsyncGenerator[bytes, None]:
        for number in range(fleet.spec.size):
            yield f"{prefix}-{number}\n".encode()

    return Stream(lines())


async def console(call: Call) -> Upgrade:
    await call.parent(Fleet)

    async def echo(socket: WebSocket) -> None:
        async for message in socket:
            await socket.send(message)

    return Upgrade(echo)


api = AggregatedApi("subresources.fleets.example.test/v1")
api.add(Fleet, "grow", grow, verb="create", dry_run=True)
api.add(Fleet, "members", members)
api.add(Fleet, "console", console)


def manager(address: str, config: rt.ClusterConfig | None = None) -> rt.Manager:
    manager = rt.Manager(fleets, drains, config=config, name="fleet-operator")
    api.serve(manager, address)
    return manager
