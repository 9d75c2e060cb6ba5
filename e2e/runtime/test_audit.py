"""A real API server posts its audit events to the example recorder, or to a test's own webhook."""

import asyncio
import os
import sys
from types import SimpleNamespace

import pytest

from discovery_controller.runtime import ClusterConfig, Key, Manager, crd_for
from discovery_controller.runtime.audit import AuditWebhook
from discovery_controller.testing import ControlPlane, async_eventually, eventually, free_port
from discovery_controller.testing.certificates import Authority
from discovery_controller.testing.process import Process
from e2e.harness.manifests import ROOT
from e2e.harness.manual import examples
from examples.fleet_subresources import Fleet


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    """Configured with the policy and the kubeconfig that the manual shows."""
    directory = tmp_path_factory.mktemp("audit")
    authority, address = Authority(directory, "ca"), f"127.0.0.1:{free_port()}"
    policy, kubeconfig = examples("write/subresources.md", "yaml")[-2:]
    more = "  - {level: RequestResponse, namespaces: [everything]}\n"
    (directory / "policy").write_text(policy + more)
    kubeconfig = kubeconfig.replace("127.0.0.1:9443", address)
    (directory / "webhook").write_text(kubeconfig)
    (directory / "token").write_text("the-token\n")
    flags = [
        f"--audit-policy-file={directory / 'policy'}",
        f"--audit-webhook-config-file={directory / 'webhook'}",
        "--audit-webhook-batch-max-wait=50ms",
        "--audit-webhook-initial-backoff=1s",
    ]
    with ControlPlane(api_server_flags=flags) as plane:
        plane.install_crds([crd_for(Fleet)])
        files = (*authority.server(), directory / "token")
        yield SimpleNamespace(plane=plane, address=address, files=files)


def test_the_recorder_prints_one_line_for_each_kubectl_scale(audited, tmp_path):
    plane, labels = audited.plane, {"app": "web"}
    template = {
        "metadata": {"labels": labels},
        "spec": {"containers": [{"name": "c", "image": "i"}]},
    }
    spec = {"selector": {"matchLabels": labels}, "template": template}
    for api_version, kind, its_spec in (
        ("apps/v1", "Deployment", spec),
        ("fleets.example.test/v1", "Fleet", {}),
    ):
        metadata = {"name": "web"}
        plane.apply(
            {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": its_spec}
        )
    command = [sys.executable, ROOT / "examples/scale_recorder.py", audited.address, *audited.files]
    env = {**os.environ, "KUBECONFIG": str(plane.kubeconfig)}
    with Process(command, log_file=tmp_path / "output", env=env) as recorder:
        recorder.wait_until(lambda: "listening" in recorder.log())
        plane.kubectl("scale", "deployment/web", "--replicas=3")
        plane.kubectl("scale", "deployment/web", "--replicas=3")
        plane.kubectl("scale", "deployment/web", "--replicas=9", "--dry-run=server")
        plane.kubectl("scale", "deployment/web", "--replicas=0", "--current-replicas=3")
        assert plane.kubectl("scale", "fleet/web", "--replicas=101", check=False).returncode == 1
        plane.kubectl("scale", "fleet/web", "--replicas=0")
        plane.kubectl(
            "scale", "fleet/web", "--replicas=4", "--as=jane", "--as-group=system:masters"
        )
        eventually(lambda: "= 4" in recorder.log() and recorder.log().count(" scaled ") >= 4)
        assert recorder.stop() == 0
    lines = [line.split(" ", 1)[1] for line in recorder.log().splitlines() if line[0].isdigit()]
    # Batches may overtake each other.
    assert sorted(lines) == [
        "admin as jane scaled fleets.fleets.example.test default/web: .spec.size = 4",
        "admin scaled deployments.apps default/web: .spec.replicas = 0",
        "admin scaled deployments.apps default/web: .spec.replicas = 3",
        "admin scaled fleets.fleets.example.test default/web: .spec.size = 0",
    ]


async def test_each_write_that_changed_an_object_arrives_as_a_change_of_it(audited):
    plane, changes = audited.plane, []

    async def record(change):
        changes.append(change)

    certificate, key, token = audited.files
    manager = Manager(config=ClusterConfig.load(plane.kubeconfig))
    webhook = AuditWebhook(certificate_file=certificate, key_file=key, token_file=token)
    webhook.serve(manager, audited.address, record)
    pods = "/api/v1/namespaces/everything/pods"

    def write():
        plane.request("POST", "/api/v1/namespaces", {"metadata": {"name": "everything"}})
        spec = {"containers": [{"name": "c", "image": "i"}]}
        for name in "abcd":
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
            [pod] = plane.apply(pod, namespace="everything")
        plane.request("GET", pods)
        plane.patch(pod, {"status": {"message": "hello"}}, subresource="status")
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "a"}}
        dry = {"dryRun": ["All"]}
        plane.request("POST", f"{pods}/a/eviction", eviction | {"deleteOptions": dry})
        plane.request("POST", f"{pods}/a/eviction", eviction)
        plane.request("DELETE", f"{pods}/b", dry)
        plane.request("DELETE", f"{pods}/b?dryRun=All")
        # The query does not count beside a body: this one is real.
        plane.request("DELETE", f"{pods}/b?dryRun=All", {"gracePeriodSeconds": 0})
        assert [each["metadata"]["name"] for each in plane.request("GET", pods)["items"]] == [*"cd"]
        plane.request("DELETE", pods)

    def of_pods():
        return [each for each in changes if each.resource == "pods"]

    async with manager.running():
        await asyncio.to_thread(write)
        await async_eventually(lambda: len(of_pods()) >= 9)
    assert sorted((each.key.name, each.operation, each.subresource) for each in of_pods()) == [
        ("a", "create", ""),
        ("a", "delete", "eviction"),
        ("b", "create", ""),
        ("b", "delete", ""),
        ("c", "create", ""),
        ("c", "delete", ""),
        ("d", "create", ""),
        ("d", "delete", ""),
        ("d", "update", "status"),
    ]
    [status] = [each for each in changes if each.subresource == "status"]
    assert status.key == Key("everything", "d")
    assert status.object["status"]["message"] == "hello"
