"""Stands in for the API server's storage, for a reconcile without a server.

It has no schemas, defaults, admission or field ownership. An apply is a merge.
"""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any
from urllib.parse import unquote
from uuid import uuid4

import jsonpatch
import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.config import ClusterConfig
from discovery_controller.runtime.client.endpoint import collection_path, object_path
from discovery_controller.runtime.client.transport import ApiRequest, Transport
from discovery_controller.runtime.errors import api_error
from discovery_controller.runtime.objects.labels import LabelSelector
from discovery_controller.runtime.objects.resource import Key, Object, ResourceType, key_of

_VERBS = {"POST": "create", "PUT": "replace", "PATCH": "patch", "DELETE": "delete"}


class MemoryApi(Transport):
    def __init__(self, objects: Iterable[Object]) -> None:
        super().__init__(ClusterConfig(server="https://offline.invalid"))
        self.writes: list[tuple[str, str, Key, Any, str]] = []
        """The verb, kind, key, body and subresource of each."""
        self._version = 0
        self._objects: dict[str, Json] = {}
        for obj in objects:
            document = obj.to_json()
            if obj.resource_type.namespaced:
                document["metadata"].setdefault("namespace", "default")
            self._store(object_path(obj.resource_type, key_of(document)), document)

    def all_of(self, served: ResourceType) -> list[Json]:
        return self._list(collection_path(served, None))

    async def send(self, request: ApiRequest) -> bytes:
        parts = request.path.split("/")
        start = 3 if parts[1] == "api" else 4
        start += 2 * (parts[start : start + 1] == ["namespaces"] and len(parts) > start + 2)
        path, subresource = "/".join(parts[: start + 2]), "/".join(parts[start + 2 :])
        if request.method != "GET":
            return orjson.dumps(self._write(request, path, subresource))
        if len(parts) > start + 1:
            return orjson.dumps(self._get(path))
        params = request.params or {}
        if "fieldSelector" in params:
            raise NotImplementedError("a field selector needs the control plane")
        selects = LabelSelector(str(params.get("labelSelector", ""))).matches
        items = [i for i in self._list(path) if selects(i["metadata"].get("labels") or {})]
        return orjson.dumps({"metadata": {}, "items": items})

    def _write(self, request: ApiRequest, path: str, subresource: str) -> Json:
        body = orjson.loads(request.body or b"{}")
        verb = "apply" if "apply-patch" in request.content_type else _VERBS[request.method]
        if subresource not in ("", "status", "scale"):
            raise NotImplementedError(f"the subresource {subresource} needs the control plane")
        document: Json = deepcopy(body)
        if verb == "create":
            metadata = document["metadata"]
            metadata.setdefault("name", f"{metadata.get('generateName')}{self._version:05}")
            if (path := f"{path}/{metadata['name']}") in self._objects:
                raise api_error(409, {"reason": "AlreadyExists"}, f"{metadata['name']} exists")
        elif verb == "apply":
            document = _merged(self._objects.get(path), body)
        elif verb == "replace":
            self._get(path)
        elif verb == "patch" and isinstance(body, list):
            document = jsonpatch.apply_patch(self._get(path), body)
        else:
            document = _merged(self._get(path), body if verb == "patch" else {})
        if verb == "delete":
            del self._objects[path]
        else:
            self._store(path, document)
        key = Key(key_of(document).namespace, unquote(path.rpartition("/")[2]))
        self.writes.append((verb, document["kind"], key, body, subresource))
        return document

    def _get(self, path: str) -> Json:
        if path not in self._objects:
            raise api_error(404, {"reason": "NotFound"}, f"{path} is not among the objects")
        return self._objects[path]

    def _list(self, collection: str) -> list[Json]:
        def is_in(path: str, document: Json) -> bool:
            parent = path.rpartition("/")[0]
            everywhere = parent.replace(f"/namespaces/{key_of(document).namespace}/", "/")
            return collection in (parent, everywhere)

        return [deepcopy(each) for path, each in self._objects.items() if is_in(path, each)]

    def _store(self, path: str, document: Json) -> None:
        self._version += 1
        filled = {"uid": str(uuid4()), "generation": 1} | document["metadata"]
        document["metadata"] = filled | {"resourceVersion": str(self._version)}
        self._objects[path] = document


def _merged(stored: Any, patch: Any) -> Any:
    if not isinstance(patch, dict):
        return patch
    before = deepcopy(stored) if isinstance(stored, dict) else {}
    after = before | {name: _merged(before.get(name), each) for name, each in patch.items()}
    return {name: each for name, each in after.items() if each is not None or name not in patch}
