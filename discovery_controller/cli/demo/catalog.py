"""The sample catalog: expands catalog.yaml into full component descriptors."""

import hashlib
from collections import Counter
from importlib.resources import files

from discovery_controller.formats.json_types import Json
from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.ocm.descriptor.model import ComponentId, Descriptor
from discovery_controller.ocm.signing.digest import descriptor_digest

ROOT = "acme.org/shop"
_PROVIDER = "acme.org"
# A reserved name: the artifacts do not exist, and a Discovery never downloads one.
_ARTIFACTS = "registry.acme.example"


def sample_catalog() -> list[Descriptor]:
    """Returns every component version, children first. The result never varies."""
    built: dict[ComponentId, Descriptor] = {}
    outline = load_yaml((files(__package__) / "catalog.yaml").read_bytes())
    for path, component in outline.items():
        labels = [
            {"name": f"{_PROVIDER}/{name}", "value": value}
            for name, value in component["labels"].items()
        ]
        for version, content in component["versions"].items():
            document = {
                "name": f"{_PROVIDER}/{path}",
                "version": version,
                "provider": _PROVIDER,
                "labels": labels,
                "repositoryContexts": [],
                "sources": [_source(path, version)],
                "resources": _resources(content, version),
                "componentReferences": _references(content.get("uses", []), built),
            }
            descriptor = Descriptor.from_document(
                {"meta": {"schemaVersion": "v2"}, "component": document}
            )
            built[descriptor.id] = descriptor
    return list(built.values())


def _made_up_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()


def _source(path: str, version: str) -> Json:
    access = {
        "type": "gitHub",
        "repoUrl": f"git.acme.example/{path}",
        "ref": f"refs/tags/v{version}",
        "commit": _made_up_hash(f"{path}:{version}")[:40],
    }
    return {"name": "source", "version": version, "type": "git", "access": access}


def _resources(content: Json, component_version: str) -> list[Json]:
    resources = []
    for section, describe in (("charts", _chart), ("images", _image), ("wheels", _wheel)):
        for entry in content.get(section, []):
            name, _, own_version = entry.partition(":")
            version = own_version or component_version
            relation = "external" if own_version else "local"
            resources.append({"version": version, "relation": relation, **describe(name, version)})
    return resources


def _digest(address: str, normalisation: str) -> Json:
    value = _made_up_hash(address)
    return {"hashAlgorithm": "SHA-256", "normalisationAlgorithm": normalisation, "value": value}


def _oci_artifact(address: str) -> Json:
    return {
        "access": {"type": "ociArtifact", "imageReference": address},
        "digest": _digest(address, "ociArtifactDigest/v1"),
    }


def _chart(name: str, version: str) -> Json:
    address = f"{_ARTIFACTS}/charts/{name}:{version}"
    return {"name": "chart", "type": "helmChart", **_oci_artifact(address)}


def _image(name: str, version: str) -> Json:
    address = f"{_ARTIFACTS}/images/{name}:{version}"
    return {"name": name, "type": "ociImage", **_oci_artifact(address)}


def _wheel(name: str, version: str) -> Json:
    url = f"https://{_ARTIFACTS}/wheels/{name.replace('-', '_')}-{version}-py3-none-any.whl"
    return {
        "name": name,
        "type": "pythonWheel",
        "access": {"type": "wget", "url": url},
        "digest": _digest(url, "genericBlobDigest/v1"),
    }


def _references(uses: list[str], built: dict[ComponentId, Descriptor]) -> list[Json]:
    targets = [ComponentId(*f"{_PROVIDER}/{entry}".split(":")) for entry in uses]
    times_used = Counter(target.name for target in targets)
    references = []
    for target in targets:
        reference: Json = {
            "name": target.name.rpartition("/")[2],
            "componentName": target.name,
            "version": target.version,
            "digest": descriptor_digest(built[target]).to_json(),
        }
        if times_used[target.name] > 1:
            reference["extraIdentity"] = {"major": target.version.partition(".")[0]}
        references.append(reference)
    return references
