"""Builds and questions the Go program in this directory."""

import json
import shutil
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from hack.oracle.answers import Answer, in_order


class Peer:
    def __init__(self, directory: Path) -> None:
        if shutil.which("go") is None:
            raise SystemExit("the oracle needs Go 1.24 or newer on PATH")
        self._program = directory / "oracle"
        subprocess.run(["go", "build", "-o", self._program], cwd=Path(__file__).parent, check=True)

    def ask(self, requests: Iterable[Mapping[str, Any]]) -> list[Answer]:
        lines = "\n".join(json.dumps(request) for request in requests).encode()
        done = subprocess.run([self._program], input=lines, stdout=subprocess.PIPE, check=True)
        return [
            Answer(**json.loads(line, object_hook=in_order)) for line in done.stdout.splitlines()
        ]

    def evaluate(self, expressions: Iterable[str], bindings: Mapping[str, Any]) -> list[Answer]:
        return self.ask([{"bindings": bindings}, *({"expression": each} for each in expressions)])
