"""The one address from which an image can be pulled, however it is stored."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from discovery_controller.ocm.descriptor.access import (
    AddressError,
    NoAddressError,
    OciAddress,
    Origin,
    access_kind,
    address_of,
)
from discovery_controller.ocm.descriptor.model import digest_of
from discovery_controller.ocm.repository_spec import OciSpec

_IMAGE_TYPES = ("ociimage", "ociartifact")
_LOCAL = ("localblob", "localociblob")


def is_image(resource: Mapping[str, Any]) -> bool:
    access = resource.get("access") or {}
    is_chart = access_kind(access) == "helm" or "helm" in str(access.get("mediaType"))
    return access_kind(resource) in _IMAGE_TYPES and not is_chart


def is_stored_as_manifest(access: Mapping[str, Any]) -> bool:
    """The current OCM tools store a local artifact as it is. The first ones pack it into a tar."""
    media_type = str(access.get("mediaType"))
    return media_type.endswith("+json") and (".manifest." in media_type or ".index." in media_type)


def artifact_address(access: Mapping[str, Any], origin: Origin | None) -> str:
    """The address of a manifest, with the scheme if one is written. Raises AddressError."""
    kind = access_kind(access)
    if kind in ("ociblob", "ociimagelayer"):
        raise NoAddressError("it is stored as one layer, which cannot be pulled as an image")
    if kind not in _LOCAL:
        return address_of(access, origin)
    in_archive = origin is not None and not isinstance(origin.repository, OciSpec)
    if is_stored_as_manifest(access) and not in_archive:
        return address_of({**access, "globalAccess": None}, origin)
    if isinstance(elsewhere := access.get("globalAccess"), dict) and "imageReference" in elsewhere:
        return address_of(elsewhere, None)
    where = "in an archive" if in_archive else "packed into a tar"
    raise NoAddressError(f"it is a local blob {where}: transfer it to a registry as an artifact")


def pinned(address: str, resource: Mapping[str, Any]) -> OciAddress:
    """The address with the resource's digest, which is the one that a signature covers."""
    parsed = OciAddress.parse(address)
    if not parsed.repository:
        raise AddressError(f"{address!r} names no repository")
    signed = digest_of(resource).lower()
    access = resource.get("access") or {}
    if signed == access.get("localReference") and not is_stored_as_manifest(access):
        signed = ""  # It is the digest of the tar, not of the manifest in it.
    if signed and parsed.digest and signed != parsed.digest:
        raise AddressError(f"its address has the digest {parsed.digest}, but the resource {signed}")
    pinned = replace(parsed.qualified(), digest=signed or parsed.digest)
    return OciAddress.parse(str(pinned))  # The resource's digest is text that nobody has checked.


def image_of(resource: Mapping[str, Any], origin: Origin | None) -> OciAddress:
    """Raises NoAddressError if there is none, and AddressError if it is wrong."""
    if not is_image(resource):
        raise NoAddressError(f"a resource of type {str(resource.get('type'))[:100]!r} is no image")
    return pinned(artifact_address(resource.get("access") or {}, origin), resource)
