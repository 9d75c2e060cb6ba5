"""Turns manifests into the objects to apply, and refuses a set that contradicts itself. Pure."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta

from discovery_controller.api.installation import InventoryEntry
from discovery_controller.lifecycle.errors import ManifestError
from discovery_controller.lifecycle.identity import (
    CRD,
    JOB,
    NAMESPACE,
    POD,
    STORAGE,
    Identity,
    ManagedTypes,
)
from discovery_controller.lifecycle.inventory import deletes
from discovery_controller.lifecycle.manifests.manifest import Manifest
from discovery_controller.lifecycle.options import Options
from discovery_controller.lifecycle.ownership import ONCE, Owner
from discovery_controller.runtime import Json, ResourceType

JOB_TTL = "ttlSecondsAfterFinished"

GroupVersionKind = tuple[str, str, str]
Served = Mapping[GroupVersionKind, ResourceType | None]


@dataclass(frozen=True, slots=True)
class Dependent:
    """A manifest with its place in the cluster, and its policies settled."""

    manifest: Manifest
    identity: Identity
    served: ResourceType | None
    """None while its type is still to come, or its server is down."""
    scope_known: bool
    """If not, `identity` is a guess and must not be stored."""
    managed: bool
    digest: str
    adoption_policy: str
    update_policy: str
    delete_policy: str
    reapply_interval: timedelta
    ignored: tuple[str, ...] = ()
    """JSON pointers to the fields that the options say to leave alone."""
    hook: str | None = None
    """What the entry's field of this name is to hold."""

    @property
    def is_hook(self) -> bool:
        return self.manifest.directives.hook is not None

    @property
    def is_task(self) -> bool:
        """Whether it runs to an end, and so must be created only once for each digest."""
        return self.identity.type == JOB or (self.is_hook and self.identity.type == POD)

    @property
    def holds_data(self) -> bool:
        """Whether it is recreated only if its own annotation says so."""
        kept = self.manifest.directives.delete_policy not in (None, "Delete")
        return self.managed or kept or self.identity.type in STORAGE

    def __str__(self) -> str:
        return f"{self.manifest.origin}: {self.identity}"

    def document(self, owner: Owner) -> Json:
        document = self.manifest.document()
        metadata = document["metadata"]
        metadata.pop("namespace", None)
        if self.identity.namespace:
            metadata["namespace"] = self.identity.namespace
        for section, marks in owner.marks(self.digest).items():
            metadata[section] = {**metadata.get(section, {}), **marks}
        if self.identity.type == JOB and isinstance(document.get("spec"), dict):
            # Set once the Job's outcome is stored. Before that, it could go without being seen.
            document["spec"].pop(JOB_TTL, None)
        return document

    def record(self) -> InventoryEntry:
        """Its entry, without the progress made."""
        manifest, directives = self.manifest, self.manifest.directives
        return InventoryEntry(
            group=manifest.group,
            version=manifest.version,
            kind=manifest.kind,
            namespace=self.identity.namespace,
            name=manifest.name,
            adoption_policy=self.adoption_policy,
            update_policy=self.update_policy,
            reconcile_policy=directives.reconcile_policy,
            delete_policy=self.delete_policy,
            delete_policy_annotated=True if directives.delete_policy else None,
            apply_order=directives.apply_order,
            delete_order=directives.delete_order,
            managed_types=[manifest.definition.type] if manifest.definition else None,
            digest=self.digest,
            hook=self.hook,
        )


def types_of(manifests: Sequence[Manifest], options: Options) -> ManagedTypes:
    definitions = (
        (Identity(each.group, each.kind, "", each.name), [each.definition.type])
        for each in manifests
        if each.definition
    )
    return ManagedTypes(definitions, options.additional_managed_types)


def place(
    manifests: Sequence[Manifest],
    served: Served,
    inventory: Mapping[Identity, InventoryEntry],
    options: Options,
) -> list[Dependent]:
    """Place each manifest, hooks included, and check the rest as a set. Raises ManifestError."""
    types = types_of(manifests, options)
    dependents = list(_placed(manifests, served, inventory, options, types))
    if not dependents and not options.allow_empty:
        raise ManifestError("the source has no objects; to prune everything, set allowEmpty")
    ordinary: dict[Identity, Dependent] = {}
    for dependent in (each for each in dependents if not each.is_hook):
        if (first := ordinary.setdefault(dependent.identity, dependent)) is not dependent:
            raise ManifestError(f"{dependent} is a duplicate of {first.manifest.origin}")
    _check_orders(ordinary, types)
    _check_nothing_is_stranded({each.identity: each for each in dependents}, inventory, options)
    return dependents


