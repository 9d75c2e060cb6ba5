"""The Installation kind."""

from datetime import datetime, timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from discovery_controller.api.common import LIFECYCLE_API_VERSION, Duration
from discovery_controller.runtime.crd.markers import Column, CrdOptions, ValidationRule
from discovery_controller.runtime.objects.resource import LocalRef, Model, Resource, Status

AdoptionPolicy = Literal["IfUnowned", "Never", "Always"]
UpdatePolicy = Literal["SsaOverride", "SsaMerge", "Replace", "Recreate", "RecreateIfImmutable"]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"

ElementIdentity = Annotated[
    dict[str, str], Field(max_length=32), ValidationRule("'name' in self", "must have a name")
]


class ConfigMapSource(Model):
    """A ConfigMap in the same namespace, read as the Installation's service account."""

    name: str = Field(min_length=1, max_length=253)
    """Name of the ConfigMap."""
    key: str | None = Field(default=None, min_length=1, max_length=253)
    """The one key to read. Without it every key is read, in alphabetical order."""


class OcmSource(Model):
    """A local-blob resource in the graph of a Component."""

    component_ref: LocalRef
    """The Component, in the same namespace."""
    resource: ElementIdentity
    """The resource's `name`, and as much more of its identity as tells it from the others."""
    reference_path: list[ElementIdentity] | None = Field(default=None, max_length=2000)
    """The references that lead from the root to the component that has the resource."""


class Source(Model):
    """Where the manifests are: YAML or JSON, or a tar or tgz of such files."""

    crd_rules: ClassVar = (
        ValidationRule(
            "[has(self.inline), has(self.configMapRef), has(self.ocm)].exists_one(set, set)",
            "give exactly one of inline, configMapRef and ocm",
        ),
    )

    inline: str | None = Field(default=None, repr=False)
    """The manifests as text, with `---` between documents."""
    config_map_ref: ConfigMapSource | None = None
    ocm: OcmSource | None = None


class ManagedType(Model):
    """Types whose instances are applied last, deleted first, and block deletion if foreign."""

    group: str = Field(max_length=253, pattern=rf"^(|\*|(\*\.)?{_SUBDOMAIN})$")
    """An API group, `*` for any, or `*.suffix` for every group below the suffix."""
    kind: str = Field(max_length=63, pattern=r"^(\*|[A-Za-z][-A-Za-z0-9]*)$")
    """A kind, or `*` for any."""


class IgnoredFields(Model):
    """Fields that others manage. They are set when an object is created, and then left alone."""

    group: str | None = Field(default=None, max_length=253)
    """The objects' API group; empty for the core group. Without it, any."""
    kind: str | None = Field(default=None, max_length=63)
    """Without it, any kind."""
    name: str | None = Field(default=None, max_length=512)
    """Without it, any name."""
    paths: list[Annotated[str, Field(max_length=1024, pattern="^/.")]] = Field(
        min_length=1, max_length=100
    )
    """JSON pointers, such as `/spec/replicas`. `*` stands for every item or key."""


class InstallationSpec(Model):
    """What to apply, as whom, and what becomes of it. Annotations on an object override this."""

    source: Source
    allow_empty: bool = False
    """Lets a source without objects prune everything. Otherwise it is an error."""
    namespace: str | None = Field(default=None, max_length=63, pattern=f"^({_LABEL})?$")
    """For the objects that name none. Defaults to the Installation's own."""
    service_account_name: str | None = Field(
        default=None, max_length=253, pattern=f"^({_SUBDOMAIN})?$"
    )
    """The account of this namespace to act as. Defaults to `--default-service-account`."""
    adoption_policy: AdoptionPolicy = "IfUnowned"
    """Whether to take over an object that already exists."""
    update_policy: UpdatePolicy = "SsaOverride"
    """How an existing object is changed."""
    delete_policy: Literal["Delete", "Orphan"] = "Delete"
    """What becomes of an object that leaves the set. `Orphan` also ends a blocked deletion."""
    missing_namespaces_policy: Literal["Create", "DoNotCreate"] = "Create"
    """Whether to create namespaces that the objects need. Those are never deleted."""
    additional_managed_types: list[ManagedType] | None = Field(default=None, max_length=100)
    """Types that a controller in the set installs by itself."""
    ignore_fields: list[IgnoredFields] | None = Field(default=None, max_length=100)
    """Fields that drift repair and updates leave alone."""
    requeue_interval: Duration = timedelta(minutes=10)
    """Time between checks for drift. `0s` turns them off."""
    reapply_interval: Duration = timedelta(minutes=60)
    """Time after which an object is written even if nothing differs. `0s` means never."""
    retry_interval: Duration | None = None
    """The longest wait after a failure. Defaults to `requeueInterval`."""
    timeout: Duration | None = None
    """Time after which unfinished work is reported. Defaults to `requeueInterval`."""
    suspend: bool | None = None
    """Stops applying. Deletion goes on."""


