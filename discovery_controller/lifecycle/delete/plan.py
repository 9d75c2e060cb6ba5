"""Decides the next step of a deletion or a pruning, from what has been seen. Pure."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.identity import NAMESPACE, WORKLOADS, Identity, ManagedTypes
from discovery_controller.lifecycle.ordering import INSTANCES, delete_positions
from discovery_controller.lifecycle.ownership import is_terminating
from discovery_controller.runtime import Json


@dataclass(frozen=True, slots=True)
class Instance:
    """An object of a managed type, as a list showed it."""

    identity: Identity
    version: str
    uid: str
    owners: tuple[str, ...] = ()
    """The uids in its ownerReferences."""


@dataclass(frozen=True, slots=True)
class DeleteStep:
    """At most one of the lists is not empty. If all are, only orphaning is left."""

    blockers: list[Instance] = field(default_factory=list)
    delete: list[Identity] = field(default_factory=list)
    awaited: list[Identity | Instance] = field(default_factory=list)
    gone: list[Identity] = field(default_factory=list)
    """Entries that can be dropped, whichever of the others applies."""


def instances_among(
    entries: Mapping[Identity, InventoryEntry], types: ManagedTypes
) -> set[Identity]:
    return {i for i, entry in entries.items() if types.covers(i.group, entry.version, i.kind)}


def stranded_instances(
    doomed: Mapping[Identity, InventoryEntry],
    live: Mapping[Identity, Json | None],
    types: ManagedTypes,
) -> set[Identity]:
    """The instances with finalizers that delete-order puts after every workload.

    Nothing would be left to finalize them.
    """
    waves = [entry.delete_order for i, entry in doomed.items() if i.type in WORKLOADS and live[i]]
    return {
        identity
        for identity in instances_among(doomed, types)
        if waves and doomed[identity].delete_order > max(waves)
        if (found := live[identity]) and found["metadata"].get("finalizers")
    }


def next_deletion(
    doomed: Mapping[Identity, InventoryEntry],
    live: Mapping[Identity, Json | None],
    instances: Sequence[Instance],
    types: ManagedTypes,
    first: Collection[Identity] = (),
) -> DeleteStep:
    """`doomed` holds the entries that are ours to delete, with those that have already gone.

    Those in `first` go before all others.
    """
    positions = delete_positions(doomed, types, first)
    present = {identity: found for identity in doomed if (found := live[identity]) is not None}
    own_waves: dict[str, int] = {}
    for identity, position in positions.items():
        found = present.get(identity)
        uid = doomed[identity].uid if found is None else found["metadata"].get("uid")
        if uid and position.stage == INSTANCES:
            own_waves[uid] = position.wave
    others = [each for each in instances if not _is_among(each, present)]
    inherited = _descendants(others, own_waves)
    # Keep a deleted owner's entry while it has descendants: its uid proves that they are ours.
    needed = {uid for each in inherited for uid in each.owners}
    gone = [i for i, entry in doomed.items() if i not in present and entry.uid not in needed]

    blockers = [each for each in others if each not in inherited]
    if blockers and present:
        return DeleteStep(blockers=blockers, gone=gone)
    stages = [positions[identity][:2] for identity in present]
    stages += [(wave, INSTANCES) for wave in inherited.values()]
    if not stages:
        return DeleteStep(gone=gone)
    current = min(stages)
    members = [identity for identity in present if positions[identity][:2] == current]
    if unsent := [identity for identity in members if not is_terminating(present[identity])]:
        ranks = {i: -1 if _is_aggregated(present[i]) else positions[i].rank for i in unsent}
        lowest = min(ranks.values())
        due = [identity for identity in unsent if ranks[identity] == lowest]
        if sendable := _without_occupied_namespaces(due, present):
            return DeleteStep(delete=sendable, gone=gone)
    awaited: list[Identity | Instance] = [i for i in members if is_terminating(present[i])]
    awaited += [each for each, wave in inherited.items() if (wave, INSTANCES) == current]
    return DeleteStep(awaited=awaited, gone=gone)


def _is_aggregated(live: Json) -> bool:
    """Such a ClusterRole goes before its parts, or Kubernetes creates it again to update it."""
    managers = (entry.get("manager") for entry in live["metadata"].get("managedFields") or ())
    return "clusterrole-aggregation-controller" in managers


def _is_among(instance: Instance, present: Mapping[Identity, Json]) -> bool:
    found = present.get(instance.identity)
    return found is not None and found["metadata"].get("uid", "") == instance.uid


def _descendants(others: Sequence[Instance], own_waves: Mapping[str, int]) -> dict[Instance, int]:
    """Those that the garbage collector deletes after ours, with the wave in which it does."""
    children: dict[str, list[Instance]] = {}
    for each in others:
        for uid in each.owners:
            children.setdefault(uid, []).append(each)
    waves = dict(own_waves)
    found: dict[Instance, int] = {}
    unvisited = list(waves)
    while unvisited:
        for child in children.get(unvisited.pop(), ()):
            if child not in found and all(uid in waves for uid in child.owners):
                found[child] = waves[child.uid] = max(waves[uid] for uid in child.owners)
                unvisited.append(child.uid)
    return found


def _without_occupied_namespaces(
    due: Sequence[Identity], present: Collection[Identity]
) -> list[Identity]:
    occupied = {identity.namespace for identity in present}
    return [each for each in due if each.type != NAMESPACE or each.name not in occupied]
