"""Reads the packages out of the CycloneDX and SPDX documents that components carry."""

import asyncio
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple
from xml.etree.ElementTree import ParseError

import orjson
from defusedxml import ElementTree

from discovery_controller.concurrency.tasks import map_concurrently
from discovery_controller.formats.archive import gunzip, is_gzip
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.text import decode_text
from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.ocm.descriptor.model import ComponentId
from discovery_controller.ocm.errors import OcmError
from discovery_controller.ocm.graph.content import Content
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts, resources_of
from discovery_controller.ocm.repository import OcmCatalog

MAX_SBOM_BYTES = 64 * MIB

_DOWNLOADS = 4
_SBOM = re.compile("sbom|cyclonedx|spdx", re.IGNORECASE)
_TAG = re.compile(r"^(PackageName|PackageVersion|ExternalRef): *(.*)$", re.MULTILINE)


class Package(NamedTuple):
    name: str
    version: str
    group: str = ""
    purl: str = ""

    def __str__(self) -> str:
        return ":".join(filter(None, (self.group, self.name, self.version)))


@dataclass(frozen=True, slots=True)
class AttachedSbom:
    component: ComponentId
    index: int
    """Its place among the component's resources."""
    resource: ResourceFacts
    packages: list[Package]
    problem: str = ""
    """Why it could not be read, if it could not."""


async def read_attached(catalog: OcmCatalog, graph: Graph) -> list[AttachedSbom]:
    async def read(found: tuple[ComponentId, int, ResourceFacts]) -> AttachedSbom:
        id, _, resource = found
        content = Content(catalog, graph.nodes[id], resource.document, asyncio.to_thread)
        try:
            return AttachedSbom(*found, packages_in(await content.read(limit=MAX_SBOM_BYTES)))
        except (OcmError, FormatError) as error:
            return AttachedSbom(*found, [], str(error))

    attached = [
        (id, index, each)
        for id in graph.ids
        for index, each in enumerate(resources_of(graph, id))
        if _SBOM.search(f"{each.type} {(each.document['access'] or {}).get('mediaType')}")
    ]
    return await map_concurrently(read, attached, limit=_DOWNLOADS)


def packages_in(data: bytes) -> list[Package]:
    """Raises FormatError. It reads CycloneDX as JSON or XML, and SPDX as JSON, YAML or tags."""
    text = decode_text(gunzip(data, limit=MAX_SBOM_BYTES) if is_gzip(data) else data).lstrip()
    try:
        if text.startswith("<"):
            found = _in_xml(text)
        elif re.search(r"^SPDXVersion:", text, re.MULTILINE):
            found = _in_tags(text)
        else:
            found = _in_document(orjson.loads(text) if text.startswith("{") else load_yaml(text))
        return sorted({Package(*map(_text_of, each)) for each in found})
    except FormatError:
        raise
    except orjson.JSONDecodeError as error:
        raise FormatError(f"invalid JSON: {error.msg}", error.lineno) from None
    except ParseError as error:
        raise FormatError("the XML is malformed", error.position[0]) from None
    except (LookupError, TypeError, AttributeError, ValueError):
        raise FormatError(
            "it is neither CycloneDX in JSON or XML, nor SPDX 2 in JSON, YAML or tag-value"
        ) from None


def _text_of(value: object) -> str:
    # As a number, 2.10 has become 2.1, and a search for the version would find nothing.
    if isinstance(value, float):
        raise FormatError(f"a version like {value} is written as a number: put it in quotes")
    return str(value or "")


def _in_document(document: Any) -> Iterator[tuple[Any, ...]]:
    document = document.get("predicate", document)  # An in-toto statement wraps it.
    if "spdxVersion" in document:
        for package in document.get("packages") or ():
            references = package.get("externalRefs") or ()
            purls = (r["referenceLocator"] for r in references if r["referenceType"] == "purl")
            yield package["name"], package.get("versionInfo"), "", next(purls, "")
        return
    if document["bomFormat"] != "CycloneDX":
        raise ValueError
    waiting = [
        *(document.get("components") or ()),
        (document.get("metadata") or {}).get("component"),
    ]
    while waiting:
        if (each := waiting.pop()) is not None:
            waiting += each.get("components") or ()
            yield each["name"], each.get("version"), each.get("group"), each.get("purl")


def _in_xml(text: str) -> Iterator[tuple[Any, ...]]:
    root = ElementTree.fromstring(text)
    if "cyclonedx.org" not in root.tag:
        raise ValueError
    for each in root.iterfind(".//{*}component"):
        yield tuple(each.findtext(f"{{*}}{name}") for name in Package._fields)


def _in_tags(text: str) -> Iterator[tuple[Any, ...]]:
    packages: list[dict[str, str]] = []
    for tag, value in _TAG.findall(text):
        if tag == "PackageName":
            packages.append({})
        if packages and (tag != "ExternalRef" or " purl " in value):
            packages[-1][tag] = value.strip()
    for each in packages:
        purl = each.get("ExternalRef", "").rpartition(" ")[2]
        yield each["PackageName"], each.get("PackageVersion"), "", purl
