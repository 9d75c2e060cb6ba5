"""Where component versions are stored: an OCI registry or a transport archive (CTF)."""

import ipaddress
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from discovery_controller.ocm.errors import RepositorySpecError

OCI_TYPES = ("OCIRepository", "OCIRegistry", "ociRegistry", "OCI", "oci")
CTF_TYPES = ("CommonTransportFormat", "CTF", "ctf")
DEFAULT_PORTS = {"http": 80, "https": 443}

_AUTHORITY = re.compile(
    r"(?:\[([0-9a-f:.]+)\]|([a-z0-9_-]+(?:\.[a-z0-9_-]+)*\.?))(?::([0-9]{1,5}))?"
)
_PATH_SEGMENT = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_ACCESS_MODES = frozenset(("readonly", "readwrite", "create", "0", "1", "2"))
_MAX_ADDRESS_LENGTH = 1024


@dataclass(frozen=True, slots=True)
class OciSpec:
    """A registry and a name prefix in it. Every field is safe to put into a URL and a message."""

    host: str
    """In lower case, and without brackets if it is an IPv6 address."""
    port: int | None = None
    scheme: str = ""
    """`http`, `https`, or empty if none was written, which also means HTTPS."""
    path: str = ""
    sub_path: str = ""

    @property
    def authority(self) -> str:
        """`host[:port]`, as it stands in an image reference."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port is None else f"{host}:{self.port}"

    @property
    def origin(self) -> str:
        """The `scheme://host[:port]` to contact. Docker Hub's API is not at its short name."""
        authority = "registry-1.docker.io" if self.authority == "docker.io" else self.authority
        return f"{self.scheme or 'https'}://{authority}"

    @property
    def prefix(self) -> str:
        """What precedes `component-descriptors/` in repository names; may be empty."""
        return "/".join(part for part in (self.path, self.sub_path) if part)

    @property
    def base_url(self) -> str:
        scheme = f"{self.scheme}://" if self.scheme else ""
        return f"{scheme}{self.authority}/{self.path}".removesuffix("/")

    def to_json(self) -> dict[str, Any]:
        spec = {"type": "OCIRepository/v1", "baseUrl": self.base_url}
        return {**spec, "subPath": self.sub_path} if self.sub_path else spec

    def __str__(self) -> str:
        return f"{self.base_url}/{self.sub_path}".removesuffix("/")


@dataclass(frozen=True, slots=True)
class CtfSpec:
    """A transport archive: a directory, a tar or a gzipped tar. It is only ever read."""

    file_path: str

    def to_json(self) -> dict[str, Any]:
        return {"type": "CommonTransportFormat/v1", "filePath": self.file_path}

    def __str__(self) -> str:
        return self.file_path


RepositorySpec = OciSpec | CtfSpec


def parse_repository_spec(spec: Any) -> RepositorySpec:
    """Read a `repositorySpec`, ignoring unknown fields, or raise `RepositorySpecError`.

    Messages never repeat a value: the spec may come from a Secret, or hold a password by mistake.
    """
    if not isinstance(spec, Mapping):
        raise RepositorySpecError("the repository spec must be a mapping with a type")
    fields = {str(key).lower(): value for key, value in spec.items()}
    kind = _text(fields, "type").removesuffix("/v1")
    if kind in OCI_TYPES:
        if _text(fields, "componentNameMapping") not in ("", "urlPath"):
            raise RepositorySpecError(
                "componentNameMapping is supported only as urlPath, not as sha256-digest: "
                "transfer the components to a repository without that mapping"
            )
        return parse_oci_spec(_text(fields, "baseUrl"), _text(fields, "subPath"))
    if kind in CTF_TYPES:
        mode = fields.get("accessmode")
        if mode and not set(str(mode).lower().replace(" ", "").split("|")) <= _ACCESS_MODES:
            raise RepositorySpecError("accessMode must be readonly, readwrite or create")
        return parse_ctf_spec(_text(fields, "filePath"))
    raise RepositorySpecError(
        f"the repository type is {'unknown' if kind else 'missing'}: "
        "use OCIRegistry or CommonTransportFormat (type names are case-sensitive)"
    )


def parse_ctf_spec(file_path: str) -> CtfSpec:
    if not file_path:
        raise RepositorySpecError("filePath is missing")
    if "\0" in file_path:
        raise RepositorySpecError("filePath holds a NUL character")
    return CtfSpec(file_path)


def parse_oci_spec(base_url: str, sub_path: str = "") -> OciSpec:
    """Read `[scheme://]host[:port][/path]`."""
    base_url = base_url.strip()
    if not base_url:
        raise RepositorySpecError("baseUrl is missing")
    if len(base_url) + len(sub_path) > _MAX_ADDRESS_LENGTH:
        raise RepositorySpecError(
            f"baseUrl and subPath are longer than the limit of {_MAX_ADDRESS_LENGTH:,} characters"
        )
    if "@" in base_url:
        raise RepositorySpecError(
            "baseUrl must not hold a user or password: put credentials in a Secret or .ocmconfig"
        )
    scheme, _, address = base_url.partition("://") if "://" in base_url else ("", "", base_url)
    scheme = "https" if scheme.lower() == "oci" else scheme.lower()
    if scheme not in ("", *DEFAULT_PORTS):
        raise RepositorySpecError("the scheme of baseUrl must be https, http or oci")
    authority, _, path = address.partition("/")
    host, port = split_authority(authority)
    return OciSpec(host, port, scheme, _path(path, "baseUrl"), _path(sub_path.strip(), "subPath"))


def split_authority(authority: str) -> tuple[str, int | None]:
    """Split `host[:port]`, or raise `RepositorySpecError`."""
    match = _AUTHORITY.fullmatch(authority.lower()) if authority.isascii() else None
    if match is None:
        raise RepositorySpecError("the registry address must be [scheme://]host[:port][/path]")
    port = None if match[3] is None else int(match[3])
    if port is not None and not 0 < port < 65536:
        raise RepositorySpecError("the registry's port must be between 1 and 65535")
    if match[2]:
        if any(len(label) > 63 for label in match[2].split(".")):
            raise RepositorySpecError("a part of the registry's host name is over 63 characters")
        return match[2], port
    try:
        return ipaddress.IPv6Address(match[1]).compressed, port
    except ValueError:
        raise RepositorySpecError("the registry's IPv6 address is malformed") from None


def _path(path: str, field: str) -> str:
    segments = [segment for segment in path.split("/") if segment]
    if not all(_PATH_SEGMENT.fullmatch(segment) for segment in segments):
        raise RepositorySpecError(
            f"each path segment of {field} must begin with a letter or digit "
            "and hold only letters, digits, '.', '_' and '-'"
        )
    return "/".join(segments)


def _text(fields: Mapping[str, Any], name: str) -> str:
    value = fields.get(name.lower())
    if value is not None and not isinstance(value, str):
        raise RepositorySpecError(f"{name} must be a string")
    return value or ""
