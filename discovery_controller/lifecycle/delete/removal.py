"""Carries out a deletion or a pruning: look, ask the plan for a step, take it, and look again.

Orphaning comes last. Until then an orphaned CRD still guards its instances, and the account still
has the roles that the set gave it.
"""

from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from typing import Literal

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, MAX_CONFLICTS, MAX_FAILURES
from discovery_controller.lifecycle.delete.foreign_instances import InstanceList, list_instances
from discovery_controller.lifecycle.delete.keeping import why_kept
from discovery_controller.lifecycle.delete.namespaces import reason_to_keep
from discovery_controller.lifecycle.delete.own_rbac import own_rbac
from discovery_controller.lifecycle.delete.plan import (
    Instance,
    instances_among,
    next_deletion,
    stranded_instances,
)
from discovery_controller.lifecycle.errors import cause_of, unreachable_webhooks
from discovery_controller.lifecycle.identity import (
    BINDINGS,
    DEFINITIONS,
    NAMESPACE,
    SECRET,
    WEBHOOKS,
    WORKLOADS,
    Identity,
    ManagedTypes,
)
from discovery_controller.lifecycle.inventory import Phase
from discovery_controller.lifecycle.ownership import is_terminating, owner_uids
from discovery_controller.lifecycle.progress import ORPHAN_INSTEAD, Obstacle, Progress, held_up
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, Conflict, Json

# The API server refuses to delete these.
_SYSTEM_NAMESPACES = ("default", "kube-system", "kube-public")


Scope = Literal["instances", "doomed", "all"]


class Refused(Exception):
    """The API server would not let the account read, delete or orphan some entries."""

    def __init__(self, obstacles: list[Obstacle]) -> None:
        self.obstacles = sorted(obstacles, key=lambda obstacle: obstacle.description)


