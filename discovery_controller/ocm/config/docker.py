"""Docker's `config.json`, which is also what a pull Secret holds."""

import base64
import re
import subprocess
import time
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import NamedTuple

import orjson

from discovery_controller.ocm.config.credentials import (
    MAX_IDENTITIES,
    RegistryCredentials,
    read_secret,
)
from discovery_controller.ocm.config.globs import has_prefix
from discovery_controller.ocm.config.node import ConfigNode
from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.repository_spec import DEFAULT_PORTS, OciSpec

_DOCKER_HUB = "index.docker.io"
_DOCKER_HUB_ALIASES = ("docker.io", "registry-1.docker.io")
_DOCKER_HUB_SERVER = f"https://{_DOCKER_HUB}/v1/"
_HELPER_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
_TIMEOUT_SECONDS = 60
# Long enough for a walk to ask once, and shorter than the life of any cloud's tokens.
_REMEMBER_SECONDS = 300


class CredentialHelper:
    """Runs a `docker-credential-*` program. Its output never reaches a message."""

    def __init__(self, name: str) -> None:
        self._program = f"docker-credential-{name}"
        self._answers: dict[str, tuple[float, RegistryCredentials | None]] = {}

    def get(self, server: str) -> RegistryCredentials | None:
        """Return the stored account, if any, or raise `ConfigError`. Blocks."""
        if server not in self._answers or self._answers[server][0] < time.monotonic():
            credentials = self._ask(server)
            self._answers[server] = (time.monotonic() + _REMEMBER_SECONDS, credentials)
        return self._answers[server][1]

    def _ask(self, server: str) -> RegistryCredentials | None:
        try:
            result = subprocess.run(
                [self._program, "get"],
                input=server.encode(),
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except OSError as error:
            raise self._error(server, f"it cannot be started ({error.strerror})") from None
        except subprocess.TimeoutExpired:
            raise self._error(server, f"no answer within {_TIMEOUT_SECONDS} s") from None
        if result.returncode != 0:
            if b"credentials not found" in result.stdout:
                return None
            raise self._error(server, f"exit status {result.returncode}")
        try:
            answer = orjson.loads(result.stdout)
        except orjson.JSONDecodeError:
            answer = None
        match answer:
            case {"Username": "<token>", "Secret": str(token)}:
                return RegistryCredentials(refresh_token=token)
            case {"Username": str(username), "Secret": str(password)}:
                return RegistryCredentials(username, password) or None
        raise self._error(server, "its answer is not JSON with Username and Secret")

    def _error(self, server: str, problem: str) -> ConfigError:
        return ConfigError(f"the credential helper {self._program} failed for {server}: {problem}")


class _Login(NamedTuple):
    path: str
    credentials: RegistryCredentials


@dataclass(frozen=True, slots=True)
class DockerConfig:
    logins: dict[str, list[_Login]] = field(repr=False)
    helpers: dict[str, CredentialHelper] = field(repr=False)
    store: CredentialHelper | None = field(repr=False)

    def stored_credentials(self, spec: OciSpec) -> RegistryCredentials | None:
        """Look in `auths`. A key's path only chooses among several accounts on one host."""
        servers = _servers(spec)
        # As the kubelet does, try the longest pattern first.
        patterns = sorted((key for key in self.logins if "*" in key), key=len, reverse=True)
        for server in (*servers, *(key for key in patterns if _is_matched(key, spec))):
            if logins := [login for login in self.logins.get(server, ()) if login.credentials]:
                return max(logins, key=lambda login: _fit(login.path, spec)).credentials
        return None

    def may_run_helper(self, spec: OciSpec) -> bool:
        return self.store is not None or any(server in self.helpers for server in _servers(spec))

    def helper_credentials(self, spec: OciSpec) -> RegistryCredentials | None:
        """Ask the credential helper for this registry. Blocks while the program runs."""
        for server in _servers(spec):
            if (helper := self.helpers.get(server, self.store)) is None:
                continue
            try:
                credentials = helper.get(_DOCKER_HUB_SERVER if server == _DOCKER_HUB else server)
            except ConfigError:
                # A broken keychain must not bar the registries that nobody logged in to.
                if server in self.helpers or server in self.logins:
                    raise
                continue
            if credentials:
                return credentials
        return None


def parse_docker_config(node: ConfigNode, *, use_helpers: bool) -> DockerConfig:
    logins: dict[str, list[_Login]] = {}
    if len(node["auths"].mapping()) > MAX_IDENTITIES:
        raise node["auths"].error(f"is past the limit of {MAX_IDENTITIES:,} registries")
    for key, entry in node["auths"].entries():
        server, path = _split_key(key)
        logins.setdefault(server, []).append(_Login(path, _credentials(entry)))
    if not use_helpers:
        return DockerConfig(logins, {}, None)
    named = node["credHelpers"].entries()
    helpers = {_split_key(key)[0]: _helper(name) for key, name in named if name.value}
    store = node["credsStore"]
    return DockerConfig(logins, helpers, _helper(store) if store.value else None)


def _servers(spec: OciSpec) -> list[str]:
    """Return the keys to look up, in Go's order: the bare host comes first."""
    host = _split_key(OciSpec(spec.host).authority)[0]
    if spec.port is None:
        return [host, f"{host}:{DEFAULT_PORTS[spec.scheme or 'https']}"]
    return [host, spec.authority]


def _is_matched(key: str, spec: OciSpec) -> bool:
    """As for the kubelet, `*` stands for a part of one label, and the ports must be equal."""
    host, _, port = key.partition(":")
    default = str(DEFAULT_PORTS[spec.scheme or "https"])
    patterns, labels = host.split("."), spec.host.split(".")
    return (
        (port or default) == str(spec.port or default)
        and len(patterns) == len(labels)
        and all(map(fnmatchcase, labels, patterns))
    )


def _fit(path: str, spec: OciSpec) -> int:
    return len(path) if has_prefix(spec.prefix, path) else -1


def _split_key(key: str) -> tuple[str, str]:
    server, _, path = key.strip().rpartition("://")[2].partition("/")
    server = server.lower()
    return _DOCKER_HUB if server in _DOCKER_HUB_ALIASES else server, path.strip("/")


def _credentials(entry: ConfigNode) -> RegistryCredentials:
    username, password = read_secret(entry["username"]), read_secret(entry["password"])
    # `base64` wraps its output at 76 columns, and some tools leave the padding out.
    if auth := "".join(entry["auth"].text().split()).rstrip("="):
        try:
            pair = base64.b64decode(auth + "=" * (-len(auth) % 4), validate=True).decode()
        except ValueError:
            pair = ""
        username, colon, password = pair.rstrip("\r\n\0").partition(":")
        if not colon:
            raise entry["auth"].error("must be the base64 of USER:PASSWORD")
    return RegistryCredentials(
        username, password, read_secret(entry["registrytoken"]), read_secret(entry["identitytoken"])
    )


def _helper(node: ConfigNode) -> CredentialHelper:
    if not _HELPER_NAME.fullmatch(node.text()):
        raise node.error("must be what follows 'docker-credential-' in the name of a program")
    return CredentialHelper(node.text())
