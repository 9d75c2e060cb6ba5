"""Runs ours.py until SIGTERM, and writes its CPU seconds by part to the file named last."""

import cProfile
import json
import pstats
import runpy
import sys
import time
from collections import defaultdict
from contextlib import suppress
from importlib import import_module
from pathlib import Path

_OURS = str(Path(__file__).with_name("ours.py"))
_IMPORTS = {
    "asyncio, aiohttp and orjson, as in the bare loop": ("asyncio", "aiohttp", "orjson"),
    "structlog, and the rich that it imports": ("structlog",),
    "pydantic": ("pydantic.main", "pydantic.fields"),
    "prometheus-client": ("prometheus_client",),
}
# By a word in the path of a function's file, or in the name of a built-in. The first match counts.
_PARTS = {
    "aiohttp": ("aiohttp", "yarl", "multidict"),
    "pydantic and prometheus-client": ("pydantic", "prometheus_client"),
    "asyncio, sockets and TLS": ("asyncio", "ssl", "socket", "select", "_contextvars"),
    "The runtime, with orjson": ("discovery_controller", "orjson"),
}


def time_imports() -> dict[str, float]:
    seconds = {}
    for part, modules in _IMPORTS.items():
        before = time.process_time()
        for module in modules:
            import_module(module)
        seconds[part] = time.process_time() - before
    before = time.process_time()
    runpy.run_path(_OURS)
    return seconds | {"The runtime, and building the models": time.process_time() - before}


def profile_run() -> dict[str, float]:
    with cProfile.Profile(time.process_time) as profile, suppress(SystemExit):
        runpy.run_path(_OURS, run_name="__main__")
    seconds: dict[str, float] = defaultdict(float)
    for (path, _, name), (_, _, own, _, _) in pstats.Stats(profile).stats.items():  # type: ignore[attr-defined]
        place = name if path == "~" else path
        part = next((p for p, words in _PARTS.items() if any(w in place for w in words)), "Other")
        seconds[part] += own
    return seconds


if __name__ == "__main__":
    report = Path(sys.argv[-1])
    parts = {"Imports": time_imports(), "After imports": profile_run()}
    report.write_text(json.dumps(parts))
