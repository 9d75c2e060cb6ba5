"""Whether a live object is ready: the rules of kstatus, made stricter. Pure.

A status is whatever some controller wrote, so no shape of it is taken for granted.
"""

from collections.abc import Callable
from typing import Literal, NamedTuple

from discovery_controller.formats.json_types import value_at
from discovery_controller.formats.text import shown
from discovery_controller.lifecycle.identity import API_SERVICE, CLAIM, CRD, JOB, POD, GroupKind
from discovery_controller.lifecycle.manifests.annotations import Hints
from discovery_controller.lifecycle.ownership import annotations_of, is_terminating
from discovery_controller.runtime import Json


class Readiness(NamedTuple):
    status: Literal["Current", "InProgress", "Suspended", "Failed", "Terminating"]
    detail: str = ""


READY = Readiness("Current")
SUSPENDED = Readiness("Suspended")
_UNSEEN = Readiness("InProgress", "its controller has not seen this generation")


def readiness_of(type_: GroupKind, live: Json, hints: Hints) -> Readiness:
    if is_terminating(live):
        return Readiness("Terminating", "is being deleted")
    observed = value_at(live, "status", "observedGeneration")
    if observed is None and hints.has_observed_generation:
        observed = condition_of(live, "Ready").get("observedGeneration", -1)
    generation = live["metadata"].get("generation")
    # Compared as text, as some controllers write the number in quotes.
    if observed is not None and generation is not None and str(observed) != str(generation):
        return _UNSEEN
    if holds(live, "Reconciling"):
        return Readiness("InProgress", _said(live, "Reconciling"))
    if holds(live, "Stalled"):
        return Readiness("Failed", _said(live, "Stalled"))
    if (found := _RULES.get(type_, _any_other)(live)) != READY:
        return found
    return _all_hold(live, *(["Ready"] if hints.has_ready_condition else []), *hints.conditions)


def outcome_of(type_: GroupKind, live: Json) -> Readiness | None:
    """How a Job or a Pod has ended, even if it is being deleted. None if it has not."""
    if type_ == JOB:
        found = _job(live)
        return found if found.status in ("Current", "Failed") else None
    failure = Readiness("Failed", "has failed")
    return {"Succeeded": READY, "Failed": failure}.get(value_at(live, "status", "phase"))


def condition_of(live: Json, type_: str) -> Json:
    conditions = value_at(live, "status", "conditions")
    listed = conditions if isinstance(conditions, list) else []
    return next((each for each in listed if value_at(each, "type") == type_), {})


def holds(live: Json, type_: str) -> bool:
    return condition_of(live, type_).get("status") in ("True", True)


def _said(live: Json, type_: str) -> str:
    if not (condition := condition_of(live, type_)):
        return f"has no {type_} condition yet"
    why = ": ".join(str(condition[part]) for part in ("reason", "message") if condition.get(part))
    state = f"{type_} is {shown(str(condition.get('status')))}"
    return f"{state} ({shown(why, 200)})" if why else state


def _all_hold(live: Json, *types: str) -> Readiness:
    missing = next((type_ for type_ in types if not holds(live, type_)), None)
    return READY if missing is None else Readiness("InProgress", _said(live, missing))


def _counts(live: Json, wanted: int, *names: str, exactly: bool = True) -> Readiness:
    for name in names:
        count = value_at(live, "status", name) or 0
        if count < wanted or (exactly and count != wanted):
            return Readiness("InProgress", f"{name} is {count}, not {wanted}")
    return READY


def _first_unready(*findings: Readiness) -> Readiness:
    return next((finding for finding in findings if finding != READY), READY)


def _replicas(live: Json) -> int:
    replicas = value_at(live, "spec", "replicas")
    return 1 if replicas is None else int(replicas)


def _deployment(live: Json) -> Readiness:
    reason = condition_of(live, "Progressing").get("reason")
    if reason == "ProgressDeadlineExceeded":
        return Readiness("Failed", _said(live, "Progressing"))
    # With the largest deadline, which means none, the controller writes no such condition.
    endless = value_at(live, "spec", "progressDeadlineSeconds") == 2**31 - 1
    rolled_out = endless or reason in ("NewReplicaSetAvailable", "DeploymentPaused")
    counted = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
    return _first_unready(
        _counts(live, _replicas(live), *counted),
        _all_hold(live, "Available"),
        READY if rolled_out else Readiness("InProgress", _said(live, "Progressing")),
    )


