"""The Component kind."""

from typing import ClassVar, Literal

from pydantic import ConfigDict

from discovery_controller.api.common import (
    DELIVERY_API_VERSION,
    ConfiguredSpec,
    ConfiguredStatus,
)
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.markers import Column, CrdOptions
from discovery_controller.runtime.objects.generated import Duration
from discovery_controller.runtime.objects.resource import LocalRef, Model, Resource


class SecretRef(Model):
    """Names a Secret in the same namespace."""

    # Upstream's Go client writes an empty reference beside `value`.
    name: str = ""
    """Name of the Secret."""


class Verification(Model):
    """A signature that the descriptor must carry. Give exactly one of `secretRef` and `value`."""

    signature: str
    """Name of the signature."""
    secret_ref: SecretRef | None = None
    """A Secret with the public key or certificate as PEM, under the signature's name."""
    value: str | None = None
    """The public key or certificate: PEM, encoded in base64."""


class ComponentSpec(ConfiguredSpec):
    """Which component to follow, and which of its versions."""

    repository_ref: LocalRef
    """The Repository to look in."""
    component: str
    """Name of the component, such as `acme.org/shop`."""
    semver: str
    """One version, used as written, or a constraint such as `>=1.2.0 <2.0.0`."""
    semver_filter: str | None = None
    """An RE2 expression. Only versions in which it finds a match are considered."""
    downgrade_policy: Literal["Allow", "Deny"] = "Deny"
    """Whether a version below the one in the status may replace it."""
    verify: list[Verification] | None = None
    """Signatures that must all verify before a version is published."""
    interval: Duration
    """Time between checks for a new version, such as `10m`."""


class ComponentDigest(Model):
    """The digest of a normalised descriptor."""

    hash_algorithm: str = ""
    """Such as `SHA-256`."""
    normalisation_algorithm: str = ""
    """Such as `jsonNormalisation/v4alpha1`."""
    value: str = ""
    """The hash, in hexadecimal."""

    def __str__(self) -> str:
        return f"{self.normalisation_algorithm}:{self.hash_algorithm}:{self.value}"


class ComponentInfo(Model):
    """A resolved component version."""

    # Our CRD requires these fields. The model does not, because upstream's CRD may be installed.
    model_config = ConfigDict(
        json_schema_extra={"required": ["component", "repositorySpec", "version"]}
    )

    repository_spec: Json | None = None
    """The repository that the descriptor was read from."""
    component: str = ""
    """Name of the component."""
    version: str = ""
    """The version, as the repository spells it."""
    digest: ComponentDigest | None = None
    """The descriptor's digest."""


class ComponentStatus(ConfiguredStatus):
    """The version in use."""

    component: ComponentInfo | None = None
    """The last version that was fetched and verified. A failure leaves it in place."""


class Component(Resource[ComponentSpec, ComponentStatus], api_version=DELIVERY_API_VERSION):
    """Follows one component in a Repository and pins the newest version that fits."""

    crd_options: ClassVar = CrdOptions(
        columns=(Column.condition("Ready", field="message", priority=1), Column.age()),
        selectable_fields=(".spec.repositoryRef.name",),
    )
