"""Real operators, as their makers ship them, through install, upgrade, drift and removal."""

import base64
import gzip
from collections import Counter

import pytest
import yaml

from discovery_controller.testing import eventually
from e2e.installation.objects import make
from e2e.installation.site import Site, is_marked, ready_condition
from e2e.operators.stand_in import standing_in
from tests.public_data import public_data

OPERATORS = {
    "cert-manager": ("1.19.6", "1.21.1"),
    "ingress-nginx": ("4.14.5", "4.15.1"),
    "ingress-nginx-static": ("1.14.5", "1.15.1"),
    "keda": ("2.17.3", "2.20.2"),
    "kube-prometheus": ("0.16.0", "0.18.0"),
    "kyverno": ("1.17.0", "1.19.0"),
    "metrics-server": ("0.8.0", "0.9.0"),
}


@pytest.fixture(scope="module")
def plane(cluster, start_module_controller):
    cluster.start_controller_manager("ttl-after-finished-controller")
    start_module_controller("--controllers=installation")
    yield cluster
    cluster.stop_controller_manager()


class Version:
    def __init__(self, packed):
        self.packed = packed
        documents = yaml.load_all(gzip.decompress(packed), yaml.CBaseLoader)
        self.objects = [document for document in documents if document]
        self.ordinary = [each for each in self.objects if not marks(each, "helm.sh/hook")]

    def jobs(self, *events):
        """How often Helm runs each Job in these events. With none, the Jobs that are no hook."""
        return Counter(
            each["metadata"]["name"]
            for each in self.objects
            if each["kind"] == "Job"
            for event in marks(each, "helm.sh/hook") or [None]
            if event in (events or [None])
        )


def marks(obj, name):
    annotations = obj["metadata"].get("annotations") or {}
    return annotations[name].split(",") if name in annotations else []


def name_of(obj):
    return obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]


def versions_of(name):
    files = (public_data(f"operators/{name}-{version}.yaml.gz") for version in OPERATORS[name])
    return [Version(file.read_bytes()) for file in files]


def submit(site, version, number):
    data = {"all.yaml.gz": base64.b64encode(version.packed).decode()}
    site.apply(make("v1", "ConfigMap", f"v{number}", binaryData=data))
    return site.submit(source={"configMapRef": {"name": f"v{number}"}})


def wait_for(site, installation, reason):
    def reached():
        found = site.read(installation)
        ready = ready_condition(found or {})
        assert (found and ready.get("reason")) == reason, ready
        return found is None or ready["observedGeneration"] == found["metadata"]["generation"]

    eventually(reached, timeout=120)


def remove(site, installation, *versions):
    """Checks that exactly what was to be kept remains, and then deletes that too."""
    site.delete(installation)
    wait_for(site, installation, None)
    objects = {name_of(each): each for version in versions for each in version.objects}
    left = {name: found for name, each in objects.items() if (found := site.read(each))}
    assert left.keys() == {
        n for n, each in objects.items() if marks(each, "helm.sh/resource-policy")
    }
    assert not any(map(is_marked, left.values()))
    for found in left.values():
        site.plane.delete(found)
    site.gone(*left.values())


def take_through_its_life(plane, old, new):
    site = Site(plane)
    with standing_in(plane) as stand_in:
        installation = submit(site, old, 1)
        wait_for(site, installation, "Ready")
        expected = old.jobs() + old.jobs("pre-install", "post-install")
        assert stand_in.runs == expected

        submit(site, new, 2)
        wait_for(site, installation, "Ready")
        expected += new.jobs() + new.jobs("pre-upgrade", "post-upgrade")
        lasting = [each for each in new.ordinary if each["kind"] != "Job"]
        before = list(map(site.read, lasting))
        assert all(before)
        site.request(installation)
        assert list(map(site.read, lasting)) == before
        assert not [note for _, note in site.events() if "changed by others" in note]

        workload = next(each for each in lasting if each["kind"] == "Deployment")
        image = "/spec/template/spec/containers/0/image"
        site.edit(workload, [{"op": "replace", "path": image, "value": "edited"}])
        account = next(each for each in lasting if each["kind"] == "ServiceAccount")
        site.delete(account)
        site.request(installation)
        wait_for(site, installation, "Ready")
        assert site.read(workload)["spec"] == before[lasting.index(workload)]["spec"]
        assert site.read(account)

        remove(site, installation, old, new)
        assert stand_in.runs == expected + new.jobs("pre-delete", "post-delete")


def test_every_file_is_tried():
    tried = {f"{name}-{version}.yaml.gz" for name in OPERATORS for version in OPERATORS[name]}
    assert tried == {file.name for file in public_data("operators").glob("*.gz")}


@pytest.mark.parametrize("name", OPERATORS)
def test_install_upgrade_drift_and_removal(plane, name):
    take_through_its_life(plane, *versions_of(name))


@pytest.mark.parametrize("name", OPERATORS)
def test_removal_after_an_install_that_never_got_ready(plane, name):
    site, (_, version) = Site(plane), versions_of(name)
    with standing_in(plane) as stand_in:
        stand_in.starts_workloads = False
        installation = submit(site, version, 1)
        eventually(
            lambda: "Deployment" in ready_condition(site.read(installation)).get("message", "")
        )
        remove(site, installation, version)
