"""An operator for a scalable kind: a Pool keeps one ConfigMap for each replica.

python examples/pool_operator.py crd | kubectl apply -f -
python examples/pool_operator.py
"""

import asyncio
import json
import sys
from typing import ClassVar

from pydantic import Field

from discovery_controller import runtime as rt


class PoolSpec(rt.Model):
    replicas: int = Field(default=1, ge=0, le=100)
    """How many members to keep."""
    greeting: str = "hello"
    """What each member holds."""


class PoolStatus(rt.Status):
    replicas: int = 0
    """How many members there are."""
    selector: str = ""
    """Selects the members, for autoscalers."""


class Pool(rt.Resource[PoolSpec, PoolStatus], api_version="example.test/v1"):
    """A set of ConfigMaps that `kubectl scale` can resize."""

    crd_options: ClassVar = rt.CrdOptions(
        subresources=[rt.ScaleSubresource(label_selector=".status.selector")],
        columns=[rt.Column("Size", ".status.replicas", "integer"), rt.Column.condition("Ready")],
    )


LABEL = "example.test/pool"
by_pool = rt.Index(rt.ConfigMap, lambda member: [member.metadata.labels[LABEL]])


async def reconcile(pool: Pool, ctx: rt.Context[PoolStatus]) -> rt.Result:
    uid, data = pool.metadata.uid, {"greeting": pool.spec.greeting}
    members = {member.key.name: member for member in ctx.cache.lookup(by_pool, uid)}
    for number in range(pool.spec.replicas):
        name = f"{pool.key.name}-{number}"
        existing = members.pop(name, None)
        if existing is None or existing.data != data:
            metadata = rt.ObjectMeta(name=name, labels={LABEL: uid})
            await ctx.client.apply(rt.ConfigMap(metadata=metadata, data=data), owner=pool)
    for surplus in members.values():
        await ctx.client.delete(rt.ConfigMap, surplus.key, uid=surplus.metadata.uid)
    ctx.status.replicas = pool.spec.replicas
    ctx.status.selector = f"{LABEL}={uid}"
    return rt.Result.done()


pools = (
    rt.Controller.for_(Pool, when=rt.generation_changed)
    .owns(rt.ConfigMap, label_selector=LABEL)
    .indexed(by_pool)
    .build(reconcile, workers=4)
)

if __name__ == "__main__":
    if sys.argv[1:] == ["crd"]:
        print(json.dumps(rt.crd_for(Pool)))
    else:
        asyncio.run(rt.Manager(pools, name="pool-operator", lease="pools.example.test").run())
