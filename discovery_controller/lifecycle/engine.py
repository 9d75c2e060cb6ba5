"""The entry point: one pass of applying or deleting a set of objects."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.apply.rollout import Rollout
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster, Gate
from discovery_controller.lifecycle.cluster.writer import ClusterWriter
from discovery_controller.lifecycle.delete.removal import Refused, Removal
from discovery_controller.lifecycle.identity import Identity
from discovery_controller.lifecycle.inventory import LEAVING, Inventory, Phase
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import Owner
from discovery_controller.lifecycle.progress import Progress, held_up
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import Client

Store = Callable[[], Awaitable[None]]
Warn = Callable[[str, str], None]


class Lifecycle:
    """Applies and deletes the objects of one owner.

    All durable state is in the inventory. Keeping an instance between passes only saves
    requests: an object that has not changed since its last drift check needs no dry run.

    `owner_id` is `CLUSTER_ID/NAMESPACE/NAME` for an Installation; other kinds should add their
    own name. `gate` gives a context that is held around each request; by default eight at once.
    """

    def __init__(self, owner_id: str, *, gate: Gate | None = None) -> None:
        slots = asyncio.Semaphore(CONCURRENCY)
        self._owner = Owner(owner_id)
        self._gate: Gate = gate or (lambda: slots)
        self._verified: dict[Identity, str] = {}

    async def apply(
        self,
        client: Client,
        manifests: Sequence[Manifest],
        inventory: list[InventoryEntry],
        options: Options,
        *,
        store: Store,
        warn: Warn,
    ) -> Progress:
        """Go as far as is possible without waiting. Raises ManifestError or DependentError.

        `inventory` is changed in place, also by a pass that fails, and must be kept. `store` has
        to write it durably, as `ctx.flush_status` does for a field of the status. `warn` takes a
        reason and a message, as `ctx.events.warning` does.
        """
        workspace = self._workspace(client, Inventory(inventory, store), options, warn)
        try:
            return await Rollout(workspace, self._verified).run(manifests)
        finally:
            workspace.inventory.publish()

    async def delete(
        self,
        client: Client,
        inventory: list[InventoryEntry],
        options: Options,
        *,
        store: Store,
        warn: Warn,
        vanishing_namespace: str | None = None,
    ) -> Progress:
        """As `apply`. The inventory is empty when this is `done`.

        `vanishing_namespace` names one that is itself being deleted. What the client may no
        longer read in there is left to that deletion, and does not block.
        """
        workspace = self._workspace(client, Inventory(inventory, store), options, warn)
        entries = workspace.inventory.entries
        for identity, entry in entries.items():
            if entry.phase not in LEAVING:
                workspace.inventory.schedule(identity, Phase.SCHEDULED_FOR_DELETION)
        try:
            return await Removal(
                workspace, entries, pruning=False, vanishing_namespace=vanishing_namespace
            ).run()
        except Refused as refused:
            return held_up("blocked", "deletion is refused", refused.obstacles)
        finally:
            workspace.inventory.publish()

    def _workspace(
        self, client: Client, inventory: Inventory, options: Options, warn: Warn
    ) -> Workspace:
        cluster = Cluster(client, self._gate)
        writer = ClusterWriter(cluster, self._owner, create_namespaces=options.create_namespaces)
        return Workspace(cluster, writer, inventory, self._owner, options, warn)
