"""Renders the shipped manifests with the tools that users have."""

import os
import subprocess
from pathlib import Path

from discovery_controller.testing import find_program
from discovery_controller.testing.admin import documents_of

ROOT = Path(__file__).parents[2]
MANIFESTS = ROOT / "manifests"
CHART = MANIFESTS / "chart"
# Each kustomize directory, and the chart's arguments for the same install.
SAME_INSTALL = {
    "default": [],
    "overlays/discovery-only": ["--set=controllers={discovery,refresh}"],
    "overlays/installation": [
        "--set=controllers={repository,component,resource,discovery,refresh,installation}"
    ],
    "overlays/deployer": [
        "--set=controllers={repository,component,resource,discovery,refresh,deployer}",
        "--set=deployerServiceAccount=discovery-system/deployer",
    ],
    "overlays/subresources": ["--set=subresources.enabled=true"],
}


class HelmError(Exception):
    pass


def kustomize(directory):
    command = [find_program("kubectl"), "kustomize", MANIFESTS / directory]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    return list(documents_of(done.stdout))


def helm(*args, kubeconfig=os.devnull):
    command = [find_program("helm"), f"--kubeconfig={kubeconfig}", *map(str, args)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise HelmError(done.stderr or done.stdout)
    return done.stdout


def helm_template(*args, release="discovery-controller", namespace="discovery-system"):
    return list(documents_of(helm("template", release, CHART, f"--namespace={namespace}", *args)))


def of_kind(documents, *kinds):
    return [document for document in documents if document["kind"] in kinds]


def container_of(deployment):
    [container] = deployment["spec"]["template"]["spec"]["containers"]
    return container


def flags_of(deployment):
    command, *flags = container_of(deployment)["args"]
    assert command == "run"
    return flags
