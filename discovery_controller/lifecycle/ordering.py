"""In which order objects come and go. Pure.

A stage begins when every object of the stage before is ready, or gone. Within a stage, objects of
a lower rank are sent first, but not waited for.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import NamedTuple

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.identity import (
    ADMISSION,
    API_SERVICE,
    BINDINGS,
    CONFIG_MAP,
    CRD,
    DEFINITIONS,
    NAMESPACE,
    ROLES,
    SECRET,
    SERVICE_ACCOUNT,
    GroupKind,
    Identity,
    ManagedTypes,
)
from discovery_controller.lifecycle.manifests.dependents import Dependent

_CLASSES = (
    ("networking.k8s.io", "IngressClass"),
    ("node.k8s.io", "RuntimeClass"),
    ("scheduling.k8s.io", "PriorityClass"),
    ("storage.k8s.io", "StorageClass"),
)


def _ranks(first: int, *groups: Sequence[GroupKind]) -> dict[GroupKind, int]:
    return {type_: rank for rank, group in enumerate(groups, first) for type_ in group}


# Unlisted kinds have rank 0.
_APPLY_RANKS = _ranks(
    -4, [NAMESPACE], [SERVICE_ACCOUNT], [CRD, *ROLES, *_CLASSES], [CONFIG_MAP, SECRET, *BINDINGS]
) | _ranks(1, ADMISSION)
_DELETE_RANKS = _ranks(1, [("", "Service"), CONFIG_MAP, SECRET], [NAMESPACE], _CLASSES)


def apply_rank(identity: Identity) -> int:
    return _APPLY_RANKS.get(identity.type, 0)


@dataclass(frozen=True, slots=True)
class Wave:
    order: int
    stages: list[list[Dependent]]
    purged: list[Dependent]
    """The objects to delete once this wave is ready."""


def apply_waves(dependents: Sequence[Dependent]) -> list[Wave]:
    def order_of(dependent: Dependent) -> int:
        return dependent.manifest.directives.apply_order

    def stage_of(dependent: Dependent) -> int:
        return 2 if dependent.managed else 1 if dependent.identity.type == API_SERVICE else 0

    ordered = sorted(dependents, key=lambda d: (order_of(d), stage_of(d), apply_rank(d.identity)))
    waves = [
        Wave(order, [list(stage) for _, stage in groupby(members, stage_of)], [])
        for order, members in groupby(ordered, order_of)
    ]
    for dependent in ordered:
        if (purge_order := dependent.manifest.directives.purge_order) is not None:
            earliest = max(purge_order, order_of(dependent))
            next((w for w in waves if w.order >= earliest), waves[-1]).purged.append(dependent)
    return waves


INSTANCES, GATEKEEPERS, TYPES, REST = range(4)


class Position(NamedTuple):
    wave: int
    stage: int
    rank: int


def delete_positions(
    entries: Mapping[Identity, InventoryEntry],
    types: ManagedTypes,
    first: Collection[Identity] = (),
) -> dict[Identity, Position]:
    """A namespace or definition never goes before its contents, whatever orders were recorded.

    Webhooks go in the first wave, since one whose server has gone would refuse the rest. The
    entries in `first` go before that wave.
    """
    waves = {identity: entry.delete_order for identity, entry in entries.items()}
    lowest = min(waves.values(), default=0)
    for entry in entries.values():
        definitions = types.definitions_of(entry.group, entry.version, entry.kind)
        for container in (*definitions, Identity.of_namespace(entry.namespace)):
            if container in waves:
                waves[container] = max(waves[container], entry.delete_order)
    positions = {}
    for identity, entry in entries.items():
        managed = types.covers(entry.group, entry.version, entry.kind)
        stage = INSTANCES if managed else TYPES if identity.type in DEFINITIONS else REST
        wave = waves[identity]
        if identity.type in ADMISSION:
            wave, stage = lowest, GATEKEEPERS
        wave = lowest - 1 if identity in first else wave
        positions[identity] = Position(wave, stage, _DELETE_RANKS.get(identity.type, 0))
    return positions
