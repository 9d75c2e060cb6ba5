"""The suite's one real registry, near and behind a delay."""

import asyncio
import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from discovery_controller.ocm.storage.artifact import Layer
from discovery_controller.ocm.storage.publish import publish
from discovery_controller.testing import Registry
from discovery_controller.testing.certificates import Authority
from discovery_controller.testing.ports import LOOPBACK, reserved_port
from discovery_controller.testing.process import Process
from hack.bench.discovery import graphs
from hack.bench.harness import Bench, say

DELAY_SECONDS = 0.02


@dataclass
class Catalogs:
    registry: Registry
    distant_host: str
    """The same registry over TLS, with `DELAY_SECONDS` added to each request."""
    ca_file: Path
    scratch: Path
    _trees: set[str] = field(default_factory=set)

    def near(self, path: str) -> str:
        return f"{self.registry.url}/{path}"

    def distant(self, path: str) -> str:
        return f"https://{self.distant_host}/{path}"

    def push(self, path: str, descriptors: Iterable[graphs.Json], layer: Layer = "json") -> None:
        asyncio.run(publish(self.near(path), descriptors, layer=layer))

    def tree(self, size: int, layer: Layer = "json") -> str:
        """The path of a `graphs.tree` and its next root, which are pushed on first use."""
        path = f"{layer.replace('+', '-')}-{size}"
        if path not in self._trees:
            say(f"  pushing {size:,} versions as {layer}")
            self.push(path, [*graphs.tree(size), *graphs.next_root(size)], layer)
            self._trees.add(path)
        return path

    def reads(self, path: str) -> list[str]:
        """What was read below a path so far, by the registry's own log."""
        return re.findall(rf" (?:GET|HEAD) /v2/{re.escape(path)}/(\S+)", self.registry.log())


@contextmanager
def catalogs(_: Bench) -> Iterator[Catalogs]:
    with (
        tempfile.TemporaryDirectory(prefix="bench-") as directory,
        Registry() as registry,
        reserved_port() as port,
    ):
        scratch = Path(directory)
        authority = Authority(scratch, "bench")
        arguments = map(str, (port, registry.port, DELAY_SECONDS, *authority.server()))
        command = [sys.executable, "-m", "hack.bench.discovery.delay_proxy", *arguments]
        with Process(command, log_file=scratch / "proxy.log") as proxy:
            proxy.wait_until(lambda: "listening" in proxy.log())
            yield Catalogs(registry, f"{LOOPBACK}:{port}", authority.certificate, scratch)
