"""Install, use, upgrade and uninstall on an empty cluster, with the controller run as deployed."""

import pytest

from discovery_controller.testing import eventually
from e2e.harness import shop
from e2e.harness.cluster import new_control_plane
from e2e.harness.controller import ControllerProcess
from e2e.harness.manifests import CHART, MANIFESTS, flags_of, helm, kustomize

DELIVERY = "delivery.ocm.software"
CRD = ("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"discoveries.{DELIVERY}")


@pytest.fixture(scope="module")
def plane():
    with new_control_plane() as started:
        started.start_controller_manager()
        yield started


def run_as_deployed(plane, namespace, name, log_file):
    """Does the kubelet's part: runs the stored Deployment's command as its account."""
    deployment = plane.get("apps/v1", "Deployment", name, namespace=namespace)
    account = deployment["spec"]["template"]["spec"]["serviceAccountName"]
    kubeconfig = plane.service_account_kubeconfig(namespace, account)
    flags = [*flags_of(deployment), "--deny-loopback=false"]
    return ControllerProcess(kubeconfig, *flags, log_file=log_file).wait_ready()


def apply_samples(plane, shop_url):
    samples = kustomize("samples")
    for sample in samples:
        if sample["kind"] == "Repository":
            sample["spec"]["repositorySpec"]["baseUrl"] = shop_url
    applied = plane.apply(samples, namespace=plane.create_namespace())
    return {each["metadata"]["name"]: shop.when_reconciled(plane, each) for each in applied}


def may(plane, role, verb, resource, subresource=""):
    attributes = {"group": DELIVERY, "resource": resource, "subresource": subresource}
    spec = {
        "user": role,
        "resourceAttributes": {**attributes, "verb": verb, "namespace": "default"},
    }
    path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return plane.request("POST", path, {"spec": spec})["status"]["allowed"]


def test_a_kustomize_install_serves_the_samples_and_uninstalls_cleanly(plane, shop_url, tmp_path):
    plane.kubectl("apply", "--server-side", "--warnings-as-errors", "-k", MANIFESTS / "default")
    for role in ("view", "edit"):
        plane.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")

    with run_as_deployed(plane, "discovery-system", "discovery-controller", tmp_path / "log"):
        samples = apply_samples(plane, shop_url)
        assert len(samples["everything"]["status"]["components"]) == 13
        assert len(samples["images"]["status"]["extracted"]) == 18
        versions = samples["postgres-versions"]["status"]["extracted"]
        assert versions == [{"version": "15.8.0"}, {"version": "16.4.0"}]
        scope = f"--namespace={samples['images']['metadata']['namespace']}"
        plane.kubectl("create", scope, "-f", MANIFESTS / "samples/refresh-request.yaml")
        plane.kubectl("wait", scope, "--for=condition=Ready", "refreshrequests", "--all")

        eventually(lambda: may(plane, "view", "list", "discoveries"))
        eventually(lambda: may(plane, "edit", "create", "discoveries"))
        assert not may(plane, "view", "create", "discoveries")
        assert not may(plane, "edit", "patch", "components", "status")

        # The CRDs go first, while there is still a controller to release the finalizers.
        plane.kubectl("delete", "-k", MANIFESTS / "crds", "--timeout=90s")
    plane.kubectl("delete", "-k", MANIFESTS / "default", "--ignore-not-found", "--wait=false")
    assert plane.get(*CRD) is None


def test_a_helm_release_works_and_its_uninstall_keeps_the_users_objects(plane, shop_url, tmp_path):
    def release(*args):
        return helm(*args, "--namespace=tools", kubeconfig=plane.kubeconfig)

    release("install", "catalog", CHART, "--create-namespace")
    release("upgrade", "catalog", CHART, "--set=logLevel=debug")
    with run_as_deployed(plane, "tools", "catalog-discovery-controller", tmp_path / "log") as run:
        images = apply_samples(plane, shop_url)["images"]
        assert run.is_leader()
        assert run.stop() == 0
        assert "released the lease" in run.log()

    release("uninstall", "catalog")

    assert "deletionTimestamp" not in plane.get(*CRD)["metadata"]
    assert shop.stored(plane, images)["status"] == images["status"]
