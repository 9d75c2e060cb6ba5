"""One object as its author wrote it, checked as far as that is possible without a cluster."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from typing import Any

import orjson

from discovery_controller.api.installation import DefinedType
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.text import shown
from discovery_controller.lifecycle.errors import ManifestError
from discovery_controller.lifecycle.identity import API_SERVICE, CONTAINERS, CRD, SECRET
from discovery_controller.lifecycle.manifests.annotations import PREFIX, Directives, read_directives
from discovery_controller.lifecycle.ownership import ADOPTED_KEYS, DIGEST, OWNER, UPSTREAM_OWNER
from discovery_controller.runtime import Json
from discovery_controller.runtime.objects.labels import DNS_LABEL

NO_HELM = "a Helm chart must be rendered: give the whole chart, and its folder as spec.path"
NO_KUSTOMIZE = "a kustomization must be built: give all its files, and its folder as spec.path"

_API_VERSION = re.compile(r"(?:([a-z0-9][-a-z0-9.]{0,252})/)?([a-z0-9][-a-z0-9]{0,62})")
_KIND = re.compile(r"[A-Za-z][-A-Za-z0-9]{0,62}")
_NAMESPACE = re.compile(DNS_LABEL)
_NAME = re.compile(r"(?!\.\.?$)[^/%\x00-\x1f]{1,512}")
MARKS = (OWNER, DIGEST, ADOPTED_KEYS, UPSTREAM_OWNER)
# What `kubectl get -o yaml` leaves in a file.
SET_BY_THE_SERVER = (
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "managedFields",
    "selfLink",
)


@dataclass(frozen=True, slots=True)
class Definition:
    """What a CRD or an APIService adds. Only a CRD tells the scope."""

    type: DefinedType
    versions: tuple[str, ...]
    namespaced: bool | None


@dataclass(frozen=True, slots=True)
class Manifest:
    """Made by `read_manifests`, or by `Manifest.of` for an object that code has built."""

    origin: str
    group: str
    version: str
    kind: str
    namespace: str
    name: str
    digest: str
    directives: Directives
    definition: Definition | None
    encoded: bytes = field(repr=False)

    @classmethod
    def of(cls, document: Json, origin: str = "the manifest") -> "Manifest":
        """Raises ManifestError, whose message begins with `origin`. The document is copied."""
        try:
            return _checked(orjson.loads(orjson.dumps(document)), origin)
        except (FormatError, orjson.JSONEncodeError) as error:
            raise ManifestError(f"{origin}: {error}") from None

    def document(self) -> Json:
        """A copy to change freely."""
        document: Json = orjson.loads(self.encoded)
        return document


def _checked(document: Any, origin: str) -> Manifest:
    if not isinstance(document, dict):
        raise FormatError("it is not an object with apiVersion, kind and metadata")
    _refuse_other_tools(document)
    api_version = _text(document, "apiVersion", _API_VERSION, "such as v1 or apps/v1")
    group, _, version = api_version.rpartition("/")
    kind = _text(document, "kind", _KIND, "such as ConfigMap")
    metadata = _mapping(document, "metadata")
    if metadata.get("generateName"):
        raise FormatError("metadata.generateName is not supported: give the object a fixed name")
    name = _text(metadata, "metadata.name", _NAME, "without / or %")
    namespace = ""
    if metadata.get("namespace") not in (None, ""):
        namespace = _text(metadata, "metadata.namespace", _NAMESPACE, "that is a DNS label")
    for server_field in SET_BY_THE_SERVER:
        metadata.pop(server_field, None)
    for section in ("labels", "annotations"):
        values = _strings(metadata, f"metadata.{section}")
        metadata.pop(section, None)
        if kept := {k: v for k, v in values.items() if k not in MARKS}:
            metadata[section] = kept
    directives = read_directives(metadata.get("annotations", {}), metadata.get("labels", {}))
    if directives.purge_order is not None and (group, kind) in CONTAINERS:
        raise FormatError(f"a {kind} may not have {PREFIX}purge-order")
    if (group, kind) == SECRET:
        _fold_string_data(document)
    definition = _definition(document, group, kind)
    encoded = bytes(memoryview(orjson.dumps(document, option=orjson.OPT_SORT_KEYS)))
    digest = hashlib.sha256(encoded).hexdigest()
    return Manifest(
        origin, group, version, kind, namespace, name, digest, directives, definition, encoded
    )


def _refuse_other_tools(document: Json) -> None:
    api_version = document.get("apiVersion")
    if isinstance(api_version, str) and api_version.startswith("kustomize.config.k8s.io/"):
        raise FormatError(NO_KUSTOMIZE)
    if "kind" not in document and "metadata" not in document:
        if api_version in ("v1", "v2") and {"name", "version"} <= document.keys():
            raise FormatError(NO_HELM)
        if api_version is None and isinstance(document.get("resources"), list):
            raise FormatError(NO_KUSTOMIZE)


def _text(parent: Json, path: str, form: re.Pattern[str], example: str) -> str:
    value = parent.get(path.rpartition(".")[2])
    if value in (None, ""):
        raise FormatError(f"{path} is missing")
    if not isinstance(value, str) or not form.fullmatch(value):
        raise FormatError(f"{path} must be a string {example}")
    return value


def _mapping(parent: Json, path: str) -> Json:
    value = parent.get(path.rpartition(".")[2])
    if value is not None and not isinstance(value, dict):
        raise FormatError(f"{path} must be a mapping")
    return value or {}


def _strings(parent: Json, path: str) -> dict[str, str]:
    values = _mapping(parent, path)
    for key, value in values.items():
        if value is not None and not isinstance(value, str):
            raise FormatError(f"{path}[{shown(key)!r}] must be a string: put the value in quotes")
    return {key: value or "" for key, value in values.items()}


def _fold_string_data(secret: Json) -> None:
    """Server-side apply cannot track `stringData`, so a key dropped from it would stay."""
    data = _strings(secret, "data")
    for key, value in data.items():
        try:
            base64.b64decode(value.replace("\n", "").replace("\r", ""), validate=True)
        except ValueError:
            problem = f"data[{shown(key)!r}] is not base64: encode it, or use stringData"
            raise FormatError(problem) from None
    for key, value in _strings(secret, "stringData").items():
        data[key] = base64.b64encode(value.encode()).decode()
    secret.pop("stringData", None)
    if data:
        secret["data"] = data


def _definition(document: Json, group: str, kind: str) -> Definition | None:
    if (group, kind) not in (CRD, API_SERVICE):
        return None
    spec = _mapping(document, "spec")
    defined_group = _text(spec, "spec.group", _NAME, "such as example.org")
    if (group, kind) == API_SERVICE:
        version = _text(spec, "spec.version", _NAME, "such as v1")
        return Definition(DefinedType(group=defined_group, version=version), (version,), None)
    defined_kind = _text(_mapping(spec, "spec.names"), "spec.names.kind", _KIND, "such as Widget")
    versions = spec.get("versions")
    if not isinstance(versions, list) or not all(isinstance(each, dict) for each in versions):
        raise FormatError("spec.versions must be a list of versions")
    served = tuple(str(each.get("name")) for each in versions if each.get("served"))
    defined = DefinedType(group=defined_group, kind=defined_kind)
    return Definition(defined, served, spec.get("scope") != "Cluster")
