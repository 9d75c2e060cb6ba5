"""The Discovery kind."""

from typing import ClassVar, Self

from pydantic import Field, model_validator

from discovery_controller.api.common import DELIVERY_API_VERSION, ConfiguredSpec, ConfiguredStatus
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.markers import Column, CrdOptions, ValidationRule
from discovery_controller.runtime.objects.resource import LocalRef, Model, Resource

_ONE_MODE = "extract needs exactly one of byResources, byComponents and expression"


class Selector(Model):
    """Keeps the elements that meet every clause. With no clause it keeps everything."""

    match_identity: dict[str, str] | None = None
    """Identity attributes that must exist and be equal."""
    match_labels: dict[str, str] | None = None
    """Labels that must exist, be strings and be equal."""
    expression: str | None = None
    """CEL that gives a boolean, over `identity` and `labels`; for resources also `resource`."""

    @property
    def active(self) -> bool:
        """Whether any clause is set."""
        return bool(self.match_identity or self.match_labels or self.expression)


class Extract(Model):
    """Turns the selected descriptors into records. Set exactly one field."""

    crd_rules: ClassVar = (
        ValidationRule(
            "[has(self.byResources), has(self.byComponents), has(self.expression)]"
            ".exists_one(present, present)",
            _ONE_MODE,
        ),
    )

    by_resources: dict[str, str] | None = None
    """One record a resource. Each value is CEL over `component`, `resource`, `referencePath`
    and `parents`."""
    by_components: dict[str, str] | None = None
    """One record a component. Each value is CEL over `component`, `referencePath` and `parents`."""
    expression: str | None = Field(default=None, min_length=1)
    """CEL over `components`, the selected descriptors, that gives a list of objects."""

    @model_validator(mode="after")
    def _has_one_mode(self) -> Self:
        modes = (self.by_resources, self.by_components, self.expression)
        if sum(mode is not None for mode in modes) != 1:
            raise ValueError(_ONE_MODE)
        return self


class Query(Model):
    """What to select from a component graph, and what to make of it."""

    reference_selector: Selector | None = None
    """Keeps the components that a matching reference points to. Any clause drops the root."""
    include_descendants: bool | None = None
    """Makes `referenceSelector` also keep everything below a component that it keeps."""
    component_selector: Selector | None = None
    """Keeps the matching components."""
    resource_selector: Selector | None = None
    """Keeps the matching resources, and drops the components that are left with none."""
    extract: Extract | None = None
    """Publishes records in `status.extracted` instead of descriptors in `status.components`."""
    verify_graph: bool | None = None
    """Checks the Component's signatures, and every descriptor against its reference's digest."""


class DiscoverySpec(ConfiguredSpec, Query):
    """A query over the graph below one Component."""

    component_ref: LocalRef
    """The Component whose version is the root of the graph."""


class Root(Model):
    """The component version at the top of a graph."""

    name: str
    """Name of the component."""
    version: str
    """Its version."""
    digest: str | None = None
    """The Component's digest at the time, which tells a re-pushed version from the same one."""


class Counts(Model):
    """What was left after each stage."""

    resolved: int = 0
    """Component versions in the whole graph."""
    after_reference_selector: int = 0
    """Component versions left by `referenceSelector`."""
    after_component_selector: int = 0
    """Component versions left by `componentSelector`."""
    after_resource_selector: int = 0
    """Component versions left by `resourceSelector`."""
    resources: int = 0
    """Resources in the selected component versions."""
    results: int = 0
    """Entries in the payload."""


class Verified(Model):
    """What `verifyGraph` checked."""

    signatures: list[str] = Field(default_factory=list)
    """The root's signatures that hold. With none, only digests were checked."""
    references: int = 0
    """The references whose digest matches their target, which is all of them."""


class Summary(Model):
    """What the payload describes. Like the payload, it outlives a failure."""

    root: Root
    """The root of the graph."""
    counts: Counts = Field(default_factory=Counts)
    """What was left after each stage."""
    fingerprint: str = ""
    """A hash of the repository specification and the resolver rules, never of credentials."""
    verified: Verified | None = None
    """Set if the payload comes from a graph that `verifyGraph` checked."""


class DiscoveryStatus(ConfiguredStatus):
    """The last result, and how the last run went."""

    crd_rules: ClassVar = (
        ValidationRule(
            "!(has(self.components) && has(self.extracted))",
            "status holds components or extracted, never both",
        ),
    )

    components: list[Json] | None = None
    """The selected v2 descriptors, sorted by name and version. Set when there is no `extract`."""
    extracted: list[Json] | None = None
    """The records that `extract` made."""
    observed_component_digest: str | None = None
    """The Component's digest, if every reference in the graph has a digest. While it is
    unchanged the graph is not walked again."""
    summary: Summary | None = None
    """What the payload describes."""
    graph_hash: str | None = None
    """A hash of the last resolved graph's manifest digests, also when a later stage failed."""


class Discovery(Resource[DiscoverySpec, DiscoveryStatus], api_version=DELIVERY_API_VERSION):
    """Publishes a filtered, projected view of a Component's transitive references."""

    crd_options: ClassVar = CrdOptions(
        columns=(
            Column("Component Ref", ".spec.componentRef.name"),
            Column.condition("Ready"),
            Column.age(),
            Column.condition("Status", field="message"),
        ),
        selectable_fields=(".spec.componentRef.name",),
    )
