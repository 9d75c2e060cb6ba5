"""The image, run as the shipped Deployment says."""

import json
import os
import signal
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from discovery_controller.runtime import parse_quantity
from discovery_controller.testing import eventually, free_port
from discovery_controller.testing.http import exchange
from discovery_controller.testing.process import Process
from e2e.harness import shop
from e2e.harness.controller import COMMAND
from e2e.harness.manifests import ROOT, kustomize, of_kind
from e2e.harness.metrics import Metrics
from e2e.harness.processes import succeed
from e2e.image.images import SERVICE_ACCOUNT
from e2e.rendering.reaching import CANARY, attempts
from e2e.rendering.sources import web_server

pytestmark = pytest.mark.timeout(1800)
# As OpenShift assigns one: it has no name and no home.
ARBITRARY_USER = "1000660000:0"


class Pod(Process):
    """Pods here share this machine's network, so they differ from the manifest in their ports, and
    in that their registry is on loopback."""

    def __init__(self, image, deployment, plane, service_account, user, log_file):
        pod = deployment["spec"]["template"]["spec"]
        [self._container], [scratch] = pod["containers"], pod["volumes"]
        assert self._container["securityContext"]["readOnlyRootFilesystem"]
        assert self._container["volumeMounts"] == [{"name": scratch["name"], "mountPath": "/tmp"}]
        self._ports = {port["name"]: free_port() for port in self._container["ports"]}
        environment = {
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(plane.port),
            **{each["name"]: each["value"] for each in self._container.get("env", ())},
        }
        account = service_account(
            plane, deployment["metadata"]["namespace"], pod["serviceAccountName"]
        )
        command = image.command(
            user=user,
            environment=environment,
            mounts=[(account, SERVICE_ACCOUNT)],
            scratch=int(parse_quantity(scratch["emptyDir"]["sizeLimit"])),
        )
        local = (
            f"--metrics-bind-address=127.0.0.1:{self._ports['metrics']}",
            f"--health-probe-bind-address=127.0.0.1:{self._ports['probes']}",
            "--deny-loopback=false",
        )
        super().__init__([*command, *self._container["args"], *local], log_file=log_file)

    def passes(self, probe):
        request = self._container[probe]["httpGet"]
        return exchange(self._ports[request["port"]], request["path"]).code == 200

    def leads(self):
        metrics = Metrics(exchange(self._ports["metrics"], "/metrics").body.decode())
        return metrics.total("leader_election_master_status") == 1

    def terminate(self):
        """As a kubelet does: the signal goes to the container's first process."""
        [first] = Path(f"/proc/{self.pid}/task/{self.pid}/children").read_text().split()
        os.kill(int(first), signal.SIGTERM)
        return self.wait()


def test_two_replicas_elect_a_leader_serve_a_discovery_and_hand_over(
    image, cluster, service_account, namespace, registry, tmp_path
):
    [deployment] = of_kind(kustomize("default"), "Deployment")
    assert not image.config["User"].startswith("0")
    with ExitStack() as stack:
        pods = [
            stack.enter_context(
                Pod(image, deployment, cluster, service_account, user, tmp_path / name)
            )
            for name, user in (("own", None), ("arbitrary", ARBITRARY_USER))
        ]
        for pod in pods:
            for probe in ("startupProbe", "readinessProbe", "livenessProbe"):
                pod.wait_until(lambda pod=pod, probe=probe: pod.passes(probe))
        cluster.apply(
            [shop.repository(shop.publish_shop(registry)), shop.component()], namespace=namespace
        )

        while pods:
            [leader] = eventually(lambda: [pod for pod in pods if pod.leads()])
            query = shop.discovery("query", mark=str(len(pods)))
            answered = shop.when_reconciled(cluster, cluster.apply(query, namespace=namespace)[0])
            assert answered["status"]["extracted"] == [{"mark": len(pods)}]
            assert leader.terminate() == 0, leader.log_tail()
            assert "released the lease" in leader.log()
            pods.remove(leader)


def test_the_user_can_write_only_to_tmp(image):
    script = "find / -xdev -writable ! -type l; touch /tmp/a && echo wrote"
    done = subprocess.run(image.command(entry_point=["sh", "-c", script]), capture_output=True)
    assert set(done.stdout.split()) - {b"/tmp"} == {b"wrote"}


@pytest.mark.parametrize("user", [None, ARBITRARY_USER])
def test_a_chart_reaches_nothing_inside_the_image(image, user, tmp_path):
    script = "mkdir /tmp/outside && exec python /run/test/reaching.py /tmp/outside $0"
    with web_server(tmp_path) as (url, asked):
        command = image.command(
            user=user,
            environment={"CANARY": CANARY},
            mounts=[(ROOT / "e2e/rendering/reaching.py", "/run/test/reaching.py")],
            entry_point=["sh", "-c", script, url],
        )
        outcomes = json.loads(succeed(*command))

    assert asked == []
    for name, attempt in attempts("/tmp/outside", url).items():
        assert CANARY not in outcomes[name] and attempt.expected in outcomes[name]


def test_a_new_operators_image_builds_on_it(images, image, tmp_path):
    succeed(COMMAND, "init", tmp_path / "shop")

    built = images.build("shop", tmp_path / "shop", BASE_IMAGE="localhost/discovery-controller")

    assert "name: sites.web.example" in succeed(*built.command(), "crds")