class Removal:
    def __init__(
        self,
        workspace: Workspace,
        leaving: Iterable[Identity],
        *,
        pruning: bool,
        vanishing_namespace: str | None = None,
    ) -> None:
        self._departed: dict[tuple[str, str], list[str]] = {}
        self._first: set[Identity] = set()
        self._workspace = workspace
        self._cluster = workspace.cluster
        self._options = workspace.options
        self._inventory = workspace.inventory.entries
        self._leaving = {identity: self._inventory[identity] for identity in leaving}
        self._pruning = pruning
        self._vanishing_namespace = vanishing_namespace
        self._live: dict[Identity, Json | None] = {}
        self._unreadable: dict[Identity, ApiError] = {}
        self._spared: dict[Identity, str] = {}
        self._conflicts: Counter[Identity] = Counter()
        self._sent: dict[Identity, str] = {}
        self._refusals: list[Obstacle] = []
        self._last_look = InstanceList()

    async def run(self, *, scope: Scope = "all") -> Progress:
        """Raises Refused. A scope other than `all` prepares for hooks, and orphans nothing."""
        try:
            return await self._run(scope)
        finally:
            for (reason, why), names in self._departed.items():
                self._workspace.record(reason, why, names)
            self._departed.clear()

    async def _run(self, scope: Scope) -> Progress:
        await self._spare_what_must_stay()
        await self._observe(self._leaving)
        self._drop_aliases()
        while True:
            doomed, types = self._doomed(), self._types()
            anything_to_delete = any(self._live[identity] for identity in doomed)
            listed = await self._list_instances(doomed) if doomed else InstanceList()
            if scope == "instances":
                self._first |= instances_among(doomed, types)
            elif not self._has_other_workloads(doomed):
                self._first |= stranded_instances(doomed, self._live, types)
            step = next_deletion(doomed, self._live, listed.instances, types, self._first)
            if step.blockers or (listed.unknown and anything_to_delete):
                return self._blocked(InstanceList(step.blockers, listed.unknown))
            for identity in step.gone:
                self._drop(identity)
            ahead = [*step.delete, *step.awaited]
            if scope == "instances" and not any(
                isinstance(each, Instance) or each in self._first for each in ahead
            ):
                break
            if step.awaited:
                return held_up("waiting", "waiting for deletion", self._awaited(step.awaited))
            if not step.delete:
                break
            await self._workspace.inventory.secure()
            await self._warn_of_last_workload(step.delete, doomed)
            await self._delete_all(step.delete)
            if self._last_look.instances or self._last_look.unknown:
                return self._blocked(self._last_look)
        # Orphan bindings last: after a crash, they show which roles are the account's own.
        for bindings in (False, True) if scope == "all" else ():
            while batch := [i for i in self._leaving if (i.type in BINDINGS) == bindings]:
                await self._each(self._orphan, batch)
        return Progress("done", "every object has been deleted or orphaned")

    async def deletes_anything(self) -> bool:
        await self._spare_what_must_stay()
        await self._observe(self._leaving)
        return any(self._live[identity] for identity in self._doomed())

    async def remove_unreachable_webhooks(self, refusal: str) -> bool:
        """Delete the set's webhooks that `refusal` says cannot be called. True if there was one."""
        names = unreachable_webhooks(refusal)
        configurations = [i for i in self._leaving if i.type in WEBHOOKS] if names else []
        await self._observe(configurations)
        barring = []
        for identity in filter(self._is_due, filter(self._is_ours, configurations)):
            live = await self._cluster.read(identity, self._leaving[identity].version) or {}
            if any(each["name"] in names for each in live.get("webhooks") or ()):
                barring.append(identity)
        await self._each(self._delete, barring)
        return bool(barring)

    async def _delete_all(self, identities: list[Identity]) -> None:
        try:
            await self._each(self._delete, identities)
        except Refused as refused:
            self._refusals = []
            causes = " ".join(each.description for each in refused.obstacles)
            await self.remove_unreachable_webhooks(causes)
            # The API server takes a moment to forget a webhook, so this pass ends all the same.
            raise

    def _types(self) -> ManagedTypes:
        definitions = ((i, entry.managed_types) for i, entry in self._inventory.items())
        return ManagedTypes(definitions, self._options.additional_managed_types)

    def _has_other_workloads(self, doomed: Collection[Identity]) -> bool:
        return any(
            identity.type in WORKLOADS and identity not in doomed and not entry.hook
            for identity, entry in self._inventory.items()
        )

    async def _warn_of_last_workload(
        self, sending: Collection[Identity], doomed: Collection[Identity]
    ) -> None:
        workloads = [str(identity) for identity in sending if identity.type in WORKLOADS]
        if not (self._pruning and workloads) or self._has_other_workloads(doomed):
            return
        definitions = [entry for i, entry in self._inventory.items() if i.type in DEFINITIONS]
        additional, ours = self._options.additional_managed_types, self._inventory.__contains__
        listed = await list_instances(self._cluster, definitions, additional, ours)
        if foreign := [str(each.identity) for each in listed.instances if not ours(each.identity)]:
            self._workspace.warn(
                "LastWorkloadPruned",
                f"pruning {', '.join(workloads[:3])} leaves the set without a workload, and so "
                f"perhaps without a controller for {', '.join(foreign[:3])}",
            )

    async def _spare_what_must_stay(self) -> None:
        options = self._options
        due = [identity for identity in self._leaving if self._is_due(identity)]
        for identity in due:
            protected = (*_SYSTEM_NAMESPACES, *options.protected_namespaces)
            if identity.type == NAMESPACE and identity.name in protected:
                self._spared[identity] = "is the owner's, the controller's or the system's own"
        if options.account:
            grants = await own_rbac(self._cluster, options.account, self._inventory, due)
            for identity in grants.intersection(due):
                self._spared[identity] = f"gives {options.account} its rights"

    def _why_kept(self, identity: Identity) -> str | None:
        entry, live = self._leaving[identity], self._live.get(identity)
        return why_kept(entry, live, self._options, pruning=self._pruning)

    def _is_due(self, identity: Identity) -> bool:
        return identity not in self._spared and self._why_kept(identity) is None

    async def _observe(self, identities: Iterable[Identity]) -> None:
        versions = {identity: self._leaving[identity].version for identity in identities}
        seen = await self._cluster.observe(versions, self._workspace.owner, metadata_only=True)
        for identity, live in seen.items():
            entry = self._leaving[identity]
            if isinstance(live, ApiError):
                self._live[identity] = None
                if identity.namespace == self._vanishing_namespace:
                    continue  # It goes with its namespace, as the account's bindings have.
                if entry.uid is None and self._was_never_served(entry):
                    continue
                if self._is_due(identity) or not self._is_best_effort(identity):
                    self._refusals.append(self._cluster.unreadable(identity, entry.version, live))
                self._unreadable[identity] = live
                continue
            self._live[identity] = live
            if live is not None and self._workspace.owner.owns(live):
                entry.uid = live["metadata"].get("uid")
                if identity in self._sent and self._sent[identity] == entry.uid:
                    # Some aggregated servers delete in their own time, and set no timestamp.
                    live["metadata"].setdefault("deletionTimestamp", "sent")
                if is_terminating(live):
                    entry.phase, entry.status = Phase.DELETING, "Terminating"
        if self._refusals:
            raise Refused(self._refusals)

    def _was_never_served(self, entry: InventoryEntry) -> bool:
        definitions = self._types().definitions_of(entry.group, entry.version, entry.kind)
        return any(self._inventory[each].never_available for each in definitions)

    def _drop_aliases(self) -> None:
        """A kind that has moved to another group is one object under two identities."""
        kept = {entry.uid for i, entry in self._inventory.items() if i not in self._leaving}
        for identity, live in list(self._live.items()):
            if live is not None and live["metadata"].get("uid", "") in kept:
                self._drop(identity)

    def _is_ours(self, identity: Identity) -> bool:
        live = self._live[identity]
        return live is not None and self._workspace.owner.owns(live)

    def _doomed(self) -> dict[Identity, InventoryEntry]:
        return {
            identity: entry
            for identity, entry in self._leaving.items()
            if self._is_due(identity) and (self._live[identity] is None or self._is_ours(identity))
        }

    async def _list_instances(self, doomed: Collection[Identity]) -> InstanceList:
        definitions = [
            entry
            for identity, entry in self._leaving.items()
            if identity.type in DEFINITIONS
            and (self._is_ours(identity) or identity in self._unreadable)
        ]
        # Check additional types only on full deletion: a prune may leave their controller running.
        everything = not self._pruning or len(self._leaving) == len(self._inventory)
        additional = self._options.additional_managed_types if everything else ()
        return await list_instances(self._cluster, definitions, additional, doomed.__contains__)

    async def _each(
        self, act: Callable[[Identity], Awaitable[None]], identities: list[Identity]
    ) -> None:
        async def attempt(identity: Identity) -> None:
            if len(self._refusals) >= MAX_FAILURES:
                return
            try:
                await act(identity)
            except Conflict:
                self._conflicts[identity] += 1
                if self._conflicts[identity] >= MAX_CONFLICTS:
                    raise

        await map_concurrently(attempt, identities, limit=CONCURRENCY)
        try:
            await self._observe([i for i in identities if i in self._leaving])
        except Refused:
            for identity in self._sent.keys() & self._leaving.keys() - self._unreadable.keys():
                if self._live[identity] is None:
                    self._drop(identity)
            raise

    async def _delete(self, identity: Identity) -> None:
        entry, live = self._leaving[identity], self._live[identity]
        assert live is not None
        waived = entry.delete_policy_annotated and entry.delete_policy == "Delete"
        if identity.type == NAMESPACE:
            kept = [i for i in self._leaving if i.namespace == identity.name and self._live[i]]
            if waived and kept:
                self._spared[identity] = f"holds {kept[0]}, which is to be kept"
                return
            if not waived and (reason := await reason_to_keep(self._cluster, identity.name)):
                self._spared[identity] = reason
                return
        elif identity.type in DEFINITIONS:
            # Deleting a definition wipes its instances, so list them again just before.
            listed = await list_instances(self._cluster, [entry], (), lambda _: False)
            self._last_look.instances += listed.instances
            self._last_look.unknown += listed.unknown
            if self._last_look.instances or self._last_look.unknown:
                return
        if await self._write(self._workspace.writer.delete, identity, "deleted"):
            self._sent[identity] = live["metadata"].get("uid")
            entry.phase = Phase.DELETING
            if self._pruning:
                self._note("Pruned", "deleted, as the source no longer has them", identity)
            else:
                self._note("Deleted", "deleted with the whole set", identity)

    def _note(self, reason: str, why: str, identity: Identity) -> None:
        self._departed.setdefault((reason, why), []).append(str(identity))

    async def _orphan(self, identity: Identity) -> None:
        warn = self._workspace.warn
        if error := self._unreadable.get(identity):
            warn("MarksNotRemoved", f"{identity} may still bear our marks: {cause_of(error)}")
        elif self._is_ours(identity):
            if not await self._write(self._workspace.writer.orphan, identity, "orphaned"):
                return
            if reason := self._spared.get(identity):
                warn("Orphaned", f"{identity} is left in the cluster, because it {reason}")
            why = f"it {reason}" if reason else self._why_kept(identity)
            self._note("Orphaned", f"left in the cluster, because {why}", identity)
        self._drop(identity)

    def _is_best_effort(self, identity: Identity) -> bool:
        return self._options.delete_policy == "Orphan" or identity in self._spared

    async def _write(
        self, write: Callable[..., Awaitable[None]], identity: Identity, done: str
    ) -> bool:
        version = self._leaving[identity].version
        type_ = await self._cluster.type_of(identity.group, identity.kind, version)

        async def probe() -> bool:
            live = await self._cluster.read(identity, version, metadata_only=True)
            if live is not None and self._workspace.owner.owns(live):
                with suppress(Conflict):
                    await write(type_, identity, live, dry_run=True)
            return True

        try:
            await write(type_, identity, self._live[identity])
        except Conflict:
            raise
        except ApiError as error:
            cause = cause_of(error, secret=identity.type == SECRET)
            if done == "orphaned" and self._is_best_effort(identity):
                self._workspace.warn("MarksNotRemoved", f"{identity} keeps our marks: {cause}")
                return True
            self._refusals.append(Obstacle(f"{identity} cannot be {done}: {cause}", probe))
            return False
        return True

    def _drop(self, identity: Identity) -> None:
        del self._leaving[identity], self._inventory[identity]

    def _blocked(self, listed: InstanceList) -> Progress:
        obstacles = list(listed.unknown)
        for instance in sorted(listed.instances, key=lambda each: each.identity):
            kept = instance.identity in self._inventory
            why = "is to be kept, or is no longer ours" if kept else "is not part of this set"
            obstacles.append(self._until_gone(instance, why))
        verb = "pruning" if self._pruning else "deletion"
        headline = f"{verb} is blocked by instances of managed types"
        way_out = f"Delete those instances and mend what cannot be listed, {ORPHAN_INSTEAD}"
        return held_up("blocked", headline, obstacles, way_out)

    def _awaited(self, awaited: Iterable[Identity | Instance]) -> list[Obstacle]:
        obstacles = []
        for each in awaited:
            if isinstance(each, Instance):
                obstacles.append(self._until_gone(each, "goes with its owner"))
            elif live := self._live[each]:
                obstacles.append(departure_of(self._workspace, self._leaving[each], live))
        return obstacles

    def _until_gone(self, instance: Instance, why: str) -> Obstacle:
        def has_changed(live: Json) -> bool:
            owners = owner_uids(live)
            return (live["metadata"].get("uid", ""), owners) != (instance.uid, instance.owners)

        probe = self._cluster.afresh().until_changed(
            instance.identity, instance.version, has_changed
        )
        return Obstacle(f"{instance.identity} {why}", probe)


def departure_of(workspace: Workspace, entry: InventoryEntry, live: Json) -> Obstacle:
    identity, uid = Identity.of(entry), live["metadata"].get("uid")
    finalizers = ", ".join((live["metadata"].get("finalizers") or ())[:3])
    probe = workspace.cluster.until_changed(
        identity, entry.version, lambda now: now["metadata"].get("uid") != uid
    )
    held = f", held by {finalizers}" if finalizers else ""
    return Obstacle(f"{identity} is being deleted{held}", probe)
