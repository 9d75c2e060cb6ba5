"""What the operator decides about access to repositories. Tenants cannot override any of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from yarl import URL

from discovery_controller.formats.sizes import MIB
from discovery_controller.proxy import proxy_for


@dataclass(frozen=True, slots=True, kw_only=True)
class AccessOptions:
    cache_bytes: int = 128 * MIB
    """The memory that cached descriptors may occupy."""
    concurrency: int = 16
    """Requests under way to one registry host."""
    ca_file: Path | None = None
    """PEM certificates to trust beside the system's."""
    allowed_registries: Sequence[str] = ()
    """Globs over `host[:port]`. None at all allows every host."""
    deny_loopback: bool = False
    allow_local_paths: bool = False
    longest_wait: timedelta = timedelta(seconds=3)
    """A longer Retry-After is not waited for, but handed to the caller with the failure."""
    proxy_for: Callable[[URL], URL | None] = proxy_for
    """By default HTTPS_PROXY, HTTP_PROXY and NO_PROXY decide."""

    def __post_init__(self) -> None:
        if self.concurrency < 1:
            raise ValueError("the registry concurrency must be at least 1")
        if self.cache_bytes < 0:
            raise ValueError("the cache size must not be negative")
