"""Applies one stage: reads its objects, checks that they may be ours, and writes what is due."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import UTC, datetime

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.formats.text import shown
from discovery_controller.lifecycle.apply.judging import Judge
from discovery_controller.lifecycle.apply.plan import (
    ApplyState,
    PlannedWrite,
    adoption_refusal,
    may_recreate,
    next_writes,
)
from discovery_controller.lifecycle.cluster.reader import CONCURRENCY, MAX_CONFLICTS, MAX_FAILURES
from discovery_controller.lifecycle.delete.removal import departure_of
from discovery_controller.lifecycle.errors import DependentError, cause_of, immutable_fields
from discovery_controller.lifecycle.identity import (
    API_SERVICE,
    CONTAINERS,
    JOB,
    SECRET,
    SERVICE_ACCOUNT,
    Identity,
)
from discovery_controller.lifecycle.inventory import PURGED, Phase
from discovery_controller.lifecycle.manifests.annotations import keep_request
from discovery_controller.lifecycle.manifests.dependents import Dependent
from discovery_controller.lifecycle.ownership import (
    HELM_RELEASE,
    annotations_of,
    is_terminating,
    labels_of,
)
from discovery_controller.lifecycle.progress import Obstacle, Progress, held_up
from discovery_controller.lifecycle.readiness import outcome_of
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, Conflict, Json

_FAILURES_NAMED = 3


def raise_failures(failures: Sequence[str], advice: str = "") -> None:
    if failures:
        more = "; and more" if len(failures) > _FAILURES_NAMED else ""
        raise DependentError("; ".join(failures[:_FAILURES_NAMED]) + more + advice)


class Stages:
    """Serves one pass, and remembers what that pass has read and written."""

    def __init__(self, workspace: Workspace, verified: dict[Identity, str]) -> None:
        self.live: dict[Identity, Json | None] = {}
        self.created: dict[Identity, Dependent] = {}
        self._workspace = workspace
        self._cluster = workspace.cluster
        self._inventory = workspace.inventory
        self._entries = workspace.inventory.entries
        self._verified = verified
        self._state = ApplyState(
            workspace.owner, self._entries, self.live, verified, datetime.now(UTC)
        )
        self._judge = Judge(workspace, self.live)
        self._written: set[Identity] = set()
        self._postponed: dict[Identity, Obstacle] = {}
        self._conflicts: Counter[Identity] = Counter()

    def record(self, dependent: Dependent) -> None:
        purgeable = dependent.is_hook or dependent.manifest.directives.purge_order is not None
        self._inventory.record(dependent.record(), purgeable=purgeable)

    def forget(self, identity: Identity) -> None:
        """Let the object be read and written once more, as a hook is for its next event."""
        self.live.pop(identity, None)
        self._written.discard(identity)
        self._conflicts.pop(identity, None)

    def is_purged(self, dependent: Dependent) -> bool:
        entry = self._entries.get(dependent.identity)
        return entry is not None and entry.phase in PURGED

    async def admit(self, dependents: Iterable[Dependent], *, strictly: bool = True) -> None:
        """Read the objects, check that they may be ours, and give the new ones an entry.

        An unreadable object gets no entry, which would later block the deletion for no reason.
        """
        wanted = {each.identity: each for each in dependents if not self.is_purged(each)}
        versions = {identity: each.manifest.version for identity, each in wanted.items()}
        seen = await self._cluster.observe(versions, self._workspace.owner)
        admitted, failures = [], []
        for identity, dependent in wanted.items():
            if isinstance(live := seen[identity], ApiError):
                if strictly:
                    failures.append(f"{dependent} cannot be read: {cause_of(live)}")
                continue
            entry = self._entries.get(identity)
            if refusal := adoption_refusal(dependent, entry, live, self._workspace.owner):
                failures.append(f"{dependent} {refusal}")
            self.live[identity] = live
            admitted.append(dependent)
        raise_failures(failures)
        for dependent in admitted:
            if dependent.identity not in self._entries:
                self.record(dependent)
        self._note_helm_releases(admitted)

    def _note_helm_releases(self, admitted: Sequence[Dependent]) -> None:
        releases = set()
        for dependent in admitted:
            live, entry = self.live[dependent.identity], self._entries[dependent.identity]
            if live is None or entry.adopted_from or self._workspace.owner.owns(live):
                continue
            annotations = annotations_of(live)
            # What is marked to be kept may be left over from a release that has gone.
            if HELM_RELEASE in annotations and not keep_request(annotations, labels_of(live)):
                releases.add(shown(annotations[HELM_RELEASE]))
                entry.adopted_from = "Helm"
                self._inventory.changed()
        for release in sorted(releases):
            self._workspace.warn(
                "HelmReleaseAdopted",
                f"the objects of the Helm release {release} are adopted, but `helm uninstall` "
                "would still delete them: delete Helm's record instead, with "
                f"`kubectl delete secret -l owner=helm,name={release}`",
            )

    async def apply(self, stage: Sequence[Dependent], title: str) -> Progress | None:
        """None if every object of the stage is ready. `title` is such as `wave 0`."""
        stage = [each for each in stage if not self.is_purged(each)]
        unserved = [self._until_served(each) for each in stage if each.served is None]
        stage = [each for each in stage if each.served is not None]
        while True:
            if unread := [each for each in stage if each.identity not in self.live]:
                await self.admit(unread)
            if not (writes := next_writes(stage, self._state, self._written)):
                break
            for dependent, write in writes:
                if write is PlannedWrite.CREATE and dependent.identity.type == API_SERVICE:
                    entry = self._entries[dependent.identity]
                    entry.never_available = entry.never_available or entry.uid is None or None
                    self._inventory.changed()
            await self._inventory.secure()
            raise_failures([each for each in await self._send(writes) if each])

        failed: list[Obstacle] = []
        awaited: list[Obstacle] = []
        for dependent in stage:
            identity = dependent.identity
            if obstacle := self._postponed.get(identity) or await self._judge.obstacle(dependent):
                has_failed = self._entries[identity].status == "Failed"
                (failed if has_failed else awaited).append(obstacle)
        if failed:
            return held_up("failed", f"{title} has failed", failed + awaited + unserved)
        if awaited or unserved:
            return held_up("waiting", f"waiting for {title}", awaited + unserved)
        return None

    async def _send(self, writes: list[tuple[Dependent, PlannedWrite]]) -> list[str | None]:
        failures = 0

        async def attempt(planned: tuple[Dependent, PlannedWrite]) -> str | None:
            nonlocal failures
            dependent, write = planned
            identity = dependent.identity
            if failures >= MAX_FAILURES:
                return None
            try:
                try:
                    await self._write(dependent, write)
                except ApiError as error:
                    if not (fields := immutable_fields(error)):
                        raise
                    return await self._despite_immutable(dependent, fields)
            except ApiError as error:
                self._conflicts[identity] += 1
                if isinstance(error, Conflict) and self._conflicts[identity] < MAX_CONFLICTS:
                    self.live.pop(identity, None)
                    return None
                failures += 1
                cause = cause_of(error, secret=identity.type == SECRET)
                return f"{dependent} cannot be applied: {cause}"
            return None

        return await map_concurrently(attempt, writes, limit=CONCURRENCY)

    async def _despite_immutable(self, dependent: Dependent, fields: list[str]) -> str | None:
        """Recreate the object if that is allowed, or say what its author can do."""
        identity, live = dependent.identity, self.live[dependent.identity]
        assert live is not None
        replaceable = may_recreate(dependent, live, self._workspace.owner)
        finished = identity.type == JOB and outcome_of(JOB, live)
        if finished or (replaceable and dependent.update_policy.startswith("Recreate")):
            await self._write(dependent, PlannedWrite.RECREATE)
            return None
        problem = f"{', '.join(map(shown, fields[:5]))} is immutable"
        if identity.type == JOB:
            probe = self._cluster.until_changed(
                identity, "v1", lambda now: bool(outcome_of(JOB, now)), metadata_only=False
            )
            why = f"{problem}, so the Job is replaced once it has finished or you delete it"
            self._postpone(identity, Obstacle(f"{identity}: {why}", probe))
            return None
        if replaceable:
            remedy = "use the update policy RecreateIfImmutable"
        elif dependent.holds_data and self._workspace.owner.owns(live):
            remedy = (
                "annotate it with the update-policy recreate-if-immutable, which loses its data"
            )
        else:
            remedy = "save what it holds and delete it"
        if identity.type in CONTAINERS:
            remedy = "delete it, with all that depends on it"
        return f"{dependent} cannot be changed: {problem}; undo the change, or {remedy}"

    async def _write(self, dependent: Dependent, write: PlannedWrite) -> None:
        identity, writer = dependent.identity, self._workspace.writer
        entry, live = self._entries[identity], self.live[identity]
        if live is None:
            if obstacle := await self._missing_account(dependent):
                self._postpone(identity, obstacle)
                return
            live, entry.phase = await writer.create(dependent), Phase.CREATING
            self.created[identity] = dependent
            if dependent.is_task:
                self._inventory.changed()
        elif write is PlannedWrite.RECREATE:
            assert dependent.served is not None
            await writer.check_creatable(dependent)
            await writer.delete(dependent.served, identity, live)
            if not (dependent.is_task or dependent.is_hook):
                entry.phase = Phase.UPDATING
                self._workspace.record("Recreated", "deleted to be recreated", [str(identity)])
            del self.live[identity]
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
        if live is not self.live[identity]:
            entry.last_applied_at = datetime.now(UTC).replace(microsecond=0)
            entry.uid = live["metadata"].get("uid")
        self.live[identity] = live
        self._verified[identity] = live["metadata"].get("resourceVersion", "")
        self._written.add(identity)

    def _postpone(self, identity: Identity, obstacle: Obstacle) -> None:
        self._postponed[identity] = obstacle
        self._written.add(identity)

    async def _missing_account(self, secret: Dependent) -> Obstacle | None:
        """Kubernetes deletes a token Secret whose ServiceAccount does not exist."""
        if secret.identity.type != SECRET:
            return None
        document = secret.manifest.document()
        name = annotations_of(document).get("kubernetes.io/service-account.name")
        if not name or document.get("type") != "kubernetes.io/service-account-token":
            return None
        account = Identity(*SERVICE_ACCOUNT, secret.identity.namespace, name)

        async def exists() -> bool:
            with suppress(ApiError):
                return await self._cluster.read(account, "v1", metadata_only=True) is not None
            return True  # The right to read it is not required.

        if await exists():
            return None
        return Obstacle(f"{secret.identity}: its {account} does not exist", exists)

    def _until_served(self, dependent: Dependent) -> Obstacle:
        group, version, kind = (m := dependent.manifest).group, m.version, m.kind
        cluster = self._cluster

        async def probe() -> bool:
            return kind in await cluster.afresh().kinds(group, version)

        return Obstacle(f"{kind} {m.name}: {group}/{version} does not serve its kind yet", probe)

    async def purge(self, purged: Sequence[Dependent], title: str) -> Progress | None:
        """Delete objects that have done their work. None once they have gone."""
        due = [each for each in purged if self._entries[each.identity].phase != Phase.COMPLETED]
        for dependent in due:
            if not self.is_purged(dependent):
                # Stored first, or after a crash the missing object would be created again.
                self._inventory.schedule(dependent.identity, Phase.SCHEDULED_FOR_COMPLETION)
        if due:
            await self._inventory.secure()
        awaited = []
        for dependent, live in zip(
            due, await map_concurrently(self.delete, due, limit=CONCURRENCY), strict=True
        ):
            entry = self._entries[dependent.identity]
            if live is None:
                entry.phase, entry.status = Phase.COMPLETED, None
            else:
                entry.phase, entry.status = Phase.COMPLETING, "Terminating"
                awaited.append(departure_of(self._workspace, entry, live))
        return held_up("waiting", f"purging after {title}", awaited) if awaited else None

    async def delete(self, dependent: Dependent) -> Json | None:
        """Return the object if it is ours and has not gone at once."""
        identity, owner = dependent.identity, self._workspace.owner
        version = self._entries[identity].version
        self.created.pop(identity, None)
        try:
            type_ = await self._cluster.type_of(identity.group, identity.kind, version)
            live = await self._cluster.read(identity, version, metadata_only=True)
            if type_ and live and owner.owns(live) and not is_terminating(live):
                await self._workspace.writer.delete(type_, identity, live)
                live = await self._cluster.read(identity, version, metadata_only=True)
        except Conflict:
            raise
        except ApiError as error:
            cause = cause_of(error, secret=identity.type == SECRET)
            raise DependentError(f"{dependent} cannot be purged: {cause}") from None
        return live if live is not None and owner.owns(live) else None
