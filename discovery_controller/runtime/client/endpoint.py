"""The verbs of one resource type, on plain JSON objects."""

import re
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any, Literal, TypeGuard
from urllib.parse import quote

import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.transport import JSON, ApiRequest, Fence, Params, Transport
from discovery_controller.runtime.errors import ConnectionFailed, Gone, NotFound
from discovery_controller.runtime.objects.resource import Key, ResourceType, key_of

_METADATA = "application/json;as=PartialObjectMetadata{};g=meta.k8s.io;v=v1,application/json"
METADATA_ONLY = _METADATA.format("")
_METADATA_ONLY_LIST = _METADATA.format("List")
_PATCH_TYPES = {
    "merge": "application/merge-patch+json",
    "json": "application/json-patch+json",
    "strategic": "application/strategic-merge-patch+json",
}
_LIST_RESTARTS = 3
_NEEDS_NO_QUOTING = re.compile(r"[A-Za-z0-9_.:@-]+").fullmatch
# JSON is cut below this depth if orjson cannot read it. orjson reads 1,024 levels of nesting and
# writes 255, while the API server stores up to 10,000.
_KEPT_DEPTH = 300
_STRING_OR_BRACKET = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)

PatchType = Literal["merge", "json", "strategic"]
FieldValidation = Literal["Ignore", "Warn", "Strict"]
Propagation = Literal["Background", "Foreground", "Orphan"]


@dataclass(frozen=True, slots=True)
class Write:
    """A write that the server accepted. An informer uses it to tell whether it has caught up."""

    resource_type: ResourceType
    key: Key
    uid: str
    resource_version: str
    labels: dict[str, str]
    removed: bool


@dataclass(frozen=True, slots=True)
class Caller:
    """A transport with the identity, leadership check and write callback of one client."""

    transport: Transport
    field_manager: str
    headers: tuple[tuple[str, str], ...] = ()
    fence: Fence | None = None
    on_write: Callable[[Write], None] | None = None
    field_validation: FieldValidation | None = None
    on_warning: Callable[[str], None] | None = None
    """Takes the server's warnings. Without it each is logged once."""

    def reporting_to(self, on_write: Callable[[Write], None]) -> "Caller":
        return replace(self, on_write=on_write)

    def request(self, method: str, path: str, **options: Any) -> ApiRequest:
        fence = None if method == "GET" else self.fence
        return ApiRequest(
            method, path, headers=self.headers, fence=fence, on_warning=self.on_warning, **options
        )


def has_metadata(document: object) -> TypeGuard[Json]:
    return isinstance(document, dict) and isinstance(document.get("metadata"), dict)


def _segment(text: str) -> str:
    # A name can come from a user's spec, and must not lead to another path. Quoting is not
    # enough, as the server decodes %2F before it routes.
    if text in ("", ".", "..") or "/" in text or "%" in text:
        raise NotFound(404, f"{text!r} is not the name of anything")
    return text if _NEEDS_NO_QUOTING(text) else quote(text, safe=":@")


@lru_cache(maxsize=1024)
def collection_path(served: ResourceType, namespace: str | None) -> str:
    version = _segment(served.version)
    root = f"/apis/{_segment(served.group)}/{version}" if served.group else f"/api/{version}"
    if namespace and served.namespaced:
        root = f"{root}/namespaces/{_segment(namespace)}"
    return f"{root}/{_segment(served.plural)}"


def object_path(served: ResourceType, key: Key, subresource: str | None = None) -> str:
    if served.namespaced and not key.namespace:
        raise ValueError(f"{served.kind} {key.name!r} needs a namespace")
    path = f"{collection_path(served, key.namespace)}/{_segment(key.name)}"
    return f"{path}/{_segment(subresource)}" if subresource else path


