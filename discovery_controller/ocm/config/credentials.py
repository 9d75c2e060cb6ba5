"""The `consumers` of a credentials config, and which of them serves a registry."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from discovery_controller.ocm.config.globs import (
    GlobAllowance,
    GlobError,
    Matcher,
    has_prefix,
    literal_length,
    path_glob,
)
from discovery_controller.ocm.config.node import ConfigNode
from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.repository_spec import DEFAULT_PORTS, OciSpec, split_authority

MAX_IDENTITIES = 1000

_IDENTITY_TYPES = ("OCIRegistry", "OCIRepository", "ociRegistry")
CHART_TYPES = ("HelmChartRepository",)
_IDENTITY_KEYS = frozenset(("type", "hostname", "scheme", "port", "path", "pathprefix"))
_FIELDS = {
    "username": "username",
    "password": "password",
    "accessToken": "access_token",
    "identityToken": "refresh_token",  # The first OCM CLI's name for it.
    "refreshToken": "refresh_token",
}


@dataclass(frozen=True, slots=True)
class RegistryCredentials:
    """What one account presents to a registry. Absent fields are empty; none is ever printed."""

    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    access_token: str = field(default="", repr=False)
    refresh_token: str = field(default="", repr=False)

    def __bool__(self) -> bool:
        return bool(self.username or self.password or self.access_token or self.refresh_token)


def read_secret(node: ConfigNode) -> str:
    """Read one credential field, without the line end that `echo` or a block scalar leaves."""
    text = node.text().rstrip("\r\n")
    if any(character in text for character in "\r\n\0"):
        raise node.error("holds a line break or a NUL character")
    return text


class _Identity(NamedTuple):
    host: str
    scheme: str
    port: int | None
    path: str
    path_prefix: str


class _MergedConsumer(NamedTuple):
    """The credential fields that the entries so far give for one identity."""

    node: ConfigNode
    properties: dict[str, str]
    typed: dict[str, str]


@dataclass(frozen=True, slots=True)
class Consumer:
    identity: _Identity
    path_matches: Matcher
    credentials: RegistryCredentials

    def serves(self, spec: OciSpec) -> bool:
        host, scheme, port, path, path_prefix = self.identity
        if host != spec.host or (scheme and spec.scheme and scheme != spec.scheme):
            return False
        default_port = DEFAULT_PORTS.get(scheme or spec.scheme or "https")
        return (
            (port or default_port) == (spec.port or default_port)
            and (not path or self.path_matches(_request_path(spec)))
            and has_prefix(f"{spec.prefix}/component-descriptors".lstrip("/"), path_prefix)
        )

    def specificity(self, spec: OciSpec) -> tuple[int, ...]:
        _, scheme, port, path, path_prefix = self.identity
        exact = self.identity == (spec.host, spec.scheme, spec.port, _request_path(spec), "")
        fixed = max(literal_length(path), len(path_prefix))
        return exact, fixed, bool(path), port is not None, bool(scheme)


def best_credentials(consumers: tuple[Consumer, ...], spec: OciSpec) -> RegistryCredentials | None:
    """Choose an exact match, else the most specific one, else the last of equals."""
    serving = [consumer for consumer in reversed(consumers) if consumer.serves(spec)]
    return max(serving, key=lambda c: c.specificity(spec)).credentials if serving else None


def parse_consumers(
    nodes: Iterable[ConfigNode], types: Sequence[str] = _IDENTITY_TYPES
) -> tuple[Consumer, ...]:
    """Merge the entries of each registry identity. Those for other kinds of server are skipped."""
    merged: dict[_Identity, _MergedConsumer] = {}
    for node in nodes:
        listed = [n for n in (node["identity"], *node["identities"].elements()) if n.value]
        if not listed:
            raise node.error("has no identity")
        identities = [(n, identity) for n in listed if (identity := _identity(n, types))]
        if not identities:
            continue
        properties, typed = _credential_fields(node["credentials"])
        for identity_node, identity in identities:
            # Taken out and put back, so that the order is that of the last mention.
            entry = merged.pop(identity, _MergedConsumer(identity_node, {}, {}))
            merged[identity] = entry
            entry.properties.update(properties)
            entry.typed.update(typed)
            if len(merged) > MAX_IDENTITIES:
                raise node.error(f"is past the limit of {MAX_IDENTITIES:,} registry identities")
    consumers = []
    paths = GlobAllowance()
    for identity, entry in merged.items():
        try:
            matcher = path_glob(paths.take(identity.path))
        except GlobError as error:
            raise entry.node["path"].error(str(error)) from None
        consumers.append(
            Consumer(identity, matcher, RegistryCredentials(**(entry.typed or entry.properties)))
        )
    return tuple(consumer for consumer in consumers if consumer.credentials)


def authorities_of(nodes: Iterable[ConfigNode]) -> Iterator[tuple[str, int | None, ConfigNode]]:
    """The `certificateAuthority` of each consumer that has one, with its host and port."""
    for node in nodes:
        for listed in (node["identity"], *node["identities"].elements()):
            if listed.value and (identity := _identity(listed, (*_IDENTITY_TYPES, *CHART_TYPES))):
                for credentials in node["credentials"].elements():
                    if (pem := credentials["properties"]["certificateAuthority"]).text():
                        yield identity.host, identity.port, pem


def _request_path(spec: OciSpec) -> str:
    # In Go's request identity subPath replaces the path of baseUrl, although both are fetched.
    return spec.sub_path or spec.path


def _identity(node: ConfigNode, types: Sequence[str]) -> _Identity | None:
    """Return None for an identity that no request to a registry can match."""
    if node.type_name(*types) not in types:
        return None
    if not {key.lower() for key in node.mapping()} <= _IDENTITY_KEYS:
        return None
    hostname, port = node["hostname"].text(), node["port"].value
    if not hostname:
        return None
    if hostname.count(":") > 1 and not hostname.startswith("["):
        hostname = f"[{hostname}]"
    try:
        host, number = split_authority(hostname if port in (None, "") else f"{hostname}:{port}")
    except RepositorySpecError:
        raise node.error(
            "needs a hostname without scheme, path or wildcard, and a port from 1 to 65535 if any"
        ) from None
    scheme = node["scheme"].text().lower()
    return _Identity(
        host,
        "https" if scheme == "oci" else scheme,
        number,
        node["path"].text().strip("/"),
        node["pathprefix"].text().strip("/"),
    )


def _credential_fields(credentials: ConfigNode) -> tuple[dict[str, str], dict[str, str]]:
    """Return the fields given as properties and those given in the typed form."""
    properties: dict[str, str] = {}
    typed: dict[str, str] = {}
    for node in credentials.elements():
        match node.type_name():
            case "Credentials" | "DirectCredentials":
                properties.update(_fields(node["properties"]))
            case "OCICredentials" | "HelmHTTPCredentials":
                typed.update(_fields(node))
            case _:
                raise node["type"].error("is unknown: use Credentials/v1 or OCICredentials/v1")
    return properties, typed


def _fields(node: ConfigNode) -> dict[str, str]:
    given = ((ours, node[theirs]) for theirs, ours in _FIELDS.items())
    return {name: read_secret(value) for name, value in given if value.value is not None}