def _stateful_set(live: Json) -> Readiness:
    strategy, replicas = value_at(live, "spec", "updateStrategy"), _replicas(live)
    if value_at(strategy, "type") == "OnDelete":
        return READY
    running = _counts(live, replicas, "replicas", "readyReplicas")
    # The server fills in a partition of 0, which is no partition.
    if partition := value_at(strategy, "rollingUpdate", "partition"):
        updated = _counts(live, replicas - partition, "updatedReplicas", exactly=False)
        return _first_unready(running, updated)
    agree = value_at(live, "status", "currentRevision") == value_at(
        live, "status", "updateRevision"
    )
    return _first_unready(
        running,
        _counts(live, replicas, "currentReplicas"),
        READY if agree else Readiness("InProgress", "its update is still rolling out"),
    )


def _replica_set(live: Json) -> Readiness:
    if holds(live, "ReplicaFailure"):
        return Readiness("InProgress", _said(live, "ReplicaFailure"))
    counted = ("replicas", "fullyLabeledReplicas", "readyReplicas", "availableReplicas")
    return _counts(live, _replicas(live), *counted)


def _daemon_set(live: Json) -> Readiness:
    if value_at(live, "status", "observedGeneration") is None:
        return _UNSEEN
    desired = value_at(live, "status", "desiredNumberScheduled") or 0
    counted = ("currentNumberScheduled", "updatedNumberScheduled", "numberAvailable", "numberReady")
    return _counts(live, desired, *counted, exactly=False)


def _job(live: Json) -> Readiness:
    if holds(live, "Failed"):
        return Readiness("Failed", _said(live, "Failed"))
    if value_at(live, "spec", "suspend") and not holds(live, "Complete"):
        return SUSPENDED
    return _all_hold(live, "Complete")


def _pod(live: Json) -> Readiness:
    if outcome_of(POD, live):
        return READY
    for container in value_at(live, "status", "containerStatuses") or ():
        if value_at(container, "state", "waiting", "reason") == "CrashLoopBackOff":
            return Readiness("Failed", f"the container {shown(container['name'])} keeps crashing")
    return _all_hold(live, "Ready")


def _claim(live: Json) -> Readiness:
    phase = value_at(live, "status", "phase")
    if phase == "Lost":
        return Readiness("Failed", "has lost its volume")
    return READY if phase == "Bound" else Readiness("InProgress", "is not bound")


def class_awaited_by(claim: Json) -> str | None:
    """The StorageClass of an unbound claim that no Pod uses yet. That class may wait for one."""
    used = "volume.kubernetes.io/selected-node" in annotations_of(claim)
    if used or _claim(claim).status != "InProgress" or value_at(claim, "spec", "volumeName"):
        return None
    name: str | None = value_at(claim, "spec", "storageClassName")
    return name


def _service(live: Json) -> Readiness:
    if value_at(live, "spec", "type") == "LoadBalancer" and not value_at(live, "spec", "clusterIP"):
        return Readiness("InProgress", "has no cluster address yet")
    return READY


def _any_other(live: Json) -> Readiness:
    return _all_hold(live, "Ready") if condition_of(live, "Ready") else READY


_RULES: dict[GroupKind, Callable[[Json], Readiness]] = {
    ("apps", "Deployment"): _deployment,
    ("apps", "StatefulSet"): _stateful_set,
    ("apps", "DaemonSet"): _daemon_set,
    ("apps", "ReplicaSet"): _replica_set,
    ("", "ReplicationController"): _replica_set,
    ("", "Service"): _service,
    JOB: _job,
    POD: _pod,
    CLAIM: _claim,
    CRD: lambda live: _all_hold(live, "NamesAccepted", "Established"),
    API_SERVICE: lambda live: _all_hold(live, "Available"),
}
