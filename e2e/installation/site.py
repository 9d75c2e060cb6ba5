"""One namespace, whose default account may do anything, and the Installations in it."""

import json
from concurrent.futures import ThreadPoolExecutor

from discovery_controller.api.common import LIFECYCLE_API_VERSION
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.lifecycle.ownership import OWNER
from discovery_controller.testing import eventually
from e2e.installation.objects import binding, make

JOBS, CONFIG_MAPS = ("batch/v1", "Job"), ("v1", "ConfigMap")


def as_text(objects):
    return "---\n".join(map(dump_yaml, objects))


def ready_condition(installation):
    return next(iter(installation.get("status", {}).get("conditions", ())), {})


def phases(installation):
    return {entry["name"]: entry["phase"] for entry in installation["status"].get("inventory", ())}


def is_marked(obj):
    return OWNER in obj["metadata"].get("labels", {})


class Site:
    def __init__(self, plane):
        self.plane = plane
        self.namespace = plane.create_namespace()
        self.group = f"{self.namespace}.example.org"
        self.rights = binding("ClusterRoleBinding", self.namespace, "cluster-admin", self.namespace)
        self.began = self.apply(self.rights)["metadata"]["resourceVersion"]
        self._requests = 0

    def apply(self, obj):
        return self.plane.apply(obj, namespace=self.namespace)[0]

    def submit(self, *objects, name="set", **spec):
        spec = {"source": {"inline": as_text(objects)}, **spec}
        return self.apply(make(LIFECYCLE_API_VERSION, "Installation", name, spec=spec))

    def install(self, *objects, **spec):
        return self.reaches(self.submit(*objects, **spec), "Ready")

    def read(self, obj):
        metadata = obj["metadata"]
        namespace = metadata.get("namespace", self.namespace)
        return self.plane.get(obj["apiVersion"], obj["kind"], metadata["name"], namespace=namespace)

    def patch(self, obj, changes, **options):
        return self.plane.patch(self.read(obj), changes, **options)

    def delete(self, obj):
        self.plane.delete(self.read(obj))

    def release(self, obj):
        self.patch(obj, {"metadata": {"finalizers": None}})

    def untouched(self, *objects):
        found = [self.read(obj) for obj in objects]
        return all(obj and "deletionTimestamp" not in obj["metadata"] for obj in found)

    def reaches(self, installation, reason, saying=""):
        def reached():
            found = self.read(installation)
            ready = ready_condition(found)
            assert ready.get("observedGeneration") == found["metadata"]["generation"], ready
            assert ready["reason"] == reason, ready
            assert saying in ready["message"], ready
            return found

        return eventually(reached, timeout=30)

    def gone(self, *objects):
        def absent():
            for obj in objects:
                found = self.read(obj)
                assert found is None, (found["metadata"]["name"], ready_condition(found))
            return True

        eventually(absent, timeout=30)

    def uninstall(self, installation):
        self.delete(installation)
        self.gone(installation)

    def blocked(self, installation, saying):
        self.delete(installation)
        return self.reaches(installation, "DeletionBlocked", saying)

    def events(self):
        path = self.plane.path("events.k8s.io/v1", "Event", namespace=self.namespace)
        return [(each["type"], each["note"]) for each in self.plane.request("GET", path)["items"]]

    def warned(self, saying):
        eventually(lambda: any(t == "Warning" and saying in note for t, note in self.events()))

    def noted(self, saying):
        eventually(lambda: any(t == "Normal" and saying in note for t, note in self.events()))

    def edit(self, obj, changes):
        """As `kubectl edit`, whose fields an override takes over."""
        metadata = self.read(obj)["metadata"]
        path = self.plane.path(
            obj["apiVersion"],
            obj["kind"],
            metadata["name"],
            namespace=metadata.get("namespace", ""),
        )
        kind = "json-patch" if isinstance(changes, list) else "merge-patch"
        return self.plane.request(
            "PATCH",
            f"{path}?fieldManager=kubectl-edit",
            changes,
            content_type=f"application/{kind}+json",
        )

    def request(self, installation, what="requestedAt"):
        """Ask for a pass by the annotation, and return the Installation after it."""
        self._requests += 1
        token = str(self._requests)
        annotations = {f"lifecycle.discovery-controller.dev/{what}": token}
        self.patch(installation, {"metadata": {"annotations": annotations}})
        field = "lastHandledReconcileAt" if what == "requestedAt" else "lastHandledRetryAt"
        eventually(lambda: self.read(installation)["status"].get(field) == token)
        return self.read(installation)

    def history(self, *kinds, namespace=None):
        """What has been added and deleted since the site was made, in order: `+name`, `-name`."""
        scope = self.namespace if namespace is None else namespace

        def replay(kind):
            path = self.plane.path(*kind, namespace=scope)
            query = f"watch=1&timeoutSeconds=1&resourceVersion={self.began}"
            text = self.plane.request("GET", f"{path}?{query}")
            return [text] if isinstance(text, dict) else map(json.loads, text.splitlines())

        with ThreadPoolExecutor() as pool:
            events = [event for replayed in pool.map(replay, kinds) for event in replayed]
        events.sort(key=lambda event: int(event["object"]["metadata"]["resourceVersion"]))
        signs = {"ADDED": "+", "DELETED": "-"}
        return [
            signs[event["type"]] + event["object"]["metadata"]["name"]
            for event in events
            if event["type"] in signs
        ]

    def runs(self):
        return [name[1:] for name in self.history(JOBS) if name.startswith("+")]

    def roll_out(self, deployment):
        """There is no Deployment controller here, so this reports as one would."""
        live = eventually(lambda: self.read(deployment))
        counts = ("replicas", "updatedReplicas", "readyReplicas", "availableReplicas")
        status = dict.fromkeys(counts, live["spec"]["replicas"])
        status["observedGeneration"] = live["metadata"]["generation"]
        status["conditions"] = [
            {"type": "Available", "status": "True"},
            {"type": "Progressing", "status": "True", "reason": "NewReplicaSetAvailable"},
        ]
        self.plane.patch(live, {"status": status}, subresource="status")
