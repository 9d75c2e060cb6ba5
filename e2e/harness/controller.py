"""The real `discovery-controller run`, as a child process."""

import json
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from discovery_controller.testing.http import exchange
from discovery_controller.testing.ports import LOOPBACK, reserved_port
from discovery_controller.testing.process import Process
from e2e.harness.metrics import Metrics

COMMAND = Path(sys.executable).with_name("discovery-controller")


class ControllerProcess(Process):
    """Logs JSON, and serves metrics and probes on loopback ports of its own.

    From `Process`: `log()`, `stop()` (SIGTERM; gives the exit code), `kill()`, `send_signal()`,
    `wait()`, `exit_code` and `pid`.
    """

    def __init__(self, kubeconfig, *flags, log_file, env=None, program=COMMAND, cwd=None):
        self._ports = ExitStack()
        self.metrics_port = self._ports.enter_context(reserved_port())
        self.probe_port = self._ports.enter_context(reserved_port())
        command = [
            *(program if isinstance(program, list) else [program]),
            "run",
            f"--kubeconfig={kubeconfig}",
            f"--metrics-bind-address={LOOPBACK}:{self.metrics_port}",
            f"--health-probe-bind-address={LOOPBACK}:{self.probe_port}",
            "--log-format=json",
            *map(str, flags),
        ]
        super().__init__(command, log_file=log_file, env=env, cwd=cwd)

    def wait_ready(self):
        """Waits until the caches have synced, leader or not."""
        self.wait_until(lambda: self.probe("/readyz").code == 200)
        return self

    def probe(self, path):
        """The `.code` and `.body` of a GET on the probe port."""
        return exchange(self.probe_port, path)

    def metrics(self):
        return Metrics(exchange(self.metrics_port, "/metrics").body.decode())

    def is_leader(self):
        return self.metrics().total("leader_election_master_status") == 1

    def records(self):
        """The log so far, parsed."""
        records = []
        for line in self.log().splitlines():
            with suppress(ValueError):
                records.append(json.loads(line))
        return records

    def kill(self):
        self._ports.close()
        return super().kill()
