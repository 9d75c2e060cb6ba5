"""What a handler may return or raise, and how each is sent."""

import asyncio
import math
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Sequence
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass
from datetime import timedelta

import orjson
import structlog
from aiohttp import WSCloseCode, WSMsgType, web

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ControllerError
from discovery_controller.runtime.objects.resource import Model

_log = structlog.get_logger()

_HEARTBEAT_SECONDS = 30.0
_LONGEST_CLOSE_REASON = 123
_REASONS = {
    400: "BadRequest",
    401: "Unauthorized",
    403: "Forbidden",
    404: "NotFound",
    405: "MethodNotAllowed",
    409: "Conflict",
    410: "Expired",
    413: "RequestEntityTooLarge",
    422: "Invalid",
    429: "TooManyRequests",
    500: "InternalError",
    503: "ServiceUnavailable",
    504: "Timeout",
}
_LONGEST_MESSAGE = 8192


class StatusError(ControllerError):
    """Raised by a handler to refuse a call. The caller reads `message`.

    `reason` defaults to the one that Kubernetes uses for `code`. `retry_after` becomes the header
    Retry-After, on which Kubernetes' clients repeat a call that failed with 429 or 5xx.
    """

    code: int
    message: str
    reason: str
    retry_after: timedelta | None

    def __init__(
        self,
        code: int,
        message: str,
        *,
        reason: str | None = None,
        retry_after: timedelta | None = None,
    ) -> None:
        if not 400 <= code <= 599:
            raise ValueError(f"{code} is not the HTTP status of a failure")
        super().__init__(message)
        self.code = code
        self.message = message
        self.reason = reason or _REASONS.get(code, "")
        self.retry_after = retry_after


def status_response(error: StatusError) -> web.Response:
    status: Json = {
        "kind": "Status",
        "apiVersion": "v1",
        "metadata": {},
        "status": "Failure",
        # A message may quote the request, which need not be valid Unicode.
        "message": error.message[:_LONGEST_MESSAGE].encode(errors="replace").decode(),
        "reason": error.reason,
        "code": error.code,
    }
    headers = {}
    if error.retry_after is not None:
        seconds = max(1, math.ceil(error.retry_after.total_seconds()))
        status["details"] = {"retryAfterSeconds": seconds}
        headers["Retry-After"] = str(seconds)
    return web.Response(
        status=error.code,
        body=orjson.dumps(status),
        headers=headers,
        content_type="application/json",
    )


@dataclass(frozen=True, slots=True)
class Stream:
    """A body that is sent as it is made. The generator is closed when the caller hangs up.

    The status line has gone out before the first chunk, so check the call before returning this.
    A failure later on cuts the connection, which the caller sees as an error.
    """

    chunks: AsyncGenerator[bytes, None]
    _: KW_ONLY
    content_type: str = "text/plain; charset=utf-8"


class WebSocket:
    """An open WebSocket. Iterating gives the caller's messages until it closes."""

    def __init__(self, response: web.WebSocketResponse) -> None:
        self._response = response

    @property
    def protocol(self) -> str | None:
        """The subprotocol that was agreed on."""
        return self._response.ws_protocol

    async def send(self, message: str | bytes) -> None:
        if isinstance(message, str):
            await self._response.send_str(message)
        else:
            await self._response.send_bytes(message)

    async def __aiter__(self) -> AsyncIterator[str | bytes]:
        async for message in self._response:
            if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                yield message.data


@dataclass(frozen=True, slots=True)
class Upgrade:
    """Switches to a WebSocket, which is closed when `talk` returns."""

    talk: Callable[[WebSocket], Awaitable[None]]
    _: KW_ONLY
    protocols: Sequence[str] = ()


Reply = Model | Json | Stream | Upgrade


async def send(
    reply: Reply, request: web.BaseRequest, *, max_message_bytes: int
) -> web.StreamResponse:
    """Raises only before the first byte is sent, so the caller can still answer with a Status."""
    if isinstance(reply, Stream):
        return await _stream(reply, request)
    if isinstance(reply, Upgrade):
        return await _converse(reply, request, max_message_bytes)
    document = reply.to_json() if isinstance(reply, Model) else reply
    return web.Response(body=orjson.dumps(document), content_type="application/json")


async def _stream(reply: Stream, request: web.BaseRequest) -> web.StreamResponse:
    response = web.StreamResponse(headers={"Content-Type": reply.content_type})
    try:
        async with aclosing(reply.chunks) as chunks:
            await response.prepare(request)
            async for chunk in chunks:
                await response.write(chunk)
                # Let other tasks run: a write into a buffer with room does not yield.
                await asyncio.sleep(0)
    except Exception:
        # Cut the connection, or the caller would take half a reply for a whole one.
        if (transport := request.transport) is not None and not transport.is_closing():
            _log.exception("a streamed reply failed", path=request.path)
            transport.close()
    return response


async def _converse(reply: Upgrade, request: web.BaseRequest, limit: int) -> web.StreamResponse:
    response = web.WebSocketResponse(
        protocols=reply.protocols, max_msg_size=limit, heartbeat=_HEARTBEAT_SECONDS, compress=False
    )
    if not response.can_prepare(request):
        raise StatusError(400, "this subresource is a WebSocket: ask for an upgrade")
    await response.prepare(request)
    try:
        await reply.talk(WebSocket(response))
    except StatusError as error:
        reason = error.message.encode()[:_LONGEST_CLOSE_REASON].decode(errors="ignore")
        await response.close(code=4000 + error.code, message=reason.encode())
    except Exception:
        if not response.closed:
            _log.exception("a WebSocket handler failed", path=request.path)
        await response.close(code=WSCloseCode.INTERNAL_ERROR)
    else:
        await response.close()
    return response
