"""A graph as a CycloneDX document. The same graph always gives the same bytes."""

import hashlib
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress

import orjson
from cyclonedx.model import HashAlgorithm, HashType, Property
from cyclonedx.model.bom import Bom
from cyclonedx.model.bom_ref import BomRef
from cyclonedx.model.component import Component, ComponentType
from cyclonedx.model.contact import OrganizationalEntity
from cyclonedx.model.dependency import Dependency
from cyclonedx.schema.schema import SchemaVersion1Dot6
from packageurl import PackageURL

from discovery_controller.formats.json_types import Json
from discovery_controller.ocm.descriptor.access import AddressError, OciAddress, Origin
from discovery_controller.ocm.descriptor.image import image_of, is_image
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.descriptor.v2 import decode_provider
from discovery_controller.ocm.graph.attached import AttachedSbom, Package
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of
from discovery_controller.ocm.storage.layout import is_digest

_HASHES = {"sha256": HashAlgorithm.SHA_256, "sha512": HashAlgorithm.SHA_512}
_PACKAGE_TYPES = {"npmPackage": "npm", "pythonWheel": "pypi"}


def sbom_of(graph: Graph, attached: Sequence[AttachedSbom] = ()) -> Json:
    packages = {(each.component, each.index): each.packages for each in attached}
    components: list[Component] = []
    dependencies = []
    for id in (graph.root, *(each for each in graph.ids if each != graph.root)):
        origin = Origin(graph.nodes[id].repository, id.name)
        own = _component(graph, id)
        parts = [
            _resource(resource, origin, f"{id}#{index}", packages.get((id, index), ()))
            for index, resource in enumerate(resources_of(graph, id))
        ]
        components += (own, *parts)
        needed = [*map(str, graph.children(id)), *(str(part.bom_ref) for part in parts)]
        dependencies.append(Dependency(own.bom_ref, [Dependency(BomRef(ref)) for ref in needed]))
        dependencies += (Dependency(part.bom_ref) for part in parts)
    bom = Bom(components=components[1:], dependencies=dependencies)
    bom.metadata.component = components[0]
    # The library's own output first checks each component against every dependency.
    document: Json = orjson.loads(bom.as_json(view_=SchemaVersion1Dot6))  # type: ignore[attr-defined]
    del document["serialNumber"], document["metadata"]["timestamp"]
    serial = uuid.UUID(bytes=hashlib.sha256(orjson.dumps(document)).digest()[:16], version=5)
    return {"bomFormat": "CycloneDX", "specVersion": "1.6", "serialNumber": serial.urn, **document}


def _component(graph: Graph, id: ComponentId) -> Component:
    provider = decode_provider(graph.nodes[id].descriptor.component["provider"])["name"]
    namespace, _, name = id.name.rpartition("/")
    return Component(
        bom_ref=str(id),
        type=ComponentType.APPLICATION,
        name=id.name,
        version=id.version,
        supplier=OrganizationalEntity(name=provider),
        purl=_purl("generic", namespace, name, id.version),
    )


def _resource(
    resource: ResourceFacts, origin: Origin, ref: str, packages: Sequence[Package]
) -> Component:
    facts = {"type": resource.type, "extraIdentity": resource.extra, "address": resource.address}
    kind = _PACKAGE_TYPES.get(resource.type, "generic")
    purl = _purl(kind, "", resource.name, resource.version)
    digest = resource.digest.lower()
    if image := is_image(resource.document):
        address = _image_address(resource, origin)
        digest = digest or address.digest
        qualifiers = {"tag": address.tag}
        if address.host:
            qualifiers["repository_url"] = f"{address.host}/{address.repository}"
        purl = _purl("oci", "", address.repository.rpartition("/")[2], digest, qualifiers)
    algorithm, _, value = digest.partition(":")
    return Component(
        bom_ref=ref,
        type=ComponentType.CONTAINER if image else ComponentType.FILE,
        name=resource.name,
        version=resource.version or None,
        purl=purl,
        hashes=[HashType(alg=_HASHES[algorithm], content=value)] if is_digest(digest) else None,
        properties=[Property(name=f"ocm:{k}", value=v) for k, v in facts.items() if v],
        components=_packages(ref, packages),
    )


def _image_address(resource: ResourceFacts, origin: Origin) -> OciAddress:
    """An image that cannot be pulled still has a name and a digest to be known by."""
    with suppress(AddressError):
        return image_of(resource.document, origin)
    name = str((resource.document["access"] or {}).get("referenceName") or resource.name)
    repository, _, tag = name.partition("@")[0].rpartition("/")[2].partition(":")
    return OciAddress("", repository, tag, "")


def _packages(parent: str, packages: Sequence[Package]) -> Iterator[Component]:
    for number, package in enumerate(packages):
        purl = None
        with suppress(ValueError):
            purl = PackageURL.from_string(package.purl)
        yield Component(
            bom_ref=f"{parent}/{number}",
            name=package.name,
            version=package.version[:1024] or None,
            group=package.group or None,
            purl=purl,
        )


def _purl(
    kind: str, namespace: str, name: str, version: str, qualifiers: dict[str, str] | None = None
) -> PackageURL | None:
    try:
        return PackageURL(kind, namespace or None, name, version or None, qualifiers)
    except ValueError:
        return None
