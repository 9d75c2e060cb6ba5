"""Blocking calls to a local API server as its administrator.

They do not use the runtime's client, so that a test's checks do not depend on the code that it
tests. They also cost far less than starting kubectl.
"""

import json
import ssl
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Protocol
from urllib.parse import quote

from discovery_controller.formats.json_types import Json
from discovery_controller.testing.errors import RequestError
from discovery_controller.testing.http import exchange
from discovery_controller.testing.waiting import eventually


class _HasWireForm(Protocol):
    def to_json(self) -> Json: ...


Manifest = Mapping[str, Any] | _HasWireForm | str | Path
"""An object as a dict or a model, YAML text, or the path of a YAML file or of a folder of them."""


def documents_of(manifests: Manifest | Iterable[Manifest]) -> Iterator[Json]:
    if isinstance(manifests, Mapping):
        yield dict(manifests)
    elif hasattr(manifests, "to_json"):
        yield manifests.to_json()
    elif isinstance(manifests, Path) and manifests.is_dir():
        files = sorted(file for file in manifests.iterdir() if file.suffix in {".yaml", ".yml"})
        yield from documents_of(file for file in files if file.stem != "kustomization")
    elif isinstance(manifests, str | Path):
        from discovery_controller.formats.yaml.documents import load_documents

        source = manifests.read_bytes() if isinstance(manifests, Path) else manifests
        for document in load_documents(source):
            if isinstance(document.value, dict):
                yield document.value
            elif document.value is not None:
                raise ValueError(
                    f"document {document.number} is not an object; to name a file, pass a Path"
                )
    else:
        for manifest in manifests:
            yield from documents_of(manifest)


def _group_path(api_version: str) -> str:
    return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"


class Admin:
    """The request methods of a `ControlPlane`."""

    port: int
    token: str
    """The administrator's bearer token."""
    _tls: ssl.SSLContext
    _served: dict[tuple[str, str], Json]

    def request(
        self, method: str, path: str, body: object = None, *, content_type: str = "application/json"
    ) -> Any:
        """One request; the reply as JSON, or as text if it is not. Raises `RequestError`."""
        reply = exchange(
            self.port,
            path,
            method=method,
            body=None if body is None else json.dumps(body, ensure_ascii=False).encode(),
            headers={"Authorization": f"Bearer {self.token}", "Content-Type": content_type},
            tls=self._tls,
        )
        try:
            content = json.loads(reply.body)
        except ValueError:
            content = reply.body.decode(errors="replace")
        if reply.code >= 400:
            cause = content.get("message", content) if isinstance(content, dict) else content
            raise RequestError(f"{method} {path}: {reply.code}: {cause}", reply.code)
        return content

    def path(self, api_version: str, kind: str, name: str = "", *, namespace: str = "") -> str:
        """The URL path of an object or, without a name, of its collection."""
        resource = self._resource(api_version, kind)
        scope = f"/namespaces/{namespace}" if namespace and resource["namespaced"] else ""
        collection = f"{_group_path(api_version)}{scope}/{resource['name']}"
        return f"{collection}/{quote(name, safe=':')}" if name else collection

    def apply(
        self, manifests: Manifest | Iterable[Manifest], *, namespace: str = "default"
    ) -> list[Json]:
        """Applies objects in order, server-side, and returns them as stored.

        `namespace` is for the namespaced objects that name none.
        """
        return [
            self.request(
                "PATCH",
                self._path_of(document, namespace)
                + "?fieldManager=test&force=true&fieldValidation=Strict",
                document,
                content_type="application/apply-patch+yaml",
            )
            for document in documents_of(manifests)
        ]

    def get(self, api_version: str, kind: str, name: str, *, namespace: str = "") -> Json | None:
        """The object as stored, or None."""
        path = self.path(api_version, kind, name, namespace=namespace)
        try:
            found: Json = self.request("GET", path)
        except RequestError as error:
            if error.code == 404:
                return None
            raise
        return found

    def patch(self, target: Mapping[str, Any], changes: Json, *, subresource: str = "") -> Json:
        """Sends a merge patch to the object that `target` is a copy of."""
        path = self._path_of(target, "default") + (f"/{subresource}" if subresource else "")
        patched: Json = self.request(
            "PATCH", path, changes, content_type="application/merge-patch+json"
        )
        return patched

    def delete(self, target: Mapping[str, Any]) -> None:
        """Starts to delete the object that `target` is a copy of, if it exists."""
        try:
            self.request("DELETE", self._path_of(target, "default"))
        except RequestError as error:
            if error.code != 404:
                raise

    def _path_of(self, document: Mapping[str, Any], namespace: str) -> str:
        metadata = document["metadata"]
        namespace = metadata.get("namespace") or namespace
        return self.path(
            document["apiVersion"], document["kind"], metadata["name"], namespace=namespace
        )

    def _resource(self, api_version: str, kind: str) -> Json:
        def served() -> Json:
            try:
                resources = self.request("GET", _group_path(api_version))["resources"]
            except RequestError as error:
                raise AssertionError(f"{api_version} is not served: {error}") from None
            for resource in resources:
                if resource["kind"] == kind and "/" not in resource["name"]:
                    return dict(resource)
            raise AssertionError(f"{api_version} has no kind {kind}")

        if (api_version, kind) not in self._served:
            # A new CRD takes a moment to appear in the discovery document.
            self._served[api_version, kind] = eventually(served, timeout=15)
        return self._served[api_version, kind]
