"""HTTP to the API server: pools, credentials, timeouts and retries. Knows nothing of kinds.

Requests, streams and the Lease have a pool each, so that none can starve another.
"""

import asyncio
import re
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal
from urllib.parse import urlencode

import aiohttp
import orjson
import structlog
from aiohttp.abc import AbstractStreamWriter
from yarl import URL

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.proxy import proxy_for
from discovery_controller.runtime.client.config import ClusterConfig
from discovery_controller.runtime.client.credentials import Credential, Credentials
from discovery_controller.runtime.errors import ApiError, ConnectionFailed, api_error
from discovery_controller.runtime.metrics import Metrics

_log = structlog.get_logger()

JSON = "application/json"

_CONNECT_SECONDS = 30.0
# A dead connection is noticed after 45 s of silence, as with client-go.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}
_BROKEN_CONNECTION_PAUSE = 0.2
_LONGEST_RETRY_AFTER = 60.0
_POOL_SIZES = {"requests": 100, "streams": 0, "lease": 2}
_WARNING = re.compile(r'299 \S+ "((?:[^"\\]|\\.)*)"')
_REMEMBERED_WARNINGS = 1024
_NETWORK_ERRORS = (aiohttp.ClientError, TimeoutError, OSError)

Params = Mapping[str, str | Sequence[str]]
# Raises if this replica may not write.
Fence = Callable[[], None]


@dataclass(slots=True)
class ApiRequest:
    method: str
    path: str  # already percent-encoded
    params: Params | None = None
    body: bytes | None = None
    content_type: str = JSON
    accept: str = JSON
    headers: Sequence[tuple[str, str]] = ()
    timeout: float | None = 60.0
    retries: int = 10
    pool: Literal["requests", "streams", "lease"] = "requests"
    fence: Fence | None = None
    on_warning: Callable[[str], None] | None = None


class _FencedBody(aiohttp.BytesPayload):
    """Checks leadership again as the body is sent, since connecting may have taken long."""

    def __init__(self, body: bytes, fence: Fence) -> None:
        super().__init__(body)
        self._fence = fence

    async def write_with_length(
        self, writer: AbstractStreamWriter, content_length: int | None
    ) -> None:
        self._fence()
        await super().write_with_length(writer, content_length)


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    family, type_, proto, _, _ = address
    opened = socket.socket(family, type_, proto)
    opened.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            opened.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return opened


