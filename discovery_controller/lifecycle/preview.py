"""Runs the engine on a cluster that it cannot change, and notes what it would do.

The engine's writes become dry runs, and their outcome is laid over what it reads afterwards. Each
object counts as ready at once, so one call goes through every wave.
"""

import asyncio
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Literal

from discovery_controller.api.installation import InventoryEntry, Release
from discovery_controller.lifecycle.apply.rollout import Rollout
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, Cluster, Gate, Served
from discovery_controller.lifecycle.cluster.writer import ClusterWriter
from discovery_controller.lifecycle.errors import cause_of, names_missing_namespace
from discovery_controller.lifecycle.identity import SECRET, Identity
from discovery_controller.lifecycle.inventory import LEAVING, Inventory
from discovery_controller.lifecycle.manifests.dependents import Dependent, types_of
from discovery_controller.lifecycle.manifests.hooks import STORED, advance
from discovery_controller.lifecycle.manifests.manifest import MARKS, SET_BY_THE_SERVER, Manifest
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import Owner, owner_uids
from discovery_controller.lifecycle.progress import Progress
from discovery_controller.lifecycle.teardown import Teardown
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, Client, Conflict, Json, Key, ResourceType
from discovery_controller.runtime.objects.resource import key_of

Action = Literal["create", "change", "adopt", "recreate", "prune", "delete", "keep"]


@dataclass(slots=True)
class Step:
    stage: str
    """Such as `wave 0`, `pre-install hooks` or `pruning`."""
    action: Action
    identity: Identity
    before: Json | None = field(default=None, repr=False)
    after: Json | None = field(default=None, repr=False)
    note: str = ""


@dataclass(slots=True)
class Preview:
    steps: list[Step] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


async def preview(
    client: Client,
    owner: Owner,
    options: Options,
    inventory: list[InventoryEntry],
    release: Release,
    manifests: Sequence[Manifest] | None,
    found: Preview,
) -> Progress:
    """Fill `found` for applying `manifests` or, with None, for deleting the set.

    Raises what the engine would. `found` then has the steps up to that failure.
    """

    async def store() -> None:
        pass

    slots = asyncio.Semaphore(CONCURRENCY)
    cluster = _Overlay(client, lambda: slots)
    entries = Inventory(inventory, store)
    writer = _DryWriter(cluster, owner, options, entries, found, deleting=manifests is None)
    workspace = Workspace(
        cluster,
        writer,
        entries,
        owner,
        options,
        warn=lambda reason, text: (
            None if reason == "DriftRepaired" else found.warnings.append(text)
        ),
        note=lambda reason, text: None,
        waits=False,
    )
    if manifests is None:
        return await Teardown(workspace, None).run()
    await cluster.expect(manifests, options)
    advance(release, options.revision)
    return await Rollout(workspace, {}).run(manifests, release)


class _Overlay(Cluster):
    def __init__(self, client: Client, gate: Gate) -> None:
        super().__init__(client, gate)
        self.written: dict[Identity, Json | None] = {}
        self.deleted_uids: set[str] = set()
        self.coming: set[ResourceType] = set()

    def afresh(self) -> Cluster:
        return self

    async def expect(self, manifests: Sequence[Manifest], options: Options) -> None:
        """Count the types that the set brings as served."""
        types = types_of(manifests, options)
        scopes = {
            (m.definition.type.group, m.definition.type.kind): m.definition.namespaced
            for m in manifests
            if m.definition
        }
        for group, version, kind in {(m.group, m.version, m.kind) for m in manifests}:
            with suppress(ApiError):
                if kind in await self.kinds(group, version):
                    continue
            if types.covers(group, version, kind):
                namespaced = scopes.get((group, kind)) is not False
                self.coming.add(ResourceType(group, version, kind, kind.lower(), namespaced))

    async def kinds(self, group: str, version: str) -> Mapping[str, Served]:
        coming = {
            each.kind: Served(each, frozenset(("list", "delete")))
            for each in self.coming
            if (each.group, each.version) == (group, version)
        }
        try:
            return {**await super().kinds(group, version), **coming}
        except ApiError:
            if not coming:
                raise
            return coming

    async def find(
        self, type_: ResourceType, key: Key, *, metadata_only: bool = False
    ) -> Json | None:
        identity = Identity(type_.group, type_.kind, *key)
        if identity in self.written or type_ in self.coming:
            return self.written.get(identity)
        live = await super().find(type_, key, metadata_only=metadata_only)
        return None if live is None or self._is_collected(live) else live

    async def pages(
        self,
        type_: ResourceType,
        namespace: str | None = None,
        *,
        selector: str | None = None,
        metadata_only: bool = True,
    ) -> AsyncGenerator[list[Json], None]:
        if type_ in self.coming:
            return
        pages = super().pages(type_, namespace, selector=selector, metadata_only=metadata_only)
        async with aclosing(pages):
            async for page in pages:
                now = (
                    self.written.get(Identity(type_.group, type_.kind, *key_of(i)), i) for i in page
                )
                yield [item for item in now if item is not None and not self._is_collected(item)]

    def _is_collected(self, live: Json) -> bool:
        owners = set(owner_uids(live))
        if collected := bool(owners) and owners <= self.deleted_uids:
            self.deleted_uids.add(live["metadata"]["uid"])
        return collected


