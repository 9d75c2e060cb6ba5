"""Which handler a path leads to, and the discovery document that lists them."""

import re
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Literal
from urllib.parse import unquote

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.aggregated.call import Call
from discovery_controller.runtime.aggregated.replies import Reply, StatusError
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.objects.labels import DNS_LABEL
from discovery_controller.runtime.objects.resource import Key, ResourceType

Verb = Literal["get", "create", "update", "delete"]
Handler = Callable[[Call], Awaitable[Reply]]

_VERBS = {"GET": "get", "POST": "create", "PUT": "update", "DELETE": "delete"}


@dataclass(frozen=True, slots=True)
class Route:
    parent: ResourceType
    subresource: str
    verb: Verb
    handler: Handler
    dry_run: bool

    @property
    def name(self) -> str:
        """As RBAC spells it."""
        return f"{self.parent.plural}/{self.subresource}"


class Routes:
    def __init__(self, api_version: str) -> None:
        if not re.fullmatch(rf"{DNS_LABEL}(\.{DNS_LABEL})+/{DNS_LABEL}", api_version):
            raise ConfigurationError(
                f"{api_version!r} is not group/version, such as subresources.example.com/v1"
            )
        self.group, self.version = api_version.split("/")
        self.root = f"/apis/{api_version}"
        self._by_name: dict[str, dict[str, Route]] = {}

    def __iter__(self) -> Iterator[Route]:
        return (route for verbs in self._by_name.values() for route in verbs.values())

    def add(self, route: Route) -> None:
        parent = route.parent
        if parent.group == self.group:
            raise ConfigurationError(
                f"serving {self.group} would take {parent} away from the API server: "
                f"use a group of its own, such as subresources.{parent.group}"
            )
        if not re.fullmatch(DNS_LABEL, route.subresource):
            raise ConfigurationError(f"{route.subresource!r} is not the name of a subresource")
        if route.verb not in _VERBS.values():
            raise ConfigurationError(f"the verb must be one of {', '.join(_VERBS.values())}")
        if any(o.parent.plural == parent.plural and o.parent != parent for o in self):
            raise ConfigurationError(f"two kinds with the plural {parent.plural} need two groups")
        verbs = self._by_name.setdefault(route.name, {})
        if route.verb in verbs:
            raise ConfigurationError(f"{route.name} already has a handler for {route.verb}")
        verbs[route.verb] = route

    def find(self, method: str, raw_path: str) -> tuple[Route, Key]:
        unknown = StatusError(404, "the server could not find the requested resource")
        if not raw_path.startswith(f"{self.root}/"):
            raise unknown
        parts = [unquote(part) for part in raw_path.removeprefix(f"{self.root}/").split("/")]
        # The API server authorized the decoded path, so ours must have the same segments.
        if any(part in ("", ".", "..") or "/" in part for part in parts):
            raise unknown
        match parts:
            case ["namespaces", namespace, plural, name, subresource]:
                key = Key(namespace, name)
            case [plural, name, subresource]:
                key = Key("", name)
            case _:
                raise unknown
        verbs = self._by_name.get(f"{plural}/{subresource}", {})
        if not any(route.parent.namespaced == bool(key.namespace) for route in verbs.values()):
            raise unknown
        if (route := verbs.get(_VERBS.get(method, ""))) is None:
            allowed = " or ".join(method for method, verb in _VERBS.items() if verb in verbs)
            raise StatusError(405, f"{plural}/{subresource} takes {allowed}, not {method}")
        return route, key

    def document_at(self, path: str) -> Json | None:
        """What the API server reads to learn of this API."""
        if path == self.root:
            return self.discovery()
        if path == "/openapi/v3":
            return {"paths": {self.root[1:]: {"serverRelativeURL": f"{path}{self.root}"}}}
        dialects = {
            "/openapi/v2": {"swagger": "2.0"},
            f"/openapi/v3{self.root}": {"openapi": "3.0.0"},
        }
        if path not in dialects:
            return None
        info = {"title": self.group, "version": self.version}
        return {
            **dialects[path],
            "info": info,
            "paths": self._paths(typed="v3" in path.split("/")[:3]),
        }

    def _paths(self, *, typed: bool) -> Json:
        paths: Json = {}
        text: Json = {"schema": {"type": "string"}} if typed else {"type": "string"}
        for route in self:
            scope = "/namespaces/{namespace}" * route.parent.namespaced
            path = f"{self.root}{scope}/{route.parent.plural}/{{name}}/{route.subresource}"
            names = re.findall(r"\{(\w+)\}", path)
            parameters = [{"name": name, "in": "path", "required": True, **text} for name in names]
            method = next(method for method, verb in _VERBS.items() if verb == route.verb)
            operations = paths.setdefault(path, {"parameters": parameters})
            operations[method.lower()] = {"responses": {"200": {"description": "OK"}}}
        return paths

    def discovery(self) -> Json:
        # A parent is listed with no verbs. Without it `kubectl auth can-i` says no; with verbs,
        # the garbage collector and every namespace deletion would call us.
        resources: dict[str, Json] = {}
        for route in self:
            parent = route.parent
            entry = {"singularName": "", "namespaced": parent.namespaced, "kind": parent.kind}
            for name in (parent.plural, route.name):
                resources.setdefault(name, {"name": name, **entry, "verbs": []})
            resources[route.name]["verbs"].append(route.verb)
        return {
            "kind": "APIResourceList",
            "apiVersion": "v1",
            "groupVersion": f"{self.group}/{self.version}",
            "resources": [resources[name] for name in sorted(resources)],
        }
