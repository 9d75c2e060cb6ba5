"""The storage of a local control plane."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from discovery_controller.testing.errors import RequestError
from discovery_controller.testing.http import exchange
from discovery_controller.testing.ports import LOOPBACK, reserved_port
from discovery_controller.testing.process import Process


class Etcd:
    """One member on loopback, which runs until `stack` closes."""

    def __init__(self, program: Path, directory: Path, stack: ExitStack) -> None:
        self._port = stack.enter_context(reserved_port())
        self.url = f"http://{LOOPBACK}:{self._port}"
        peer_url = f"http://{LOOPBACK}:{stack.enter_context(reserved_port())}"
        command = [
            str(program),
            f"--data-dir={directory / 'etcd'}",
            f"--listen-client-urls={self.url}",
            f"--advertise-client-urls={self.url}",
            f"--listen-peer-urls={peer_url}",
            f"--initial-advertise-peer-urls={peer_url}",
            f"--initial-cluster=default={peer_url}",
            "--unsafe-no-fsync",
            # A lone member still waits for one election before it serves.
            "--heartbeat-interval=20",
            "--election-timeout=200",
        ]
        process = stack.enter_context(Process(command, log_file=directory / "etcd.log"))
        process.wait_until(lambda: exchange(self._port, "/health").code == 200)

    def compact(self) -> int:
        """Drops all history before the current revision, which is returned."""
        revision = self._call("range", {"key": "AA=="})["header"]["revision"]
        try:
            self._call("compaction", {"revision": revision, "physical": True})
        except RequestError as error:
            if "has been compacted" not in str(error):
                raise
        return int(revision)

    def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        body = json.dumps(arguments).encode()
        reply = exchange(self._port, f"/v3/kv/{name}", method="POST", body=body)
        if reply.code != 200:
            raise RequestError(f"etcd {name}: {reply.body.decode(errors='replace')}", reply.code)
        return json.loads(reply.body)
