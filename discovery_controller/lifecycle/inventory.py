"""The list of a set's objects, which is all that pruning and deletion go by.

An entry is stored before its object is created, and dropped only once that object has been seen
gone, orphaned or in another's hands. So a crash at any point leaks nothing.
"""

from collections.abc import Awaitable, Callable, Iterable
from enum import StrEnum

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.formats.sizes import format_size
from discovery_controller.lifecycle.errors import ManifestError
from discovery_controller.lifecycle.identity import JOB, Identity
from discovery_controller.lifecycle.options import Options

_PROGRESS = {"uid", "phase", "status", "last_applied_at"}
# The most that those four fields take in JSON, names included.
_PROGRESS_BYTES = 142


class Phase(StrEnum):
    SCHEDULED_FOR_APPLICATION = "ScheduledForApplication"
    CREATING = "Creating"
    UPDATING = "Updating"
    READY = "Ready"
    SCHEDULED_FOR_COMPLETION = "ScheduledForCompletion"
    COMPLETING = "Completing"
    COMPLETED = "Completed"
    SCHEDULED_FOR_DELETION = "ScheduledForDeletion"
    DELETING = "Deleting"


PURGED = (Phase.SCHEDULED_FOR_COMPLETION, Phase.COMPLETING, Phase.COMPLETED)
LEAVING = (Phase.SCHEDULED_FOR_DELETION, Phase.DELETING)


def deletes(entry: InventoryEntry, options: Options, *, pruning: bool) -> bool:
    """Whether the policy says to delete. One that this release does not know orphans."""
    if options.delete_policy == "Orphan" and not entry.delete_policy_annotated:
        return False
    return policy_deletes(entry.delete_policy, pruning=pruning)


def policy_deletes(policy: str | None, *, pruning: bool) -> bool:
    return policy in ("Delete", "OrphanOnDelete" if pruning else "OrphanOnApply")


def orphan_all(entries: Iterable[InventoryEntry], *, annotated_too: bool = False) -> None:
    """Record that the objects are to be kept, in case whatever says so is taken back."""
    for entry in entries:
        if annotated_too or not entry.delete_policy_annotated:
            entry.delete_policy = "Orphan"


def retry_failed(entries: Iterable[InventoryEntry]) -> None:
    """Let each Job and hook that has failed run once more."""
    for entry in entries:
        if entry.status == "Failed" and (entry.hook or (entry.group, entry.kind) == JOB):
            entry.phase, entry.status = Phase.SCHEDULED_FOR_APPLICATION, None


def check_room(entries: Iterable[InventoryEntry], limit: int) -> None:
    """Counts each entry at the size that it can grow to, so that no later write is refused."""
    size = sum(
        len(entry.model_dump_json(exclude_none=True, exclude=_PROGRESS).encode()) + _PROGRESS_BYTES
        for entry in entries
    )
    if size > limit:
        raise ManifestError(
            f"the inventory would take {size:,} bytes, counting the objects still to be pruned, "
            f"and its limit here is {format_size(max(limit, 0))}: split the set, or drop old "
            "objects before adding new ones"
        )


class Inventory:
    """Entries by identity, over the list in the owner's status."""

    def __init__(self, stored: list[InventoryEntry], store: Callable[[], Awaitable[None]]) -> None:
        self.entries = {Identity.of(entry): entry for entry in stored}
        self._stored = stored
        self._store = store
        self._must_store = False

    def record(self, wanted: InventoryEntry, *, purgeable: bool) -> None:
        """Add an entry, or bring one up to date with its manifest."""
        identity = Identity.of(wanted)
        old = self.entries.get(identity)
        wanted.phase = Phase.SCHEDULED_FOR_APPLICATION
        if old is not None:
            wanted.uid, wanted.last_applied_at = old.uid, old.last_applied_at
            wanted.adopted_from, wanted.never_available = old.adopted_from, old.never_available
            interrupted = old.phase in LEAVING or (old.phase in PURGED and not purgeable)
            if old.digest == wanted.digest and not interrupted:
                wanted.phase, wanted.status = old.phase, old.status
        if old is None or vars(old) != vars(wanted):
            self.entries[identity] = wanted
            self._must_store = True

    def schedule(self, identity: Identity, phase: Phase) -> None:
        """Set a phase that has to be stored before it is acted on."""
        if self.entries[identity].phase != phase:
            self.entries[identity].phase = phase
            self._must_store = True

    def changed(self) -> None:
        """Say that an entry was changed in a way that a crash must not lose."""
        self._must_store = True

    def publish(self) -> None:
        self._stored[:] = self.entries.values()

    async def secure(self) -> None:
        """Store the changes that a crash must not lose. Call before each write to the cluster."""
        if self._must_store:
            self.publish()
            await self._store()
            self._must_store = False
