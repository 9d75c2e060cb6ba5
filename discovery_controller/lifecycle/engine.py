"""The entry point: one pass of applying or deleting a set of objects."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager

from discovery_controller.api.installation import InventoryEntry, Release
from discovery_controller.lifecycle.apply.rollout import Rollout
from discovery_controller.lifecycle.apply_set import apply_set_id, inherit
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster, Gate
from discovery_controller.lifecycle.cluster.writer import ClusterWriter
from discovery_controller.lifecycle.identity import Identity
from discovery_controller.lifecycle.inventory import Inventory
from discovery_controller.lifecycle.manifests.hooks import advance
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import Owner
from discovery_controller.lifecycle.progress import Progress
from discovery_controller.lifecycle.teardown import Teardown
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import Client, Object

Store = Callable[[], Awaitable[None]]
Warn = Callable[[str, str], None]


class Lifecycle:
    """Applies and deletes the objects of one owner.

    All durable state is in the inventory. Keeping an instance between passes only saves
    requests: an object that has not changed since its last drift check needs no dry run.

    `owner_id` is `CLUSTER_ID/NAMESPACE/NAME` for an Installation; other kinds should add their
    own name. `gate` gives a context that is held around each request; by default eight at once.
    `observer` reads the Namespaces and StorageClasses that the client of a pass may not.
    With `parent`, the objects also form that object's ApplySet; see `inherit`.
    """

    def __init__(
        self,
        owner_id: str,
        *,
        gate: Gate | None = None,
        observer: Client | None = None,
        parent: Object | None = None,
    ) -> None:
        self._observer = observer
        slots = asyncio.Semaphore(CONCURRENCY)
        self._owner = Owner(owner_id, apply_set_id(parent) if parent else "")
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
        note: Warn | None = None,
        release: Release | None = None,
    ) -> Progress:
        """Go as far as is possible without waiting. Raises ManifestError or DependentError.

        `inventory` is changed in place, also by a pass that fails, and must be kept. `store` has
        to write it durably, as `ctx.flush_status` does for a field of the status. `warn` takes a
        reason and a message, as `ctx.events.warning` does, and `note` the same for Normal Events.

        `release` is changed and stored like `inventory`. With it, each new `options.revision` runs
        the upgrade hooks. Without it, only install hooks run, once for each of their manifests.
        """
        if release is None:
            release = Release(number=1, pending=True)
        else:
            advance(release, options.revision)
        with self._workspace(client, Inventory(inventory, store), options, warn, note) as workspace:
            return await Rollout(workspace, self._verified).run(manifests, release)

    async def delete(
        self,
        client: Client,
        inventory: list[InventoryEntry],
        options: Options,
        *,
        store: Store,
        warn: Warn,
        note: Warn | None = None,
        vanishing_namespace: str | None = None,
    ) -> Progress:
        """As `apply`. The inventory is empty when this is `done`.

        `vanishing_namespace` names one that is itself being deleted. What the client may no
        longer read in there is left to that deletion, and does not block.
        """
        with self._workspace(client, Inventory(inventory, store), options, warn, note) as workspace:
            return await Teardown(workspace, vanishing_namespace).run()

    async def inherit(
        self,
        client: Client,
        parent: Object,
        manifests: Sequence[Manifest],
        inventory: list[InventoryEntry],
        options: Options,
        *,
        store: Store,
        warn: Warn,
    ) -> None:
        """Take over the members of `parent`'s ApplySet that are not among `manifests`.

        Call it before `apply` or `delete` if another tool has applied the set. They then prune or
        delete those members like any others.
        """
        with self._workspace(client, Inventory(inventory, store), options, warn, None) as workspace:
            await inherit(workspace, parent, manifests)

    @contextmanager
    def _workspace(
        self, client: Client, inventory: Inventory, options: Options, warn: Warn, note: Warn | None
    ) -> Iterator[Workspace]:
        cluster = Cluster(client, self._gate, self._observer)
        writer = ClusterWriter(cluster, self._owner, create_namespaces=options.create_namespaces)
        note = note or (lambda reason, message: None)
        workspace = Workspace(cluster, writer, inventory, self._owner, options, warn, note)
        try:
            yield workspace
        finally:
            inventory.publish()
            workspace.record("ServerWarning", "the API server warns", writer.warnings, warning=True)
            workspace.record("FieldsRemoved", "overriding removed", writer.overridden, warning=True)
