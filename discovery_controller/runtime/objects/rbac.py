"""RBAC rules, derived from what controllers declare."""

from collections.abc import Iterable
from dataclasses import dataclass

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.objects.resource import (
    Key,
    Object,
    ResourceType,
    resource_type_of,
)

RBAC = "rbac.authorization.k8s.io"
READ_VERBS = ("get", "list", "watch")


@dataclass(frozen=True, slots=True)
class Permission:
    """Verbs on one resource, or on `resource/subresource`."""

    group: str
    resource: str
    verbs: tuple[str, ...]

    @classmethod
    def on(
        cls, kind: type[Object] | ResourceType, *verbs: str, subresource: str | None = None
    ) -> "Permission":
        served = resource_type_of(kind)
        resource = f"{served.plural}/{subresource}" if subresource else served.plural
        return cls(served.group, resource, verbs)


def policy_rules(rules: Iterable[Permission]) -> list[Json]:
    """The `rules` of a Role or ClusterRole, merged and in a stable order."""
    verbs: dict[tuple[str, str], set[str]] = {}
    for rule in rules:
        verbs.setdefault((rule.group, rule.resource), set()).update(rule.verbs)
    resources: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for (group, resource), granted in sorted(verbs.items()):
        resources.setdefault((group, tuple(sorted(granted))), []).append(resource)
    return [
        {"apiGroups": [group], "resources": names, "verbs": list(granted)}
        for (group, granted), names in resources.items()
    ]


def rule_for(permission: Permission, *names: str) -> Json:
    """One rule, for the objects with these names if any are given."""
    [rule] = policy_rules([permission])
    return {**rule, "resourceNames": list(names)} if names else rule


def grant(key: Key, rules: list[Json], account: Key) -> list[Json]:
    """A role and its binding to a service account. Without a namespace they are cluster-wide."""
    kind = "Role" if key.namespace else "ClusterRole"
    return [_object(kind, key, rules=rules), binding(key, key.name, account)]


def binding(key: Key, role: str, account: Key) -> Json:
    kind = "Role" if key.namespace else "ClusterRole"
    return _object(
        f"{kind}Binding",
        key,
        roleRef={"apiGroup": RBAC, "kind": kind, "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}],
    )


def _object(kind: str, key: Key, **fields: object) -> Json:
    metadata = {"name": key.name, **({"namespace": key.namespace} if key.namespace else {})}
    return {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata, **fields}
