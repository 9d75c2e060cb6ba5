"""Decides the next step of applying one stage, from what has been seen. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from enum import Enum, auto

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.cluster.foreign_fields import adopted_keys
from discovery_controller.lifecycle.identity import CONTAINERS, JOB, Identity
from discovery_controller.lifecycle.inventory import PURGED, Phase
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.manifests.hooks import is_deleted_when
from discovery_controller.lifecycle.ordering import apply_rank
from discovery_controller.lifecycle.ownership import (
    DIGEST,
    ONCE,
    Owner,
    annotations_of,
    is_terminating,
)
from discovery_controller.lifecycle.readiness import READY, outcome_of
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
    if exempt or dependent.is_task or dependent.is_hook or entry.last_applied_at is None:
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


def has_started(dependent: Dependent, entry: InventoryEntry) -> bool:
    """Whether this version of a Job, or this run of a hook, must not be created again."""
    waiting = entry.phase == Phase.SCHEDULED_FOR_APPLICATION or entry.status == "Suspended"
    return dependent.is_task and not waiting


def may_recreate(dependent: Dependent, live: Json, owner: Owner) -> bool:
    """Whether an update policy may replace the object. Adoption never does, as data would go."""
    if not owner.owns(live) or dependent.identity.type in CONTAINERS:
        return False
    asked = dependent.manifest.directives.update_policy is not None
    return (asked or not dependent.holds_data) and not adopted_keys(dependent, live, owner)


def _replaces(dependent: Dependent, live: Json, owner: Owner) -> bool:
    """Whether a changed manifest calls for a new object."""
    if dependent.is_hook:
        replaceable = owner.owns(live) and not adopted_keys(dependent, live, owner)
        return dependent.is_task or (
            replaceable and is_deleted_when(dependent, "before-hook-creation")
        )
    if dependent.is_task and owner.owns(live) and outcome_of(JOB, live):
        return True
    return dependent.update_policy == "Recreate" and may_recreate(dependent, live, owner)


def write_for(dependent: Dependent, state: ApplyState) -> PlannedWrite | None:
    identity = dependent.identity
    live, entry = state.live[identity], state.entries[identity]
    if live is None:
        return None if has_started(dependent, entry) else PlannedWrite.CREATE
    if is_terminating(live):
        return None
    applied = annotations_of(live).get(DIGEST) if state.owner.owns(live) else None
    if dependent.digest == ONCE and applied != ONCE:
        return PlannedWrite.MARK
    if applied != dependent.digest:
        # This Job has only lost its marks, and must not run a second time.
        if has_started(dependent, entry):
            return PlannedWrite.MARK
        replaces = _replaces(dependent, live, state.owner)
        return PlannedWrite.RECREATE if replaces else PlannedWrite.UPDATE
    if dependent.is_task:
        outcome = outcome_of(identity.type, live)
        failed_before = outcome not in (None, READY) and entry.uid == live["metadata"].get("uid")
        retried = failed_before and entry.phase == Phase.SCHEDULED_FOR_APPLICATION
        return PlannedWrite.RECREATE if retried else None
    if dependent.digest == ONCE or dependent.is_hook:
        return None
    due = reapply_time(dependent, entry)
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
