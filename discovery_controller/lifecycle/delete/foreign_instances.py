"""Lists the instances of managed types, in all namespaces. A failed list never counts as empty."""

from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from dataclasses import dataclass, field
from functools import partial

from discovery_controller.api.installation import InventoryEntry, ManagedType
from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster
from discovery_controller.lifecycle.delete.plan import Instance
from discovery_controller.lifecycle.errors import cause_of
from discovery_controller.lifecycle.identity import CRD, Identity, group_matches, matches_any
from discovery_controller.lifecycle.ownership import is_terminating, owner_uids
from discovery_controller.lifecycle.progress import NAMED, Obstacle
from discovery_controller.lifecycle.readiness import holds
from discovery_controller.runtime import ApiError, Json, NotFound, ResourceType

Lookup = Callable[[Cluster], Awaitable[list[ResourceType]]]


@dataclass(slots=True)
class InstanceList:
    instances: list[Instance] = field(default_factory=list)
    unknown: list[Obstacle] = field(default_factory=list)


def instance_of(type_: ResourceType, item: Json) -> Instance:
    metadata = item["metadata"]
    identity = Identity(type_.group, type_.kind, metadata.get("namespace") or "", metadata["name"])
    return Instance(identity, type_.version, metadata.get("uid", ""), owner_uids(item))


async def list_instances(
    cluster: Cluster,
    definitions: Iterable[InventoryEntry],
    additional: Sequence[ManagedType],
    could_be_ours: Callable[[Identity], bool],
) -> InstanceList:
    """A type with many instances that are plainly foreign is not listed to its end."""
    cluster = cluster.afresh()
    listed = InstanceList()
    lookups: dict[str, Lookup] = {
        f"the instances of {Identity.of(entry)}": partial(_defined_by, entry=entry)
        for entry in definitions
    }
    if additional:
        for group, versions in (await cluster.groups()).items():
            if any(group_matches(pattern.group, group) for pattern in additional):
                for version in versions:
                    lookups[f"the types of {group}/{version}"] = partial(
                        _matching, group=group, version=version, patterns=additional
                    )

    async def look_up(subject: str) -> list[ResourceType]:
        async def probe() -> bool:
            await lookups[subject](cluster.afresh())
            return True

        try:
            return await lookups[subject](cluster)
        except ApiError as error:
            listed.unknown.append(Obstacle(f"{subject} are unknown: {cause_of(error)}", probe))
            return []

    async def list_type(type_: ResourceType) -> list[Instance]:
        async def probe() -> bool:
            if await cluster.afresh().type_of(type_.group, type_.kind, type_.version) == type_:
                await _list(cluster, type_, lambda _: False)
            return True

        try:
            return await _list(cluster, type_, could_be_ours)
        except ApiError as error:
            listed.unknown.append(Obstacle(f"{type_} cannot be listed: {cause_of(error)}", probe))
            return []

    types: dict[tuple[str, str], ResourceType] = {}
    for found in await map_concurrently(look_up, lookups, limit=CONCURRENCY):
        for type_ in found:
            types.setdefault((type_.group, type_.kind), type_)
    for instances in await map_concurrently(list_type, types.values(), limit=CONCURRENCY):
        listed.instances += instances
    listed.unknown.sort(key=lambda obstacle: obstacle.description)
    return listed


async def _list(
    cluster: Cluster, type_: ResourceType, could_be_ours: Callable[[Identity], bool]
) -> list[Instance]:
    found: list[Instance] = []
    foreign = 0
    async with aclosing(cluster.pages(type_)) as pages:
        async for page in pages:
            instances = [instance_of(type_, item) for item in page]
            found += instances
            foreign += sum(not (each.owners or could_be_ours(each.identity)) for each in instances)
            if foreign > NAMED:
                break
    return found


async def _defined_by(cluster: Cluster, entry: InventoryEntry) -> list[ResourceType]:
    live = await cluster.read(Identity.of(entry), entry.version)
    if live is None:
        return []
    spec = live["spec"]
    if (entry.group, entry.kind) != CRD:
        if is_terminating(live) or (entry.never_available and not holds(live, "Available")):
            return []
        served = await cluster.kinds(spec["group"], spec["version"])
        return [each.type for each in served.values() if each.stores_objects]
    # Read the CRD, since discovery lags behind it. A terminating CRD waits for its instances.
    if is_terminating(live) or not holds(live, "Established"):
        return []
    versions = [each for each in spec["versions"] if each["served"]]
    if not versions:
        raise NotFound(404, "it serves no version, so what it has stored cannot be listed")
    # The stored version needs no conversion webhook.
    version = max(versions, key=lambda each: bool(each["storage"]))["name"]
    names = live["status"]["acceptedNames"]
    namespaced = spec["scope"] == "Namespaced"
    return [ResourceType(spec["group"], version, names["kind"], names["plural"], namespaced)]


async def _matching(
    cluster: Cluster, group: str, version: str, patterns: Sequence[ManagedType]
) -> list[ResourceType]:
    return [
        each.type
        for kind, each in (await cluster.kinds(group, version)).items()
        if each.stores_objects and matches_any(patterns, group, kind)
    ]
