"""Carries out an apply: hooks, then wave by wave and stage by stage, until something is awaited."""

from collections.abc import Sequence
from dataclasses import replace

from discovery_controller.api.installation import Release
from discovery_controller.lifecycle.apply.plan import reapply_time
from discovery_controller.lifecycle.apply.stages import Stages, raise_failures
from discovery_controller.lifecycle.delete.removal import Refused, Removal
from discovery_controller.lifecycle.errors import DependentError, cause_of
from discovery_controller.lifecycle.identity import CRD, NAMESPACE, Identity
from discovery_controller.lifecycle.inventory import LEAVING, PURGED, Phase, check_room, orphan_all
from discovery_controller.lifecycle.manifests import hooks
from discovery_controller.lifecycle.manifests.dependents import (
    Dependent,
    GroupVersionKind,
    place,
    types_of,
)
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.ordering import Wave, apply_waves
from discovery_controller.lifecycle.progress import Progress
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, ResourceType


class Rollout:
    def __init__(self, workspace: Workspace, verified: dict[Identity, str]) -> None:
        self._workspace = workspace
        self._cluster = workspace.cluster
        self._inventory = workspace.inventory
        self._entries = workspace.inventory.entries
        self._verified = verified
        self._stages = Stages(workspace, verified)
        self._ordinary: dict[Identity, Dependent] = {}

    async def run(self, manifests: Sequence[Manifest], release: Release) -> Progress:
        placed = await self._without_others(await self.place(hooks.without_tests(manifests)))
        hooked = [each for each in placed if each.is_hook]
        self._ordinary = {each.identity: each for each in placed if not each.is_hook}
        dependents = list(self._ordinary.values())
        stored = await self._stored_hooks(hooked)
        # A hook's object stays between its runs, as with Helm.
        staying = [h for h in hooked if hooks.hook_of(h).events.difference(hooks.DELETE_EVENTS)]
        leaving = await self._prepare([*stored, *dependents], staying)
        waves = apply_waves(dependents)

        if stopped := await self._stages.apply(stored, "the delete hooks' Secret"):
            return stopped
        adopted = any(entry.adopted_from for entry in self._entries.values())
        action = "upgrade" if release.installed or adopted else "install"
        due = hooked if release.pending else []
        if stopped := await self.run_hooks(due, f"pre-{action}", release.number, waves[:1]):
            return stopped
        for wave in waves:
            for stage in wave.stages:
                if stopped := await self._stages.apply(stage, f"wave {wave.order}"):
                    return stopped
            if stopped := await self._stages.purge(wave.purged, f"wave {wave.order}"):
                return stopped
        if leaving and (pruned := await self._prune(leaving)).state != "done":
            return pruned
        if stopped := await self.run_hooks(due, f"post-{action}", release.number):
            return stopped
        await self._confirm_creations()
        release.installed, release.pending = True, False
        times = (reapply_time(each, self._entries[each.identity]) for each in dependents)
        message = (
            f"{len(dependents)} {'object is' if len(dependents) == 1 else 'objects are'} ready"
        )
        return Progress("done", message, next_reapply=min(filter(None, times), default=None))

    async def place(self, manifests: Sequence[Manifest], *, alone: bool = False) -> list[Dependent]:
        """With `alone`, the manifests are not the whole set, and so prune nothing."""
        options = self._workspace.options
        return place(
            manifests, await self._served(manifests), {} if alone else self._entries, options
        )

    async def _without_others(self, placed: list[Dependent]) -> list[Dependent]:
        """Leave out the shared objects that another owner looks after."""
        owner = self._workspace.owner
        shared = {d.identity: d.manifest.version for d in placed if d.manifest.directives.shared}
        seen = await self._cluster.observe(shared, owner, metadata_only=True)
        theirs = {i for i, live in seen.items() if isinstance(live, dict) and owner.rival(live)}
        return [d for d in placed if d.identity not in theirs or d.adoption_policy == "Always"]

    async def run_hooks(
        self, hooked: Sequence[Dependent], event: str, number: int, waves: Sequence[Wave] = ()
    ) -> Progress | None:
        """Run the hooks of an event one after another. None once all have succeeded.

        The new Namespaces and CRDs of `waves` come first, since the hooks may need them.
        """
        stages, title = self._stages, f"the {event} hooks"
        if not (due := hooks.due_hooks(hooked, event, number, self._entries)):
            return None
        needed = [
            each
            for wave in waves
            for each in wave.stages[0]
            if each.identity.type in (NAMESPACE, CRD) and not stages.live.get(each.identity)
        ]
        if stopped := await stages.apply(needed, title):
            return stopped
        for hook in due:
            if twin := self._ordinary.get(hook.identity):
                # A chart may have an object both as a hook and as itself. It is never deleted.
                stopped = await stages.apply([twin], title)
                if stopped and not stages.live.get(twin.identity):
                    return stopped
            elif stopped := await self._run_hook(hook, title):
                return stopped
        finished = [h for h in due if h.identity not in self._ordinary]
        purged = [hook for hook in finished if hooks.is_deleted_when(hook, "hook-succeeded")]
        return await stages.purge(purged, title)

    async def _run_hook(self, hook: Dependent, title: str) -> Progress | None:
        stages, identity = self._stages, hook.identity
        if identity in self._entries:
            stages.record(hook)
            if self._entries[identity].phase in (Phase.READY, *PURGED):
                return None
        stages.forget(identity)
        stopped = await stages.apply([hook], title)
        if stopped and stopped.state == "failed" and hooks.is_deleted_when(hook, "hook-failed"):
            await self._inventory.secure()
            await stages.delete(hook)
        return stopped

    async def _stored_hooks(self, hooked: Sequence[Dependent]) -> list[Dependent]:
        """The Secret that holds the delete hooks, if there are any."""
        secret = hooks.secret_for(hooked, self._workspace.owner, self._workspace.options)
        if secret is None:
            return []
        (placed,) = await self.place([secret], alone=True)
        return [
            replace(
                placed,
                hook=hooks.STORED + hooks.DELETE_EVENTS[0],
                adoption_policy="IfUnowned",
                update_policy="SsaOverride",
                delete_policy="Delete",
                ignored=(),
            )
        ]

    async def _prepare(
        self, dependents: Sequence[Dependent], staying: Sequence[Dependent]
    ) -> list[Identity]:
        """Bring the inventory up to date with the set, and return what has left it."""
        options = self._workspace.options
        records = {each.identity: each.record() for each in (*staying, *dependents)}
        check_room((self._entries | records).values(), options.max_inventory_bytes)
        for identity in self._verified.keys() - records.keys():
            del self._verified[identity]
        for dependent in dependents:
            if dependent.identity in self._entries:
                self._stages.record(dependent)
        # An earlier wave may yet bring the type, its server, or the right to read it.
        await self._stages.admit(filter(self._is_read_ahead, dependents), strictly=False)
        leaving = [identity for identity in self._entries if identity not in records]
        for identity in leaving:
            if self._entries[identity].phase not in LEAVING:
                self._inventory.schedule(identity, Phase.SCHEDULED_FOR_DELETION)
        if options.delete_policy == "Orphan":
            orphan_all(self._entries[identity] for identity in leaving)
        return leaving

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

    def _is_read_ahead(self, dependent: Dependent) -> bool:
        """An object that is still to be created is read in its wave, not in every pass before."""
        entry = self._entries.get(dependent.identity)
        return dependent.scope_known and (entry is None or entry.uid is not None)

    async def _confirm_creations(self) -> None:
        """A controller may delete an object as soon as it is created, so read each once more."""
        versions = {
            identity: each.manifest.version
            for identity, each in self._stages.created.items()
            if not (each.is_task or each.is_hook)
        }
        seen = await self._cluster.observe(versions, self._workspace.owner, metadata_only=True)
        gone = [identity for identity, found in seen.items() if found is None]
        raise_failures([f"{each} was deleted by others as soon as it was created" for each in gone])

    async def _prune(self, leaving: Sequence[Identity]) -> Progress:
        try:
            return await Removal(self._workspace, leaving, pruning=True).run()
        except Refused as refused:
            failures = [f"pruning: {each.description}" for each in refused.obstacles]
            raise_failures(failures, "; to keep them instead, set deletePolicy to Orphan")
            raise
