"""Keeps the token and the TLS context fresh: files are read again, plugins are run again."""

import asyncio
import base64
import math
import ssl
import tempfile
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from discovery_controller.formats.json_types import Json
from discovery_controller.formats.text import decode_text
from discovery_controller.runtime.client.config import ClusterConfig, bytes_of
from discovery_controller.runtime.client.plugins import AuthProvider, run_plugin
from discovery_controller.runtime.errors import ConfigurationError

_REREAD_SECONDS = 60.0
# Renew this early, so that a token does not expire on its way to the server.
_EXPIRY_MARGIN_SECONDS = 10.0

_Pems = tuple[bytes | None, bytes | None, bytes | None]


@dataclass(frozen=True, slots=True)
class Credential:
    authorization: str | None = field(repr=False)
    tls: ssl.SSLContext
    valid_until: float


class Credentials:
    """The current credential of one ClusterConfig. Concurrent refreshes are merged."""

    def __init__(self, config: ClusterConfig) -> None:
        self._config = config
        self._current: Credential | None = None
        self._tls: tuple[_Pems, ssl.SSLContext] | None = None
        self._provider: AuthProvider | None = None
        self._refreshing = asyncio.Lock()

    async def get(self) -> Credential:
        if (credential := self._valid()) is None:
            async with self._refreshing:
                credential = self._current = self._valid() or await self._load()
        return credential

    def reject(self, credential: Credential) -> None:
        """The server answered 401 to this one, so the next `get` loads again."""
        if self._current is credential:
            self._current = None

    def _valid(self) -> Credential | None:
        current = self._current
        if current is not None and asyncio.get_running_loop().time() < current.valid_until:
            return current
        return None

    async def _load(self) -> Credential:
        config = self._config
        issued: Json = {}
        lifetime = _REREAD_SECONDS
        if config.exec_plugin is not None:
            issued = await run_plugin(config, config.exec_plugin)
            lifetime = _lifetime(issued.get("expirationTimestamp"))
        elif config.auth_provider is not None:
            self._provider = self._provider or AuthProvider(config.server, config.auth_provider)
            issued = {"token": await self._provider.token()}
        try:
            authorization, tls = await asyncio.to_thread(self._assemble, issued)
        except (OSError, ValueError) as error:
            raise ConfigurationError(
                f"cannot load the credentials for {config.server}: {error}"
            ) from error
        return Credential(authorization, tls, asyncio.get_running_loop().time() + lifetime)

    def _assemble(self, issued: Json) -> tuple[str | None, ssl.SSLContext]:
        config = self._config
        pems = (
            bytes_of(config.certificate_authority),
            issued.get("clientCertificateData", "").encode() or bytes_of(config.client_certificate),
            issued.get("clientKeyData", "").encode() or bytes_of(config.client_key),
        )
        # Connections are pooled by context, so an unchanged one must stay the same object.
        if self._tls is None or self._tls[0] != pems:
            self._tls = (pems, _tls_context(pems, verify=not config.insecure_skip_tls_verify))
        from_file = (
            decode_text(config.token_file.read_bytes()).strip() if config.token_file else None
        )
        if token := issued.get("token") or from_file or config.token:
            token = str(token).strip()
            if not (token.isascii() and token.isprintable()):
                raise ValueError("the token is not one line of ASCII")
            return f"Bearer {token}", self._tls[1]
        if config.basic_auth:
            pair = base64.b64encode(":".join(config.basic_auth).encode()).decode()
            return f"Basic {pair}", self._tls[1]
        return None, self._tls[1]


def _tls_context(pems: _Pems, *, verify: bool) -> ssl.SSLContext:
    authority, certificate, key = pems
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if not verify:
        context.check_hostname = False
        context.verify_mode = ssl.CERT_NONE
    elif authority:
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
        # As in Go, any certificate in the bundle is an anchor, self-signed or not.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    else:
        context.load_default_certs()
    if certificate and key:
        # The ssl module takes a key only from a file; this one is private and short-lived.
        with tempfile.TemporaryDirectory() as directory:
            pair = Path(directory) / "client.pem"
            pair.write_bytes(certificate + b"\n" + key)
            context.load_cert_chain(pair, password="")
    return context


def _lifetime(expiration: str | None) -> float:
    if not expiration:
        return math.inf
    try:
        left = (datetime.fromisoformat(expiration) - datetime.now(UTC)).total_seconds()
    except (TypeError, ValueError) as error:
        raise ConfigurationError(f"the credential plugin gave the expiry {expiration!r}") from error
    return max(left - _EXPIRY_MARGIN_SECONDS, left / 2)
