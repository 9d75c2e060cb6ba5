"""Every shell block of the manual runs as it is written, or says what it needs."""

import json
import shutil
import sys

import pytest

from discovery_controller.testing import eventually
from e2e.harness.cluster import new_control_plane
from e2e.harness.controller import COMMAND
from e2e.harness.manifests import MANIFESTS, ROOT
from e2e.harness.manual import NEEDS, examples, run_script, script
from e2e.harness.processes import succeed
from e2e.packaging.commands import job

# Each block is named by its page and by some of its words.
INSTALL = "operations.md", "-k deploy\nkubectl --namespace"
HELM = "operations.md", "helm install"
UNINSTALL = "operations.md", "kubectl delete apiservice"
SHARD = "operations.md", "kubectl label"
SUBRESOURCES = "ask/aggregated-api.md", "overlays/subresources"
CALLS = "ask/aggregated-api.md", "--raw"
CAN_I = "ask/aggregated-api.md", "can-i"
PULL_SECRET = "ask/configuration.md", "docker-registry"
INSTALLATIONS = "install/installation.md", "overlays/installation"
REQUEST = "install/installation.md", "kubectl annotate"
FORGET_RELEASE = "install/installation.md", "owner=helm"
ORPHAN = "install/installation.md", "Orphan"
LOOK = "troubleshooting.md", "kubectl describe"
RELEASE = "troubleshooting.md", "finalizers"
TUTORIAL = "write/tutorial.md", "pip install"
RUN_HERE = [value for value in [*globals().values()] if type(value) is tuple]
# By test_fresh_clone.py and CI itself, and by e2e/registries/test_images.py.
RUN_ELSEWHERE = [("../README.md", "make demo"), ("ask/how-to.md", "crane copy")]


def test_no_block_is_left_out():
    docs = ROOT / "docs"
    pages = [f"../{each.name}" for each in ROOT.glob("*.md")]
    pages += [each.relative_to(docs) for each in docs.rglob("*.md")]
    blocks = {block for each in pages for block in examples(each, "sh")}
    unmarked = {block for block in blocks if not block.startswith(NEEDS)}
    assert unmarked == {script(*each) for each in RUN_HERE + RUN_ELSEWHERE}


@pytest.fixture
def shell(new_user, tmp_path):
    """Runs a block, or other commands, in a folder that has the files which the manual shows."""
    shutil.copytree(MANIFESTS, tmp_path / "manifests")
    (tmp_path / "deploy").mkdir()
    (tmp_path / "deploy/kustomization.yaml").write_text(examples("operations.md", "yaml")[0])
    (tmp_path / "query.yaml").write_text(examples("ask/aggregated-api.md", "yaml")[0])
    variables = {"KUBECACHEDIR": str(tmp_path / "kubectl"), "TOKEN": "example-token"}

    def on(kubeconfig):
        environment = new_user | variables | {"KUBECONFIG": str(kubeconfig)}

        def run(block, **placeholders):
            text = block if isinstance(block, str) else script(*block)
            return run_script(text, tmp_path, environment, **placeholders)

        return run

    return on


def test_installing_and_uninstalling(shell):
    with new_control_plane() as plane:
        plane.start_controller_manager()
        run = shell(plane.kubeconfig)
        deployed = "kubectl get deployments --all-namespaces --output=json"

        run(INSTALL)
        assert "--allowed-registries=registry.example" in run(deployed)
        assert "greeter" in run(INSTALLATIONS)
        run(SUBRESOURCES)
        assert "--subresource-bind-address" in run(deployed)

        run(UNINSTALL)
        assert run("kubectl get crds --output=name") == ""
        assert json.loads(run(deployed))["items"] == []

        run(HELM)
        assert "--allowed-registries=registry.example" in run(deployed)


def test_looking_after_a_running_cluster(shell, new_user, tmp_path):
    kubeconfig = tmp_path / "demo/kubeconfig"
    with job(COMMAND, "demo", "--keep", f"--dir={kubeconfig.parent}", env=new_user) as demo:
        demo.wait_for(kubeconfig.exists)
        run = shell(kubeconfig)

        def get(name):
            return json.loads(run(f"kubectl get {name} --output=json"))

        replies = run(CALLS)
        assert all(f'"{field}":' in replies for field in ("items", "edges", "versions"))
        assert run(CAN_I) == "yes\n"
        assert "Succeeded" in run(LOOK, NAME="charts")
        run(PULL_SECRET)
        assert get("secret/pull")["type"] == "kubernetes.io/dockerconfigjson"
        run(SHARD, images="charts")
        assert "b" in get("discovery/charts")["metadata"]["labels"].values()

        run(REQUEST, NAME="newsletter")
        handled = {"lastHandledReconcileAt", "lastHandledRetryAt"}
        eventually(lambda: handled <= get("installation/newsletter")["status"].keys())
        run("kubectl create secret generic record; kubectl label secret record owner=helm name=a")
        assert "record" in run(FORGET_RELEASE, RELEASE="a")

        run(ORPHAN, NAME="promotions")
        run("kubectl delete installation/promotions --timeout=60s")
        assert get("coupon/welcome")
        assert "patched" in run(RELEASE, NAME="shop")
        demo.terminate()
        demo.communicate()


@pytest.mark.timeout(600)
def test_the_tutorial_in_a_new_environment(source, new_user, tmp_path):
    succeed("git", "clone", source, clone := tmp_path / "clone")
    succeed(sys.executable, "-m", "venv", tmp_path / "venv")
    pins = {"PIP_CONSTRAINT": str(clone / "requirements-dev.txt")}

    said = run_script(
        script(*TUTORIAL), clone, new_user | pins, python=tmp_path / "venv/bin/python"
    )

    assert "2 passed" in said
