"""Made-up graphs whose descriptors are as large as Gardener's: 7 resources and 6 KB on average."""

import hashlib
from collections.abc import Iterable
from typing import Any

import orjson

from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.descriptor.model import parse_descriptor
from discovery_controller.ocm.signing.digest import descriptor_digest

Json = dict[str, Any]

ROOT = "acme.test/service-0"
VERSION = "1.0.0"
NEXT_VERSION = "1.1.0"

_CHILDREN = 10
# As in real graphs, most components are small and a few hold most of the resources.
_RESOURCE_COUNTS = (1, 1, 2, 1, 3, 2, 1, 5, 2, 1, 12, 3, 1, 2, 4, 1, 2, 75, 3, 18)


def tree(size: int) -> list[Json]:
    """`size` versions below and including `ROOT`, in which each has ten children or none."""
    return [_member(number, size) for number in range(size)]


def pinned(descriptors: list[Json]) -> list[Json]:
    """Gives each reference its target's digest. Parents must come before their children."""
    digests: dict[str, Json] = {}
    for each in reversed(descriptors):
        for reference in each["component"]["componentReferences"]:
            reference["digest"] = digests[reference["componentName"]]
        digest = descriptor_digest(parse_descriptor(orjson.dumps(each)))
        digests[each["component"]["name"]] = digest.to_json()
    return descriptors


def next_root(size: int) -> list[Json]:
    """The root's next version, which has one more child, and that child."""
    child = descriptor("acme.test/newcomer", resources=7)
    children = [*_children_of(0, size), child["component"]["name"]]
    return [descriptor(ROOT, NEXT_VERSION, resources=1, children=children), child]


def large_descriptor(name: str, yaml_bytes: int) -> Json:
    """One whose YAML has at least this size, and under one per cent more."""
    count = 100
    while (size := len(dump_yaml(found := descriptor(name, resources=count)))) < yaml_bytes:
        count = count * yaml_bytes // size + 1
    return found


def descriptor(
    name: str, version: str = VERSION, *, resources: int, children: Iterable[str] = ()
) -> Json:
    source = {
        "name": "code",
        "version": version,
        "type": "git",
        "labels": [{"name": "acme.test/source", "value": {"classification": "main"}}],
        "access": {"type": "github", "repoUrl": name, "ref": f"refs/tags/{version}"},
    }
    component = {
        "name": name,
        "version": version,
        "provider": "acme",
        "labels": [{"name": "tier", "value": "gold"}],
        "repositoryContexts": [{"type": "OCIRegistry", "baseUrl": "releases.acme.test"}],
        "resources": [_resource(name, version, number) for number in range(resources)],
        "sources": [source],
        "componentReferences": [
            {"name": child.rpartition("/")[2], "componentName": child, "version": VERSION}
            for child in children
        ],
    }
    return {"meta": {"schemaVersion": "v2"}, "component": component}


def _member(number: int, size: int) -> Json:
    resources = _RESOURCE_COUNTS[number % len(_RESOURCE_COUNTS)]
    children = _children_of(number, size)
    return descriptor(f"acme.test/service-{number}", resources=resources, children=children)


def _children_of(number: int, size: int) -> list[str]:
    first = number * _CHILDREN + 1
    return [f"acme.test/service-{child}" for child in range(first, min(first + _CHILDREN, size))]


def _resource(owner: str, version: str, number: int) -> Json:
    image = f"{owner}/part-{number}:{version}"
    digest = hashlib.sha256(image.encode()).hexdigest()
    exposure = {
        "network_exposure": "private",
        "authentication_enforced": number % 2 == 0,
        "user_interaction": "operator",
        "confidentiality_requirement": "high",
        "integrity_requirement": "high",
        "availability_requirement": "low",
    }
    return {
        "name": f"part-{number}",
        "version": version,
        "type": "helmChart" if number % 4 == 3 else "ociImage",
        "relation": "external",
        "labels": [
            {"name": "acme.test/migration/original-ref", "value": f"releases.acme.test/{image}"},
            {"name": "acme.test/security/categorisation", "value": exposure},
            {"name": "acme.test/responsibles", "value": [{"type": "team", "name": owner}]},
        ],
        "access": {
            "type": "ociArtifact",
            "imageReference": f"mirror.acme.test/products/releases/{image}@sha256:{digest}",
        },
        "digest": {
            "hashAlgorithm": "SHA-256",
            "normalisationAlgorithm": "ociArtifactDigest/v1",
            "value": digest,
        },
    }
