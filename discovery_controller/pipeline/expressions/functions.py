"""The CEL functions that Discovery adds to the standard ones."""

from typing import Any

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import InvalidVersion
from packaging.version import Version as PythonVersion

from discovery_controller.cel import (
    BOOL,
    DYN,
    INT,
    NULL,
    STRING,
    Library,
    Meter,
    describe,
    list_of,
    map_of,
)
from discovery_controller.ocm.descriptor.access import (
    AddressError,
    NoAddressError,
    OciAddress,
    Origin,
    address_of,
)
from discovery_controller.ocm.descriptor.image import image_of
from discovery_controller.ocm.semver import Constraint, Version
from discovery_controller.pipeline.expressions.bindings import VisibleComponents

FUNCTIONS = Library()

_ADDRESS = map_of(STRING, STRING)
_ACCESS = map_of(STRING, DYN)
_NO_DIGEST = {"hashAlgorithm": "", "value": ""}
_MAX_PEP440_LENGTH = 512
_GUARD = (
    "; select only resources where resource.access.hasOCI(), or guard it: "
    "resource.access.hasOCI() ? resource.access.toOCI() : {}"
)


def _semver_check_cost(version: str, constraint: str) -> float:
    """A usual constraint costs as little as upstream, and a long one pays for its parsing."""
    return 1 + len(version) / 16 + (len(constraint) / 12) ** 2


@FUNCTIONS.function("semverCheck", STRING, STRING, result=BOOL, cost=_semver_check_cost)
def semver_check(version: str, constraint: str) -> bool:
    parsed = Version.parse(version)
    return Constraint.parse(constraint).matches(parsed)


@FUNCTIONS.function(
    "semverCompare", STRING, STRING, result=INT, cost=lambda a, b: 4 + (len(a) + len(b)) / 4
)
def semver_compare(left: str, right: str) -> int:
    first, second = Version.parse(left), Version.parse(right)
    return (first > second) - (first < second)


@FUNCTIONS.function("semverMax", list_of(STRING), result=STRING, cost=None, takes_meter=True)
def semver_max(meter: Meter, versions: list[Any]) -> str:
    def parse(version: Any) -> Version:
        if not isinstance(version, str):
            raise ValueError(f"takes a list of strings, but found {describe(version)}")
        meter.charge(4 + len(version) / 4)
        return Version.parse(version)

    if not versions:
        raise ValueError("the list is empty; test its size first")
    return str(max(map(parse, versions)))


@FUNCTIONS.function(
    "pep440Check", STRING, STRING, result=BOOL, cost=lambda *texts: 10 + sum(map(len, texts))
)
def pep440_check(version: str, specifier: str) -> bool:
    """As for SemVer, a pre-release matches only a specifier that names one."""
    if max(len(version), len(specifier)) > _MAX_PEP440_LENGTH:
        raise ValueError(f"takes at most {_MAX_PEP440_LENGTH} characters an argument")
    try:
        wanted = SpecifierSet(specifier)
        # `prereleases` is explicit because its default differs between releases of the library.
        return wanted.contains(PythonVersion(version), prereleases=bool(wanted.prereleases))
    except InvalidVersion:
        raise ValueError(f"{describe(version)} is not a PEP 440 version") from None
    except InvalidSpecifier:
        raise ValueError(f"{describe(specifier)} is not a PEP 440 specifier") from None


@FUNCTIONS.function("toOCI", STRING, result=_ADDRESS, takes_meter=True)
@FUNCTIONS.function("toOCI", STRING, result=_ADDRESS, takes_meter=True, member=True)
@FUNCTIONS.function("toOCI", _ACCESS, result=_ADDRESS, takes_meter=True)
@FUNCTIONS.function("toOCI", _ACCESS, result=_ADDRESS, takes_meter=True, member=True)
def to_oci(meter: Meter, value: str | dict[str, Any]) -> dict[str, str]:
    meter.charge(12)
    if isinstance(value, dict):
        try:
            value = _address(meter, value)
        except NoAddressError as error:
            raise ValueError(f"{error}{_GUARD}") from None
    address = OciAddress.parse(value)
    return {
        "host": address.api_host,
        "registry": address.api_host,
        "repository": address.repository,
        "reference": address.reference,
        "tag": address.tag,
        "digest": address.digest,
    }


@FUNCTIONS.function("hasOCI", _ACCESS, result=BOOL, takes_meter=True, member=True)
@FUNCTIONS.function("hasOCI", NULL, result=BOOL, takes_meter=True, member=True)
def has_oci(meter: Meter, access: dict[str, Any] | None) -> bool:
    """True for a malformed address too, so that `toOCI` reports it and no image is lost."""
    meter.charge(6)
    try:
        return access is not None and bool(_address(meter, access))
    except NoAddressError:
        return False


@FUNCTIONS.function("image", _ACCESS, result=STRING, takes_meter=True, member=True)
def image(meter: Meter, resource: dict[str, Any]) -> str:
    meter.charge(20)
    try:
        return str(_image(meter, resource))
    except NoAddressError as error:
        raise ValueError(f"{error}; resource.hasImage() tells which resources have one") from None


@FUNCTIONS.function("hasImage", _ACCESS, result=BOOL, takes_meter=True, member=True)
def has_image(meter: Meter, resource: dict[str, Any]) -> bool:
    """True for a wrong address too, so that `image` reports it and no image is lost."""
    meter.charge(20)
    try:
        _image(meter, resource)
    except AddressError as error:
        return not isinstance(error, NoAddressError)
    return True


def _image(meter: Meter, resource: dict[str, Any]) -> OciAddress:
    access = resource.get("access")
    digest = resource.get("digest", _NO_DIGEST)
    if not (
        "access" in resource
        and isinstance(access, dict | None)
        and isinstance(digest, dict)
        and all(isinstance(digest.get(name), str) for name in _NO_DIGEST)
    ):
        raise ValueError("takes a whole resource, as in resource.image()")
    return image_of(resource, _origin(meter, access) if access else None)


def _address(meter: Meter, access: dict[str, Any]) -> str:
    return address_of(access, _origin(meter, access))


def _origin(meter: Meter, access: dict[str, Any]) -> Origin | None:
    scope = meter.context
    if isinstance(scope, VisibleComponents):
        return scope.origin_of(access)
    return scope if isinstance(scope, Origin) else None
