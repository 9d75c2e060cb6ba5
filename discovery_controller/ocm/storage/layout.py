"""How a component version is laid out as an OCI artifact: names, tags, manifests, layers."""

import hashlib
import re
from dataclasses import dataclass
from typing import Any

import orjson

from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.storage.store import ReadError

MAX_MANIFEST_BYTES = 4 * MIB

NAME_PREFIX = "component-descriptors/"
DESCRIPTOR_MEMBER = "component-descriptor.yaml"
VERSION_ANNOTATION = "software.ocm.componentversion"
ARTIFACT_ANNOTATION = "software.ocm.artifact"

IMAGE_MANIFEST = "application/vnd.oci.image.manifest.v1+json"
IMAGE_INDEX = "application/vnd.oci.image.index.v1+json"
DOCKER_MANIFEST = "application/vnd.docker.distribution.manifest.v2+json"
DOCKER_INDEX = "application/vnd.docker.distribution.manifest.list.v2+json"
MANIFEST_TYPES = (IMAGE_MANIFEST, IMAGE_INDEX, DOCKER_MANIFEST, DOCKER_INDEX)
OCM_CONFIG = "application/vnd.ocm.software.component.config.v1+json"
CNUDIE_CONFIG = "application/vnd.gardener.cloud.cnudie.component.config.v1+json"
OCM_DESCRIPTOR = "application/vnd.ocm.software.component-descriptor.v2"
CNUDIE_DESCRIPTOR = "application/vnd.gardener.cloud.cnudie.component-descriptor.v2"
CONFIG_TYPES = frozenset(
    {
        OCM_CONFIG,
        CNUDIE_CONFIG,
        "application/vnd.oci.gardener.cloud.cnudie.component-descriptor-metadata.config.v2+json",
    }
)
DESCRIPTOR_TYPES = frozenset(
    {
        *(
            family + encoding
            for family in (OCM_DESCRIPTOR, CNUDIE_DESCRIPTOR)
            for encoding in ("+json", "+yaml", "+yaml+tar")
        ),
        "application/vnd.oci.gardener.cloud.cnudie.component-descriptor.config.v2+yaml+tar",
    }
)

_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha512:[0-9a-f]{128}")
_MEDIA_TYPE = re.compile(r"(?:application|text)/[a-z0-9.+-]{1,120}")


def tag_of(version: str) -> str:
    return version.replace("+", ".build-")


def versions_of(tag: str) -> list[str]:
    """The versions that may be stored under a tag, the likeliest first."""
    head, marker, build = tag.rpartition(".build-")
    return [f"{head}+{build}", tag] if marker else [tag]


def digest_of(data: bytes, algorithm: str = "sha256") -> str:
    return f"{algorithm}:{hashlib.new(algorithm, data).hexdigest()}"


def is_digest(text: object) -> bool:
    return isinstance(text, str) and _DIGEST.fullmatch(text) is not None


def has_digest(data: bytes, digest: str) -> bool:
    return digest_of(data, digest.partition(":")[0]) == digest


@dataclass(frozen=True, slots=True)
class Pointer:
    """What OCI calls a descriptor. Its digest is well-formed, so it may enter a path."""

    media_type: str
    digest: str
    size: int
    is_local_blob: bool = False

    @property
    def is_manifest(self) -> bool:
        return self.media_type in (IMAGE_MANIFEST, IMAGE_INDEX)

    def check(self, data: bytes, what: str) -> None:
        if len(data) != self.size:
            raise ReadError(
                f"{what} {self.digest} has {len(data):,} bytes instead of {self.size:,}: "
                "it was truncated or edited"
            )
        if not has_digest(data, self.digest):
            raise ReadError(f"{what} does not match its digest {self.digest}: it was edited")


class ForeignArtifactError(ReadError):
    """A well-formed artifact that is no component version."""


@dataclass(frozen=True, slots=True)
class OciManifest:
    """An image manifest, or an index (which has `manifests` and neither config nor layers)."""

    config: Pointer | None
    layers: tuple[Pointer, ...]
    manifests: tuple[Pointer, ...]
    annotation: str | None
    """`name:version`, if the writer recorded it."""

    def only_descriptor_layer(self) -> Pointer | None:
        """The descriptor, if it can be told without reading the config blob."""
        layers = [
            layer
            for layer in self.layers
            if layer.media_type in DESCRIPTOR_TYPES and not layer.is_local_blob
        ]
        return layers[0] if len(layers) == 1 else None


def parse_manifest(data: bytes) -> OciManifest:
    document = json_object(data, "the manifest")
    # The field is optional, and early writers left it out.
    media_type = document.get("mediaType") or (
        IMAGE_INDEX if "manifests" in document else IMAGE_MANIFEST
    )
    annotation = _annotations(document).get(VERSION_ANNOTATION)
    annotation = annotation.removeprefix(NAME_PREFIX) if isinstance(annotation, str) else None
    if media_type == IMAGE_INDEX:
        return OciManifest(None, (), _pointers(document, "manifests"), annotation)
    if media_type == IMAGE_MANIFEST and "config" in document:
        config = _pointer(document["config"], "the manifest's config")
        return OciManifest(config, _pointers(document, "layers"), (), annotation)
    raise ForeignArtifactError(
        f"the manifest ({shown_media_type(document.get('mediaType'))}) is neither an OCI image "
        "manifest nor an OCI index, so it is no component version"
    )


def layers_of(manifest: bytes) -> tuple[Pointer, ...]:
    """The layers of any artifact, in OCI's format or Docker's."""
    return _pointers(json_object(manifest, "the manifest"), "layers")


def descriptor_pointer(config: bytes) -> Pointer:
    document = json_object(config, "the config blob")
    return _pointer(
        document.get("componentDescriptorLayer"), "the config blob's componentDescriptorLayer"
    )


def json_object(data: bytes, what: str) -> dict[str, Any]:
    try:
        document = orjson.loads(data)
    except orjson.JSONDecodeError:
        document = None
    if not isinstance(document, dict):
        raise ReadError(f"{what} is not a JSON object")
    return document


def shown_media_type(value: object) -> str:
    """Return text from a registry for use in a message, only if it is a plain media type."""
    if isinstance(value, str) and _MEDIA_TYPE.fullmatch(value):
        return value
    return "of unknown media type"


def _annotations(document: dict[str, Any]) -> dict[str, Any]:
    annotations = document.get("annotations")
    return annotations if isinstance(annotations, dict) else {}


def _pointers(document: dict[str, Any], key: str) -> tuple[Pointer, ...]:
    entries = document.get(key) or []
    if not isinstance(entries, list):
        raise ReadError(f"the manifest's {key} are not a list")
    what = f"one of the manifest's {key}"
    return tuple(_pointer(entry, what) for entry in entries)


def _pointer(entry: object, what: str) -> Pointer:
    if not isinstance(entry, dict):
        raise ReadError(f"{what} is missing or not an object")
    media_type, digest, size = entry.get("mediaType"), entry.get("digest"), entry.get("size")
    if not is_digest(digest):
        raise ReadError(f"{what} has no valid sha256 or sha512 digest")
    if type(size) is not int or size < 0:
        raise ReadError(f"{what} has no valid size")
    return Pointer(
        media_type if isinstance(media_type, str) else "",
        str(digest),
        size,
        ARTIFACT_ANNOTATION in _annotations(entry),
    )
