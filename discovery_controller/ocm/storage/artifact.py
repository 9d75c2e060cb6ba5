"""Builds the OCI artifact of a component version, as the OCM tools lay it out."""

import io
import json
import tarfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import orjson

from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor, parse_descriptor
from discovery_controller.ocm.storage import layout

Layer = Literal["json", "yaml", "yaml+tar", "cnudie"]
"""`json` is what the Go library writes, `yaml+tar` the older OCM CLI, `cnudie` Gardener's tools."""

Publishable = Descriptor | dict[str, Any] | bytes
"""Bytes are stored as they are; a dict keeps its schema and unknown fields."""


@dataclass(frozen=True, slots=True)
class Artifact:
    descriptor: Descriptor
    manifest: bytes
    blobs: dict[str, bytes]
    """By digest: the config, the descriptor and the local blobs."""

    @property
    def id(self) -> ComponentId:
        return self.descriptor.id

    @property
    def tag(self) -> str:
        return layout.tag_of(self.id.version)


def build_artifacts(
    descriptors: Iterable[Publishable], *, blobs: Iterable[bytes] = (), layer: Layer = "json"
) -> Iterator[Artifact]:
    """Each of `blobs` joins the versions whose `localReference` names its SHA-256 digest."""
    by_digest = {layout.digest_of(blob): blob for blob in blobs}
    for each in descriptors:
        if isinstance(each, bytes):
            descriptor, text = parse_descriptor(each), each
        else:
            descriptor = each if isinstance(each, Descriptor) else Descriptor.from_document(each)
            document = each.document if isinstance(each, Descriptor) else each
            text = orjson.dumps(document) if layer == "json" else dump_yaml(document).encode()
        yield _build(descriptor, text, by_digest, layer)


def _build(
    descriptor: Descriptor, text: bytes, local_blobs: Mapping[str, bytes], layer: Layer
) -> Artifact:
    stored: dict[str, bytes] = {}

    def store(media_type: str, data: bytes) -> dict[str, Any]:
        digest = layout.digest_of(data)
        stored[digest] = data
        return {"mediaType": media_type, "digest": digest, "size": len(data)}

    if layer == "cnudie":
        config_type, layer_type = layout.CNUDIE_CONFIG, f"{layout.CNUDIE_DESCRIPTOR}+yaml+tar"
    else:
        config_type, layer_type = layout.OCM_CONFIG, f"{layout.OCM_DESCRIPTOR}+{layer}"
    if layer_type.endswith("+tar"):
        text = pack_tar({layout.DESCRIPTOR_MEMBER: text})
    layers = [store(layer_type, text)]
    config = store(config_type, orjson.dumps({"componentDescriptorLayer": layers[0]}))

    for kind in ("resource", "source"):
        for element in descriptor.component[f"{kind}s"] or ():
            access = element["access"] or {}
            for digest in str(access.get("localReference")).split(","):
                if digest in local_blobs:
                    media_type = access.get("mediaType") or "application/octet-stream"
                    identity = {**element.get("extraIdentity", {}), "name": element["name"]}
                    owner = json.dumps([{"kind": kind, "identity": identity}])
                    entry = store(media_type, local_blobs[digest])
                    layers.append({**entry, "annotations": {layout.ARTIFACT_ANNOTATION: owner}})

    manifest = {
        "schemaVersion": 2,
        "mediaType": layout.IMAGE_MANIFEST,
        "config": config,
        "layers": layers,
    }
    if layer != "cnudie":
        manifest["annotations"] = {layout.VERSION_ANNOTATION: str(descriptor.id)}
    return Artifact(descriptor, orjson.dumps(manifest), stored)


def pack_tar(files: Mapping[str, bytes]) -> bytes:
    """The same files always give the same bytes, and so the same digest."""
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()
