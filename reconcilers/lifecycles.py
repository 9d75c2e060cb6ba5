"""What the kinds that apply objects share: an engine for each owner, and fair turns."""

from collections.abc import Iterable
from typing import Any

from discovery_controller.concurrency import limits
from discovery_controller.lifecycle import InventoryEntry, Lifecycle, Lookout, cluster_id
from discovery_controller.lifecycle.cluster.reader import STORAGE_CLASSES, Gate
from discovery_controller.lifecycle.inventory import orphan_all
from discovery_controller.lifecycle.ownership import NAMESPACES
from discovery_controller.runtime import Builder, Change, Client, Context, Key, Manager, Object


class Lifecycles:
    def __init__(self) -> None:
        self.lookout = Lookout()
        self.passes = limits.APPLY_PASSES.semaphore()
        self._orphaning: set[str] = set()
        self._cluster_id: str | None = None
        self._engines: dict[Key, Lifecycle] = {}
        self._requests = limits.APPLY_REQUESTS.semaphore()

    def connect(self, manager: Manager, builder: Builder[Any]) -> None:
        manager.add_service(self.lookout.run)
        builder.triggered_by(self.lookout.trigger).on_change(self._note_cascade)
        builder.needs(NAMESPACES, "get").needs(STORAGE_CLASSES, "get")

    def forget(self, key: Key) -> None:
        self.lookout.forget(key)
        self._engines.pop(key, None)

    def gate(self, key: Key) -> Gate:
        return lambda: self._requests.hold(key.namespace)

    async def of(self, owner: Object, own: Client, *, apply_set: bool = False) -> Lifecycle:
        key = owner.key
        if key not in self._engines:
            self._cluster_id = self._cluster_id or await cluster_id(own)
            # No namespace has a capital letter, so the ids of two kinds are never equal.
            self._engines[key] = Lifecycle(
                f"{self._cluster_id}/{key.namespace or owner.resource_type.kind}/{key.name}",
                gate=self.gate(key),
                observer=own,
                parent=owner if apply_set else None,
            )
        return self._engines[key]

    async def honour_cascade(
        self, owner: Object, inventory: Iterable[InventoryEntry], ctx: Context[Any]
    ) -> None:
        """Keep every object if the owner was deleted with `--cascade=orphan`."""
        if owner.metadata.uid in self._orphaning:
            orphan_all(inventory, annotated_too=True)
            await ctx.flush_status()

    def _note_cascade(self, change: Change[Any]) -> None:
        """That cascade shows as a finalizer, which Kubernetes soon removes."""
        if (new := change.new) is None:
            self._orphaning.discard(change.old.metadata.uid if change.old else "")
        elif new.terminating and "orphan" in new.metadata.finalizers:
            self._orphaning.add(new.metadata.uid)
