"""An HTTPS listener for calls from the API server, whose certificates change while it runs.

An SSLContext cannot forget a CA, so each change makes a new context, which handshakes switch to.
Sessions are never resumed: a resumed one would skip the check of the client's certificate.
"""

import asyncio
import ssl
import tempfile
from collections.abc import Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from aiohttp import web
from cryptography import x509
from cryptography.exceptions import InvalidSignature

from discovery_controller.formats.pem import read_pem
from discovery_controller.runtime.address import parse_address
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.manager.probes import listening

# The status under which metrics count a call whose caller did not wait for the answer.
HUNG_UP = 499

_DRAIN_SECONDS = 3.0
# The API server sends one for each of a user's groups.
_MAX_HEADERS = 4096

Handler = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]


@dataclass(frozen=True, slots=True)
class TlsMaterial:
    """Credentials as PEM. Without `client_ca`, no client certificate is asked for."""

    certificate: bytes
    key: bytes = field(repr=False)
    client_ca: bytes = b""


class Listener:
    """Refuses every handshake until `use` has been called."""

    def __init__(self, address: str, *, client_certificates: bool) -> None:
        parse_address(address)  # Refuse a bad one before the manager starts.
        self._address = address
        self._client_certificates = client_certificates
        self._material: TlsMaterial | None = None
        self._current: ssl.SSLContext | None = None
        # Kept as DER, since `cryptography` warns of the serial number 0 that many CAs have.
        self._trusted: frozenset[bytes] = frozenset()
        self._trusted_by: WeakKeyDictionary[ssl.SSLContext, frozenset[bytes]] = WeakKeyDictionary()

    @property
    def has_certificate(self) -> bool:
        return self._current is not None

    async def use(self, material: TlsMaterial) -> bool:
        """Switch to `material`, and say whether it is new. If it is unusable, nothing changes."""
        if material == self._material:
            return False
        try:
            context = await asyncio.to_thread(self._loaded_context, material)
            trusted = frozenset(block.content for block in read_pem(material.client_ca))
        except (OSError, ValueError) as error:
            raise ConfigurationError(f"cannot load the certificate, key or CA: {error}") from error
        self._material, self._current = material, context
        self._trusted = self._trusted_by[context] = trusted
        return True

    def serving(self, handler: Handler) -> AbstractAsyncContextManager[None]:
        """A handler is cancelled when its caller hangs up."""
        greeting = self._context()
        greeting.sni_callback = self._switch
        server = web.Server(
            handler,
            access_log=None,
            handler_cancellation=True,
            auto_decompress=False,
            max_headers=_MAX_HEADERS,
        )
        runner = web.ServerRunner(server, shutdown_timeout=_DRAIN_SECONDS)
        return listening(runner, self._address, greeting)

    def comes_from(self, request: web.BaseRequest, names: Collection[str]) -> bool:
        """Whether the client showed a trusted certificate with one of these names, if any."""
        connection: ssl.SSLObject | None = request.get_extra_info("ssl_object")
        if connection is None or not (peer := connection.getpeercert()):
            return False
        # The handshake verified it, but a connection can outlive the trust in its CA.
        then = self._trusted_by.get(connection.context)
        if not (then and then <= self._trusted) and not self._issued_by_trusted(connection):
            return False
        subject: Any = peer.get("subject", ())
        common_name = dict(pair for part in subject for pair in part).get("commonName")
        return not names or common_name in names

    def _issued_by_trusted(self, connection: ssl.SSLObject) -> bool:
        for authority in self._trusted:
            with suppress(ValueError, TypeError, InvalidSignature):
                peer = x509.load_der_x509_certificate(connection.getpeercert(True) or b"")
                peer.verify_directly_issued_by(x509.load_der_x509_certificate(authority))
                return True
        return False

    def _switch(self, connection: ssl.SSLObject | ssl.SSLSocket, *_: object) -> int | None:
        if self._current is None:
            return ssl.ALERT_DESCRIPTION_HANDSHAKE_FAILURE
        connection.context = self._current
        return None

    def _context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version = ssl.TLSVersion.TLSv1_3
        context.num_tickets = 0
        if self._client_certificates:
            # Optional, so that a caller without one is told 401 and not just cut off.
            context.verify_mode = ssl.CERT_OPTIONAL
            context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        return context

    def _loaded_context(self, material: TlsMaterial) -> ssl.SSLContext:
        context = self._context()
        if material.client_ca:
            context.load_verify_locations(cadata=material.client_ca.decode("ascii", "ignore"))
        # The ssl module takes a key only from a file.
        with tempfile.TemporaryDirectory() as directory:
            pair = Path(directory) / "server.pem"
            pair.write_bytes(material.certificate + b"\n" + material.key)
            context.load_cert_chain(pair, password="")
        return context


async def read_body(request: web.BaseRequest, limit: int) -> bytes | None:
    """None as soon as the body is known to be longer than `limit`."""
    if (request.content_length or 0) > limit:
        return None
    if request.headers.get("Expect", "").lower() == "100-continue":
        await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    body = bytearray()
    async for chunk in request.content.iter_any():
        body += chunk
        if len(body) > limit:
            return None
    return bytes(body)
