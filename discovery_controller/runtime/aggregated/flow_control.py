"""Bounds the calls of each namespace, so that a busy one takes nothing from the others."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import timedelta

from discovery_controller.runtime.aggregated.status import StatusError

MAX_WAITING = 64


@dataclass(slots=True)
class _Line:
    slots: asyncio.Semaphore
    calls: int = 0


class Admission:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._lines: dict[str, _Line] = {}

    @asynccontextmanager
    async def admit(self, namespace: str) -> AsyncIterator[None]:
        line = self._lines.setdefault(namespace, _Line(asyncio.Semaphore(self._concurrency)))
        if line.calls >= self._concurrency + MAX_WAITING:
            scope = f"namespace {namespace}" if namespace else "the cluster scope"
            raise StatusError(
                429,
                f"{scope} is at its limit of {self._concurrency} running and {MAX_WAITING} "
                "waiting calls: try again",
                retry_after=timedelta(seconds=1),
            )
        line.calls += 1
        try:
            async with line.slots:
                yield
        finally:
            line.calls -= 1
            if not line.calls:
                del self._lines[namespace]
