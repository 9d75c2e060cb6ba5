"""Typed calls to the API server. Every read here is live; `Context.cache` reads from memory."""

import dataclasses
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any, Self, overload
from urllib.parse import quote

import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.adoption import Adopt, Adoption
from discovery_controller.runtime.client.config import ClusterConfig
from discovery_controller.runtime.client.desired import APPLIED_METADATA, desired, document_of
from discovery_controller.runtime.client.endpoint import (
    Caller,
    Endpoint,
    FieldValidation,
    PatchType,
    Propagation,
    decode_answer,
    object_path,
)
from discovery_controller.runtime.client.interop import (
    AsyncioModelT,
    api_client,
    from_document,
    to_document,
)
from discovery_controller.runtime.client.pods import PodCalls
from discovery_controller.runtime.client.transport import JSON, Params, Transport
from discovery_controller.runtime.errors import ConfigurationError, NotFound
from discovery_controller.runtime.kinds.scale import Scale, scale_of
from discovery_controller.runtime.objects.resource import (
    Key,
    Object,
    ObjectT,
    ResourceType,
    key_of,
    localize_times,
    resource_type_of,
)

DEFAULT_FIELD_MANAGER = "discovery-controller"
_STANDALONE = Adoption()


class Client:
    """`async with Client() as client:` uses the default kubeconfig or the Pod's account.

    The server drops a field that it does not know, and its warning is logged once. With
    `field_validation="Strict"` it refuses the write instead.
    """

    _adoption = _STANDALONE

    def __init__(
        self,
        config: ClusterConfig | None = None,
        *,
        field_manager: str = DEFAULT_FIELD_MANAGER,
        field_validation: FieldValidation | None = None,
    ) -> None:
        transport = Transport(config or ClusterConfig.load())
        self._caller = Caller(transport, field_manager, field_validation=field_validation)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connections, which clients made by `impersonating` share."""
        await self._caller.transport.close()

    @property
    def config(self) -> ClusterConfig:
        return self._caller.transport.config

    def impersonating(self, user: str, *, groups: Sequence[str] = ()) -> "Client":
        """A client that acts as `user`, such as `system:serviceaccount:NAMESPACE:NAME`."""
        if not user:
            raise ValueError("an empty user would act with the controller's own rights")
        if self.config.impersonate_user:
            raise ConfigurationError("the kubeconfig already impersonates a user: remove its `as`")
        headers = (("Impersonate-User", user), *(("Impersonate-Group", g) for g in groups))
        return client_for(dataclasses.replace(self._caller, headers=headers), self._adoption)

    def raw(self, kind: type[Object] | ResourceType) -> Endpoint:
        """The same verbs on plain dicts, for kinds that have no model."""
        return Endpoint(self._caller, resource_type_of(kind))

    async def request(
        self, method: str, path: str, *, params: Params | None = None, body: object = None
    ) -> Json:
        """Any JSON call, such as `GET /apis`. `path` must already be percent-encoded."""
        encoded = None if body is None else orjson.dumps(body)
        request = self._caller.request(method, path, params=params, body=encoded)
        return decode_answer(await self._caller.transport.send(request))

    async def get(self, kind: type[ObjectT], key: Key) -> ObjectT:
        """Raises NotFound for an absent object."""
        return kind.from_json(await self.raw(kind).get(key))

    async def find(self, kind: type[ObjectT], key: Key) -> ObjectT | None:
        document = await self.raw(kind).find(key)
        return None if document is None else kind.from_json(document)

    async def list(
        self,
        kind: type[ObjectT],
        *,
        namespace: str | None = None,
        label_selector: str | None = None,
        field_selector: str | None = None,
    ) -> Sequence[ObjectT]:
        """Every match, in all namespaces by default."""
        documents = await self.raw(kind).list(
            namespace=namespace, label_selector=label_selector, field_selector=field_selector
        )
        return [kind.from_json(document) for document in documents]

    @overload
    async def create(self, obj: ObjectT, *, owner: Object | None = None) -> ObjectT: ...
    @overload
    async def create(self, obj: AsyncioModelT, *, owner: Object | None = None) -> AsyncioModelT: ...
    async def create(self, obj: Any, *, owner: Object | None = None) -> Any:
        """`obj` may also be a model of kubernetes-asyncio, here and for `apply`."""
        served, document = _wire_form(obj)
        document = desired(document, served, owner, (*APPLIED_METADATA, "generateName"))
        return await _like(obj, await self.raw(served).create(document))

    @overload
    async def apply(
        self, obj: ObjectT, *, owner: Object | None = None, adopt: Adopt = "unowned"
    ) -> ObjectT: ...
    @overload
    async def apply(
        self, obj: AsyncioModelT, *, owner: Object | None = None, adopt: Adopt = "unowned"
    ) -> AsyncioModelT: ...
    async def apply(
        self, obj: Any, *, owner: Object | None = None, adopt: Adopt = "unowned"
    ) -> Any:
        """Server-side apply, forced. Fields applied before and absent now are removed.

        `owner` becomes the controller owner, and an object that names no namespace goes into the
        owner's. Another controller's child raises OwnershipConflict unless `adopt` is `"always"`.
        An object without a controller is adopted with a warning, or with `"never"` refused too.
        Without `owner`, `"never"` refuses an object that this field manager has never written.

        On a model of your own, a field that was explicitly set to None is sent as null.
        """
        served, document = _wire_form(obj)
        document = desired(document, served, owner, APPLIED_METADATA)
        endpoint, manager = self.raw(served), self._caller.field_manager
        adopted = await self._adoption.check(endpoint, key_of(document), owner, adopt, manager)
        applied = await endpoint.apply(document)
        if adopted:
            self._adoption.warn("Adopted", adopted)
        return await _like(obj, applied)

    def api_client(self) -> AbstractAsyncContextManager[Any]:
        """`async with` this gives kubernetes-asyncio's `ApiClient`, with this client's identity."""
        return api_client(self._caller)

    async def patch(
        self,
        kind: type[ObjectT],
        key: Key,
        patch: Json | Sequence[Json],
        *,
        type: PatchType = "merge",
    ) -> ObjectT:
        return kind.from_json(await self.raw(kind).patch(key, patch, type=type))

    async def delete(
        self,
        kind: type[Object],
        key: Key,
        *,
        uid: str | None = None,
        propagation: Propagation = "Background",
    ) -> bool:
        """Whether there was an object to delete. With `uid`, only the object that has it."""
        try:
            await self.raw(kind).delete(key, uid=uid, propagation=propagation)
        except NotFound:
            return False
        return True

    async def replace_status(self, obj: ObjectT) -> ObjectT:
        """Write the whole status, which drops fields that the model lacks.

        Raises Conflict if `obj` is out of date. A reconciler uses `ctx.status` for its own object.
        """
        localize_times(obj)
        return obj.from_json(await self.raw(type(obj)).replace(obj.to_json(), subresource="status"))

    async def get_scale(self, kind: type[Object] | ResourceType, key: Key) -> Scale:
        return scale_of(await self.raw(kind).get(key, subresource="scale"))

    async def set_scale(
        self,
        kind: type[Object] | ResourceType,
        key: Key,
        replicas: int,
        *,
        resource_version: str | None = None,
    ) -> Scale:
        """With `resource_version`, raises Conflict if the object has changed since."""
        patch: Json = {"spec": {"replicas": replicas}}
        if resource_version:
            patch["metadata"] = {"resourceVersion": resource_version}
        return scale_of(await self.raw(kind).patch(key, patch, subresource="scale"))

    def pod(self, key: Key) -> PodCalls:
        """Eviction, log, resize, ephemeral containers, exec, attach and port forwarding."""
        return PodCalls(self._caller, key)

    async def proxy(
        self,
        kind: type[Object] | ResourceType,
        key: Key,
        path: str,
        *,
        port: int | str | None = None,
        https: bool = False,
        method: str = "GET",
        params: Params | None = None,
        body: bytes | None = None,
        content_type: str = JSON,
    ) -> bytes:
        """Call a Pod, Service or Node through the API server. All but 2xx raise ApiError."""
        if ".." in path.split("/"):
            raise ValueError(f"the proxied path {path!r} may not contain '..'")
        name = key.name if port is None and not https else f"{key.name}:{port or ''}"
        target = key.sibling(f"https:{name}" if https else name)
        root = object_path(resource_type_of(kind), target, "proxy")
        request = self._caller.request(
            method,
            f"{root}/{quote(path.removeprefix('/'))}",
            params=params,
            body=body,
            content_type=content_type,
            accept="*/*",
        )
        return await self._caller.transport.send(request)

    async def add_finalizer(self, obj: Object, name: str) -> None:
        """Updates `obj.metadata` too. Raises Conflict if `obj` is out of date."""
        if name not in obj.metadata.finalizers:
            await self._set_finalizers(obj, [*obj.metadata.finalizers, name])

    async def remove_finalizer(self, obj: Object, name: str) -> None:
        """As `add_finalizer`. An object that is already gone counts as success."""
        if name in obj.metadata.finalizers:
            try:
                await self._set_finalizers(obj, [f for f in obj.metadata.finalizers if f != name])
            except NotFound:
                return

    async def _set_finalizers(self, obj: Object, finalizers: Sequence[str]) -> None:
        # The patch replaces the whole list. Without the resourceVersion it could bring back a
        # finalizer that another controller has just removed.
        patch = {"resourceVersion": obj.metadata.resource_version, "finalizers": finalizers}
        answer = await self.raw(type(obj)).patch(obj.key, {"metadata": patch}, metadata_only=True)
        obj.metadata.resource_version = answer["metadata"]["resourceVersion"]
        obj.metadata.finalizers = list(finalizers)


def client_for(caller: Caller, adoption: Adoption = _STANDALONE) -> Client:
    """A client on existing connections. Internal, like `caller_of`."""
    client = Client.__new__(Client)
    client._caller, client._adoption = caller, adoption
    return client


def caller_of(client: Client) -> Caller:
    return client._caller


def _wire_form(obj: Any) -> tuple[ResourceType, Json]:
    if isinstance(obj, Object):
        return resource_type_of(type(obj)), document_of(obj)
    return to_document(obj)


async def _like(obj: Any, document: Json) -> Any:
    return (
        obj.from_json(document) if isinstance(obj, Object) else await from_document(obj, document)
    )
