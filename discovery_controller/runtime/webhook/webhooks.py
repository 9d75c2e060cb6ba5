"""Declares webhooks, puts them on a manager, and writes the objects that register them."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ConfigurationError, ControllerError
from discovery_controller.runtime.objects.rbac import Permission, grant, rule_for
from discovery_controller.runtime.objects.resource import (
    CRD,
    Key,
    Object,
    ObjectT,
    ResourceType,
    resource_type_of,
)
from discovery_controller.runtime.server import CERTIFICATE_LIFETIME
from discovery_controller.runtime.server.rotation import Registration, secret_rules
from discovery_controller.runtime.webhook.admission import AdmissionHook, Hook, Operation
from discovery_controller.runtime.webhook.conversion import Versions

if TYPE_CHECKING:
    from discovery_controller.runtime.manager.manager import Manager

HubT = TypeVar("HubT", bound=Object)

_CONVERT = "/convert"
_CONVERSIONS_BETWEEN_YIELDS = 50
_CONFIGURATIONS = {
    mutating: ResourceType("admissionregistration.k8s.io", "v1", kind, f"{kind.lower()}s", False)
    for mutating, kind in (
        (True, "MutatingWebhookConfiguration"),
        (False, "ValidatingWebhookConfiguration"),
    )
}


class Webhooks:
    """An operator's admission and conversion webhooks. Hand it to `main`, or call `serve`."""

    def __init__(self) -> None:
        self._hooks: list[AdmissionHook] = []
        self._versions: dict[tuple[str, str], Versions] = {}
        self._permissions: list[Permission] = []

    def default(
        self,
        kind: type[ObjectT],
        *,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        failure_policy: Literal["Fail", "Ignore"] = "Fail",
        namespace_selector: Json | None = None,
        object_selector: Json | None = None,
    ) -> Callable[[Hook[ObjectT]], Hook[ObjectT]]:
        """Decorates `async def hook(obj, request)`, which changes `obj` or raises Denied.

        It may be called more than once for one request. For a foreign kind, the default
        `namespace_selector` leaves out kube-system and the operator's own namespace, so that the
        operator can start while it is down.
        """
        if "DELETE" in operations:
            raise ConfigurationError("an object that is deleted cannot be changed: use validate")
        return self._add(
            kind, True, operations, failure_policy, namespace_selector, object_selector
        )

    def validate(
        self,
        kind: type[ObjectT],
        *,
        operations: Sequence[Operation] = ("CREATE", "UPDATE"),
        failure_policy: Literal["Fail", "Ignore"] = "Fail",
        namespace_selector: Json | None = None,
        object_selector: Json | None = None,
    ) -> Callable[[Hook[ObjectT]], Hook[ObjectT]]:
        """As `default`, for a hook that only raises Denied. On DELETE `obj` is the stored one."""
        return self._add(
            kind, False, operations, failure_policy, namespace_selector, object_selector
        )

    def convert(
        self,
        kind: type[ObjectT],
        *,
        hub: type[HubT],
        to_hub: Callable[[ObjectT], HubT],
        from_hub: Callable[[HubT], ObjectT],
    ) -> None:
        """Serve `kind` as another version of `hub`, which is the one that `main` stores.

        If the functions set no `metadata` or no `status`, it is carried over as it is.
        """
        served = resource_type_of(hub)
        if replace(resource_type_of(kind), version=served.version) != served:
            raise ConfigurationError(
                f'{kind.__name__} is no version of {hub.__name__}: give it kind="{served.kind}", '
                "and the same group and scope"
            )
        if any(map(inspect.iscoroutinefunction, (to_hub, from_hub))):
            raise ConfigurationError("to_hub and from_hub must be plain functions")
        versions = self._versions.setdefault((served.group, served.kind), Versions(hub))
        if versions.hub is not hub:
            raise ConfigurationError(f"{served.kind} has the hub {versions.hub.__name__} already")
        versions.add(kind, to_hub, from_hub)

    def needs(self, kind: type[Object] | ResourceType, *verbs: str) -> None:
        """Declare a right that the hooks' own calls need."""
        self._permissions.append(Permission.on(kind, *verbs))

    def serve(
        self,
        manager: "Manager",
        address: str,
        *,
        cert_dir: Path | None = None,
        certificate_lifetime: timedelta = CERTIFICATE_LIFETIME,
    ) -> None:
        """Listen on `address` while `manager` runs: on every replica, before the caches sync.

        The replicas share a certificate, rotate it and keep each `caBundle` current. With
        `cert_dir`, they follow its `tls.crt` and `tls.key` instead, as cert-manager writes them.
        """
        from discovery_controller.runtime.webhook.server import Answer, add_server

        async def admit(hook: AdmissionHook, request: Json) -> Json:
            return await hook.answer(request, manager.client)

        answers: dict[str, Answer] = {hook.path: partial(admit, hook) for hook in self._hooks}
        if self._versions:
            answers[_CONVERT] = self._convert
        if not answers:
            raise ConfigurationError("there is no webhook to serve: declare the hooks first")
        manager.needs(*self._permissions)
        registrations = self._registrations(manager.name)
        add_server(manager, address, answers, registrations, cert_dir, certificate_lifetime)

    def configurations(self, name: str, service: Key, *, port: int = 443) -> list[Json]:
        """The objects that send admission calls to a Service. `name` is the manager's."""
        spared = ["kube-system", service.namespace]
        return self._configurations(name, partial(_by_service, service, port), spared)

    def with_conversion(self, crd: Json, service: Key, *, port: int = 443) -> Json:
        """`crd`, set to call a Service if its kind has conversions."""
        return self._with_conversion(crd, partial(_by_service, service, port))

    def grants(self, name: str, service: Key, *, account: Key) -> list[Json]:
        """The roles and bindings that rotating the certificate needs, named after the Service."""
        rules = [
            rule_for(Permission.on(each.kind, "get", "watch", "patch"), each.key.name)
            for each in self._registrations(name)
        ]
        return [
            *grant(Key("", service.name), rules, account),
            *grant(service, secret_rules(service), account),
        ]

    def _add(
        self,
        kind: type[Object],
        mutating: bool,
        operations: Sequence[Operation],
        failure_policy: str,
        namespace_selector: Json | None,
        object_selector: Json | None,
    ) -> Callable[[Hook[Any]], Hook[Any]]:
        if not (isinstance(kind, type) and issubclass(kind, Object)):
            raise ConfigurationError("the decorator takes a kind, as in @hooks.default(Site)")
        if not operations or not set(operations) <= {"CREATE", "UPDATE", "DELETE"}:
            raise ConfigurationError("operations is a list of CREATE, UPDATE and DELETE")
        served = resource_type_of(kind)
        words = ["mutate" if mutating else "validate", served.group, served.version, served.kind]
        stem = "/" + "-".join(words).replace(".", "-").lower()
        selectors = {"namespaceSelector": namespace_selector, "objectSelector": object_selector}
        settings: Json = {name: each for name, each in selectors.items() if each is not None}

        def declare(function: Hook[Any]) -> Hook[Any]:
            if not inspect.iscoroutinefunction(function):
                raise ConfigurationError(f"{function!r} must be an `async def`")
            before = sum(
                (h.kind.resource_type, h.mutating) == (served, mutating) for h in self._hooks
            )
            self._hooks.append(
                AdmissionHook(
                    path=f"{stem}-{before + 1}" if before else stem,
                    kind=kind,
                    function=function,
                    mutating=mutating,
                    operations=tuple(operations),
                    settings=settings | {"failurePolicy": failure_policy},
                )
            )
            return function

        return declare

    async def _convert(self, request: Json) -> Json:
        wanted, converted = request["desiredAPIVersion"], []
        for count, document in enumerate(request["objects"], 1):
            group, kind = wanted.partition("/")[0], document["kind"]
            try:
                if (group, kind) not in self._versions:
                    raise ControllerError(f"{kind} has no conversions")
                converted.append(self._versions[group, kind].convert(document, wanted))
            except ControllerError as error:
                message = f"{document['metadata'].get('name')}: {error}"
                return {"result": {"status": "Failure", "message": message}}
            if count % _CONVERSIONS_BETWEEN_YIELDS == 0:
                await asyncio.sleep(0)
        return {"result": {"status": "Success"}, "convertedObjects": converted}

    def _registrations(self, name: str) -> list[Registration]:
        return [
            *(
                Registration(kind, Key("", name), _admission_clients)
                for mutating, kind in _CONFIGURATIONS.items()
                if any(hook.mutating == mutating for hook in self._hooks)
            ),
            *(
                Registration(CRD, Key("", str(each.hub.resource_type)), _conversion_client)
                for each in self._versions.values()
            ),
        ]

    def _configurations(
        self, name: str, client_config: Callable[[str], Json], spared: list[str]
    ) -> list[Json]:
        return [
            {
                "apiVersion": kind.api_version,
                "kind": kind.kind,
                "metadata": {"name": name},
                "webhooks": entries,
            }
            for mutating, kind in _CONFIGURATIONS.items()
            if (
                entries := [
                    _entry(hook, name, client_config(hook.path), spared)
                    for hook in self._hooks
                    if hook.mutating == mutating
                ]
            )
        ]

    def _with_conversion(self, crd: Json, client_config: Callable[[str], Json]) -> Json:
        spec = crd["spec"]
        if (spec["group"], spec["names"]["kind"]) not in self._versions:
            return crd
        webhook = {"conversionReviewVersions": ["v1"], "clientConfig": client_config(_CONVERT)}
        return crd | {"spec": spec | {"conversion": {"strategy": "Webhook", "webhook": webhook}}}


