"""Listen addresses, written as in Go: `host:port`, `:port` for all interfaces, `0` for off."""

from discovery_controller.runtime.errors import ConfigurationError


def is_off(address: str | None) -> bool:
    return address in (None, "", "0")


def parse_address(address: str) -> tuple[str | None, int]:
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise ConfigurationError(f"{address!r} is not a listen address: use host:port, :port or 0")
    return host.strip("[]") or None, int(port)
