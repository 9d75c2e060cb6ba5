"""RBAC rules, derived from what controllers declare."""

from collections.abc import Iterable
from dataclasses import dataclass

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.objects.resource import Object, ResourceType, resource_type_of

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
