"""Decides the next step of applying one stage, from what has been seen. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.identity import CONTAINERS, Identity
from discovery_controller.lifecycle.inventory import PURGED
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.ordering import apply_rank
from discovery_controller.lifecycle.ownership import (
    DIGEST,
    ONCE,
    Owner,
    annotations_of,
    is_terminating,
)
from discovery_controller.runtime import Json


class PlannedWrite(Enum):
    CREATE = auto()
    UPDATE = auto()
    RECREATE = auto()
    MARK = auto()
    """Set the marks and leave the content."""
    REPAIR = auto()
    """Update if a dry run shows drift."""


def adoption_refusal(
    dependent: Dependent, entry: InventoryEntry | None, live: Json | None, owner: Owner
) -> str | None:
    """Why this object may not be written, if that is so."""
    if live is None or owner.owns(live) or dependent.adoption_policy == "Always":
        return None
    if rival := owner.rival(live):
        return f"belongs to {rival}; to take it over, use the adoption policy Always"
    lost_its_marks = entry is not None and entry.uid == live["metadata"].get("uid")
    if dependent.adoption_policy == "Never" and not lost_its_marks:
        return "already exists, and the adoption policy is Never"
    return None


def reapply_time(dependent: Dependent, entry: InventoryEntry) -> datetime | None:
    exempt = dependent.digest == ONCE or entry.phase in PURGED or not dependent.reapply_interval
    if exempt or entry.last_applied_at is None:
        return None
    return entry.last_applied_at + dependent.reapply_interval


@dataclass(frozen=True, slots=True)
class ApplyState:
    owner: Owner
    entries: Mapping[Identity, InventoryEntry]
    live: Mapping[Identity, Json | None]
    verified: Mapping[Identity, str]
    """The resourceVersion at which each object was last known to be free of drift."""
    now: datetime


def write_for(dependent: Dependent, state: ApplyState) -> PlannedWrite | None:
    identity = dependent.identity
    live = state.live[identity]
    if live is None:
        return PlannedWrite.CREATE
    if is_terminating(live):
        return None
    ours = state.owner.owns(live)
    applied = annotations_of(live).get(DIGEST) if ours else None
    if dependent.digest == ONCE:
        return None if applied == ONCE else PlannedWrite.MARK
    if applied != dependent.digest:
        # An object is never recreated on adoption, since that would lose its data.
        replaceable = applied is not None and identity.type not in CONTAINERS
        recreate = replaceable and dependent.update_policy == "Recreate"
        return PlannedWrite.RECREATE if recreate else PlannedWrite.UPDATE
    due = reapply_time(dependent, state.entries[identity])
    if due is not None and due <= state.now:
        return PlannedWrite.UPDATE
    version = live["metadata"].get("resourceVersion")
    return None if version and state.verified.get(identity) == version else PlannedWrite.REPAIR


def next_writes(
    stage: Sequence[Dependent], state: ApplyState, written: Collection[Identity]
) -> list[tuple[Dependent, PlannedWrite]]:
    """The writes that may be sent side by side now. `stage` is in the order of its ranks."""
    writes: list[tuple[Dependent, PlannedWrite]] = []
    for dependent in stage:
        if writes and apply_rank(dependent.identity) != apply_rank(writes[0][0].identity):
            break
        if dependent.identity not in written and (write := write_for(dependent, state)):
            writes.append((dependent, write))
    return writes
