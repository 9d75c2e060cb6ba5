"""Converts schema ocm.software/v3alpha1, which the first OCM CLI could write, to schema v2."""

from typing import Any

from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.v2 import encode_provider
from discovery_controller.ocm.errors import DescriptorError

_API_VERSIONS = ("ocm.software/v3alpha1", "ocm.gardener.cloud/v3alpha1")


def convert_to_v2(stored: Json) -> Json:
    """Rearrange the document. Its elements are the same in both schemas and are checked later."""
    if stored["apiVersion"] not in _API_VERSIONS:
        raise DescriptorError(
            f"invalid descriptor: apiVersion {str(stored['apiVersion'])[:100]!r} is not supported; "
            f"the known schemas are v2 and {_API_VERSIONS[0]}"
        )
    metadata, spec = _section(stored, "metadata"), _section(stored, "spec")
    component = {
        **{name: metadata.get(name) for name in ("name", "version", "labels", "creationTime")},
        "provider": _provider(metadata.get("provider")),
        "repositoryContexts": _list(stored, "repositoryContexts"),
        "resources": _list(spec, "resources"),
        "sources": _list(spec, "sources"),
        "componentReferences": _list(spec, "references"),
    }
    return {
        "meta": {"schemaVersion": "v2"},
        "component": component,
        "signatures": stored.get("signatures"),
    }


def _provider(provider: Any) -> Any:
    if not isinstance(provider, dict):
        return provider
    if not provider.get("labels"):
        return provider.get("name")
    return encode_provider({"name": provider.get("name"), "labels": provider["labels"]})


def _section(stored: Json, name: str) -> Json:
    section = stored.get(name)
    if section is not None and not isinstance(section, dict):
        raise DescriptorError(f"invalid descriptor: {name} must be a mapping")
    return section or {}


def _list(section: Json, name: str) -> Any:
    return [] if section.get(name) is None else section[name]
