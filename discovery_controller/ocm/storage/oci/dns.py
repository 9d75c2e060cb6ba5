"""Name resolution that hands out only the addresses that the guard allows.

The connector dials exactly what is returned here, so a name cannot change between check and use.
"""

import asyncio
import socket
import time
from contextlib import suppress
from typing import Any

from aiohttp.abc import AbstractResolver, ResolveResult

from discovery_controller.concurrency import limits
from discovery_controller.concurrency.lru import LruCache
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.storage.oci.egress_policy import Guard, RefusedError

_PROXIED_LOOKUP_SECONDS = 2.0
_PROXIED_RECHECK_SECONDS = 60.0


class GuardedResolver(AbstractResolver):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # A lookup cannot be interrupted. Each host is limited, so that one whose name server is
        # dead does not hold up the others.
        self._threads = limits.DNS_THREADS.threads("registry-dns")
        self._passed: LruCache[float] = LruCache(MIB)

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_UNSPEC
    ) -> list[ResolveResult]:
        found = await self._look_up(host, port, family)
        allowed: list[ResolveResult] = []
        refusal: RefusedError | None = None
        for address_family, _, protocol, _, address in found:
            try:
                self._guard.check_address(host, str(address[0]))
            except RefusedError as error:
                refusal = error
                continue
            allowed.append(
                ResolveResult(
                    hostname=host,
                    host=str(address[0]),
                    port=port,
                    family=address_family,
                    proto=protocol,
                    flags=socket.AI_NUMERICHOST | socket.AI_NUMERICSERV,
                )
            )
        if refusal is not None and not allowed:
            raise refusal
        return allowed

    async def check_before_proxy(self, host: str, port: int) -> None:
        """Check a name that a proxy will resolve, as far as it can be resolved from here.

        Behind a proxy, outside names often do not resolve. Then only the proxy's rules apply.
        """
        if time.monotonic() < (self._passed.get(host) or 0):
            return
        with suppress(OSError):
            async with asyncio.timeout(_PROXIED_LOOKUP_SECONDS):
                for _, _, _, _, address in await self._look_up(host, port, socket.AF_UNSPEC):
                    self._guard.check_address(host, str(address[0]))
        self._passed.put(host, time.monotonic() + _PROXIED_RECHECK_SECONDS, len(host))

    async def close(self) -> None:
        """Nothing is held open: idle threads end by themselves."""

    async def _look_up(self, host: str, port: int, family: socket.AddressFamily) -> list[Any]:
        return await self._threads.run(
            host, socket.getaddrinfo, host, port, family, socket.SOCK_STREAM
        )
