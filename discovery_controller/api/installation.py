"""The Installation kind."""

from datetime import datetime, timedelta
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from discovery_controller.api.common import LIFECYCLE_API_VERSION
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.markers import Column, CrdOptions, ValidationRule
from discovery_controller.runtime.objects.generated import Duration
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
    """A resource in the graph of a Component: a local blob, an OCI artifact or a Helm chart."""

    component_ref: LocalRef
    """The Component, in the same namespace."""
    resource: ElementIdentity
    """The resource's `name`, and as much more of its identity as tells it from the others."""
    reference_path: list[ElementIdentity] | None = Field(default=None, max_length=2000)
    """The references that lead from the root to the component that has the resource."""


class SecretSource(Model):
    """A Secret in the same namespace, read as the Installation's service account."""

    name: str = Field(min_length=1, max_length=253)
    """Name of the Secret."""
    key: str | None = Field(default=None, min_length=1, max_length=253)
    """The one key to read. Without it every key is read, in alphabetical order."""


class OciSource(Model):
    """A chart or a Flux artifact in a registry. `digest` wins over `semver`, that over `tag`."""

    url: str = Field(max_length=2048, pattern=r"^(oci|https?)://[^@\s]+$")
    """`oci://HOST/REPOSITORY`, without a tag. `http://` is for a registry without TLS."""
    tag: str | None = Field(default=None, max_length=128)
    """Defaults to `latest`."""
    semver: str | None = Field(default=None, max_length=512)
    """A range, such as `1.x`. The highest tag in it is followed."""
    digest: str | None = Field(default=None, pattern="^sha(256:[0-9a-f]{64}|512:[0-9a-f]{128})$")
    """The digest of the manifest."""
    secret_ref: LocalRef | None = None
    """A pull Secret, or one with `username` and `password`, `ca.crt` or `.ocmconfig`."""


class HelmRepositorySource(Model):
    """A chart in a Helm repository."""

    url: str = Field(max_length=2048, pattern=r"^(oci|https?)://[^@\s]+$")
    """Where `index.yaml` is, or an `oci://` address above the chart."""
    chart: str = Field(min_length=1, max_length=253)
    """Name of the chart."""
    version: str | None = Field(default=None, max_length=512)
    """A version, or a range whose highest version is followed. Defaults to the newest release."""
    secret_ref: LocalRef | None = None
    """As for an OCI source."""


class FluxSource(Model):
    """A source object of Flux in the same namespace, read as the service account."""

    kind: Literal["GitRepository", "OCIRepository", "Bucket", "HelmChart", "ExternalArtifact"]
    name: str = Field(min_length=1, max_length=253)


def _exactly_one(*fields: str) -> tuple[ValidationRule]:
    tests = ", ".join(f"has(self.{field})" for field in fields)
    names = f"{', '.join(fields[:-1])} and {fields[-1]}"
    return (ValidationRule(f"[{tests}].exists_one(set, set)", f"give exactly one of {names}"),)


class Source(Model):
    """YAML or JSON, or a tar or tgz that holds such files, a chart or a kustomization."""

    crd_rules: ClassVar = _exactly_one(
        "inline", "configMapRef", "secretRef", "ocm", "oci", "helmRepository", "fluxRef"
    )

    inline: str | None = Field(default=None, repr=False)
    """The manifests as text, with `---` between documents."""
    config_map_ref: ConfigMapSource | None = None
    secret_ref: SecretSource | None = None
    ocm: OcmSource | None = None
    oci: OciSource | None = None
    helm_repository: HelmRepositorySource | None = None
    flux_ref: FluxSource | None = None


class ResourceValues(Model):
    """An object of the same namespace that holds values."""

    name: str = Field(min_length=1, max_length=253)
    target_path: str | None = Field(default=None, min_length=1, max_length=1024)
    """Where the content goes, such as `auth.password`. Write a dot in a key as `\\.`."""


class KeyValues(ResourceValues):
    """One key. It holds YAML or, with `targetPath`, one value that is taken as text."""

    key: str = Field(default="values.yaml", min_length=1, max_length=253)


class ValuesSource(Model):
    """Values that are read as the Installation's service account."""

    crd_rules: ClassVar = _exactly_one("secretRef", "configMapRef", "resourceRef")

    secret_ref: KeyValues | None = None
    config_map_ref: KeyValues | None = None
    resource_ref: ResourceValues | None = None
    """A Resource, whose `status.additional` is taken."""


class Helm(Model):
    """How a chart is rendered."""

    release_name: str | None = Field(default=None, max_length=53, pattern=f"^{_SUBDOMAIN}$")
    """Defaults to the Installation's name."""
    values: Json | None = Field(default=None, repr=False)
    """They override those of `valuesFrom`."""
    values_from: list[ValuesSource] | None = Field(default=None, max_length=32)
    """Later entries override earlier ones."""


class PatchTarget(Model):
    """The objects that meet all that is set. Names are regular expressions, as in kustomize."""

    group: str | None = None
    version: str | None = None
    kind: str | None = None
    name: str | None = None
    namespace: str | None = None
    label_selector: str | None = None
    annotation_selector: str | None = None


class Patch(Model):
    patch: str = Field(repr=False)
    """A strategic merge patch or, with `target`, a JSON patch, as YAML or JSON."""
    target: PatchTarget | None = None


class Image(Model):
    """Replaces parts of the address of every image that has this name."""

    name: str
    new_name: str | None = None
    new_tag: str | None = None
    digest: str | None = None


class Kustomize(Model):
    """Changes to the objects of any source, a chart's included."""

    patches: list[Patch] | None = Field(default=None, max_length=100)
    images: list[Image] | None = Field(default=None, max_length=100)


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
    path: str | None = Field(default=None, max_length=1024)
    """The folder to install, from the root of the source."""
    helm: Helm | None = None
    kustomize: Kustomize | None = None
    depends_on: list[LocalRef] | None = Field(default=None, max_length=100)
    """Installations that must be Ready first, and that are deleted only after this one."""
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
    """What was last read, with its version and its digest."""
    revision: str | None = None
    """A hash of the spec and the source as they were last read."""
    render: str | None = None
    """A hash of the chart's output, which is kept in a Secret."""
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
