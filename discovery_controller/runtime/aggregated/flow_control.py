"""Bounds the calls of each namespace, so that a busy one takes nothing from the others."""

import sys
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from datetime import timedelta

from discovery_controller.concurrency.fair_semaphore import FairSemaphore
from discovery_controller.runtime.aggregated.replies import StatusError

MAX_WAITING = 64


class FlowControl:
    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._slots = FairSemaphore(sys.maxsize, per_tenant=concurrency)
        self._calls: Counter[str] = Counter()

    @asynccontextmanager
    async def admit(self, namespace: str) -> AsyncIterator[None]:
        if self._calls[namespace] >= self._concurrency + MAX_WAITING:
            scope = f"namespace {namespace}" if namespace else "the cluster scope"
            raise StatusError(
                429,
                f"{scope} is at its limit of {self._concurrency} running and {MAX_WAITING} "
                "waiting calls: try again",
                retry_after=timedelta(seconds=1),
            )
        self._calls[namespace] += 1
        try:
            async with self._slots.hold(namespace):
                yield
        finally:
            self._calls[namespace] -= 1
            if not self._calls[namespace]:
                del self._calls[namespace]
