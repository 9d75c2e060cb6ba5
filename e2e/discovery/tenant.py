"""One namespace with a Repository and a Component, and a small graph for them to find."""

from discovery_controller.api import Component, Discovery, RefreshRequest, Repository
from discovery_controller.testing import eventually
from tests.ocm.repository.reading import ocmconfig as ocm_config
from tests.ocm.scripted_registry import component as descriptor

APP, LIB = "acme.org/app", "acme.org/lib"
IMAGES = {"byResources": {"image": "resource.access.imageReference"}}
IN_USE = "discovery-controller.dev/in-use"

_KINDS = (RefreshRequest, Discovery, Component, Repository)
_SOME_DIGEST = {
    "hashAlgorithm": "SHA-256",
    "normalisationAlgorithm": "jsonNormalisation/v4alpha1",
    "value": "ab" * 32,
}


def app(version="1.0.0", *, lib="1.0.0", digests=True, **fields):
    """The root. With `digests`, its digest pins the whole graph."""
    root = descriptor(APP, version, references=[(LIB, lib)], **fields)
    if digests:
        root["component"]["componentReferences"][0]["digest"] = _SOME_DIGEST
    return root


def lib(image="lib:1", version="1.0.0", **fields):
    """The child. No digest covers `image`."""
    resource = {
        "name": "image",
        "version": version,
        "type": "ociImage",
        "relation": "external",
        "access": {"type": "ociArtifact", "imageReference": image},
    }
    return descriptor(LIB, version, resources=[resource], **fields)


def oci(url):
    return {"type": "OCIRegistry", "baseUrl": url}


def condition(obj, type="Ready"):
    conditions = obj.get("status", {}).get("conditions", ())
    return next((found for found in conditions if found["type"] == type), None)


def outcome(obj):
    """Ready, unless it only says that the work goes on."""
    ready = condition(obj)
    return None if ready and ready["reason"] == "Progressing" else ready


def images(discovery):
    return [record["image"] for record in discovery["status"]["extracted"]]


def finalizers(obj):
    return obj["metadata"].get("finalizers", [])


class Tenant:
    def __init__(self, plane, namespace, url):
        self.plane = plane
        self.namespace = namespace
        self.url = url

    def apply(self, kind, name, spec, labels=None):
        served = kind.resource_type
        manifest = {
            "apiVersion": served.api_version,
            "kind": served.kind,
            "metadata": {"name": name, "labels": labels or {}},
            "spec": spec,
        }
        return self.plane.apply(manifest, namespace=self.namespace)[0]

    def repository(self, name="catalog", *, url=None, labels=None, **spec):
        defaults = {"repositorySpec": oci(url or self.url), "interval": "1h"}
        return self.apply(Repository, name, defaults | spec, labels)

    def component(self, name="app", *, repository="catalog", labels=None, **spec):
        defaults = {
            "repositoryRef": {"name": repository},
            "component": APP,
            "semver": "1.0.0",
            "interval": "1h",
        }
        return self.apply(Component, name, defaults | spec, labels)

    def discovery(self, name="images", *, component="app", labels=None, **spec):
        """Lists the images by default; `extract=None` publishes descriptors."""
        spec = {"componentRef": {"name": component}, "extract": IMAGES} | spec
        spec = {field: value for field, value in spec.items() if value is not None}
        return self.apply(Discovery, name, spec, labels)

    def refresh(self, name="again", *, discovery="images", **spec):
        return self.apply(RefreshRequest, name, {"discoveryRef": {"name": discovery}} | spec)

    def ready_component(self, *config, **spec):
        """A Ready Component whose Repository has these `ocmConfig` entries."""
        # In this order no further run is pending, to add requests or meet a fault set up later.
        self.settled(self.repository(ocmConfig=config) if config else self.repository())
        return self.settled(self.component(**spec))

    def config_map(self, name, text=None, *, key=".ocmconfig"):
        """Returns an `ocmConfig` entry."""
        return self._source("ConfigMap", name, data={key: ocm_config() if text is None else text})

    def secret(self, name, text=None, *, key=".ocmconfig"):
        """Returns an `ocmConfig` entry."""
        return self._source(
            "Secret", name, stringData={key: ocm_config() if text is None else text}
        )

    def _source(self, kind, name, **content):
        manifest = {"apiVersion": "v1", "kind": kind, "metadata": {"name": name}, **content}
        self.plane.apply(manifest, namespace=self.namespace)
        return {"kind": kind, "name": name}

    def read(self, obj):
        name = obj["metadata"]["name"]
        return self.plane.get(obj["apiVersion"], obj["kind"], name, namespace=self.namespace)

    def until(self, obj, holds, **deadline):
        """The object, once `holds` is true of it."""

        def reached():
            found = self.read(obj)
            try:
                satisfied = holds(found)
            except (KeyError, TypeError):
                satisfied = False
            assert satisfied, str(found and (finalizers(found), found.get("status")))[:2000]
            return found

        return eventually(reached, **deadline)

    def settled(self, obj, reason="Succeeded"):
        """The object, once Ready has this reason for the generation of `obj`."""

        def has_reason(found):
            ready = condition(found)
            current = ready["observedGeneration"] >= obj["metadata"]["generation"]
            return current and ready["reason"] == reason

        return self.until(obj, has_reason)

    def failure(self, obj, reason):
        """The message of that failure."""
        ready = condition(self.settled(obj, reason))
        assert ready["status"] == "False"
        return ready["message"]

    def gone(self, obj):
        eventually(lambda: self.read(obj) is None)

    def events(self, obj):
        """The (type, reason, note) of each."""
        path = self.plane.path("events.k8s.io/v1", "Event", namespace=self.namespace)
        return [
            (event["type"], event["reason"], event["note"])
            for event in self.plane.request("GET", path)["items"]
            if event["regarding"]["uid"] == obj["metadata"]["uid"]
        ]

    def failed_runs(self, controller, obj):
        """The log records of this object's failures."""
        wanted = {
            "controller": obj["kind"].lower(),
            "namespace": self.namespace,
            "name": obj["metadata"]["name"],
            "level": "error",
        }
        return [record for record in controller.records() if wanted.items() <= record.items()]

    def clear(self):
        """Leaves nothing that retries while the next test counts."""
        for kind in _KINDS:
            served = kind.resource_type
            path = self.plane.path(served.api_version, served.kind, namespace=self.namespace)
            self.plane.request("DELETE", path)


def outcomes(controller, name, reason):
    metric = "discovery_controller_outcomes_total"
    return controller.metrics().total(metric, controller=name, reason=reason)
