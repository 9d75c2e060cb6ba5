"""How upstream's Deployer marks its objects, and lists them in its status."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import orjson

from discovery_controller.api import DeployedObject, Deployer, DeployerStatus, Resource
from discovery_controller.lifecycle import Manifest
from discovery_controller.lifecycle.identity import JOB
from discovery_controller.lifecycle.inventory import PURGED
from discovery_controller.runtime import Json


def marks_for(deployer: Deployer, resource: Resource) -> Json:
    info, component = resource.status.resource, resource.status.component
    assert info is not None and component is not None
    labels = {
        "name": resource.key.name,
        "component": resource.key.name,
        "version": info.version or "",
        "instance": resource.metadata.uid,
        "part-of": deployer.key.name,
        "managed-by": "deployer.delivery.ocm.software",
    }
    identity = {"name": info.name, "version": info.version or "", **(info.extra_identity or {})}
    annotations = {
        "component": {"name": component.component, "version": component.version},
        "identity.resource": identity,
        "digest.resource": info.digest.to_json() if info.digest else {},
        "resource": {"access": orjson.dumps(info.access, option=orjson.OPT_SORT_KEYS).decode()},
    }
    return {
        "labels": {f"app.kubernetes.io/{name}": _label(text) for name, text in labels.items()},
        "annotations": {
            f"{prefix}.delivery.ocm.software/{name}": value
            for prefix, values in annotations.items()
            for name, value in values.items()
        },
    }


def _label(text: str) -> str:
    """Upstream only cuts the text, and so fails on a version such as 1.0.0+build."""
    return re.sub(r"[^-\w.]", "_", text, flags=re.ASCII)[:63].strip("-_.")


def marked(manifest: Manifest, marks: Json) -> Manifest:
    document = manifest.document()
    for section, values in marks.items():
        document["metadata"][section] = document["metadata"].get(section, {}) | values
    result = Manifest.of(document, manifest.origin)
    # The marks change with each version, and that alone must not replace an object.
    is_job = (manifest.group, manifest.kind) == JOB
    if is_job or manifest.directives.update_policy == "Recreate":
        return replace(result, digest=manifest.digest)
    return result


@contextmanager
def listing_objects(status: DeployerStatus) -> Iterator[None]:
    """Updates `deployed` however the pass ends. Go's list stays until we have one."""
    try:
        yield
    finally:
        status.deployed = [
            DeployedObject(
                api_version=f"{entry.group}/{entry.version}".lstrip("/"),
                kind=entry.kind,
                name=entry.name,
                namespace=entry.namespace or None,
                uid=entry.uid,
            )
            for entry in status.inventory
            if entry.uid and entry.phase not in PURGED
        ] or status.deployed
