"""The command line's references: `[type::]repository//component[:version]`."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.repository_spec import (
    CTF_TYPES,
    OCI_TYPES,
    RepositorySpec,
    parse_ctf_spec,
    parse_oci_spec,
)
from discovery_controller.ocm.semver import Constraint, SemverError

_TYPE = re.compile(r"([A-Za-z][A-Za-z0-9]*)(?:/v1)?::")
_NAME_SEGMENT = re.compile(r"[a-z0-9][a-z0-9._-]*")
# Any version that can be stored as a tag, since not everyone's versions are SemVer.
_VERSION = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._+-]*")
_DIGEST = re.compile(r"@[A-Za-z][A-Za-z0-9+._-]*:[0-9a-fA-F]+$")
_ARCHIVE_SUFFIXES = (".tar", ".tgz", ".tar.gz")
_FORM = "REPOSITORY//COMPONENT[:VERSION], as in ghcr.io/acme//acme.org/shop:1.0.0"


class ComponentReference(NamedTuple):
    repository: RepositorySpec
    component: str
    version: str | None


def parse_reference(text: str) -> ComponentReference:
    """Split a reference, or raise `RepositorySpecError`. No version means the newest."""
    text = text.strip()
    repository, target = _split(text)
    if _DIGEST.search(target):
        # Go parses the digest and never checks it; ignoring a pin would be worse than refusing.
        raise RepositorySpecError("a reference cannot be pinned by @digest: give a version")
    component, colon, version = target.partition(":")
    if not all(_NAME_SEGMENT.fullmatch(segment) for segment in component.split("/")):
        raise RepositorySpecError(
            "the component name must be a path of lower-case letters, digits, '.', '_' and '-'; "
            f"write {_FORM}"
        )
    if colon and not _VERSION.fullmatch(version) and constraint_in(version) is None:
        raise RepositorySpecError(
            "the version must be one exact version, such as 1.0.0, or a constraint, such as "
            "'>=1.2 <2'; leave it out for the newest"
        )
    return ComponentReference(parse_repository(repository), component, version or None)


def constraint_in(version: str) -> Constraint | None:
    """None for one exact version. `1.x` counts as a constraint, and `1.2` as a version."""
    if _VERSION.fullmatch(version) and not re.fullmatch(r"v?[0-9.]*(\.[xX])+", version):
        return None
    try:
        return Constraint.parse(version)
    except SemverError:
        return None


def parse_repository(text: str) -> RepositorySpec:
    """Read `[type::]repository`, guessing the type as the OCM CLI does."""
    if typed := _TYPE.match(text):
        text = text[typed.end() :]
        if typed[1] not in OCI_TYPES + CTF_TYPES:
            raise RepositorySpecError("the type before '::' must be oci or ctf")
    if not text:
        raise RepositorySpecError(f"the reference has no repository; write {_FORM}")
    is_oci = typed[1] in OCI_TYPES if typed else _looks_like_registry(text)
    if is_oci:
        return parse_oci_spec(text)
    if text.startswith("file:"):
        text = unquote(text.removeprefix("file:").removeprefix("//"))
    return parse_ctf_spec(text)


def _split(text: str) -> tuple[str, str]:
    for separator in ("/component-descriptors/", "//"):
        repository, found, target = text.rpartition(separator)
        # The two slashes after a scheme separate nothing.
        if found and not repository.endswith(":"):
            return repository.removesuffix("/") or repository, target
    raise RepositorySpecError(f"the reference has no '//' before the component; write {_FORM}")


def _looks_like_registry(text: str) -> bool:
    if text.startswith(("file:", "/", "./", "../")) or text in (".", ".."):
        return False
    if ":" in text or text == "localhost":
        return True
    if text.lower().endswith(_ARCHIVE_SUFFIXES):
        return False
    return "." in text and any(character.isalpha() for character in text)