async def _send_once(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """Keeps aiohttp from silently repeating a PUT or DELETE that may have been carried out."""
    try:
        return await send(request)
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


@lru_cache(maxsize=16)
def _client_timeout(seconds: float | None) -> aiohttp.ClientTimeout:
    return aiohttp.ClientTimeout(seconds, sock_connect=_CONNECT_SECONDS)


# Most calls have one of a few queries, and encoding one takes as long as a small reconcile.
@lru_cache(maxsize=16)
def _query(*params: tuple[str, str | tuple[str, ...]]) -> str:
    return urlencode(params, doseq=True)


class Transport:
    def __init__(self, config: ClusterConfig, metrics: Metrics | None = None) -> None:
        self.config = config
        self._credentials = Credentials(config)
        self._metrics = metrics
        self._server = server = URL(config.server, encoded=True)
        self._host = f"{server.host}:{server.port}"
        self.proxy = URL(config.proxy_url) if config.proxy_url else proxy_for(server)
        self._warned: LruCache[None] = LruCache(max_entries=_REMEMBERED_WARNINGS)
        self._sessions: dict[str, aiohttp.ClientSession] = {}

    async def close(self) -> None:
        while self._sessions:
            await self._sessions.popitem()[1].close()

    async def send(self, request: ApiRequest) -> bytes:
        """The body of a successful answer."""
        for retries_left in range(request.retries, -1, -1):
            try:
                async with await self._open(request) as response:
                    return await response.read()
            except _NETWORK_ERRORS as error:
                if request.fence is not None:
                    request.fence()
                broken = not isinstance(error, aiohttp.ClientConnectorError | TimeoutError)
                if not (broken and request.method == "GET" and retries_left):
                    raise self._failed(request, error) from error
                self._count_retry(request, "<error>")
                await asyncio.sleep(_BROKEN_CONNECTION_PAUSE)
        raise AssertionError("the last attempt returns or raises")

    @asynccontextmanager
    async def stream(self, request: ApiRequest) -> AsyncIterator[AsyncIterator[bytes]]:
        """The chunks of a successful answer, as they arrive."""
        try:
            response = await self._open(request)
        except _NETWORK_ERRORS as error:
            raise self._failed(request, error) from error

        async def chunks() -> AsyncIterator[bytes]:
            try:
                while chunk := await response.content.readany():
                    yield chunk
            except _NETWORK_ERRORS as error:
                raise self._failed(request, error) from error

        try:
            yield chunks()
        finally:
            response.close()

    async def websocket(
        self, request: ApiRequest, protocols: Sequence[str]
    ) -> aiohttp.ClientWebSocketResponse:
        """An open WebSocket, which the caller closes."""
        if request.fence is not None:
            request.fence()
        credential = await self._credentials.get()
        try:
            async with asyncio.timeout(request.timeout):
                opened: aiohttp.ClientWebSocketResponse = await self._session("streams").ws_connect(
                    self._url(request), protocols=protocols, **self._options(request, credential)
                )
                return opened
        except aiohttp.WSServerHandshakeError as error:
            if error.status == 401:
                self._credentials.reject(credential)
            raise api_error(error.status, {}, f"WebSocket to {request.path} refused") from None
        except _NETWORK_ERRORS as error:
            raise self._failed(request, error) from error

    async def _open(self, request: ApiRequest) -> aiohttp.ClientResponse:
        retries_left = request.retries
        refreshed = False
        while True:
            credential = await self._credentials.get()
            response = await self._attempt(request, credential)
            for header in response.headers.getall("Warning", ()):
                self._warn(request, header)
            if response.status < 300:
                return response
            async with response:
                answer = await response.read()
            if response.status == 401 and not refreshed:
                refreshed = True
                self._credentials.reject(credential)
                continue
            wait = _retry_after(response)
            if wait is None or not retries_left:
                # An error kept in a variable would form a reference cycle with this frame,
                # which keeps the request's body in memory.
                raise _refusal(request, response.status, answer)
            retries_left -= 1
            self._count_retry(request, str(response.status))
            await asyncio.sleep(wait)

    async def _attempt(self, request: ApiRequest, credential: Credential) -> aiohttp.ClientResponse:
        body: bytes | _FencedBody | None = request.body
        if request.fence is not None:
            request.fence()
            if request.body is not None:
                body = _FencedBody(request.body, request.fence)
        loop = asyncio.get_running_loop()
        started, code = loop.time(), "<error>"
        try:
            response = await self._session(request.pool).request(
                request.method,
                self._url(request),
                data=body,
                allow_redirects=False,
                timeout=_client_timeout(request.timeout),
                middlewares=(_send_once,) if request.method in ("PUT", "DELETE") else (),
                **self._options(request, credential),
            )
            code = str(response.status)
            return response
        finally:
            if self._metrics is not None:
                self._metrics.count_request(request.method, self._host, code, loop.time() - started)

    def _session(self, pool: str) -> aiohttp.ClientSession:
        if pool not in self._sessions:
            self._sessions[pool] = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(
                    limit=_POOL_SIZES[pool], socket_factory=_keepalive_socket
                ),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
                headers={"User-Agent": "discovery-controller"},
            )
        return self._sessions[pool]

    def _url(self, request: ApiRequest) -> URL:
        params, server = (request.params or {}).items(), self._server
        return URL.build(
            scheme=server.scheme,
            authority=server.raw_authority,
            path=server.raw_path.rstrip("/") + request.path,
            query_string=_query(*[(n, v if isinstance(v, str) else tuple(v)) for n, v in params]),
            encoded=True,
        )

    async def tls(self) -> ssl.SSLContext:
        return (await self._credentials.get()).tls

    async def identity(self) -> list[tuple[str, str]]:
        """The headers that say who we are, for a request that another library sends."""
        return self._identity(await self._credentials.get())

    def _identity(self, credential: Credential) -> list[tuple[str, str]]:
        config, headers = self.config, []
        if credential.authorization is not None:
            headers.append(("Authorization", credential.authorization))
        if config.impersonate_user:
            headers.append(("Impersonate-User", config.impersonate_user))
            headers.extend(("Impersonate-Group", group) for group in config.impersonate_groups)
        return headers

    def _options(self, request: ApiRequest, credential: Credential) -> dict[str, Any]:
        headers = [("Accept", request.accept), *request.headers, *self._identity(credential)]
        if request.body is not None:
            headers.append(("Content-Type", request.content_type))
        return {
            "headers": headers,
            "ssl": credential.tls,
            "proxy": self.proxy,
            "server_hostname": self.config.tls_server_name,
        }

    def _warn(self, request: ApiRequest, header: str) -> None:
        for quoted in _WARNING.findall(header):
            text = re.sub(r"\\(.)", r"\1", quoted)
            if request.on_warning is not None:
                request.on_warning(text)
            elif text not in self._warned:
                self._warned.put(text, None)
                _log.warning("the API server warns", warning=text, path=request.path)

    def _count_retry(self, request: ApiRequest, code: str) -> None:
        if self._metrics is not None:
            self._metrics.request_retries.labels(code, request.method, self._host).inc()

    def _failed(self, request: ApiRequest, error: BaseException) -> ConnectionFailed:
        if isinstance(error, aiohttp.ClientResponseError):
            # Its text holds the URL, which for a proxy may hold a password.
            cause = f"HTTP {error.status} {error.message}"
        else:
            cause = "timed out" if isinstance(error, TimeoutError) else str(error)
        return ConnectionFailed(
            f"{request.method} {request.path} at {self._host}: {cause or type(error).__name__}"
        )


def _refusal(request: ApiRequest, code: int, body: bytes) -> ApiError:
    try:
        status = orjson.loads(body)
    except ValueError:
        status = None
    if not isinstance(status, dict) or status.get("kind") != "Status":
        status = {}
    said = " ".join(body[:200].decode(errors="replace").split())
    if code == 404:
        said += "; is the CRD installed, with this group, version and plural?"
    return api_error(code, status, f"{request.method} {request.path}: {said or 'refused'}")


def _retry_after(response: aiohttp.ClientResponse) -> float | None:
    seconds = response.headers.get("Retry-After", "")
    if (response.status == 429 or response.status >= 500) and seconds.isdecimal():
        return min(float(seconds), _LONGEST_RETRY_AFTER)
    return None


async def split_lines(chunks: AsyncIterator[bytes]) -> AsyncIterator[list[bytes]]:
    """The whole lines that each chunk completes: of any length, in linear time.

    An unfinished last line is dropped, as the stream was cut.
    """
    unfinished: list[bytes] = []
    async for chunk in chunks:
        *lines, rest = chunk.split(b"\n")
        if lines:
            lines[0] = b"".join((*unfinished, lines[0]))
            unfinished.clear()
            yield lines
        if rest:
            unfinished.append(rest)
