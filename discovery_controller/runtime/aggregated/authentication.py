"""Authentication: the API server names the user in headers, over a connection that proves it."""

from dataclasses import dataclass
from urllib.parse import unquote

import orjson
from aiohttp import web

from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.kinds.core_kinds import ConfigMap
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Key

SETTINGS = Key("kube-system", "extension-apiserver-authentication")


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
        """Means nothing unless the request comes from the front proxy."""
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
