"""Says whether a dependent that has been applied is ready, and notes that in its entry."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

from discovery_controller.lifecycle.apply.plan import has_started
from discovery_controller.lifecycle.cluster.reader import STORAGE_CLASSES
from discovery_controller.lifecycle.delete.removal import departure_of
from discovery_controller.lifecycle.errors import DependentError, cause_of
from discovery_controller.lifecycle.identity import CLAIM, CRD, JOB, Identity
from discovery_controller.lifecycle.inventory import Phase
from discovery_controller.lifecycle.manifests.dependents import JOB_TTL, Dependent
from discovery_controller.lifecycle.ownership import is_terminating
from discovery_controller.lifecycle.progress import Obstacle
from discovery_controller.lifecycle.readiness import (
    READY,
    SUSPENDED,
    Readiness,
    class_awaited_by,
    outcome_of,
    readiness_of,
)
from discovery_controller.lifecycle.workspace import Workspace
from discovery_controller.runtime import ApiError, Json

_RETRY = "to run it again, change its manifest or set the annotation retryAt"


class Judge:
    def __init__(self, workspace: Workspace, live: Mapping[Identity, Json | None]) -> None:
        self._workspace = workspace
        self._cluster = workspace.cluster
        self._inventory = workspace.inventory
        self._live = live

    async def obstacle(self, dependent: Dependent) -> Obstacle | None:
        identity = dependent.identity
        entry, live = self._inventory.entries[identity], self._live[identity]
        started = has_started(dependent, entry)
        if started and entry.phase == Phase.READY and (live is None or is_terminating(live)):
            return None
        if live is None:
            return self._vanished(dependent)
        readiness = self._readiness(dependent, live, started=started)
        if not self._workspace.waits and readiness.status == "InProgress":
            readiness = READY
        if readiness.status == "Terminating":
            entry.status = readiness.status
            return departure_of(self._workspace, entry, live)
        if identity.type == CLAIM and await self._awaits_a_pod(live):
            readiness = READY
        ended = dependent.is_task and readiness.status in ("Current", "Failed")
        if (ended and entry.status != readiness.status) or (
            entry.never_available and readiness == READY
        ):
            entry.never_available = None
            self._inventory.changed()
        entry.status = readiness.status
        # After a crash, the write may have happened without its record.
        entry.uid = live["metadata"].get("uid")
        entry.last_applied_at = entry.last_applied_at or datetime.now(UTC).replace(microsecond=0)
        if readiness in (READY, SUSPENDED):
            entry.phase = Phase.READY
        elif entry.phase == Phase.SCHEDULED_FOR_APPLICATION or dependent.is_task:
            entry.phase = Phase.CREATING if entry.phase == Phase.CREATING else Phase.UPDATING
        if identity.type == JOB:
            await self._keep_time_to_live(dependent, live, ended=ended)
        if readiness in (READY, SUSPENDED):
            return None
        probe = self._cluster.until_changed(
            identity,
            entry.version,
            lambda now: self._readiness(dependent, now, started=True).status != readiness.status,
            metadata_only=False,
        )
        advice = f"; {_RETRY}" if ended else ""
        return Obstacle(f"{identity}: {readiness.detail}{advice}", probe)

    def _readiness(self, dependent: Dependent, live: Json, *, started: bool) -> Readiness:
        type_ = dependent.identity.type
        if dependent.is_task and (started or not is_terminating(live)):
            if outcome := outcome_of(type_, live):
                return outcome
            if dependent.is_hook and not is_terminating(live):
                return Readiness("InProgress", "has not finished")
        if dependent.is_hook and type_ != CRD and not is_terminating(live):
            return READY  # Helm waits only for Jobs and Pods.
        return readiness_of(type_, live, dependent.manifest.directives.status_hint)

    def _vanished(self, dependent: Dependent) -> Obstacle | None:
        """A task has gone, and was not seen to succeed."""
        identity = dependent.identity
        entry = self._inventory.entries[identity]
        if dependent.is_hook and entry.hook is None and entry.status != "Failed":
            # Release 0.1.0 never saw the end of a Job with a short time to live, and ran it again.
            entry.phase, entry.status = Phase.READY, READY.status
            return None
        entry.status = "Failed"

        async def never() -> bool:
            return False

        return Obstacle(f"{identity} has failed, or was deleted before it ended; {_RETRY}", never)

    async def _awaits_a_pod(self, claim: Json) -> bool:
        if not is_terminating(claim) and (name := class_awaited_by(claim)):
            with suppress(ApiError):
                found = await self._cluster.consult(STORAGE_CLASSES, name) or {}
                return found.get("volumeBindingMode") == "WaitForFirstConsumer"
        return False

    async def _keep_time_to_live(self, job: Dependent, live: Json, *, ended: bool) -> None:
        """A Job has no time to live until its outcome is stored, and then its manifest's."""
        seconds = job.manifest.document()["spec"].get(JOB_TTL)
        wanted = seconds if ended else None
        if seconds is None or wanted == live["spec"].get(JOB_TTL) or is_terminating(live):
            return
        await self._inventory.secure()
        try:
            await self._workspace.writer.set_time_to_live(job, live, wanted)
        except ApiError as error:
            raise DependentError(f"{job} cannot be changed: {cause_of(error)}") from None
