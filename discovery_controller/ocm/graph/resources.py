"""A resource's identity, address and digest, as the commands show them."""

from dataclasses import dataclass, field
from typing import Any

from discovery_controller.ocm.descriptor.access import AddressError, Origin, address_of
from discovery_controller.ocm.descriptor.model import ComponentId, digest_of
from discovery_controller.ocm.graph.model import Graph

# For accesses outside OCI, the fields that say where the artifact is.
_LOCATIONS = (
    ("helmRepository", "helmChart"),
    ("repoUrl", "commit"),
    ("bucketName", "objectKey"),
    ("registry", "package"),
    ("url",),
    ("URL",),
    ("reference",),
)


@dataclass(frozen=True, slots=True)
class ResourceFacts:
    name: str
    version: str
    extra_identity: dict[str, str]
    type: str
    address: str
    digest: str
    """As in an image address: `sha256:...`."""
    document: dict[str, Any] = field(repr=False)

    @property
    def extra(self) -> str:
        return ",".join(f"{key}={value}" for key, value in sorted(self.extra_identity.items()))

    @property
    def title(self) -> str:
        version = f":{self.version}" if self.version else ""
        return f"{self.name}{version}[{self.extra}]" if self.extra else f"{self.name}{version}"

    def to_json(self) -> dict[str, Any]:
        optional = {
            "extraIdentity": self.extra_identity,
            "address": self.address,
            "digest": self.digest,
        }
        always = {"name": self.name, "version": self.version, "type": self.type}
        return always | {name: value for name, value in optional.items() if value}


def describe_resource(resource: dict[str, Any], origin: Origin | None) -> ResourceFacts:
    return ResourceFacts(
        resource["name"],
        resource["version"],
        resource.get("extraIdentity", {}),
        resource["type"],
        _address(resource["access"] or {}, origin),
        digest_of(resource),
        resource,
    )


def resources_of(graph: Graph, id: ComponentId) -> list[ResourceFacts]:
    node = graph.nodes[id]
    origin = Origin(node.repository, id.name)
    return [describe_resource(resource, origin) for resource in node.descriptor.resources]


def _address(access: dict[str, Any], origin: Origin | None) -> str:
    try:
        return address_of(access, origin)
    except AddressError:
        for fields in _LOCATIONS:
            if access.get(fields[0]):
                return " ".join(str(access[name]) for name in fields if access.get(name))
        # Older archives write a local blob's digest as its file name.
        return str(access.get("localReference") or "").replace("sha256.", "sha256:", 1)
