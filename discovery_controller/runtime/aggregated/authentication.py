"""Authentication: the API server shows its client certificate, and names the user in headers."""

from dataclasses import dataclass
from urllib.parse import unquote

import orjson
import structlog
from aiohttp import web
from prometheus_client import Gauge

from discovery_controller.runtime.aggregated.replies import StatusError
from discovery_controller.runtime.client.typed import Client
from discovery_controller.runtime.errors import ConfigurationError, ControllerError
from discovery_controller.runtime.kinds.core_kinds import ConfigMap
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Key
from discovery_controller.runtime.server.certificates import Issued
from discovery_controller.runtime.server.listener import Listener, TlsMaterial

SETTINGS = Key("kube-system", "extension-apiserver-authentication")

_log = structlog.get_logger()


@dataclass(frozen=True, slots=True, kw_only=True)
class FrontProxy:
    """The API server's `--requestheader-*` flags, as it publishes them."""

    client_ca: bytes
    allowed_names: tuple[str, ...]
    """Empty allows every certificate from the CA."""
    username_headers: tuple[str, ...]
    uid_headers: tuple[str, ...]
    group_headers: tuple[str, ...]
    extra_prefixes: tuple[str, ...]

    @classmethod
    def published_in(cls, settings: ConfigMap | None) -> "FrontProxy":
        client_ca = settings and settings.value("requestheader-client-ca-file")
        if settings is None or not client_ca:
            raise ConfigurationError(
                f"ConfigMap {SETTINGS} has no requestheader-client-ca-file: "
                "start the API server with its --requestheader and --proxy-client flags"
            )
        return cls(
            client_ca=client_ca,
            allowed_names=_names(settings, "requestheader-allowed-names"),
            username_headers=_names(settings, "requestheader-username-headers"),
            uid_headers=_names(settings, "requestheader-uid-headers"),
            group_headers=_names(settings, "requestheader-group-headers"),
            extra_prefixes=_names(settings, "requestheader-extra-headers-prefix"),
        )

    def user_named_by(self, request: web.BaseRequest) -> User | None:
        """Anyone can send these headers: check first that the request is from the front proxy."""
        headers = request.headers

        def values(names: tuple[str, ...]) -> list[str]:
            return [value for name in names for value in headers.getall(name, ()) if value]

        if not (usernames := values(self.username_headers)):
            return None
        extra: dict[str, tuple[str, ...]] = {}
        for prefix in self.extra_prefixes:
            for header, value in headers.items():
                if header.lower().startswith(prefix.lower()):
                    key = unquote(header[len(prefix) :].lower())
                    extra[key] = (*extra.get(key, ()), value)
        return User(
            name=usernames[0],
            uid=next(iter(values(self.uid_headers)), ""),
            groups=tuple(values(self.group_headers)),
            extra=extra,
        )


class Authenticator:
    """Follows the front proxy's settings, and keeps the listener's TLS in step with them."""

    def __init__(self, listener: Listener, expiry: Gauge) -> None:
        self._listener = listener
        self._expiry = expiry
        self._proxy: FrontProxy | None = None

    def user_of(self, request: web.BaseRequest) -> User:
        proxy = self._proxy
        if proxy is not None and self._listener.comes_from(request, proxy.allowed_names):
            user = proxy.user_named_by(request)
            if user is not None:
                return user
        raise StatusError(401, "Unauthorized")

    async def load(self, client: Client, issued: Issued | None) -> None:
        try:
            proxy = FrontProxy.published_in(await client.find(ConfigMap, SETTINGS))
        except ControllerError:
            # A new certificate must be served even while the settings cannot be read.
            await self._use(issued, self._proxy)
            raise
        await self._use(issued, proxy)

    async def _use(self, issued: Issued | None, proxy: FrontProxy | None) -> None:
        if issued is None or proxy is None:
            return
        if await self._listener.use(TlsMaterial(issued.certificate, issued.key, proxy.client_ca)):
            self._expiry.set(issued.expires.timestamp())
            _log.info("certificates loaded", expires=issued.expires.isoformat())
        self._proxy = proxy


def _names(settings: ConfigMap, key: str) -> tuple[str, ...]:
    try:
        names = orjson.loads(settings.value(key) or b"[]")
    except ValueError:
        names = False
    if names is None:
        return ()
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ConfigurationError(f"{key} in ConfigMap {SETTINGS} is not a JSON list of names")
    return tuple(names)
