"""Answers a registry's challenges: Basic, and Bearer with a password or a refresh token.

The challenge is remembered, so only the first request to a repository costs a 401. Tokens are
kept under the scope of the repository and its credentials, and never serve another.
"""

import base64
import re
import time
from collections.abc import Iterable
from dataclasses import astuple, dataclass
from hashlib import sha256

from yarl import URL

from discovery_controller.concurrency.lru import LruCache
from discovery_controller.concurrency.singleflight import SingleFlight
from discovery_controller.formats.sizes import KIB
from discovery_controller.ocm.config import RegistryCredentials
from discovery_controller.ocm.storage.layout import json_object
from discovery_controller.ocm.storage.oci.egress_policy import is_loopback, literal_address
from discovery_controller.ocm.storage.oci.redirects import RedirectFollower, resolve_url
from discovery_controller.ocm.storage.oci.transport import USER_AGENT, RegistryRequest, Response
from discovery_controller.ocm.storage.store import ReadError

_TOKEN_BYTES = 128 * KIB
_TOKEN_TOO_LARGE = "the token service's answer is larger than the limit of 128 KiB"
_HEADER_SAFE = re.compile(r"[\x21-\x7e]+")
_DEFAULT_LIFETIME = 60.0
_MAX_LIFETIME = 3600.0
_WORD = r"[\w!#$%&'*+.^`|~-]+"
# A scheme or a parameter of WWW-Authenticate. A quoted value may hold commas.
_PART = re.compile(rf'({_WORD})(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?')


@dataclass(frozen=True, slots=True)
class Challenge:
    scheme: str
    """`basic` or `bearer`."""
    realm: str = ""
    service: str = ""
    scopes: tuple[str, ...] = ()


def parse_challenge(headers: Iterable[str]) -> Challenge | None:
    """The challenge to answer, Bearer before Basic; None if neither is offered."""
    offers: dict[str, dict[str, str]] = {}
    for header in headers:
        parameters: dict[str, str] = {}
        for part in _PART.finditer(header):
            name, quoted, plain = part.groups()
            if quoted is not None:
                parameters[name.lower()] = re.sub(r"\\(.)", r"\1", quoted)
            elif plain is not None:
                parameters[name.lower()] = plain
            else:
                parameters = offers[name.lower()] = {}
    if (bearer := offers.get("bearer")) is not None:
        scopes = tuple(bearer.get("scope", "").split())
        return Challenge("bearer", bearer.get("realm", ""), bearer.get("service", ""), scopes)
    return Challenge("basic") if "basic" in offers else None


def basic_authorization(username: str, password: str) -> str:
    return f"Basic {base64.b64encode(f'{username}:{password}'.encode()).decode()}"


class _TokenRefusedError(Exception):
    def __init__(self, response: Response) -> None:
        self.response = response


def check_realm(registry: URL, realm: URL) -> None:
    """Refuse a token service that credentials must not be sent to."""
    if (registry.scheme, realm.scheme) == ("https", "http"):
        raise ReadError(f"refused the token service {realm.origin()}: it does not use HTTPS")
    address = literal_address(realm.raw_host or "")
    internal = address is not None and (address.is_private or is_loopback(address))
    if internal and realm.raw_host != registry.raw_host:
        raise ReadError(
            f"refused the token service {realm.origin()}: it is an internal address other than "
            "the registry's own"
        )


