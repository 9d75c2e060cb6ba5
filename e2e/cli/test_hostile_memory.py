"""The peak memory of a process belongs to all that it ever did, so this needs one of its own."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

STATUS = Path("/proc/self/status")
PROGRAM = f"""
import asyncio
from discovery_controller.pipeline import ExtractError
from tests.cel.hostile import NAMED
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import ask

for name, (source, _) in NAMED.items():
    try:
        asyncio.run(ask([component("x/a")], {{"extract": {{"byComponents": {{"a": source}}}}}}))
    except ExtractError:
        continue
    raise SystemExit(f"not stopped: {{name}}")
print(open("{STATUS}").read())
"""


@pytest.mark.skipif(not STATUS.exists(), reason="needs Linux's account of peak memory")
def test_hostile_expressions_are_stopped_within_200_megabytes():
    root = Path(__file__).parents[2]

    done = subprocess.run([sys.executable, "-c", PROGRAM], cwd=root, capture_output=True, text=True)

    assert done.returncode == 0, done.stderr
    assert int(re.search(r"VmHWM:\s*(\d+) kB", done.stdout)[1]) * 1024 < 200_000_000
