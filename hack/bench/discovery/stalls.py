"""Watches the real controller's event loop from inside, loaded with `--pipeline`.

The product's own histogram has too few buckets to give the longest stall.
"""

import asyncio
import os
import re
import time

from discovery_controller.pipeline import Pipeline

_TICK_SECONDS = 0.01


def watch(pipeline: Pipeline) -> Pipeline:
    """Changes no stage. Logs each gap between two ticks that is the longest so far."""
    loop = asyncio.get_running_loop()

    def tick(before: float, longest: float) -> None:
        now = time.monotonic()
        if now - before > longest:
            longest = now - before
            os.write(2, f"longest stall: {longest:.4f}\n".encode())
        loop.call_later(_TICK_SECONDS, tick, now, longest)

    # The first tick comes when start-up has finished its imports.
    loop.call_soon(lambda: tick(time.monotonic(), 0.0))
    return pipeline


def longest_stall(log: str) -> float:
    return max(map(float, re.findall(r"longest stall: ([\d.]+)", log)))
