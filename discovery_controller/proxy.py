"""Chooses a proxy from the environment the way Go programs do, CIDRs in NO_PROXY included."""

import ipaddress
import os
from collections.abc import Mapping

from yarl import URL

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


def proxy_for(url: URL, environ: Mapping[str, str] = os.environ) -> URL | None:
    """The proxy to reach `url` through, or None. Loopback is never proxied."""
    proxy = _setting(environ, f"{url.scheme}_proxy")
    if not proxy:
        return None
    host = (url.host or "").lower()
    address = _as_address(host)
    if host == "localhost" or (address is not None and address.is_loopback):
        return None
    exemptions = (entry.strip().lower() for entry in _setting(environ, "no_proxy").split(","))
    if any(entry and _exempts(entry, host, address, url.port) for entry in exemptions):
        return None
    return URL(proxy if "://" in proxy else f"http://{proxy}")


def _setting(environ: Mapping[str, str], name: str) -> str:
    return environ.get(name.upper()) or environ.get(name) or ""


def _as_address(host: str) -> _Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def _exempts(entry: str, host: str, address: _Address | None, port: int | None) -> bool:
    if entry == "*":
        return True
    if "/" in entry:
        try:
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
        except ValueError:
            return False
    name, colon, wanted_port = entry.rpartition(":")
    if not colon or _as_address(entry) is not None:
        name = entry
    elif wanted_port != str(port):
        return False
    if (wanted := _as_address(name)) is not None:
        return wanted == address
    name = name.removeprefix("*")
    return host.endswith(name) if name.startswith(".") else f".{host}".endswith(f".{name}")
