"""Copies each Secret with the label copy.example/everywhere into every other namespace."""

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds.core_v1 import Namespace


async def copy(secret: rt.Secret, ctx: rt.Context[rt.Status]) -> rt.Result:
    for namespace in ctx.cache.list(Namespace):
        if namespace.key.name != secret.key.namespace and not namespace.terminating:
            metadata = rt.ObjectMeta(namespace=namespace.key.name, name=secret.key.name)
            twin = rt.Secret(metadata=metadata, type=secret.type, data=secret.data)
            try:
                await ctx.client.apply(twin, adopt="never")
            except rt.OwnershipConflict as conflict:
                ctx.events.warning("NotCopied", str(conflict))
    return rt.Result.done()


copies = (
    rt.Controller.for_(rt.Secret, label_selector="copy.example/everywhere")
    .watches(Namespace, enqueue=rt.ALL)
    .needs(rt.Secret, "create", "patch")
    .build(copy)
)

if __name__ == "__main__":
    rt.main(copies, name="secret-copier")
