"""Does what nodes and the operators' own Pods would: makes workloads ready and Jobs complete."""

import base64
import threading
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

from discovery_controller.testing import RequestError
from e2e.harness.aggregated import aggregated_api
from e2e.harness.cluster import loopback_service

_WHEN = "2026-01-01T00:00:00Z"
_COUNTS = {
    "Deployment": ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"),
    "StatefulSet": ("replicas", "currentReplicas", "readyReplicas", "availableReplicas"),
    "DaemonSet": (),
}
_ROLLED_OUT = [
    {"type": "Available", "status": "True"},
    {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
]


class StandIn:
    def __init__(self, plane, stack):
        self.starts_workloads = True
        self.runs = Counter()
        self._plane, self._stack = plane, stack
        self._servers = {}

    def step(self):
        for job in self._listed("batch/v1", "Job"):
            if not job["status"].get("conditions"):
                done = [{"type": t, "status": "True"} for t in ("SuccessCriteriaMet", "Complete")]
                self._report(job, startTime=_WHEN, completionTime=_WHEN, conditions=done)
                self.runs[job["metadata"]["name"]] += 1
        if not self.starts_workloads:
            return
        for kind, counts in _COUNTS.items():
            for workload in self._listed("apps/v1", kind):
                generation = workload["metadata"]["generation"]
                if workload["status"].get("observedGeneration") != generation:
                    status = dict.fromkeys(counts, workload["spec"].get("replicas"))
                    status |= {"conditions": _ROLLED_OUT} if kind == "Deployment" else {}
                    self._report(workload, observedGeneration=generation, **status)
        for api in self._listed("apiregistration.k8s.io/v1", "APIService"):
            if api["spec"].get("service") and api["metadata"]["uid"] not in self._servers:
                self._serve(api)

    def _serve(self, api):
        spec = api["spec"]
        namespace, name = spec["service"]["namespace"], spec["service"]["name"]
        serving = aggregated_api(f"{spec['group']}/{spec['version']}", name, namespace)
        port, ca = self._stack.enter_context(serving)
        service = self._plane.get("v1", "Service", name, namespace=namespace)
        (https,) = (each for each in service["spec"]["ports"] if each["port"] == 443)
        _, endpoints = loopback_service(namespace, name, port, port_name=https.get("name", ""))
        owner = {"apiVersion": "v1", "kind": "Service", "name": name}
        endpoints["metadata"]["ownerReferences"] = [owner | {"uid": service["metadata"]["uid"]}]
        self._plane.apply(endpoints)
        if not spec.get("insecureSkipTLSVerify"):
            self._plane.patch(api, {"spec": {"caBundle": base64.b64encode(ca).decode()}})
        self._servers[api["metadata"]["uid"]] = port

    def _listed(self, api_version, kind):
        items = self._plane.request("GET", self._plane.path(api_version, kind))["items"]
        return [item | {"apiVersion": api_version, "kind": kind} for item in items]

    def _report(self, obj, **status):
        guard = {"resourceVersion": obj["metadata"]["resourceVersion"]}
        self._plane.patch(obj, {"metadata": guard, "status": status}, subresource="status")


@contextmanager
def standing_in(plane):
    stop = threading.Event()
    with ExitStack() as stack:
        stand_in = StandIn(plane, stack)

        def run():
            while not stop.wait(0.1):
                with suppress(RequestError):  # The object has changed or gone since it was listed.
                    stand_in.step()

        thread = threading.Thread(target=run)
        thread.start()
        try:
            yield stand_in
        finally:
            stop.set()
            thread.join()