class _DryWriter(ClusterWriter):
    def __init__(
        self,
        cluster: _Overlay,
        owner: Owner,
        options: Options,
        inventory: Inventory,
        found: Preview,
        *,
        deleting: bool,
    ) -> None:
        super().__init__(cluster, owner, create_namespaces=options.create_namespaces)
        self._overlay = cluster
        self._entries = inventory.entries
        self._found = found
        self._deleting = deleting
        self._removed: dict[Identity, Step] = {}

    async def create(self, dependent: Dependent) -> Json:
        identity, document = dependent.identity, dependent.document(self._owner)
        step = Step(_stage_of(self._entries[identity]), "create", identity, None, document)
        if removal := self._removed.pop(identity, None):
            self._found.steps = [each for each in self._found.steps if each is not removal]
            step.action, step.before = "recreate", removal.before
        if dependent.served not in self._overlay.coming:
            step.after = await self._dry_creation(dependent, step) or document
        self._found.steps.append(step)
        return self._now(
            identity, document | {"metadata": {"uid": str(identity)} | document["metadata"]}
        )

    async def _dry_creation(self, dependent: Dependent, step: Step) -> Json | None:
        """What it needs may be created only by an earlier step, so a refusal is no failure."""
        try:
            async with self._gate():
                return await self._endpoint(dependent).create(
                    dependent.document(self._owner), dry_run=True
                )
        except ApiError as error:
            expected = isinstance(error, Conflict) or names_missing_namespace(error)
            if not expected:
                cause = cause_of(error, secret=dependent.identity.type == SECRET)
                step.note = f"as the cluster is now, this is refused: {cause}"
        return None

    async def update(self, dependent: Dependent, live: Json) -> Json:
        after, overrides = await self.dry_update(dependent, live)
        note = "also removes what was added with kubectl" * overrides
        return self._changed(dependent, live, after, note)

    async def mark(self, dependent: Dependent, live: Json) -> Json:
        marks = self._owner.marks(dependent.digest)
        metadata = live["metadata"] | {s: live["metadata"].get(s, {}) | marks[s] for s in marks}
        return self._changed(dependent, live, live | {"metadata": metadata})

    def _changed(self, dependent: Dependent, live: Json, after: Json, note: str = "") -> Json:
        action: Action = "change" if self._owner.owns(live) else "adopt"
        stage = _stage_of(self._entries[dependent.identity])
        if action == "adopt" or note or content_of(live) != content_of(after):
            self._found.steps.append(Step(stage, action, dependent.identity, live, after, note))
        return self._now(dependent.identity, after)

    async def delete(
        self, type_: ResourceType, identity: Identity, live: Json, *, dry_run: bool = False
    ) -> None:
        entry = self._entries[identity]
        pruned = entry.phase in LEAVING and not self._deleting
        step = self._removed[identity] = Step(
            self._leaving(entry), "prune" if pruned else "delete", identity, live
        )
        self._found.steps.append(step)
        self._overlay.written[identity] = None
        self._overlay.deleted_uids.add(live["metadata"].get("uid", ""))

    async def orphan(
        self, type_: ResourceType, identity: Identity, live: Json, *, dry_run: bool = False
    ) -> None:
        self._found.steps.append(Step(self._leaving(self._entries[identity]), "keep", identity))

    async def set_time_to_live(self, job: Dependent, live: Json, seconds: int | None) -> None:
        pass

    def _leaving(self, entry: InventoryEntry) -> str:
        if entry.phase not in LEAVING:
            return _stage_of(entry)
        return f"wave {entry.delete_order}" if self._deleting else "pruning"

    def _now(self, identity: Identity, live: Json) -> Json:
        self._overlay.written[identity] = live
        return live


def _stage_of(entry: InventoryEntry) -> str:
    if entry.hook and entry.hook.startswith(STORED):
        return "the record of the delete hooks"
    return f"{entry.hook.partition('/')[0]} hooks" if entry.hook else f"wave {entry.apply_order}"


def content_of(live: Json) -> Json:
    """The object without its status, our marks, and what the server keeps for itself."""
    metadata = {k: v for k, v in live["metadata"].items() if k not in SET_BY_THE_SERVER}
    for section in ("labels", "annotations"):
        own = {k: v for k, v in metadata.pop(section, {}).items() if k not in MARKS}
        metadata |= {section: own} if own else {}
    return {k: v for k, v in live.items() if k != "status"} | {"metadata": metadata}
