"""Name resolution that hands out only the addresses that the guard allows.

The connector dials exactly what is returned here, so a name cannot change between check and use.
"""

import asyncio
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from aiohttp.abc import AbstractResolver, ResolveResult

from discovery_controller.concurrency.lru import ByteCache
from discovery_controller.formats.sizes import MIB
from discovery_controller.ocm.storage.oci.egress_policy import Guard, RefusedError

_PROXIED_LOOKUP_SECONDS = 2.0
_PROXIED_RECHECK_SECONDS = 60.0


class GuardedResolver(AbstractResolver):
    def __init__(self, guard: Guard) -> None:
        self._guard = guard
        # A lookup cannot be interrupted. On the loop's own few threads, a handful of dead name
        # servers would hold up every other host, the API server among them.
        self._threads = ThreadPoolExecutor(64, thread_name_prefix="registry-dns")
        self._passed: ByteCache[float] = ByteCache(MIB)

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

        Behind a proxy, outside names often cannot. Then the proxy's own rules are the guard.
        """
        if time.monotonic() < (self._passed.get(host) or 0):
            return
        with suppress(OSError):
            async with asyncio.timeout(_PROXIED_LOOKUP_SECONDS):
                for _, _, _, _, address in await self._look_up(host, port, socket.AF_UNSPEC):
                    self._guard.check_address(host, str(address[0]))
        self._passed.put(host, time.monotonic() + _PROXIED_RECHECK_SECONDS, len(host))

    async def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)

    async def _look_up(self, host: str, port: int, family: socket.AddressFamily) -> list[Any]:
        lookup = partial(socket.getaddrinfo, host, port, family, socket.SOCK_STREAM)
        return await asyncio.get_running_loop().run_in_executor(self._threads, lookup)