class Endpoint:
    """Untyped calls for one resource type. Made by `Client.raw`."""

    def __init__(self, caller: Caller, resource_type: ResourceType) -> None:
        self._caller = caller
        self.resource_type = resource_type

    async def get(
        self, key: Key, *, subresource: str | None = None, metadata_only: bool = False
    ) -> Json:
        path = object_path(self.resource_type, key, subresource)
        return await self._call("GET", path, accept=METADATA_ONLY if metadata_only else JSON)

    async def find(self, key: Key, *, metadata_only: bool = False) -> Json | None:
        """As `get`, with None for an absent object."""
        try:
            return await self.get(key, metadata_only=metadata_only)
        except NotFound:
            return None

    async def pages(
        self,
        *,
        namespace: str | None = None,
        label_selector: str | None = None,
        field_selector: str | None = None,
        metadata_only: bool = False,
        page_size: int = 500,
    ) -> AsyncIterator[Json]:
        """The list objects of one consistent read. Raises Gone if it expires part-way."""
        served = self.resource_type
        path = collection_path(served, namespace)
        accept = _METADATA_ONLY_LIST if metadata_only else JSON
        wanted = {"labelSelector": label_selector, "fieldSelector": field_selector}
        params = {name: value for name, value in wanted.items() if value}
        params["limit"] = str(page_size)
        while True:
            page = await self._call("GET", path, params=params, accept=accept)
            items = page["items"] = page.get("items") or []
            if not (isinstance(items, list) and all(map(has_metadata, (page, *items)))):
                raise ConnectionFailed("the answer is not a list: is this an API server?")
            for item in page["items"]:
                # The items of built-in lists come without these.
                item["apiVersion"], item["kind"] = served.api_version, served.kind
            token = (page.get("metadata") or {}).get("continue")
            yield page
            if not token:
                return
            params["continue"] = token

    async def list(
        self,
        *,
        namespace: str | None = None,
        label_selector: str | None = None,
        field_selector: str | None = None,
        metadata_only: bool = False,
        page_size: int = 500,
    ) -> Sequence[Json]:
        """Every match, in all namespaces by default."""
        restarts = 0
        while True:
            pages = self.pages(
                namespace=namespace,
                label_selector=label_selector,
                field_selector=field_selector,
                metadata_only=metadata_only,
                page_size=page_size,
            )
            try:
                return [item async for page in pages for item in page["items"]]
            except Gone:
                restarts += 1
                if restarts > _LIST_RESTARTS:
                    raise

    async def create(self, document: Json, *, dry_run: bool = False) -> Json:
        path = collection_path(self.resource_type, key_of(document).namespace)
        return await self._write("POST", path, document, dry_run=dry_run)

    async def replace(
        self, document: Json, *, subresource: str | None = None, dry_run: bool = False
    ) -> Json:
        """PUT, guarded by the document's resourceVersion."""
        path = object_path(self.resource_type, key_of(document), subresource)
        return await self._write("PUT", path, document, dry_run=dry_run)

    async def patch(
        self,
        key: Key,
        patch: Json | Sequence[Json],
        *,
        type: PatchType = "merge",
        subresource: str | None = None,
        dry_run: bool = False,
        metadata_only: bool = False,
    ) -> Json:
        """With `metadata_only` the server answers with the metadata alone."""
        return await self._write(
            "PATCH",
            object_path(self.resource_type, key, subresource),
            patch,
            dry_run=dry_run,
            content_type=_PATCH_TYPES[type],
            accept=METADATA_ONLY if metadata_only else JSON,
        )

    async def apply(
        self,
        document: Json,
        *,
        subresource: str | None = None,
        force: bool = True,
        dry_run: bool = False,
    ) -> Json:
        """Server-side apply: fields that we applied before and now omit are removed.

        It creates an absent object, unless the document has a `metadata.uid`.
        """
        return await self._write(
            "PATCH",
            object_path(self.resource_type, key_of(document), subresource),
            document,
            dry_run=dry_run,
            params={"force": "true"} if force else {},
            content_type="application/apply-patch+yaml",
        )

    async def delete(
        self,
        key: Key,
        *,
        uid: str | None = None,
        resource_version: str | None = None,
        propagation: Propagation = "Background",
        dry_run: bool = False,
    ) -> Json:
        """The object, or a Status. `uid` and `resource_version` are preconditions."""
        guards = {"uid": uid, "resourceVersion": resource_version}
        options = {
            "apiVersion": "v1",
            "kind": "DeleteOptions",
            "propagationPolicy": propagation,
            "preconditions": {name: value for name, value in guards.items() if value},
            "dryRun": ["All"] if dry_run else [],
        }
        path = object_path(self.resource_type, key)
        answer = await self._call("DELETE", path, body=orjson.dumps(options))
        if not dry_run:
            if answer.get("kind") == "Status":
                uid = (answer.get("details") or {}).get("uid", "")
                self._report({"namespace": key.namespace, "name": key.name, "uid": uid}, True)
            else:
                metadata = answer.get("metadata") or {}
                self._report(metadata, not metadata.get("deletionTimestamp"))
        return answer

    async def _write(
        self,
        method: str,
        path: str,
        body: object,
        *,
        dry_run: bool,
        params: Params | None = None,
        **options: str,
    ) -> Json:
        query = {"fieldManager": self._caller.field_manager, **(params or {})}
        if dry_run:
            query["dryRun"] = "All"
        if self._caller.field_validation:
            query["fieldValidation"] = self._caller.field_validation
        answer = await self._call(method, path, params=query, body=orjson.dumps(body), **options)
        if not dry_run and (metadata := answer.get("metadata")):
            released = metadata.get("deletionGracePeriodSeconds") == 0 and not metadata.get(
                "finalizers"
            )
            self._report(metadata, released)
        return answer

    def _report(self, metadata: Json, removed: bool) -> None:
        if (on_write := self._caller.on_write) is not None:
            on_write(
                Write(
                    self.resource_type,
                    Key(metadata.get("namespace", ""), metadata.get("name", "")),
                    metadata.get("uid", ""),
                    metadata.get("resourceVersion", ""),
                    metadata.get("labels") or {},
                    removed,
                )
            )

    async def _call(self, method: str, path: str, **options: Any) -> Json:
        caller = self._caller
        return decode_answer(await caller.transport.send(caller.request(method, path, **options)))


def decode_answer(body: bytes) -> Json:
    try:
        try:
            answer = orjson.loads(body) if body else {}
        except ValueError:
            answer = orjson.loads(_cut_deep_nesting(body))
    except ValueError:
        answer = None
    if not isinstance(answer, dict):
        raise ConnectionFailed("the answer is not a JSON object: is this an API server?")
    return answer


def _cut_deep_nesting(body: bytes) -> bytes:
    """Replace what is nested too deeply with null, so that one object cannot fail a whole list.

    The rest of that object is still too deep for orjson to write, so the damaged copy can never
    be cached or sent back.
    """
    kept, start, depth = [], 0, 0
    for token in _STRING_OR_BRACKET.finditer(body):
        if token[0] in (b"[", b"{"):
            depth += 1
            if depth == _KEPT_DEPTH:
                kept.append(body[start : token.start()])
        elif token[0] in (b"]", b"}"):
            if depth == _KEPT_DEPTH:
                start = token.end()
            depth -= 1
    return b"null".join([*kept, body[start:]])
