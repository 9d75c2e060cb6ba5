"""The Resource kind."""

from typing import Any, ClassVar, Literal

from discovery_controller.api.common import DELIVERY_API_VERSION, ConfiguredSpec, ConfiguredStatus
from discovery_controller.api.component import ComponentDigest, ComponentInfo
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.markers import Column, CrdOptions
from discovery_controller.runtime.objects import resource as objects
from discovery_controller.runtime.objects.resource import LocalRef, Model


class ResourceReference(Model):
    """An identity is the name and the whole extra identity. The version may be left out."""

    resource: dict[str, str]
    """The resource's identity. Of several that match, the first counts."""
    reference_path: list[dict[str, str]] | None = None
    """The identities of the references that lead from the root to the resource's component."""


class ResourceId(Model):
    """Which resource of the graph is meant."""

    by_reference: ResourceReference


class ResourceSpec(ConfiguredSpec):
    """Which resource to describe, and what to publish about it."""

    component_ref: LocalRef
    """The Component whose version is the root."""
    resource: ResourceId
    verification_policy: Literal["Always", "Never"] = "Always"
    """Whether an image or a chart is looked up, compared with its digest, and pinned."""
    additional_status_fields: Json | None = None
    """An object, which may be nested, of CEL expressions over `resource`."""


class LabelMerge(Model):
    algorithm: str
    config: Any = None


class Label(Model):
    name: str
    value: Any = None
    version: str | None = None
    signing: bool | None = None
    merge: LabelMerge | None = None


class ResourceInfo(Model):
    """A resource, as its component descriptor has it."""

    name: str
    type: str
    version: str | None = None
    extra_identity: dict[str, str] | None = None
    access: Json
    """Where the content is. An image that was verified is pinned by its digest."""
    digest: ComponentDigest | None = None
    """The digest of the content."""
    labels: list[Label] | None = None


class ResourceStatus(ConfiguredStatus):
    """The resource as it was last found. A failure leaves it in place."""

    resource: ResourceInfo | None = None
    component: ComponentInfo | None = None
    """The component version that has the resource."""
    additional: Json | None = None
    """The values of `additionalStatusFields`, in the same shape."""
    observed_component_digest: str | None = None
    """The digest of the root below which the resource was found."""


class Resource(objects.Resource[ResourceSpec, ResourceStatus], api_version=DELIVERY_API_VERSION):
    """Publishes the address and the digest of one resource in a Component's graph."""

    crd_options: ClassVar = CrdOptions(
        columns=(Column.condition("Ready", field="message", priority=1), Column.age()),
        selectable_fields=(".spec.componentRef.name",),
    )
