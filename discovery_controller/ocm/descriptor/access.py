"""The OCI address of a resource, whichever way its access describes it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

from discovery_controller.ocm.repository_spec import OciSpec, RepositorySpec

_MAX_LENGTH = 4096
_DIGEST = re.compile(r"sha256:[0-9a-f]{64}|sha384:[0-9a-f]{96}|sha512:[0-9a-f]{128}")
_HOST = re.compile(r"(?:\[[0-9A-Fa-f:.]+\]|[\w.-]+)(?::[0-9]+)?", re.ASCII)
_REPOSITORY = re.compile(r"[a-z0-9][a-z0-9._/-]*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)
_SCHEME = re.compile(r"(?:oci|https?)://")


class AddressError(ValueError):
    """The text is no OCI address, or the access has none."""


class NoAddressError(AddressError):
    """The access is sound, but what it points to is not in a registry."""


@dataclass(frozen=True, slots=True)
class Origin:
    """Where a descriptor was read, which is what relative accesses are relative to."""

    repository: RepositorySpec
    component: str


@dataclass(frozen=True, slots=True)
class OciAddress:
    host: str
    repository: str
    tag: str
    digest: str

    @classmethod
    def parse(cls, text: str) -> Self:
        """As in OCM, and unlike in Docker, whatever precedes the first slash is the host."""
        if len(text) > _MAX_LENGTH:
            raise AddressError(f"an OCI address has at most {_MAX_LENGTH} characters")
        if _DIGEST.fullmatch(text):
            return cls("", "", "", text)
        scheme = _SCHEME.match(text)
        name, at, digest = text[scheme.end() if scheme else 0 :].partition("@")
        host, slash, path = name.partition("/") if "/" in name else ("", "", name)
        repository, colon, tag = path.lstrip("/").partition(":")
        for part, present, value, pattern in (
            ("host", slash, host, _HOST),
            ("repository", True, repository, _REPOSITORY),
            ("tag", colon, tag, _TAG),
            ("digest", at, digest, _DIGEST),
        ):
            if present and not pattern.fullmatch(value):
                raise AddressError(f"{text!r} is not an OCI address: its {part} is not valid")
        return cls(host, repository, tag, digest)

    def qualified(self) -> Self:
        """With the host that Docker assumes for a name such as `alpine` or `bitnami/redis`."""
        host, repository = self.host, self.repository
        if host != "localhost" and "." not in host and ":" not in host:
            host, repository = "docker.io", f"{host}/{repository}".lstrip("/")
        if host == "docker.io" and "/" not in repository:
            repository = f"library/{repository}"
        return replace(self, host=host, repository=repository)

    def __str__(self) -> str:
        tag, digest = self.tag and f":{self.tag}", self.digest and f"@{self.digest}"
        return f"{self.host}/{self.repository}{tag}{digest}"

    @property
    def api_host(self) -> str:
        """The host to contact, which for Docker Hub is not the one that addresses name."""
        return f"registry-1.{self.host}" if self.host == "docker.io" else self.host

    @property
    def reference(self) -> str:
        return "@".join(filter(None, (self.tag, self.digest)))


def access_kind(access: Mapping[str, Any] | None) -> str:
    """The type without its version, in lower case, as tools spell one type in several ways."""
    return _text(access or {}, "type").partition("/")[0].lower()


def scheme_of(address: str) -> str:
    """Such as `http://`, or empty."""
    found = _SCHEME.match(address)
    return found[0] if found else ""


def address_of(access: Mapping[str, Any], origin: Origin | None) -> str:
    """The address as text, which `OciAddress.parse` takes apart."""
    kind = access_kind(access)
    if image := _text(access, "imageReference"):
        return image
    if kind in ("localblob", "localociblob"):
        return _local_blob(access, origin)
    if kind == "relativeocireference":
        registry = _registry(origin, "relative reference")
        return f"{registry.authority}/{_text(access, 'reference').lstrip('/')}"
    if kind in ("ociblob", "ociimagelayer"):
        return f"{_text(access, 'ref')}@{_text(access, 'digest')}"
    if kind == "helm" and _text(access, "helmRepository").startswith("oci://"):
        return _helm_chart(access)
    what = f"an access of type {_text(access, 'type')!r}"
    if kind == "helm":
        what = "a chart outside an oci:// repository"
    raise NoAddressError(f"{what} has no OCI address")


def _local_blob(access: Mapping[str, Any], origin: Origin | None) -> str:
    elsewhere = access.get("globalAccess")
    in_registry = origin is not None and isinstance(origin.repository, OciSpec)
    if not in_registry and isinstance(elsewhere, dict):
        return address_of({**elsewhere, "globalAccess": None}, None)
    registry = _registry(origin, "local blob")
    assert origin is not None
    parts = (registry.authority, registry.prefix, "component-descriptors", origin.component)
    digest = _text(access, "localReference") or _text(access, "digest")
    return f"{'/'.join(filter(None, parts))}@{digest.replace('.', ':', 1)}"


def _helm_chart(access: Mapping[str, Any]) -> str:
    chart, version = _text(access, "helmChart"), _text(access, "version")
    if version and ":" not in chart:
        chart = f"{chart}:{version}"
    repository = _text(access, "helmRepository").removeprefix("oci://").rstrip("/")
    # Helm stores the + of a version as _, since a tag cannot hold it.
    return f"{repository}/{chart.replace('+', '_')}"


def _registry(origin: Origin | None, kind: str) -> OciSpec:
    if origin is None:
        raise AddressError(
            "this access is relative to its descriptor's repository, so it must be taken from "
            "a descriptor as it is, not built in the expression"
        )
    if not isinstance(origin.repository, OciSpec):
        raise NoAddressError(f"a {kind} has an OCI address only in a registry, not in an archive")
    return origin.repository


def _text(access: Mapping[str, Any], name: str) -> str:
    value = access.get(name)
    return value if isinstance(value, str) else ""
