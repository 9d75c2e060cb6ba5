"""What puts an aggregated API into a cluster: its APIService, and its server's rights."""

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.aggregated.authentication import SETTINGS
from discovery_controller.runtime.aggregated.authorization import REVIEW
from discovery_controller.runtime.kinds.apiregistration_v1 import APIService
from discovery_controller.runtime.objects.rbac import (
    Permission,
    binding,
    grant,
    rule_for,
)
from discovery_controller.runtime.objects.resource import Key
from discovery_controller.runtime.server.rotation import Registration, secret_rules

API_SERVICE = APIService.resource_type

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
        rule_for(Permission.on(REVIEW, "create")),
        rule_for(Permission.on(API_SERVICE, "get", "watch", "patch"), api_service_name),
    ]
    reader = Key(SETTINGS.namespace, f"{service.namespace}-{service.name}")
    return [
        *grant(Key("", service.name), cluster_rules, account),
        *grant(service, secret_rules(service), account),
        binding(reader, _SETTINGS_READER, account),
    ]
