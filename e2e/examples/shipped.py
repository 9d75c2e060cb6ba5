"""Runs an example as its own `manifests` say: with their rights, and behind their Service."""

import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import yaml

from discovery_controller.testing import free_port
from e2e.harness.cluster import loopback_service
from e2e.harness.controller import ControllerProcess
from e2e.harness.manifests import of_kind

EXAMPLES = Path(__file__).parents[2] / "examples"


def output_of(script, *arguments):
    command = [sys.executable, EXAMPLES / script, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


class Shipped:
    def __init__(self, plane, script, directory):
        self.plane, self._script, self._directory = plane, script, directory
        self.manifests = output_of(script, "manifests", "--image=example:1")
        applied = plane.kubectl("apply", "--server-side", "-f-", input=self.manifests)
        assert not applied.stderr, "the namespace's Pod security level warns"
        documents = list(yaml.safe_load_all(self.manifests))
        for crd in of_kind(documents, "CustomResourceDefinition"):
            plane._wait_until_served(crd)
        [deployment] = of_kind(documents, "Deployment")
        self.namespace, self.name = (deployment["metadata"][k] for k in ("namespace", "name"))
        pod = deployment["spec"]["template"]["spec"]
        [self._container] = pod["containers"]
        self._kubeconfig = plane.service_account_kubeconfig(
            self.namespace, pod["serviceAccountName"]
        )
        self._ports = []

    @contextmanager
    def replica(self, *flags):
        """The Service leads to it only once its readiness probe passes, as in a cluster."""
        port, hooked = free_port(), len(self._container["ports"]) > 2
        with ControllerProcess(
            self._kubeconfig,
            *self._container["args"][1:],
            *[f"--webhook-bind-address=127.0.0.1:{port}"] * hooked,
            *flags,
            program=[sys.executable, EXAMPLES / self._script],
            log_file=self._directory / f"{port}.log",
        ) as process:
            probe = self._container["readinessProbe"]["httpGet"]["path"]
            process.wait_until(lambda: process.probe(probe).code == 200)
            process.webhook_port = port
            if hooked:
                self.route_to(process)
            yield process.wait_ready()
            assert process.stop() == 0
            assert "forbidden" not in process.log()

    def route_to(self, process):
        service = f"{self.name}-webhooks"
        self.plane.apply(loopback_service(self.namespace, service, process.webhook_port)[1])
