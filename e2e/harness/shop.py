"""The sample catalog, and objects that query it."""

import asyncio

from discovery_controller.cli.demo.catalog import ROOT, sample_catalog
from discovery_controller.lifecycle.readiness import condition_of
from discovery_controller.ocm.storage.publish import publish
from discovery_controller.testing import eventually


def publish_shop(registry, path="shop"):
    """Returns the repository's URL."""
    url = f"{registry.url}/{path}"
    asyncio.run(publish(url, sample_catalog()))
    return url


def _object(kind, name, spec, labels=None):
    return {
        "apiVersion": "delivery.ocm.software/v1alpha1",
        "kind": kind,
        "metadata": {"name": name, "labels": labels or {}},
        "spec": spec,
    }


def repository(url, name="catalog"):
    spec = {"repositorySpec": {"type": "OCIRegistry", "baseUrl": url}, "interval": "1h"}
    return _object("Repository", name, spec)


def component():
    spec = {"repositoryRef": {"name": "catalog"}, "component": ROOT, "semver": "1.1.0"}
    return _object("Component", "shop", {**spec, "interval": "1h"})


def discovery(name, *, mark="'first'", labels=None):
    """Gives the one record `{"mark": ...}`, with the value of the expression `mark`."""
    spec = {
        "componentRef": {"name": "shop"},
        "componentSelector": {"matchIdentity": {"name": ROOT}},
        "extract": {"byComponents": {"mark": mark}},
    }
    return _object("Discovery", name, spec, labels)


def stored(plane, applied):
    metadata = applied["metadata"]
    return plane.get(
        applied["apiVersion"], applied["kind"], metadata["name"], namespace=metadata["namespace"]
    )


def when_reconciled(plane, applied, reason="Succeeded"):
    """The object, once Ready has this reason at the generation of `applied`."""

    def reconciled():
        found = stored(plane, applied)
        ready = ready_condition(found)
        assert ready.get("observedGeneration", 0) >= applied["metadata"]["generation"], ready
        assert ready["reason"] == reason, ready
        return found

    return eventually(reconciled)


def ready_condition(stored):
    return condition_of(stored, "Ready")
