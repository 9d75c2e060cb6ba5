"""Decides which hosts and addresses the process may connect to. Nothing here does I/O."""

import socket
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

Address = IPv4Address | IPv6Address

_USUAL_PORTS = (80, 443)
_THIS_HOST = ip_network("0.0.0.0/8")
_NAT64 = ip_network("64:ff9b::/96")
# Services of a cloud that lie outside the link-local ranges: the metadata of AWS and Google over
# IPv6, the Pod identities of EKS, and Alibaba's and Azure's own.
_METADATA = frozenset(
    map(
        ip_address,
        ("fd00:ec2::254", "fd20:ce::254", "fd00:ec2::23", "100.100.100.200", "168.63.129.16"),
    )
)


class RefusedError(Exception):
    """A connection that the operator's policy forbids. `rule` is one of a fixed few words."""

    def __init__(self, rule: str, message: str) -> None:
        super().__init__(message)
        self.rule = rule


@lru_cache(maxsize=256)
def literal_address(host: str) -> Address | None:
    """The address that `host` spells, in any form that the system accepts; None for a name."""
    host = host.rstrip(".").partition("%")[0]
    try:
        address = ip_address(host)
    except ValueError:
        try:
            return IPv4Address(socket.inet_aton(host))  # 127.1, 0x7f000001, 2130706433
        except (OSError, ValueError):
            return None
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return IPv4Address(address.packed[-4:])
        return address.ipv4_mapped or address
    return address


def is_loopback(address: Address) -> bool:
    # A connection to the unspecified address arrives at this host too.
    return address.is_loopback or address.is_unspecified or address in _THIS_HOST


def _split_port(pattern: str) -> tuple[str, str | None]:
    """Split `host[:port]`, where the host may be an IPv6 address, bare or in brackets."""
    if pattern.startswith("["):
        inside, _, rest = pattern[1:].partition("]")
        if ":" in inside:
            return inside, rest.removeprefix(":") or None
    if pattern.count(":") != 1:
        return pattern, None
    host, _, port = pattern.partition(":")
    return host, port


def _fits(name: str, port: int, hosts: str, ports: str | None) -> bool:
    if ports is not None:
        return fnmatchcase(name, hosts) and fnmatchcase(str(port), ports)
    # A host without a port allows only 80 and 443, not every service of that machine. A final `*`
    # matches any port, as it would in a glob over the whole address.
    return fnmatchcase(name, hosts) and (port in _USUAL_PORTS or hosts.endswith("*"))


class Guard:
    def __init__(self, *, allowed: Iterable[str] = (), deny_loopback: bool = False) -> None:
        self._allowed = [_split_port(pattern.strip().lower()) for pattern in allowed]
        self._deny_loopback = deny_loopback

    def check_host(self, host: str, port: int) -> None:
        """Check a destination by name, and by address if it is one. Raises RefusedError."""
        name = host.lower().rstrip(".")
        if self._allowed and not any(_fits(name, port, *entry) for entry in self._allowed):
            shown = f"[{name}]" if ":" in name else name
            raise RefusedError("not_allowed", f"{shown}:{port} is not among --allowed-registries")
        self.check_address(host, host)

    def check_address(self, host: str, resolved: str) -> None:
        """Check one of the addresses that `host` stands for. Raises RefusedError."""
        address = literal_address(resolved)
        if address is None:
            return
        if address.is_link_local or address in _METADATA:
            raise RefusedError(
                "link_local", f"{host} is a link-local or metadata address, which is never allowed"
            )
        if self._deny_loopback and is_loopback(address):
            raise RefusedError(
                "loopback", f"{host} is a loopback address, which --deny-loopback forbids"
            )
