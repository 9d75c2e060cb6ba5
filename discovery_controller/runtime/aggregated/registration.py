"""What puts an aggregated API into a cluster: its APIService, and its server's rights."""

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.aggregated.authentication import SETTINGS
from discovery_controller.runtime.aggregated.authorization import REVIEW
from discovery_controller.runtime.kinds.core_kinds import Secret
from discovery_controller.runtime.objects.rbac import Permission, policy_rules
from discovery_controller.runtime.objects.resource import Key, ResourceType
from discovery_controller.runtime.server.rotation import Registration, secret_of

API_SERVICE = ResourceType(
    "apiregistration.k8s.io", "v1", "APIService", "apiservices", namespaced=False
)

_RBAC = "rbac.authorization.k8s.io"
_SETTINGS_READER = "extension-apiserver-authentication-reader"


def registration(name: str) -> Registration:
    return Registration(API_SERVICE, Key("", name), lambda stored: {"/spec": stored["spec"]})


def api_service(group: str, version: str, service: Key, port: int) -> Json:
    return {
        "apiVersion": API_SERVICE.api_version,
        "kind": API_SERVICE.kind,
        "metadata": {"name": f"{version}.{group}"},
        "spec": {
            "group": group,
            "version": version,
            "service": {"namespace": service.namespace, "name": service.name, "port": port},
            # Below a CRD's 1000, so that `kubectl get widgets` picks the CRD's group and not ours.
            "groupPriorityMinimum": 100,
            "versionPriority": 15,
        },
    }


def grants(api_service_name: str, service: Key, account: Key) -> list[Json]:
    # The rules name our APIService: the right to change any of them could take over any API.
    cluster_rules = [
        _rule(Permission.on(REVIEW, "create")),
        _rule(Permission.on(API_SERVICE, "get", "watch", "patch"), api_service_name),
    ]
    # RBAC cannot limit `create` to a name.
    own_rules = [
        _rule(Permission.on(Secret, "create")),
        _rule(Permission.on(Secret, "get", "update"), secret_of(service).name),
    ]
    everywhere = Key("", service.name)
    reader = Key(SETTINGS.namespace, f"{service.namespace}-{service.name}")
    return [
        _object("ClusterRole", everywhere, rules=cluster_rules),
        _binding(everywhere, service.name, account),
        _object("Role", service, rules=own_rules),
        _binding(service, service.name, account),
        _binding(reader, _SETTINGS_READER, account),
    ]


def _rule(permission: Permission, name: str | None = None) -> Json:
    [rule] = policy_rules([permission])
    return {**rule, "resourceNames": [name]} if name else rule


def _binding(key: Key, role: str, account: Key) -> Json:
    kind = "Role" if key.namespace else "ClusterRole"
    return _object(
        f"{kind}Binding",
        key,
        roleRef={"apiGroup": _RBAC, "kind": kind, "name": role},
        subjects=[{"kind": "ServiceAccount", "name": account.name, "namespace": account.namespace}],
    )


def _object(kind: str, key: Key, **fields: object) -> Json:
    metadata = {"name": key.name, **({"namespace": key.namespace} if key.namespace else {})}
    return {"apiVersion": f"{_RBAC}/v1", "kind": kind, "metadata": metadata, **fields}
