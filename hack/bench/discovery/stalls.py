"""Watches the real controller's event loop from inside, loaded with `--pipeline`.

The product's own histogram has too few buckets to give the longest stall.
"""

import asyncio
import os
import re
import time

from discovery_controller.pipeline import Pipeline

_TICK_SECONDS = 0.01
# The second tells our own work from waiting for a core that the API server or another job holds.
_CLOCKS = {"stall": time.monotonic, "stall_cpu": time.process_time}


def watch(pipeline: Pipeline) -> Pipeline:
    """Changes no stage. Logs the longest gap between two ticks whenever it grows."""
    loop = asyncio.get_running_loop()
    longest = dict.fromkeys(_CLOCKS, 0.0)

    def tick(before: dict[str, float] | None) -> None:
        now = {name: clock() for name, clock in _CLOCKS.items()}
        for name, then in (before or {}).items():
            if now[name] - then > longest[name]:
                longest[name] = now[name] - then
                os.write(2, f"longest {name}: {longest[name]:.4f}\n".encode())
        loop.call_later(_TICK_SECONDS, tick, now)

    # The first tick comes when start-up has finished its imports.
    loop.call_soon(tick, None)
    return pipeline


def longest_stalls(log: str) -> dict[str, float]:
    return {name: float(re.findall(rf"longest {name}: ([\d.]+)", log)[-1]) for name in _CLOCKS}
