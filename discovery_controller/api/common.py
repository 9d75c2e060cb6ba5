"""What upstream's kinds share: configuration references and suspension."""

from typing import ClassVar, Literal

from pydantic import Field

from discovery_controller.runtime.crd.markers import ValidationRule
from discovery_controller.runtime.objects.resource import Model, Status

DELIVERY_API_VERSION = "delivery.ocm.software/v1alpha1"
LIFECYCLE_API_VERSION = "lifecycle.discovery-controller.dev/v1alpha1"


class ConfigRef(Model):
    """A source of OCM configuration."""

    crd_rules: ClassVar = (
        ValidationRule(
            "self.kind in ['Secret', 'ConfigMap']"
            " ? !has(self.apiVersion) || self.apiVersion in ['', 'v1']"
            " : self.kind in ['Repository', 'Component', 'Resource', 'Replication']"
            f" && has(self.apiVersion) && self.apiVersion == '{DELIVERY_API_VERSION}'",
            "must be a Secret or ConfigMap (apiVersion v1 or none), or a Repository, Component or"
            f" Resource with apiVersion {DELIVERY_API_VERSION}",
        ),
    )

    api_version: str | None = Field(default=None, max_length=317)
    """`v1` or none for a Secret or ConfigMap, otherwise `delivery.ocm.software/v1alpha1`."""
    kind: str = Field(max_length=63)
    """Secret or ConfigMap; or an OCM object, which stands for the entries that it propagates."""
    name: str
    """Name of the source."""
    namespace: str | None = None
    """Defaults to this object's. Others need the controller's `--allow-cross-namespace-refs`."""
    policy: Literal["Propagate", "DoNotPropagate"] = "Propagate"
    """Whether objects that refer to this one inherit the entry."""


class ConfiguredSpec(Model):
    ocm_config: list[ConfigRef] | None = None
    """Credentials, resolvers and HTTP settings, in order. If empty, the parent's are inherited."""
    suspend: bool | None = None
    """Stops reconciling and leaves the status as it is."""


class ConfiguredStatus(Status):
    # A factory keeps the default out of the CRD, so the field is absent until the first success.
    # With -1 there, kstatus would report an object that stalls before then as InProgress.
    observed_generation: int = Field(default_factory=lambda: -1, exclude_if=lambda seen: seen < 0)
    """The last generation that was reconciled with success."""
    effective_ocm_config: list[ConfigRef] | None = Field(default=None, alias="effectiveOCMConfig")
    """The Secrets and ConfigMaps in use, after inheritance."""
