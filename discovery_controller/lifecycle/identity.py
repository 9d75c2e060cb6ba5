"""What tells objects apart, and which types an installation manages."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from discovery_controller.api.installation import DefinedType, InventoryEntry, ManagedType
from discovery_controller.runtime import Key

GroupKind = tuple[str, str]

RBAC = "rbac.authorization.k8s.io"
NAMESPACE = ("", "Namespace")
SECRET = ("", "Secret")
CONFIG_MAP = ("", "ConfigMap")
SERVICE_ACCOUNT = ("", "ServiceAccount")
CLAIM = ("", "PersistentVolumeClaim")
POD = ("", "Pod")
JOB = ("batch", "Job")
CRD = ("apiextensions.k8s.io", "CustomResourceDefinition")
API_SERVICE = ("apiregistration.k8s.io", "APIService")
DEFINITIONS = (CRD, API_SERVICE)
# Deleting one of these destroys, or cuts off, other objects.
CONTAINERS = (NAMESPACE, *DEFINITIONS)
STORAGE = (CLAIM, ("", "PersistentVolume"), ("snapshot.storage.k8s.io", "VolumeSnapshot"))
WORKLOADS = (POD, *(("apps", k) for k in ("Deployment", "StatefulSet", "DaemonSet", "ReplicaSet")))
_ADMISSION = "admissionregistration.k8s.io"
WEBHOOKS = (
    (_ADMISSION, "ValidatingWebhookConfiguration"),
    (_ADMISSION, "MutatingWebhookConfiguration"),
)
# While one of these exists, it can refuse the writes of other objects.
ADMISSION = (
    *WEBHOOKS,
    (_ADMISSION, "ValidatingAdmissionPolicyBinding"),
    (_ADMISSION, "MutatingAdmissionPolicyBinding"),
)
ROLES = ((RBAC, "Role"), (RBAC, "ClusterRole"))
BINDINGS = ((RBAC, "RoleBinding"), (RBAC, "ClusterRoleBinding"))


class Identity(NamedTuple):
    """One object, at whichever version it is read."""

    group: str
    kind: str
    namespace: str
    name: str

    @classmethod
    def of(cls, entry: InventoryEntry) -> "Identity":
        return cls(entry.group, entry.kind, entry.namespace, entry.name)

    @classmethod
    def of_namespace(cls, name: str) -> "Identity":
        return cls(*NAMESPACE, "", name)

    @property
    def type(self) -> GroupKind:
        return self.group, self.kind

    @property
    def key(self) -> Key:
        return Key(self.namespace, self.name)

    def __str__(self) -> str:
        return f"{self.kind} {self.key}"


def group_matches(pattern: str, group: str) -> bool:
    if pattern.startswith("*."):
        return group.endswith(pattern[1:]) and len(group) >= len(pattern)
    return pattern in ("*", group)


def matches_any(patterns: Iterable[ManagedType], group: str, kind: str) -> bool:
    return any(group_matches(p.group, group) and p.kind in ("*", kind) for p in patterns)


class ManagedTypes:
    """The types that some CRDs and APIServices define, and those that are declared besides."""

    def __init__(
        self,
        definitions: Iterable[tuple[Identity, Sequence[DefinedType] | None]],
        additional: Sequence[ManagedType],
    ) -> None:
        self._additional = additional
        self._definitions: dict[tuple[str, str, str], list[Identity]] = {}
        for identity, types in definitions:
            for each in types or ():
                defined = each.group, each.version, each.kind
                self._definitions.setdefault(defined, []).append(identity)

    def definitions_of(self, group: str, version: str, kind: str) -> list[Identity]:
        by_crd = self._definitions.get((group, "*", kind), [])
        return by_crd + self._definitions.get((group, version, "*"), [])

    def covers(self, group: str, version: str, kind: str) -> bool:
        return (group, kind) not in CONTAINERS and bool(
            self.definitions_of(group, version, kind) or matches_any(self._additional, group, kind)
        )