def _placed(
    manifests: Sequence[Manifest],
    served: Served,
    inventory: Mapping[Identity, InventoryEntry],
    options: Options,
    types: ManagedTypes,
) -> Iterator[Dependent]:
    crds = {
        (each.definition.type.group, each.definition.type.kind): each.definition
        for each in manifests
        if each.definition and (each.group, each.kind) == CRD
    }
    recorded_scopes = {identity.type: bool(identity.namespace) for identity in inventory}
    for manifest in manifests:
        group, version, kind = manifest.group, manifest.version, manifest.kind
        own = manifest.directives
        type_ = served.get((group, version, kind))
        managed = types.covers(group, version, kind)
        namespaced = type_.namespaced if type_ else recorded_scopes.get((group, kind))
        api_version = f"{group}/{version}".lstrip("/")
        if crd := crds.get((group, kind)):
            namespaced = crd.namespaced
            if version not in crd.versions:
                problem = f"the set's definition of {kind} does not serve {api_version}"
                raise ManifestError(f"{manifest.origin}: {problem}")
        elif type_ is None and not managed and own.hook is None:
            raise ManifestError(
                f"{manifest.origin}: the cluster does not serve {kind} in {api_version}, and "
                "neither the set nor additionalManagedTypes defines it"
            )
        namespace = "" if namespaced is False else manifest.namespace or options.namespace
        # Helm never deletes a hook when it uninstalls. That matters where the hook holds data.
        left_by_helm = own.hook is not None and (group, kind) in STORAGE
        yield Dependent(
            manifest,
            Identity(group, kind, namespace, manifest.name),
            type_,
            namespaced is not None,
            managed,
            _digest(manifest, options.revision),
            own.adoption_policy or options.adoption_policy,
            own.update_policy or options.update_policy,
            own.delete_policy or ("Orphan" if left_by_helm else options.delete_policy),
            options.reapply_interval if own.reapply_interval is None else own.reapply_interval,
            tuple(
                path
                for rule in options.ignore_fields
                if rule.group in (None, group)
                and rule.kind in (None, kind)
                and rule.name in (None, manifest.name)
                for path in rule.paths
            ),
        )


def _digest(manifest: Manifest, revision: str) -> str:
    match manifest.directives.reconcile_policy:
        case "Once":
            return ONCE
        case "OnObjectOrComponentChange":
            return hashlib.sha256(f"{manifest.digest} {revision}".encode()).hexdigest()
    return manifest.digest


def _containers_of(dependent: Dependent, types: ManagedTypes) -> list[Identity]:
    manifest = dependent.manifest
    found = types.definitions_of(manifest.group, manifest.version, manifest.kind)
    if dependent.identity.namespace and (dependent.scope_known or manifest.namespace):
        found.append(Identity.of_namespace(dependent.identity.namespace))
    return found


def _check_orders(placed: Mapping[Identity, Dependent], types: ManagedTypes) -> None:
    for dependent in placed.values():
        for identity in _containers_of(dependent, types):
            if (container := placed.get(identity)) is None:
                continue
            inner, outer = dependent.manifest.directives, container.manifest.directives
            if inner.apply_order < outer.apply_order:
                raise ManifestError(
                    f"{dependent} would be applied before {identity}: its apply-order is "
                    f"{inner.apply_order}, and must be at least {outer.apply_order}"
                )
            if inner.delete_order > outer.delete_order:
                raise ManifestError(
                    f"{dependent} would be deleted after {identity}: its delete-order is "
                    f"{inner.delete_order}, and must be at most {outer.delete_order}"
                )


def _check_nothing_is_stranded(
    placed: Mapping[Identity, Dependent],
    inventory: Mapping[Identity, InventoryEntry],
    options: Options,
) -> None:
    doomed = {
        identity: entry.managed_types
        for identity, entry in inventory.items()
        if identity not in placed
        and deletes(entry, options, pruning=True)
        and not (identity.type == NAMESPACE and identity.name in options.protected_namespaces)
    }
    types = ManagedTypes(doomed.items(), ())
    for dependent in placed.values():
        for identity in _containers_of(dependent, types):
            if identity in doomed:
                raise ManifestError(
                    f"{dependent} would stay while {identity} is pruned: keep both, drop both, "
                    "or first give the latter the delete-policy orphan"
                )
