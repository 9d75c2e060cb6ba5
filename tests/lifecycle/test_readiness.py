import pytest

from discovery_controller.lifecycle.identity import API_SERVICE, CRD
from discovery_controller.lifecycle.manifests.annotations import Hints
from discovery_controller.lifecycle.readiness import readiness_of

OTHER, JOB, POD = ("a.org", "Widget"), ("batch", "Job"), ("", "Pod")
DEPLOYMENT, SET, DAEMONS = (("apps", kind) for kind in ("Deployment", "StatefulSet", "DaemonSet"))


def says(reason="", **states):
    return {
        "conditions": [{"type": t, "status": str(s), "reason": reason} for t, s in states.items()]
    }


UP = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 1)
ROLLED = UP | says("NewReplicaSetAvailable", Available=True, Progressing=True)
NODES = ("desiredNumberScheduled", "currentNumberScheduled", "updatedNumberScheduled")
EVERYWHERE = dict.fromkeys((*NODES, "numberAvailable", "numberReady", "observedGeneration"), 2)
CRASHING = {"name": "app", "state": {"waiting": {"reason": "CrashLoopBackOff"}}}
PARTITION = {"updateStrategy": {"rollingUpdate": {"partition": 1}}}


@pytest.mark.parametrize(
    ("type_", "spec", "status", "expected"),
    [
        (OTHER, {}, None, "Current"),
        (OTHER, {}, {"conditions": [None, "odd"]}, "Current"),
        (OTHER, {}, says(Ready="Unknown"), "InProgress"),
        (OTHER, {}, says(Ready=True) | {"observedGeneration": 1}, "InProgress"),
        (OTHER, {}, says(Ready=True, Reconciling=True), "InProgress"),
        (OTHER, {}, says(Stalled=True), "Failed"),
        (DEPLOYMENT, {}, ROLLED, "Current"),
        (DEPLOYMENT, {}, ROLLED | {"replicas": 2}, "InProgress"),
        (DEPLOYMENT, {}, UP | says("Updating", Available=True, Progressing=True), "InProgress"),
        (DEPLOYMENT, {}, says("ProgressDeadlineExceeded", Progressing=False), "Failed"),
        (SET, {}, UP | {"currentReplicas": 1}, "Current"),
        (SET, {}, UP | {"currentReplicas": 1, "updateRevision": "new"}, "InProgress"),
        (SET, PARTITION, UP | {"updatedReplicas": 0, "updateRevision": "new"}, "Current"),
        (SET, {"updateStrategy": {"type": "OnDelete"}}, {}, "Current"),
        (DAEMONS, {}, {}, "InProgress"),
        (DAEMONS, {}, EVERYWHERE, "Current"),
        (DAEMONS, {}, EVERYWHERE | {"numberReady": 1}, "InProgress"),
        (JOB, {}, {"active": 1}, "InProgress"),
        (JOB, {}, says(Complete=True), "Current"),
        (JOB, {}, says(Failed=True), "Failed"),
        (JOB, {"suspend": True}, says(Suspended=True), "Suspended"),
        (("apps", "ReplicaSet"), {"replicas": 3}, {}, "InProgress"),
        (("apps", "ReplicaSet"), {}, UP | {"fullyLabeledReplicas": 1}, "Current"),
        (("", "Service"), {"type": "LoadBalancer"}, {}, "InProgress"),
        (("", "Service"), {"type": "LoadBalancer", "clusterIP": "192.0.2.1"}, {}, "Current"),
        (POD, {}, {"containerStatuses": [CRASHING]}, "Failed"),
        (("", "PersistentVolumeClaim"), {}, {"phase": "Lost"}, "Failed"),
        (POD, {}, {"phase": "Running"}, "InProgress"),
        (POD, {}, {"phase": "Succeeded"}, "Current"),
        (("", "PersistentVolumeClaim"), {}, {"phase": "Pending"}, "InProgress"),
        (("", "PersistentVolumeClaim"), {}, {"phase": "Bound"}, "Current"),
        (CRD, {}, says(Established=True, NamesAccepted=False), "InProgress"),
        (API_SERVICE, {}, says(Available=True), "Current"),
    ],
)
def test_each_kind_is_judged_by_its_own_rule(type_, spec, status, expected):
    live = {"metadata": {"generation": 2}, "spec": spec, "status": status}
    assert readiness_of(type_, live, Hints()).status == expected


@pytest.mark.parametrize(
    ("hints", "enough"),
    [
        (Hints(has_observed_generation=True), {"observedGeneration": 2}),
        (
            Hints(has_observed_generation=True),
            {"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 2}]},
        ),
        (Hints(has_ready_condition=True), says(Ready=True)),
        (Hints(conditions=("A", "B")), says(A=True, B=True)),
    ],
)
def test_a_hint_demands_what_would_otherwise_be_optional(hints, enough):
    live = {"metadata": {"generation": 2}, "status": says(A=True)}
    assert readiness_of(OTHER, live, hints).status == "InProgress"
    assert readiness_of(OTHER, live | {"status": enough}, hints).status == "Current"
