"""The controller processes: one shard whose leaders are killed, and one that must live throughout.

A killed process starts afresh, so only the survivor can show a leak.
"""

import json
import re
import signal
import time
from contextlib import suppress
from typing import Any, Self

from discovery_controller.testing import ControlPlane
from e2e.harness.cluster import SERVICE_ACCOUNT, SYSTEM_NAMESPACE
from e2e.harness.controller import ControllerProcess


class Fleet:
    def __init__(self, plane: ControlPlane, api_url: str) -> None:
        self.problems: list[str] = []
        self._directory = plane.directory
        self._kubeconfig = plane.directory / "through-proxy.json"
        token = plane.service_account_token(SYSTEM_NAMESPACE, SERVICE_ACCOUNT)
        context = {"cluster": "c", "user": "u", "namespace": SYSTEM_NAMESPACE}
        cluster = {"server": api_url, "certificate-authority": str(plane.ca_file)}
        kubeconfig = {
            "current-context": "chaos",
            "contexts": [{"name": "chaos", "context": context}],
            "clusters": [{"name": "c", "cluster": cluster}],
            "users": [{"name": "u", "user": {"token": token}}],
        }
        self._kubeconfig.write_text(json.dumps(kubeconfig))
        self._started: list[Any] = []
        self._signalled: list[Any] = []

    def __enter__(self) -> Self:
        self.survivor = self._start("--watch-label-selector=shard=survivor")
        self._replicas = [self._start_replica(), self._start_replica()]
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._started:
            process.kill()

    @property
    def restarts(self) -> int:
        return len(self._started) - 3

    def supervise(self, seconds: float = 0) -> None:
        """For that long, restart replicas that exit, as a kubelet would."""
        deadline = time.monotonic() + seconds
        while True:
            if self.survivor.exit_code is not None:
                raise RuntimeError(f"the survivor exited:\n{self.survivor.log_tail()}")
            for position, replica in enumerate(self._replicas):
                if replica.exit_code is not None:
                    if replica not in self._signalled and "lost the lease" not in replica.log():
                        self.problems.append(f"a replica exited unasked:\n{replica.log_tail()}")
                    self._replicas[position] = self._start_replica()
            if time.monotonic() >= deadline:
                return
            time.sleep(0.1)

    def signal_leader(self, number: signal.Signals) -> Any:
        """Waits for there to be a leader, and returns it."""
        deadline = time.monotonic() + 120
        while time.monotonic() < deadline:
            for replica in self._replicas:
                with suppress(OSError):
                    if replica.is_leader():
                        self._signalled.append(replica)
                        replica.send_signal(number)
                        return replica
            self.supervise(0.5)
        raise RuntimeError("no replica became the leader in two minutes")

    def tracebacks(self) -> list[str]:
        logs = (process.log() for process in self._started)
        return [line for log in logs for line in re.findall(r".*Traceback.*", log)]

    def _start_replica(self) -> Any:
        return self._start("--watch-label-selector=shard=replicated", "--leader-elect")

    def _start(self, *flags: str) -> Any:
        log_file = self._directory / f"controller-{len(self._started)}.log"
        self._started.append(ControllerProcess(self._kubeconfig, *flags, log_file=log_file))
        return self._started[-1]
