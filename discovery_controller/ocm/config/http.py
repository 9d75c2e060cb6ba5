"""Timeouts, retries and TLS checking, for all registries and for single hosts.

`tcpKeepAlive` and `idleConnTimeout` are not read: all tenants share one pool of connections.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Any

from discovery_controller.formats.duration import parse_duration
from discovery_controller.formats.errors import FormatError
from discovery_controller.ocm.config.node import ConfigNode
from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.repository_spec import split_authority

_TIMEOUTS = {
    "timeout": "timeout",
    "tcpDialTimeout": "dial_timeout",
    "tlsHandshakeTimeout": "tls_handshake_timeout",
    "responseHeaderTimeout": "response_header_timeout",
}


@dataclass(frozen=True, slots=True)
class HttpSettings:
    """Times are in seconds, and None sets no limit."""

    timeout: float | None = 30.0
    dial_timeout: float | None = None
    tls_handshake_timeout: float | None = None
    response_header_timeout: float | None = None
    insecure_skip_verify: bool = False
    max_retries: int | None = 5
    """Attempts after the first. 0 is none and None is unlimited, unlike in the file."""
    min_wait: float = 0.2
    max_wait: float = 3.0
    authorities: str = ""
    """PEM certificates to trust beside the operator's and the system's."""


@dataclass(frozen=True, slots=True)
class HttpConfig:
    default: HttpSettings = field(default_factory=HttpSettings)
    hosts: dict[tuple[str, int | None], HttpSettings] = field(default_factory=dict)

    def settings_for(self, host: str, port: int | None) -> HttpSettings:
        host = host.lower().strip("[]")
        return self.hosts.get((host, port)) or self.hosts.get((host, None)) or self.default


def parse_http(
    entries: Iterable[ConfigNode],
    roots: str = "",
    authorities: Iterable[tuple[str, int | None, str]] = (),
) -> HttpConfig:
    """Later entries override earlier ones field by field, and a host's entry as a whole.

    `roots` are trusted for every host, and each of `authorities` for its own host and port.
    """
    common: dict[str, Any] = {"authorities": roots}
    hosts: dict[tuple[str, int | None], dict[str, Any]] = {}
    for entry in entries:
        common.update(_overrides(entry))
        for key, node in entry["hosts"].entries():
            hosts[_host_key(key, node)] = _overrides(node)
    for host, port, pem in authorities:
        own = hosts.setdefault((host, port), dict(hosts.get((host, None), {})))
        own["authorities"] = f"{own.get('authorities', roots)}\n{pem}"
    return HttpConfig(
        _settings(common), {host: _settings(common | own) for host, own in hosts.items()}
    )


def _settings(overrides: dict[str, Any]) -> HttpSettings:
    settings = HttpSettings(**overrides)
    # A bound that is set moves the default of the other one out of its way.
    if "max_wait" in overrides:
        return replace(settings, min_wait=min(settings.min_wait, settings.max_wait))
    return replace(settings, max_wait=max(settings.min_wait, settings.max_wait))


def _host_key(key: str, node: ConfigNode) -> tuple[str, int | None]:
    bare_ipv6 = key.count(":") > 1 and not key.startswith("[")
    try:
        return split_authority(f"[{key}]" if bare_ipv6 else key)
    except RepositorySpecError:
        raise node.error("must have host or host:port as its key") from None


def _overrides(node: ConfigNode) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for theirs, ours in _TIMEOUTS.items():
        if node[theirs].value is not None:
            fields[ours] = _length(node[theirs]) or None
    if (insecure := node["insecureSkipVerify"]).value is not None:
        fields["insecure_skip_verify"] = insecure.boolean()
    retry = node["retry"]
    if (retries := retry["maxRetries"]).value is not None:
        if retries.integer() < -1:
            raise retries.error("must be -1 (none), 0 (unlimited) or positive")
        fields["max_retries"] = {-1: 0, 0: None}.get(retries.value, retries.value)
    for theirs, ours in (("minWait", "min_wait"), ("maxWait", "max_wait")):
        if retry[theirs].value is not None:
            fields[ours] = _length(retry[theirs])
    if fields.get("min_wait", 0) > fields.get("max_wait", float("inf")):
        raise retry.error("has a minWait above its maxWait")
    return fields


def _length(node: ConfigNode) -> float:
    if (seconds := _seconds(node)) < 0:
        raise node.error("must not be negative")
    return seconds


def _seconds(node: ConfigNode) -> float:
    if type(node.value) in (int, float):
        # Go reads a number as nanoseconds, but whoever writes `timeout: 30` does not mean that.
        if 0 < node.value < 10**6:
            raise node.error('needs a unit, as in "30s": a bare number counts nanoseconds')
        return float(node.value) / 10**9
    try:
        return parse_duration(node.text()).total_seconds()
    except FormatError as error:
        raise node.error(f"is invalid: {error}") from None