class Authenticator:
    def __init__(
        self,
        route: RedirectFollower,
        credentials: RegistryCredentials | None,
        scope: bytes,
        tokens: LruCache[tuple[str, float]],
        flights: SingleFlight,
    ) -> None:
        self._route = route
        self._credentials = credentials or RegistryCredentials()
        self._scope = scope
        self._tokens = tokens
        self._flights = flights
        self._challenge: Challenge | None = None
        self.account = sha256(repr(astuple(self._credentials)).encode()).digest()

    async def send(self, request: RegistryRequest, repository: str) -> tuple[Response, bool]:
        """The last response, and whether it is the token service's instead of the registry's."""
        try:
            return await self._send(request, repository), False
        except _TokenRefusedError as refusal:
            if refusal.response.status < 500 and refusal.response.status != 429:
                self._challenge = None
            return refusal.response, True
        except ReadError:
            # The token service may have moved, so the next request asks for a new challenge.
            self._challenge = None
            raise

    async def _send(self, request: RegistryRequest, repository: str) -> Response:
        sent = await self._authorization(self._challenge, repository)
        response = await self._route.send(request, sent)
        # Only the registry's own challenge is answered, never that of a redirect's target.
        if response.status != 401 or not self._route.is_registry(response.url):
            return response
        challenge = parse_challenge(response.headers.getall("WWW-Authenticate", ()))
        if challenge is None:
            return response
        # The scopes are not remembered, since they apply to this one repository.
        self._challenge = Challenge(challenge.scheme, challenge.realm, challenge.service)
        answer = await self._authorization(challenge, repository, rejected=sent)
        if answer is None or answer == sent:
            return response
        return await self._route.send(request, answer)

    async def _authorization(
        self, challenge: Challenge | None, repository: str, rejected: str | None = None
    ) -> str | None:
        if challenge is None:
            return None
        if challenge.scheme == "basic":
            return self._basic(self._credentials.password)
        if self._credentials.access_token:
            return _bearer(self._credentials.access_token, "the configured accessToken")
        key = (self._scope, "token", repository)
        known = self._tokens.get(key)
        if known is not None and known[0] != rejected and time.monotonic() < known[1]:
            return known[0]

        async def renew() -> str:
            token, lifetime = await self._fetch_token(challenge, repository)
            self._tokens.put(key, (token, time.monotonic() + 0.9 * lifetime), len(token))
            return token

        return await self._flights.share((key, challenge), renew)

    async def _fetch_token(self, challenge: Challenge, repository: str) -> tuple[str, float]:
        realm = resolve_url(self._route.url, challenge.realm, "the registry's token service")
        check_realm(self._route.url, realm)
        scopes = list(dict.fromkeys((f"repository:{repository}:pull", *challenge.scopes)))
        service = {"service": challenge.service} if challenge.service else {}
        refresh_token = self._credentials.refresh_token

        response = None
        if refresh_token:
            form = {
                "grant_type": "refresh_token",
                "refresh_token": refresh_token,
                "client_id": USER_AGENT,
                "scope": " ".join(scopes),
                **service,
            }
            post = RegistryRequest("token", realm, _TOKEN_BYTES, _TOKEN_TOO_LARGE, form=form)
            response = await self._route.send(post, None)
        # Many token services know only GET, and take a refresh token as the password there.
        if response is None or response.status in (404, 405):
            url = realm.extend_query([*service.items(), *(("scope", scope) for scope in scopes)])
            response = await self._route.send(
                RegistryRequest("token", url, _TOKEN_BYTES, _TOKEN_TOO_LARGE),
                self._basic(self._credentials.password or refresh_token),
            )
        if response.status != 200:
            raise _TokenRefusedError(response)

        answer = json_object(response.body, "the token service's answer")
        lifetime = answer.get("expires_in")
        if not isinstance(lifetime, int | float) or lifetime <= 0:
            lifetime = _DEFAULT_LIFETIME
        token = answer.get("access_token") or answer.get("token")
        return _bearer(token, "the token service's token"), min(lifetime, _MAX_LIFETIME)

    def _basic(self, password: str) -> str | None:
        username = self._credentials.username
        return basic_authorization(username, password) if username or password else None


def _bearer(token: object, what: str) -> str:
    if not isinstance(token, str) or not _HEADER_SAFE.fullmatch(token):
        raise ReadError(f"{what} is missing or holds characters that a token cannot have")
    return f"Bearer {token}"
