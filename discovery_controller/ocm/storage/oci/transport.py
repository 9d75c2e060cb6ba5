"""One guarded HTTP request, with a bounded answer. Every outgoing connection is made here.

aiohttp's own error texts quote URLs, which may be signed, and whatever a server sent, so none of
them is passed on.
"""

import asyncio
import os
import ssl
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from multidict import CIMultiDictProxy
from yarl import URL

from discovery_controller.formats.sizes import KIB
from discovery_controller.ocm.config import HttpSettings
from discovery_controller.ocm.storage.oci.dns import GuardedResolver
from discovery_controller.ocm.storage.oci.egress_policy import Guard, RefusedError, literal_address
from discovery_controller.ocm.storage.oci.metrics import AccessMetrics, code_label
from discovery_controller.ocm.storage.oci.tls import TrustStore
from discovery_controller.ocm.storage.store import ReadError

USER_AGENT = "discovery-controller"
# An error's body is of no use, but reading a short one keeps the connection open.
_DRAINED_BYTES = 16 * KIB
_HEADER_BYTES = 32 * KIB  # Signed storage URLs outgrow aiohttp's 8 KiB.


class TimedOutError(ReadError):
    pass


class BrokenError(ReadError):
    """The connection ended before the answer did."""


@dataclass(frozen=True, slots=True)
class RegistryRequest:
    kind: str
    """`manifest`, `blob`, `tags`, `token` or `ping`."""
    url: URL = field(repr=False)
    limit: int | None
    """The longest body to accept. With None the body is not read."""
    too_large: str = ""
    """What to say if the body is longer than `limit`."""
    accept: str = "*/*"
    form: dict[str, str] | None = field(default=None, repr=False)
    """Makes it a POST."""


@dataclass(frozen=True, slots=True)
class Response:
    status: int
    headers: CIMultiDictProxy[str] = field(repr=False)
    body: bytes = field(repr=False)
    """Empty unless the status is 200."""
    url: URL = field(repr=False)
    sent_at: float


def origin_of(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


class RegistryTransport:
    def __init__(
        self,
        guard: Guard,
        trust: TrustStore,
        proxy_for: Callable[[URL], URL | None],
        metrics: AccessMetrics,
    ) -> None:
        self._guard = guard
        self._trust = trust
        self._proxy_for = proxy_for
        self._metrics = metrics
        self._resolver = GuardedResolver(guard)
        self._direct = _session(self._resolver)
        # The proxy is the operator's choice and may well be a sidecar on loopback.
        self._proxied = _session(None)

    async def close(self) -> None:
        await self._direct.close()
        await self._proxied.close()

    async def send(
        self, request: RegistryRequest, authorization: str | None, settings: HttpSettings
    ) -> Response:
        started = time.monotonic()
        code = "error"
        try:
            async with asyncio.timeout(settings.timeout):
                response = await self._send(request, authorization, settings)
            code = code_label(response.status)
            return response
        except RefusedError as refusal:
            code = ""
            self._metrics.refusals.labels(refusal.rule).inc()
            raise ReadError(f"connection refused by policy: {refusal}") from None
        except TimeoutError:
            code = "timeout"
            raise TimedOutError(
                f"{request.url.host_port_subcomponent} timed out after "
                f"{time.monotonic() - started:.1f}s"
            ) from None
        except (aiohttp.ClientError, OSError, ValueError) as error:
            raise _explained(error, request.url) from None
        except asyncio.CancelledError:
            code = ""
            raise
        finally:
            if code:
                self._metrics.requests.labels(request.kind, code).inc()
                self._metrics.duration.labels(request.kind).observe(time.monotonic() - started)

    async def _send(
        self, request: RegistryRequest, authorization: str | None, settings: HttpSettings
    ) -> Response:
        url = request.url
        host, port = url.raw_host or "", url.port or 0
        self._guard.check_host(host, port)
        proxy = self._proxy(url)
        if proxy is not None and literal_address(host) is None:
            await self._resolver.check_before_proxy(host, port)
        tls: ssl.SSLContext | bool = not settings.insecure_skip_verify
        if tls and url.scheme == "https":
            tls = await self._trust.context(settings.authorities)
        headers = {"Accept": request.accept}
        if authorization is not None:
            headers["Authorization"] = authorization

        sent_at = time.monotonic()
        async with (self._direct if proxy is None else self._proxied).request(
            "GET" if request.form is None else "POST",
            url,
            headers=headers,
            data=request.form,
            allow_redirects=False,
            proxy=proxy,
            ssl=tls,
            timeout=_timeouts(settings),
        ) as answer:
            body = b""
            if answer.status == 200 and request.limit is not None:
                body = await _read(answer, request.limit, request.too_large)
                self._metrics.received.inc(len(body))
            elif 0 < (answer.content_length or 0) <= _DRAINED_BYTES:
                await answer.read()
            return Response(answer.status, answer.headers, body, url, sent_at)

    def _proxy(self, url: URL) -> URL | None:
        with suppress(ValueError):
            proxy = self._proxy_for(url)
            if proxy is None or (proxy.scheme in ("http", "https") and proxy.host):
                return proxy
        raise ReadError(f"{url.scheme.upper()}_PROXY is not the address of an HTTP or HTTPS proxy")


def _session(resolver: GuardedResolver | None) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        # A shared limit on connections would let a hung host use up those of the others.
        connector=aiohttp.TCPConnector(resolver=resolver, limit=0, keepalive_timeout=30),
        # Cookies would carry one tenant's login to another, and .netrc the controller's own.
        cookie_jar=aiohttp.DummyCookieJar(),
        trust_env=False,
        # Digests and limits are about the bytes as they were sent.
        auto_decompress=False,
        headers={"User-Agent": USER_AGENT, "Accept-Encoding": "identity"},
        max_line_size=_HEADER_BYTES,
        max_field_size=_HEADER_BYTES,
    )


