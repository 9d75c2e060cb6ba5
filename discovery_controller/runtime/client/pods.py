"""The subresources of a Pod."""

from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from datetime import timedelta
from math import ceil
from typing import TypeVar

import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.endpoint import Caller, Endpoint, object_path
from discovery_controller.runtime.client.streams import V4, V5, RemoteProcess, Tunnel
from discovery_controller.runtime.client.transport import Params
from discovery_controller.runtime.errors import ApiError, EvictionBlocked
from discovery_controller.runtime.objects.resource import Key, ResourceType

POD = ResourceType("", "v1", "Pod", "pods")

_Stream = TypeVar("_Stream", RemoteProcess, Tunnel)


class PodCalls:
    """Made by `Client.pod`. Each call needs its own right, such as `create` on `pods/eviction`.

    Exec, attach and port forwarding need both `get` and `create`.
    """

    def __init__(self, caller: Caller, key: Key) -> None:
        self._caller = caller
        self._key = key

    async def evict(self, *, uid: str | None = None, dry_run: bool = False) -> None:
        """Delete the Pod if its disruption budget allows; else raise EvictionBlocked at once."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": self._key.namespace, "name": self._key.name},
            "deleteOptions": {"preconditions": {"uid": uid}, "dryRun": ["All"] if dry_run else []},
        }
        path = object_path(POD, self._key, "eviction")
        # A disruption budget can block an eviction for hours, so a worker must not wait for it.
        request = self._caller.request("POST", path, body=orjson.dumps(eviction), retries=0)
        try:
            await self._caller.transport.send(request)
        except ApiError as error:
            if error.code == 429 and error.has_cause("DisruptionBudget"):
                raise EvictionBlocked(error.code, error.message, error.status) from None
            raise

    async def resize(
        self,
        container: str,
        *,
        requests: Mapping[str, str] | None = None,
        limits: Mapping[str, str] | None = None,
    ) -> Json:
        """Change a container's resources in place, and return the Pod."""
        resources = {"requests": dict(requests or {}), "limits": dict(limits or {})}
        return await self._patch("resize", containers=[{"name": container, "resources": resources}])

    async def add_ephemeral_container(self, container: Json) -> Json:
        """Add a debugging container, and return the Pod."""
        return await self._patch("ephemeralcontainers", ephemeralContainers=[container])

    def log(
        self,
        *,
        container: str | None = None,
        follow: bool = False,
        previous: bool = False,
        timestamps: bool = False,
        since: timedelta | None = None,
        tail_lines: int | None = None,
    ) -> AbstractAsyncContextManager[AsyncIterator[bytes]]:
        """`async with pod.log() as chunks:` streams the log; a chunk is not always a line."""
        params = _params(
            container=container,
            follow=follow,
            previous=previous,
            timestamps=timestamps,
            sinceSeconds=None if since is None else ceil(since.total_seconds()),
            tailLines=tail_lines,
        )
        path = object_path(POD, self._key, "log")
        return self._caller.transport.stream(
            self._caller.request(
                "GET", path, params=params, accept="*/*", timeout=None, pool="streams"
            )
        )

    def exec(
        self,
        command: Sequence[str],
        *,
        container: str | None = None,
        stdin: bool = False,
        tty: bool = False,
    ) -> AbstractAsyncContextManager[RemoteProcess]:
        """Run a program, with no shell. With `tty`, stderr arrives as stdout."""
        if isinstance(command, str):
            raise TypeError("command is a list of arguments, not one string")
        params = {**_process_params(container, stdin, tty), "command": command}
        return self._open(RemoteProcess, "exec", params, (V5, V4))

    def attach(
        self, *, container: str | None = None, stdin: bool = False, tty: bool = False
    ) -> AbstractAsyncContextManager[RemoteProcess]:
        """Connect to the container's main process."""
        return self._open(RemoteProcess, "attach", _process_params(container, stdin, tty), (V5, V4))

    def port_forward(self, port: int) -> AbstractAsyncContextManager[Tunnel]:
        return self._open(Tunnel, "portforward", _params(ports=port), (V4,))

    async def _patch(self, subresource: str, **spec: list[Json]) -> Json:
        return await Endpoint(self._caller, POD).patch(
            self._key, {"spec": spec}, type="strategic", subresource=subresource
        )

    @asynccontextmanager
    async def _open(
        self, stream: type[_Stream], subresource: str, params: Params, protocols: Sequence[str]
    ) -> AsyncIterator[_Stream]:
        path = object_path(POD, self._key, subresource)
        # The handshake is a GET. Calling it a POST makes it a write, which only the leader sends.
        request = self._caller.request("POST", path, params=params, accept="*/*")
        async with await self._caller.transport.websocket(request, protocols) as socket:
            yield stream(socket)


def _process_params(container: str | None, stdin: bool, tty: bool) -> dict[str, str]:
    return _params(container=container, stdin=stdin, stdout=True, stderr=not tty, tty=tty)


def _params(**values: str | int | bool | None) -> dict[str, str]:
    return {
        name: "true" if value is True else str(value)
        for name, value in values.items()
        if value is not None and value is not False
    }
