"""Removes a whole set, with its delete hooks at the points where Helm would run them.

The entry of the hooks' Secret names the next event, so a crash runs no hook twice.
"""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.apply.rollout import Rollout
from discovery_controller.lifecycle.delete.removal import Refused, Removal
from discovery_controller.lifecycle.errors import DependentError
from discovery_controller.lifecycle.identity import NAMESPACE, Identity
from discovery_controller.lifecycle.inventory import LEAVING, Phase
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.manifests.hooks import DELETE_EVENTS, STORED, hook_of, hooks_in
from discovery_controller.lifecycle.ownership import NAMESPACES, is_terminating
from discovery_controller.lifecycle.progress import ORPHAN_INSTEAD, Progress, held_up
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, Forbidden

_PRE, _POST = DELETE_EVENTS
_DONE = f"{STORED}nothing"


class Teardown:
    def __init__(self, workspace: Workspace, vanishing_namespace: str | None) -> None:
        self._workspace = workspace
        self._cluster = workspace.cluster
        self._inventory = workspace.inventory
        self._entries = workspace.inventory.entries
        self._vanishing_namespace = vanishing_namespace

    async def run(self) -> Progress:
        for identity in self._own_objects():
            if self._entries[identity].phase not in LEAVING:
                self._inventory.schedule(identity, Phase.SCHEDULED_FOR_DELETION)
        try:
            for secret in [e for e in self._entries.values() if (e.hook or "").startswith(STORED)]:
                if stopped := await self._run_hooks(secret):
                    return stopped
                await self._delete_secret(secret)
            return await self._removal(self._entries).run()
        except Refused as refused:
            way_out = f"Restore the account's rights and mend what refuses, {ORPHAN_INSTEAD}"
            return held_up("blocked", "deletion is refused", refused.obstacles, way_out)

    def _own_objects(self) -> list[Identity]:
        """All but the delete hooks and their Secret."""
        prefixes = (STORED, *DELETE_EVENTS)
        return [i for i, e in self._entries.items() if not (e.hook or "").startswith(prefixes)]

    def _removal(self, leaving: Iterable[Identity]) -> Removal:
        vanishing = self._vanishing_namespace
        return Removal(self._workspace, leaving, pruning=False, vanishing_namespace=vanishing)

    async def _run_hooks(self, secret: InventoryEntry) -> Progress | None:
        if secret.hook == _DONE or not (hooks := await self._hooks(secret)):
            return None
        if secret.hook == STORED + _PRE:
            if stopped := await self._run_event(hooks, _PRE):
                return stopped
            secret.hook = STORED + _POST
            self._inventory.changed()
        return await self._run_event(hooks, _POST)

    async def _hooks(self, secret: InventoryEntry) -> list[Dependent]:
        """The stored hooks, or none if they are to be skipped."""
        orphaning = "Orphan" in (self._workspace.options.delete_policy, secret.delete_policy)
        if orphaning or secret.phase not in LEAVING:
            if not await self._removal(self._own_objects()).deletes_anything():
                return self._skip("every object is orphaned, or has gone")
            self._inventory.schedule(Identity.of(secret), Phase.SCHEDULED_FOR_DELETION)
        if secret.namespace == self._vanishing_namespace:
            return self._skip(f"the namespace {secret.namespace} is terminating")
        identity = Identity.of(secret)
        try:
            live = await self._cluster.read(identity, secret.version)
        except ApiError as error:
            raise Refused([self._cluster.unreadable(identity, secret.version, error)]) from None
        if live is None or (manifests := hooks_in(live, secret)) is None:
            return self._skip(f"{identity}, which held them, is gone or was changed")
        hooks = await Rollout(self._workspace, {}).place(manifests, alone=True)
        for name in {hook.identity.namespace for hook in hooks} - {""}:
            with suppress(Forbidden):
                namespace = await self._cluster.consult(NAMESPACES, name)
                if namespace is None or is_terminating(namespace):
                    return self._skip(f"the namespace {name} is terminating or gone")
        return hooks

    def _skip(self, why: str) -> list[Dependent]:
        self._workspace.warn("DeleteHooksSkipped", f"the delete hooks do not run: {why}")
        return []

    async def _run_event(self, hooks: list[Dependent], event: str) -> Progress | None:
        if not any(event in hook_of(hook).events for hook in hooks):
            return None
        own = self._own_objects()
        if event == _PRE:
            before = await self._removal(own).run(scope="instances")
        else:
            # The hooks may run in a Namespace of the set.
            before = await self._removal(i for i in own if i.type != NAMESPACE).run(scope="doomed")
        if before.state != "done":
            return before
        # A chart may have an object both as a hook and as itself.
        taken = {i for i in self._own_objects() if not self._entries[i].hook}
        due = [hook for hook in hooks if hook.identity not in taken]
        secret = next(i for i, e in self._entries.items() if (e.hook or "").startswith(STORED))
        way_out = f"To skip the delete hooks, delete {secret}"
        try:
            stopped = await Rollout(self._workspace, {}).run_hooks(due, event, 1)
        except DependentError as error:
            await self._removal(self._own_objects()).remove_unreachable_webhooks(error.message)
            raise DependentError(f"a {event} hook cannot run: {error.message}. {way_out}") from None
        if stopped is None:
            return None
        gone = self._cluster.until_changed(secret, "v1", lambda _: False)
        return replace(
            stopped,
            state="blocked" if stopped.state == "failed" else "waiting",
            message=f"{stopped.message}. {way_out}",
            _probes=(*stopped._probes, gone),
        )

    async def _delete_secret(self, secret: InventoryEntry) -> None:
        """It is our own record, so no policy keeps it, and a refusal blocks nothing."""
        identity = Identity.of(secret)
        secret.hook = _DONE
        self._inventory.changed()
        await self._inventory.secure()
        with suppress(Forbidden):
            type_ = await self._cluster.type_of(identity.group, identity.kind, secret.version)
            live = await self._cluster.read(identity, secret.version, metadata_only=True)
            if type_ and live and self._workspace.owner.owns(live):
                await self._workspace.writer.delete(type_, identity, live)
        del self._entries[identity]
