"""Follows redirects. A credential never leaves the origin that it was meant for."""

from dataclasses import replace
from http import HTTPStatus

from yarl import URL

from discovery_controller.ocm.config import HttpSettings
from discovery_controller.ocm.config.http import HttpConfig
from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.repository_spec import OciSpec, split_authority
from discovery_controller.ocm.storage.oci.transport import (
    RegistryRequest,
    RegistryTransport,
    Response,
    origin_of,
)
from discovery_controller.ocm.storage.store import ReadError

_REDIRECTS = (301, 302, 303, 307, 308)
_MAX_REDIRECTS = 10


def status_text(status: int) -> str:
    """Name a status with its standard phrase, since the server's own text is not trusted."""
    try:
        return f"HTTP {status} {HTTPStatus(status).phrase}"
    except ValueError:
        return f"HTTP {status}"


def resolve_url(base: URL, text: str, what: str) -> URL:
    """A URL that a server named. Its escapes are kept as they are, since it may be signed."""
    try:
        url = base.join(URL(text, encoded=True)).with_user(None).with_fragment(None)
        host, _ = split_authority(url.host_port_subcomponent or "")
        if text and url.scheme in ("http", "https") and text.isascii() and text.isprintable():
            return url if url.raw_host == host else url.with_host(host)
    except (ValueError, RepositorySpecError):
        pass
    raise ReadError(f"{what} is not a valid HTTP address")


class RedirectFollower:
    """Sends requests to one registry, and to the hosts that it redirects to."""

    def __init__(self, spec: OciSpec, transport: RegistryTransport, http: HttpConfig) -> None:
        self.url = URL(spec.origin, encoded=True)
        self.address = (self.url.raw_host or "", self.url.port or 0)
        self.settings = http.settings_for(spec.host, self.url.port)
        self._transport = transport
        self._http = http

    def is_registry(self, url: URL) -> bool:
        return origin_of(url) == origin_of(self.url)

    async def send(self, request: RegistryRequest, authorization: str | None) -> Response:
        sent_at = None
        for _ in range(_MAX_REDIRECTS + 1):
            url = request.url
            response = await self._transport.send(request, authorization, self._settings_for(url))
            if response.status not in _REDIRECTS:
                return response if sent_at is None else replace(response, sent_at=sent_at)
            sent_at = sent_at or response.sent_at
            target = resolve_url(url, response.headers.get("Location", ""), "a redirect's target")
            if origin_of(target) != origin_of(url):
                if request.form is not None:
                    raise ReadError("the token service redirects a refresh token to another origin")
                # Only a blob may come over plain HTTP, since its digest is checked.
                if (url.scheme, target.scheme) == ("https", "http") and request.kind != "blob":
                    raise ReadError(f"refused a redirect from HTTPS to {target.origin()}")
                authorization = None
            request = replace(request, url=target)
        raise ReadError(f"gave up after {_MAX_REDIRECTS} redirects")

    def _settings_for(self, url: URL) -> HttpSettings:
        if self.is_registry(url):
            return self.settings
        host = url.raw_host or ""
        own = self._http.settings_for(host, url.port)
        if own is not self._http.default:
            return own
        # A redirect's target inherits the registry's timeouts, but not whom it trusts.
        return replace(
            self.settings,
            insecure_skip_verify=own.insecure_skip_verify,
            authorities=own.authorities,
        )
