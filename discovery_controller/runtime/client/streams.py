"""The WebSocket streams of exec, attach and port forwarding.

Each message starts with the number of its channel.
"""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Literal

import aiohttp

from discovery_controller.runtime.client.endpoint import decode_answer
from discovery_controller.runtime.errors import ConfigurationError, ConnectionFailed, api_error

V5, V4 = "v5.channel.k8s.io", "v4.channel.k8s.io"

_STDIN, _STDOUT, _STDERR, _STATUS, _RESIZE, _CLOSE = 0, 1, 2, 3, 4, 255
_PORT_DATA, _PORT_ERROR = 0, 1
_PORT_PREFIX_BYTES = 2


class _Channels:
    def __init__(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        self._socket = socket

    async def _send(self, channel: int, data: bytes) -> None:
        try:
            await self._socket.send_bytes(bytes([channel]) + data)
        except (aiohttp.ClientError, OSError) as error:
            raise ConnectionFailed(f"the stream is closed: {error}") from error

    async def _messages(self) -> AsyncIterator[tuple[int, bytes]]:
        async for message in self._socket:
            if message.type is aiohttp.WSMsgType.ERROR:
                raise ConnectionFailed(f"the stream broke: {message.data}")
            if message.type is aiohttp.WSMsgType.BINARY and message.data:
                yield message.data[0], message.data[1:]


@dataclass(frozen=True, slots=True)
class ProcessOutput:
    stream: Literal["stdout", "stderr"]
    data: bytes


class RemoteProcess(_Channels):
    """A process in a container. Iterate it for its output, after which `exit_code` is set."""

    exit_code: int | None = None

    async def write(self, data: bytes) -> None:
        await self._send(_STDIN, data)

    async def close_stdin(self) -> None:
        if self._socket.protocol != V5:
            raise ConfigurationError("closing stdin alone needs Kubernetes 1.30 or newer")
        await self._send(_CLOSE, bytes([_STDIN]))

    async def resize(self, *, columns: int, rows: int) -> None:
        await self._send(_RESIZE, b'{"Width":%d,"Height":%d}' % (columns, rows))

    async def __aiter__(self) -> AsyncIterator[ProcessOutput]:
        """Raises ApiError if it could not be run, and ConnectionFailed if the stream is cut."""
        ending = b""
        async for channel, data in self._messages():
            if channel == _STATUS:
                ending += data
            elif data and channel in (_STDOUT, _STDERR):
                yield ProcessOutput("stdout" if channel == _STDOUT else "stderr", data)
        if not ending:
            raise ConnectionFailed("the stream ended before the process did")
        self.exit_code = _exit_code(ending)

    async def communicate(self) -> tuple[bytes, bytes]:
        """Wait for the end, and return all of stdout and stderr."""
        collected = {"stdout": bytearray(), "stderr": bytearray()}
        async for output in self:
            collected[output.stream] += output.data
        return bytes(collected["stdout"]), bytes(collected["stderr"])


def _exit_code(ending: bytes) -> int:
    status = decode_answer(ending)
    if status.get("status") == "Success":
        return 0
    for cause in (status.get("details") or {}).get("causes") or ():
        if cause.get("reason") == "ExitCode":
            return int(cause["message"])
    raise api_error(status.get("code", 500), status, "the command could not be run")


class Tunnel(_Channels):
    """One TCP connection to a port of a Pod. Iterate it for what the port sends."""

    _opened: frozenset[int] = frozenset()

    async def write(self, data: bytes) -> None:
        await self._send(_PORT_DATA, data)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        async for channel, data in self._messages():
            # The first message of each channel starts with the port number.
            if channel not in self._opened:
                self._opened |= {channel}
                data = data[_PORT_PREFIX_BYTES:]
            if data and channel == _PORT_ERROR:
                raise ConnectionFailed(f"port forwarding failed: {data.decode(errors='replace')}")
            if data:
                yield data