def _timeouts(settings: HttpSettings) -> aiohttp.ClientTimeout:
    # aiohttp times the TCP and TLS handshakes together.
    connecting = (settings.dial_timeout or 0) + (settings.tls_handshake_timeout or 0)
    return aiohttp.ClientTimeout(
        total=None, sock_connect=connecting or None, sock_read=settings.response_header_timeout
    )


async def _read(answer: aiohttp.ClientResponse, limit: int, too_large: str) -> bytes:
    if (answer.content_length or 0) > limit:
        raise ReadError(too_large)
    chunks, size = [], 0
    while chunk := await answer.content.readany():
        size += len(chunk)
        if size > limit:
            raise ReadError(too_large)
        chunks.append(chunk)
    return b"".join(chunks)


def _explained(error: Exception, url: URL) -> ReadError:
    host = url.host_port_subcomponent
    match error:
        case aiohttp.ClientConnectorCertificateError():
            reason = getattr(error.certificate_error, "verify_message", "it is invalid")
            return ReadError(
                f"the TLS certificate of {host} is not trusted: {reason.rstrip('.')}; "
                "a private CA belongs in --registry-ca-file, or in the configuration's rootcerts"
            )
        case aiohttp.ClientSSLError():
            return ReadError(
                f"the TLS handshake with {host} failed: "
                f"{getattr(error.os_error, 'reason', None) or 'no reason given'}; "
                "a registry without TLS needs http:// in its baseUrl"
            )
        case aiohttp.ClientHttpProxyError():
            return ReadError(f"the proxy answered HTTP {error.status} when asked for {host}")
        case aiohttp.ClientProxyConnectionError():
            return ReadError(f"cannot connect to the proxy: {_os_reason(error.os_error)}")
        case aiohttp.ClientConnectorDNSError():
            return ReadError(f"cannot resolve {error.host}: {error.os_error.strerror}")
        case aiohttp.ClientConnectorError():
            return ReadError(f"cannot connect to {host}: {_os_reason(error.os_error)}")
        case aiohttp.ClientPayloadError():
            return BrokenError(f"the answer of {host} was truncated")
        case aiohttp.ClientResponseError():
            return ReadError(f"the answer of {host} is not valid HTTP")
        case aiohttp.ClientConnectionError() | OSError():
            return BrokenError(f"{host} closed the connection without an answer")
    return ReadError(f"the request to {host} is not valid HTTP")


def _os_reason(error: OSError) -> str:
    return os.strerror(error.errno) if error.errno and error.errno > 0 else "the connection failed"