def _entry(hook: AdmissionHook, name: str, client_config: Json, spared: list[str]) -> Json:
    served = hook.kind.resource_type
    rule = {
        "apiGroups": [served.group],
        "apiVersions": [served.version],
        "resources": [served.plural],
        "operations": list(hook.operations),
    }
    # A name has at least three parts, and none is longer than 63 characters.
    verb, _, rest = hook.path[1:].partition("-")
    entry: Json = {
        "name": f"{verb}.{rest[-63:].strip('-')}.{name}",
        "admissionReviewVersions": ["v1"],
        "clientConfig": client_config,
        "rules": [rule],
        "sideEffects": "NoneOnDryRun",
    }
    if hook.mutating:
        entry["reinvocationPolicy"] = "IfNeeded"
    if hook.kind._foreign:
        others = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": spared}
        entry["namespaceSelector"] = {"matchExpressions": [others]}
    return entry | hook.settings


def _by_service(service: Key, port: int, path: str) -> Json:
    return {
        "service": {
            "namespace": service.namespace,
            "name": service.name,
            "port": port,
            "path": path,
        }
    }


def _admission_clients(stored: Json) -> dict[str, Json]:
    entries = enumerate(stored.get("webhooks") or ())
    return {f"/webhooks/{index}/clientConfig": each["clientConfig"] for index, each in entries}


def _conversion_client(stored: Json) -> dict[str, Json]:
    webhook = (stored["spec"].get("conversion") or {}).get("webhook")
    return {"/spec/conversion/webhook/clientConfig": webhook["clientConfig"]} if webhook else {}
