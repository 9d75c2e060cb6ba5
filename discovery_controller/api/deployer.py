"""The Deployer kind."""

from typing import ClassVar

from pydantic import Field

from discovery_controller.api.common import DELIVERY_API_VERSION, ConfiguredSpec, ConfiguredStatus
from discovery_controller.api.installation import InventoryEntry, Release
from discovery_controller.runtime.crd.markers import Column, CrdOptions
from discovery_controller.runtime.objects.resource import Key, Model, Object


class ResourceRef(Model):
    """Names a Resource."""

    name: str
    namespace: str | None = None
    """Needed, since a Deployer has no namespace of its own."""


class DeployerSpec(ConfiguredSpec):
    """What to apply."""

    resource_ref: ResourceRef


class DeployedObject(Model):
    api_version: str
    kind: str
    name: str
    namespace: str | None = None
    uid: str | None = None


class DeployerStatus(ConfiguredStatus):
    """What has been applied."""

    deployed: list[DeployedObject] | None = None
    """Every object that exists in the cluster."""
    inventory: list[InventoryEntry] = Field(default_factory=list)
    """The same objects and those still to come, with their progress. Do not edit it."""
    release: Release | None = None


class Deployer(Object, api_version=DELIVERY_API_VERSION, namespaced=False):
    """Applies the manifests that a Resource holds, and deletes them when it is deleted."""

    crd_options: ClassVar = CrdOptions(
        columns=(Column.condition("Ready", field="message", priority=1), Column.age()),
        selectable_fields=(".spec.resourceRef.name", ".spec.resourceRef.namespace"),
    )

    spec: DeployerSpec | None = None
    status: DeployerStatus = Field(default_factory=DeployerStatus)

    @property
    def resource_key(self) -> Key | None:
        ref = self.spec.resource_ref if self.spec else None
        return Key(ref.namespace, ref.name) if ref and ref.namespace else None