class DefinedType(Model):
    """The types that a CRD or an APIService adds. `*` stands for any."""

    group: str = ""
    version: str = "*"
    kind: str = "*"


class InventoryEntry(Model):
    """One object that was applied, or is about to be. The version is no part of its identity."""

    # Deletion relies on the stored entries alone, so each release must read those of any other.
    # Policies and phases are therefore plain strings, and every new field needs a default.
    group: str = ""
    version: str
    kind: str
    namespace: str = ""
    name: str
    uid: str | None = None
    """Of the object as it was last seen."""
    adoption_policy: str | None = None
    update_policy: str | None = None
    reconcile_policy: str | None = None
    delete_policy: str | None = None
    """`Delete`, `Orphan`, `OrphanOnApply` or `OrphanOnDelete`. Any other orphans."""
    delete_policy_annotated: bool | None = None
    """Whether the delete policy is the object's own, which the spec's does not override."""
    apply_order: int = 0
    delete_order: int = 0
    managed_types: list[DefinedType] | None = None
    digest: str | None = None
    """SHA-256 of the manifest, or `__once__`."""
    phase: str | None = None
    """How far it has come: `ScheduledForApplication`, `Creating`, `Updating`, `Ready`,
    `ScheduledForCompletion`, `Completing`, `Completed`, `ScheduledForDeletion` or `Deleting`."""
    status: str | None = None
    """Its readiness: `Current`, `InProgress`, `Suspended`, `Failed` or `Terminating`."""
    last_applied_at: datetime | None = None
    hook: str | None = None
    """A Helm hook's last run, such as `pre-upgrade/3`. It also marks the delete hooks' Secret."""
    adopted_from: str | None = None
    """`Helm`, if the object was part of a Helm release."""
    never_available: bool | None = None
    """Set for an APIService that we created, until it is seen Available."""


class Release(Model):
    """Says which Helm hooks are due."""

    revision: str = ""
    """The revision that was applied last."""
    number: int = 0
    """Rises with each revision."""
    installed: bool = False
    """Whether the set has been ready. Until then a revision is an install, and then an upgrade."""
    pending: bool = False
    """Whether this revision has yet to get ready."""


class InstallationStatus(Status):
    """How far the work has come, and every object that it covers."""

    state: str | None = None
    """`Pending`, `Processing`, `Ready`, `Error`, `DeletionPending` or `Deleting`."""
    waiting_for: list[str] | None = None
    """The first ten objects that are awaited or that block, each with the cause."""
    source: str | None = None
    """What was last read, such as the component version."""
    revision: str | None = None
    """A hash of the spec and the source as they were last read."""
    processing_since: datetime | None = None
    """When the timeout began to run."""
    release: Release | None = None
    last_handled_reconcile_at: str | None = None
    """The value of the `requestedAt` annotation that the last pass saw."""
    last_handled_retry_at: str | None = None
    """The same for the `retryAt` annotation."""
    inventory: list[InventoryEntry] = Field(default_factory=list)
    """The objects. Do not edit it: what is not listed here is never deleted."""


class Installation(
    Resource[InstallationSpec, InstallationStatus], api_version=LIFECYCLE_API_VERSION
):
    """Applies a set of objects in waves, and deletes it without stranding anyone's data."""

    crd_options: ClassVar = CrdOptions(
        columns=(
            Column("State", ".status.state"),
            Column.condition("Reason", field="reason"),
            Column.age(),
            Column("Source", ".status.source", priority=1),
            Column.condition("Status", field="message", priority=1),
        ),
        selectable_fields=(".spec.source.ocm.componentRef.name",),
    )
