"""Carries out an apply: wave by wave and stage by stage, until something must be awaited."""

from collections import Counter
from collections.abc import Iterable, Sequence
from datetime import UTC, datetime

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.lifecycle.apply.plan import (
    ApplyState,
    PlannedWrite,
    adoption_refusal,
    next_writes,
    reapply_time,
)
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, MAX_CONFLICTS, MAX_FAILURES
from discovery_controller.lifecycle.delete.removal import Refused, Removal, departure_of
from discovery_controller.lifecycle.errors import DependentError, cause_of
from discovery_controller.lifecycle.identity import SECRET, Identity
from discovery_controller.lifecycle.inventory import LEAVING, PURGED, Phase, check_room
from discovery_controller.lifecycle.manifests.dependents import (
    Dependent,
    GroupVersionKind,
    place,
    types_of,
)
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.ordering import apply_waves
from discovery_controller.lifecycle.ownership import is_terminating
from discovery_controller.lifecycle.progress import Obstacle, Progress, held_up
from discovery_controller.lifecycle.readiness import READY, readiness_of
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, Conflict, Json, ResourceType

_FAILURES_NAMED = 3


class Rollout:
    def __init__(self, workspace: Workspace, verified: dict[Identity, str]) -> None:
        self._workspace = workspace
        self._cluster = workspace.cluster
        self._inventory = workspace.inventory
        self._entries = workspace.inventory.entries
        self._verified = verified
        self._now = datetime.now(UTC)
        self._live: dict[Identity, Json | None] = {}
        self._written: set[Identity] = set()
        self._conflicts: Counter[Identity] = Counter()
        self._failures: list[str] = []

    async def run(self, manifests: Sequence[Manifest]) -> Progress:
        options = self._workspace.options
        dependents = place(manifests, await self._served(manifests), self._entries, options)
        records = {dependent.identity: dependent.record() for dependent in dependents}
        check_room((self._entries | records).values(), options.max_inventory_bytes)
        for identity in self._verified.keys() - records.keys():
            del self._verified[identity]
        for dependent in dependents:
            if dependent.identity in self._entries:
                self._record(dependent)
        # An earlier wave may yet bring the type, its server, or the right to read it.
        await self._admit(filter(self._is_read_ahead, dependents), strictly=False)
        leaving = [identity for identity in self._entries if identity not in records]
        for identity in leaving:
            if self._entries[identity].phase not in LEAVING:
                self._inventory.schedule(identity, Phase.SCHEDULED_FOR_DELETION)

        for wave in apply_waves(dependents):
            for stage in wave.stages:
                if stopped := await self._apply(stage, wave.order):
                    return stopped
            if stopped := await self._purge(wave.purged, wave.order):
                return stopped
        if leaving and (pruned := await self._prune(leaving)).state != "done":
            return pruned
        due = (reapply_time(each, self._entries[each.identity]) for each in dependents)
        message = (
            f"{len(dependents)} {'object is' if len(dependents) == 1 else 'objects are'} ready"
        )
        return Progress("done", message, next_reapply=min(filter(None, due), default=None))

    async def _served(
        self, manifests: Sequence[Manifest]
    ) -> dict[GroupVersionKind, ResourceType | None]:
        types = types_of(manifests, self._workspace.options)
        served: dict[GroupVersionKind, ResourceType | None] = {}
        for manifest in manifests:
            group, version, kind = wanted = manifest.group, manifest.version, manifest.kind
            try:
                found = (await self._cluster.kinds(group, version)).get(kind)
            except ApiError as error:
                # The set may hold the fix for the aggregated server that is down.
                if not types.covers(*wanted):
                    problem = f"the API {group}/{version} is not available: {cause_of(error)}"
                    raise DependentError(f"{manifest.origin}: {problem}") from None
                found = None
            served[wanted] = found.type if found else None
        return served

    def _record(self, dependent: Dependent) -> None:
        purgeable = dependent.manifest.directives.purge_order is not None
        self._inventory.record(dependent.record(), purgeable=purgeable)

    def _is_read_ahead(self, dependent: Dependent) -> bool:
        """An object that is still to be created is read in its wave, not in every pass before."""
        entry = self._entries.get(dependent.identity)
        return dependent.scope_known and (entry is None or entry.uid is not None)

    def _is_purged(self, dependent: Dependent) -> bool:
        entry = self._entries.get(dependent.identity)
        return entry is not None and entry.phase in PURGED

    async def _admit(self, dependents: Iterable[Dependent], *, strictly: bool = True) -> None:
        """Read the objects, check that they may be ours, and give the new ones an entry.

        An unreadable object gets no entry, which would later block the deletion for no reason.
        """
        wanted = {each.identity: each for each in dependents if not self._is_purged(each)}
        versions = {identity: each.manifest.version for identity, each in wanted.items()}
        seen = await self._cluster.observe(versions, self._workspace.owner)
        admitted = []
        for identity, dependent in wanted.items():
            if isinstance(live := seen[identity], ApiError):
                if strictly:
                    self._failures.append(f"{dependent} cannot be read: {cause_of(live)}")
                continue
            entry = self._entries.get(identity)
            if refusal := adoption_refusal(dependent, entry, live, self._workspace.owner):
                self._failures.append(f"{dependent} {refusal}")
            self._live[identity] = live
            admitted.append(dependent)
        self._raise_failures()
        for dependent in admitted:
            if dependent.identity not in self._entries:
                self._record(dependent)

    def _raise_failures(self) -> None:
        if self._failures:
            more = "; and more" if len(self._failures) > _FAILURES_NAMED else ""
            raise DependentError("; ".join(self._failures[:_FAILURES_NAMED]) + more)

    async def _apply(self, stage: Sequence[Dependent], wave: int) -> Progress | None:
        stage = [each for each in stage if not self._is_purged(each)]
        unserved = [self._until_served(each) for each in stage if each.served is None]
        stage = [each for each in stage if each.served is not None]
        owner = self._workspace.owner
        state = ApplyState(owner, self._entries, self._live, self._verified, self._now)
        while True:
            if unread := [each for each in stage if each.identity not in self._live]:
                await self._admit(unread)
            if not (writes := next_writes(stage, state, self._written)):
                break
            await self._inventory.secure()
            self._failures = [each for each in await self._send(writes) if each]
            self._raise_failures()

        failed: list[Obstacle] = []
        awaited: list[Obstacle] = []
        for dependent in stage:
            if obstacle := self._judge(dependent):
                has_failed = self._entries[dependent.identity].status == "Failed"
                (failed if has_failed else awaited).append(obstacle)
        if failed:
            return held_up("failed", f"wave {wave} has failed", failed + awaited + unserved)
        if awaited or unserved:
            return held_up("waiting", f"waiting for wave {wave}", awaited + unserved)
        return None

    async def _send(self, writes: list[tuple[Dependent, PlannedWrite]]) -> list[str | None]:
        failures = 0

        async def attempt(planned: tuple[Dependent, PlannedWrite]) -> str | None:
            nonlocal failures
            dependent, write = planned
            if failures >= MAX_FAILURES:
                return None
            try:
                await self._write(dependent, write)
            except ApiError as error:
                identity = dependent.identity
                self._conflicts[identity] += 1
                if isinstance(error, Conflict) and self._conflicts[identity] < MAX_CONFLICTS:
                    self._live.pop(identity, None)
                    return None
                failures += 1
                cause = cause_of(error, secret=identity.type == SECRET)
                return f"{dependent} cannot be applied: {cause}"
            return None

        return await map_concurrently(attempt, writes, limit=CONCURRENCY)

    async def _write(self, dependent: Dependent, write: PlannedWrite) -> None:
        identity, writer = dependent.identity, self._workspace.writer
        entry, live = self._entries[identity], self._live[identity]
        if live is None:
            live, entry.phase = await writer.create(dependent), Phase.CREATING
        elif write is PlannedWrite.RECREATE:
            assert dependent.served is not None
            await writer.check_creatable(dependent)
            await writer.delete(dependent.served, identity, live)
            entry.phase = Phase.UPDATING
            del self._live[identity]
            self._conflicts[identity] += 1
            if self._conflicts[identity] >= MAX_CONFLICTS:
                raise DependentError(f"{dependent} is still there after it was deleted")
            return
        elif write is PlannedWrite.MARK:
            live, entry.phase = await writer.mark(dependent, live), Phase.UPDATING
        elif write is PlannedWrite.UPDATE or await writer.has_drifted(dependent, live):
            live, entry.phase = await writer.update(dependent, live), Phase.UPDATING
            if write is PlannedWrite.REPAIR:
                self._workspace.warn("DriftRepaired", f"{identity} had been changed by others")
        if live is not self._live[identity]:
            entry.last_applied_at = datetime.now(UTC).replace(microsecond=0)
            entry.uid = live["metadata"].get("uid")
        self._live[identity] = live
        self._verified[identity] = live["metadata"].get("resourceVersion", "")
        self._written.add(identity)

    def _judge(self, dependent: Dependent) -> Obstacle | None:
        identity, hints = dependent.identity, dependent.manifest.directives.status_hint
        entry, live = self._entries[identity], self._live[identity]
        assert live is not None
        readiness = readiness_of(identity.type, live, hints)
        entry.status = readiness.status
        if is_terminating(live):
            return departure_of(self._workspace, entry, live)
        # After a crash, the write may have happened without its record.
        entry.uid = live["metadata"].get("uid")
        entry.last_applied_at = entry.last_applied_at or self._now.replace(microsecond=0)
        if readiness == READY:
            entry.phase = Phase.READY
            return None
        if entry.phase == Phase.SCHEDULED_FOR_APPLICATION:
            entry.phase = Phase.UPDATING
        probe = self._cluster.until_changed(
            identity,
            entry.version,
            lambda now: readiness_of(identity.type, now, hints).status != readiness.status,
            metadata_only=False,
        )
        return Obstacle(f"{identity}: {readiness.detail}", probe)

    def _until_served(self, dependent: Dependent) -> Obstacle:
        group, version, kind = (m := dependent.manifest).group, m.version, m.kind
        cluster = self._cluster

        async def probe() -> bool:
            return kind in await cluster.afresh().kinds(group, version)

        return Obstacle(f"{kind} {m.name}: {group}/{version} does not serve its kind yet", probe)

    async def _purge(self, purged: Sequence[Dependent], wave: int) -> Progress | None:
        due = [each for each in purged if self._entries[each.identity].phase != Phase.COMPLETED]
        for dependent in due:
            if not self._is_purged(dependent):
                # Stored first, or after a crash the missing Job would be run again.
                self._inventory.schedule(dependent.identity, Phase.SCHEDULED_FOR_COMPLETION)
        if due:
            await self._inventory.secure()
        awaited = [
            each for each in await map_concurrently(self._purge_one, due, limit=CONCURRENCY) if each
        ]
        return held_up("waiting", f"purging after wave {wave}", awaited) if awaited else None

    async def _purge_one(self, dependent: Dependent) -> Obstacle | None:
        identity, owner = dependent.identity, self._workspace.owner
        entry = self._entries[identity]
        try:
            type_ = await self._cluster.type_of(identity.group, identity.kind, entry.version)
            live = await self._cluster.read(identity, entry.version, metadata_only=True)
            if type_ and live and owner.owns(live) and not is_terminating(live):
                await self._workspace.writer.delete(type_, identity, live)
                live = await self._cluster.read(identity, entry.version, metadata_only=True)
        except Conflict:
            raise
        except ApiError as error:
            cause = cause_of(error, secret=identity.type == SECRET)
            raise DependentError(f"{dependent} cannot be purged: {cause}") from None
        if live is None or not owner.owns(live):
            entry.phase, entry.status = Phase.COMPLETED, None
            return None
        entry.phase, entry.status = Phase.COMPLETING, "Terminating"
        return departure_of(self._workspace, entry, live)

    async def _prune(self, leaving: Sequence[Identity]) -> Progress:
        try:
            return await Removal(self._workspace, leaving, pruning=True).run()
        except Refused as refused:
            self._failures = [f"pruning: {each.description}" for each in refused.obstacles]
            self._raise_failures()
            raise
