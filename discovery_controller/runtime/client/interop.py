"""Works with the models and the client of kubernetes-asyncio, which is imported only if used."""

import asyncio
import importlib
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import date
from types import SimpleNamespace
from typing import Any, Protocol, TypeVar

import aiohttp
import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.endpoint import Caller
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.objects.resource import ResourceType


class AsyncioModel(Protocol):
    """A model of kubernetes-asyncio, such as `V1Deployment`."""

    def to_str(self) -> str: ...


AsyncioModelT = TypeVar("AsyncioModelT", bound=AsyncioModel)


def to_document(model: AsyncioModel) -> tuple[ResourceType, Json]:
    """Such a model often lacks `api_version` and `kind`, which its class's name then gives."""
    from discovery_controller.runtime.kinds.served import KINDS

    name = type(model).__name__
    found = re.fullmatch(r"([A-Z][a-z]+)?(V\d+)(\w+)", name)
    if found and hasattr(model, "attribute_map"):
        for served in (ResourceType(*row) for row in KINDS):
            in_group = found[1] is None or (served.group or "core").startswith(found[1].lower())
            if in_group and (served.version, served.kind) == (found[2].lower(), found[3]):
                return served, _plain(model) | {
                    "apiVersion": served.api_version,
                    "kind": served.kind,
                }
    raise ConfigurationError(
        f"{name} is neither a kind of ours nor a stable one of kubernetes-asyncio"
    )


def _plain(value: Any) -> Any:
    if hasattr(value, "attribute_map"):
        fields = {wire: getattr(value, name) for name, wire in value.attribute_map.items()}
        return {wire: _plain(each) for wire, each in fields.items() if each is not None}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value.isoformat() if isinstance(value, date) else value


async def from_document(model: AsyncioModelT, document: Json) -> AsyncioModelT:
    async with (await _library()).ApiClient() as api:
        found: AsyncioModelT = api.deserialize(
            SimpleNamespace(data=orjson.dumps(document)), type(model)
        )
        return found


@asynccontextmanager
async def api_client(caller: Caller) -> AsyncIterator[Any]:
    library, transport = await _library(), caller.transport

    async def authorize(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        if caller.fence is not None and request.method != "GET":
            caller.fence()
        request.headers.extend([*await transport.identity(), *caller.headers])
        return await send(request)

    configuration = library.Configuration(host=transport.config.server.rstrip("/"))
    configuration.tls_server_name = transport.config.tls_server_name
    configuration.proxy = transport.proxy and str(transport.proxy)
    async with library.ApiClient(configuration) as api:
        await api.rest_client.pool_manager.close()
        api.rest_client.pool_manager = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=await transport.tls()),
            middlewares=(authorize,),
            read_bufsize=2**21,  # Its watches read whole lines.
        )
        yield api


async def _library() -> Any:
    # Importing it takes a second, too long for the loop.
    return await asyncio.to_thread(importlib.import_module, "kubernetes_asyncio.client")
