"""What the shipped roles allow, as the API server sees it, and that it is enough."""

import json

import pytest

from e2e.harness import shop
from e2e.harness.cluster import SERVICE_ACCOUNT, SYSTEM_NAMESPACE, controller_kubeconfig, grant_to
from e2e.harness.manifests import SAME_INSTALL, flags_of, helm_template, kustomize, of_kind

READS = {"get", "list", "watch"}
DELIVERY, LIFECYCLE = "delivery.ocm.software", "lifecycle.discovery-controller.dev"
EMPTY_INSTALLATION = {
    "apiVersion": f"{LIFECYCLE}/v1alpha1",
    "kind": "Installation",
    "metadata": {"name": "nothing"},
    "spec": {"source": {"inline": "# nothing"}, "allowEmpty": True},
}
LOOPBACK_REGISTRY = "--deny-loopback=false"


def rights(cluster, kubeconfig, namespace):
    """Each (group, resource, verb) of this user in the namespace."""
    review = {"spec": {"namespace": namespace}}
    path = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"
    reply = cluster.kubectl(
        "create", "--raw", path, "-f", "-", input=json.dumps(review), kubeconfig=kubeconfig
    )
    return {
        (group, resource, verb)
        for rule in json.loads(reply.stdout)["status"]["resourceRules"]
        for group in rule["apiGroups"]
        for resource in rule["resources"]
        for verb in rule["verbs"]
        if not resource.startswith("selfsubject")  # Every user has these.
    }


def written(granted):
    return {(group, resource) for group, resource, verb in granted if verb not in READS}


def account_with(cluster, name, manifests):
    grant_to(cluster, name, manifests)
    return cluster.service_account_kubeconfig(SYSTEM_NAMESPACE, name)


def test_the_controller_of_the_tests_is_the_shipped_service_account(cluster):
    kubeconfig = controller_kubeconfig(cluster)
    reply = cluster.kubectl("auth", "whoami", "-o", "json", kubeconfig=kubeconfig)
    user = json.loads(reply.stdout)["status"]["userInfo"]
    [deployment] = of_kind(kustomize("default"), "Deployment")

    assert deployment["spec"]["template"]["spec"]["serviceAccountName"] == SERVICE_ACCOUNT
    assert user["username"] == f"system:serviceaccount:{SYSTEM_NAMESPACE}:{SERVICE_ACCOUNT}"
    assert "system:masters" not in user["groups"]


def test_the_default_install_writes_only_our_kinds_events_and_its_lease(cluster, namespace):
    kubeconfig = controller_kubeconfig(cluster)
    everywhere = rights(cluster, kubeconfig, namespace)
    at_home = rights(cluster, kubeconfig, SYSTEM_NAMESPACE)

    assert {group for group, _ in written(everywhere)} == {DELIVERY, LIFECYCLE, "events.k8s.io"}
    assert written(at_home) - written(everywhere) == {("coordination.k8s.io", "leases")}
    assert not any("*" in right for right in at_home)
    # Secrets are read one at a time, and nothing else of the core group is read at all.
    assert {right for right in at_home if right[0] == ""} == {
        ("", "secrets", "get"),
        ("", "configmaps", "get"),
    }


@pytest.mark.parametrize("variant", SAME_INSTALL)
def test_the_chart_grants_what_kustomize_grants(cluster, namespace, variant):
    name = variant.removeprefix("overlays/")
    ours = account_with(cluster, f"kustomize-{name}", kustomize(variant))
    chart = account_with(cluster, f"chart-{name}", helm_template(*SAME_INSTALL[variant]))
    for where in (namespace, SYSTEM_NAMESPACE, "kube-system"):
        assert rights(cluster, chart, where) == rights(cluster, ours, where) != set()


def test_a_release_for_one_namespace_works_with_no_right_elsewhere(
    cluster, namespace, shop_url, start_controller
):
    with_installation = SAME_INSTALL["overlays/installation"]
    manifests = helm_template(f"--set=watchNamespace={namespace}", *with_installation)
    kubeconfig = account_with(cluster, "one-namespace", manifests)
    [deployment] = of_kind(manifests, "Deployment")
    controller = start_controller(*flags_of(deployment), LOOPBACK_REGISTRY, kubeconfig=kubeconfig)

    objects = [shop.repository(shop_url), shop.component(), shop.discovery("query")]
    shop.when_reconciled(cluster, cluster.apply(objects, namespace=namespace)[-1])

    shop.when_reconciled(cluster, *cluster.apply(EMPTY_INSTALLATION, namespace=namespace), "Ready")

    # By name, on kube-system: an Installation's owner id holds its UID.
    assert rights(cluster, kubeconfig, "default") == {("", "namespaces", "get")}
    assert controller.stop() == 0
    assert "HTTP 403" not in str([record.get("error") for record in controller.records()])


def test_beside_upstream_it_serves_discoveries_and_cannot_write_upstreams_status(
    cluster, namespace, shop_url, start_controller
):
    manifests = kustomize("overlays/discovery-only")
    kubeconfig = account_with(cluster, "discovery-only", manifests)
    [deployment] = of_kind(manifests, "Deployment")
    only_here = f"--namespace={namespace}"
    start_controller("--controllers=repository,component", only_here)  # In upstream's place.
    start_controller(*flags_of(deployment), LOOPBACK_REGISTRY, only_here, kubeconfig=kubeconfig)

    objects = [shop.repository(shop_url), shop.component(), shop.discovery("query")]
    shop.when_reconciled(cluster, cluster.apply(objects, namespace=namespace)[-1])

    granted = written(rights(cluster, kubeconfig, namespace))
    # The patch on Components is for the finalizer that protects them.
    assert {resource for group, resource in granted if group == DELIVERY} == {
        "components",
        "discoveries/status",
    }


@pytest.mark.parametrize(
    "render",
    [
        lambda: kustomize("overlays/discovery-only"),
        lambda: helm_template("--set=controllers={discovery,refresh}"),
    ],
    ids=["kustomize", "helm"],
)
def test_beside_upstream_only_the_crds_that_it_lacks_are_installed(render):
    kinds = {crd["spec"]["names"]["kind"] for crd in of_kind(render(), "CustomResourceDefinition")}
    assert kinds >= {"Discovery", "RefreshRequest"}
    assert not kinds & {"Repository", "Component", "Resource", "Deployer"}


def test_the_shipped_flags_refuse_a_registry_on_loopback(
    cluster, namespace, shop_url, start_controller
):
    [deployment] = of_kind(kustomize("default"), "Deployment")
    start_controller(*flags_of(deployment), f"--namespace={namespace}")

    [repository] = cluster.apply(shop.repository(shop_url), namespace=namespace)

    refused = shop.when_reconciled(cluster, repository, "GetRepositoryFailed")
    assert "--deny-loopback" in shop.ready_condition(refused)["message"]
