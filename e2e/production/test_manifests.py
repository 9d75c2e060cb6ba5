"""Every way to render the manifests, judged by the API server under restricted Pod Security."""

import copy
import inspect
import json
import shutil
import subprocess
import sys
from functools import cache, partial
from importlib.metadata import version

import pytest

from discovery_controller.cli.run.command import parse_flags
from discovery_controller.runtime import Manager
from discovery_controller.testing import KubectlError
from discovery_controller.testing.admin import documents_of
from e2e.harness.cluster import SYSTEM_NAMESPACE
from e2e.harness.manifests import (
    CHART,
    MANIFESTS,
    ROOT,
    SAME_INSTALL,
    HelmError,
    container_of,
    flags_of,
    helm,
    helm_template,
    kustomize,
    of_kind,
)

LARGEST_GRAPH = 512 * 2**20
EVERY_VALUE = {
    "image": {"repository": "registry.acme.example/controller", "digest": "sha256:" + "0" * 64},
    "imagePullSecrets": [{"name": "pull"}],
    "watchNamespace": "default",
    "watchLabelSelector": "shard in (a, b),!legacy",
    "allowedRegistries": ["*.acme.example", "registry.acme.example:5000"],
    "registryCA": {"configMap": "company-ca"},
    "controllers": ["repository", "component", "discovery", "refresh", "installation"],
    "subresources": {"enabled": True},
    "extraArgs": ["--workers=16"],
    "env": [{"name": "NO_PROXY", "value": ".acme.example"}],
    "rbac": {"extraRules": [{"apiGroups": ["apps"], "resources": ["x"], "verbs": ["get"]}]},
    "serviceAccount": {"annotations": {"acme.example/role": "reader"}},
    "podAnnotations": {"acme.example/note": "a: b"},
    "podLabels": {"team": "platform"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"key": "system", "operator": "Exists"}],
    "affinity": {"podAntiAffinity": {}},
    "priorityClassName": "system-cluster-critical",
    "monitoring": {"dashboard": True, "labels": {"release": "metrics"}},
}
OVERLAYS = sorted(f"overlays/{overlay.name}" for overlay in (MANIFESTS / "overlays").iterdir())
RENDERERS = {
    **{directory: partial(kustomize, directory) for directory in ["default", *OVERLAYS]},
    "chart": helm_template,
    "chart with every value": partial(helm_template, f"--set-json={json.dumps(EVERY_VALUE)}"),
}


@cache
def rendered(name):
    return RENDERERS[name]()


def dry_run(cluster, documents):
    cluster.kubectl(
        *("apply", "--server-side", "--force-conflicts", "--dry-run=server"),
        *("--validate=strict", "--warnings-as-errors", "--filename=-"),
        input=json.dumps({"apiVersion": "v1", "kind": "List", "items": documents}),
    )


def pod_of(deployment):
    template = deployment["spec"]["template"]
    metadata = {"name": deployment["metadata"]["name"], "namespace": SYSTEM_NAMESPACE}
    return {**template, "apiVersion": "v1", "kind": "Pod", "metadata": metadata}


def selects(selector, deployment):
    return selector.items() <= deployment["spec"]["template"]["metadata"]["labels"].items()


@pytest.mark.parametrize("name", RENDERERS)
def test_the_objects_and_their_pods_pass_a_server_side_dry_run(cluster, name):
    documents = rendered(name)
    pods = [pod_of(deployment) for deployment in of_kind(documents, "Deployment")]
    assert pods
    dry_run(cluster, documents + pods)


@pytest.mark.parametrize("wrap", [pod_of, lambda deployment: deployment], ids=["pod", "deployment"])
def test_that_dry_run_refuses_what_the_restricted_level_forbids(cluster, wrap):
    [deployment] = copy.deepcopy(of_kind(rendered("default"), "Deployment"))
    del container_of(deployment)["securityContext"]["capabilities"]  # Baseline would allow it.
    with pytest.raises(KubectlError, match=r'violates? PodSecurity "restricted'):
        dry_run(cluster, [wrap(deployment)])


@pytest.mark.parametrize("name", RENDERERS)
def test_flags_ports_selectors_and_accounts_agree(name):
    documents = rendered(name)
    deployments = of_kind(documents, "Deployment")
    accounts = {account["metadata"]["name"] for account in of_kind(documents, "ServiceAccount")}
    leases = set()
    for deployment in deployments:
        # The CA file exists only in the Pod.
        flags = parse_flags(*(f for f in flags_of(deployment) if "--registry-ca-file" not in f))
        ports = {port["name"]: port["containerPort"] for port in container_of(deployment)["ports"]}
        leases.add(flags.lease_name)
        assert flags.leader_elect and flags.deny_loopback
        assert not (flags.allow_local_paths or flags.allow_cross_namespace_refs)
        assert flags.metrics_bind_address == f":{ports['metrics']}"
        assert flags.health_probe_bind_address == f":{ports['probes']}"
        assert deployment["spec"]["replicas"] == 2
        assert deployment["spec"]["template"]["spec"]["serviceAccountName"] in accounts
        [spread] = deployment["spec"]["template"]["spec"]["topologySpreadConstraints"]
        assert spread["labelSelector"] == deployment["spec"]["selector"]
        assert spread["matchLabelKeys"] == ["pod-template-hash"]
        # The API server refuses to evict a Pod that two budgets cover.
        for kind in ("PodDisruptionBudget", "Deployment"):
            selectors = [each["spec"]["selector"] for each in of_kind(documents, kind)]
            assert sum(selects(each["matchLabels"], deployment) for each in selectors) == 1
    assert len(leases) == len(deployments)
    services = {each["metadata"]["name"]: each["spec"] for each in of_kind(documents, "Service")}
    for service in services.values():
        selected = [each for each in deployments if selects(service["selector"], each)]
        assert selected == deployments
        named = [port["name"] for port in container_of(selected[0])["ports"]]
        assert service["ports"][0]["targetPort"] in named
    for api_service in of_kind(documents, "APIService"):
        target = api_service["spec"]["service"]
        [port] = services[target["name"]]["ports"]
        assert port["port"] == target["port"]
        assert flags.subresource_bind_address == f":{ports[port['targetPort']]}"


@pytest.mark.parametrize("variant", SAME_INSTALL)
def test_the_chart_and_kustomize_run_the_same_pod_of_this_version(variant):
    pods = []
    for documents in (rendered(variant), helm_template(*SAME_INSTALL[variant])):
        [deployment] = copy.deepcopy(of_kind(documents, "Deployment"))
        container = container_of(deployment)
        container["args"] = parse_flags(
            *flags_of(deployment), "--leader-election-id=discovery-controller"
        )
        container.pop("imagePullPolicy", None)
        assert container["image"] == f"discovery-controller:{version('discovery-controller')}"
        pods.append(deployment["spec"]["template"]["spec"])
    assert pods[0] == pods[1]


@pytest.mark.parametrize("name", RENDERERS)
def test_the_kubelets_limits_leave_room_for_the_process(name):
    defaults = inspect.signature(Manager).parameters
    drain = defaults["shutdown_grace"].default.total_seconds()
    for deployment in of_kind(rendered(name), "Deployment"):
        pod, container = deployment["spec"]["template"]["spec"], container_of(deployment)
        pause = container.get("lifecycle", {}).get("preStop", {}).get("sleep", {}).get("seconds", 0)
        # After the drain, Events are flushed and the Lease is released.
        assert pod["terminationGracePeriodSeconds"] >= pause + drain + 10
        # Only readiness may depend on the API server.
        for probe in ("startupProbe", "livenessProbe"):
            assert container[probe]["httpGet"] == {"path": "/healthz", "port": "probes"}
        assert container["readinessProbe"]["httpGet"] == {"path": "/readyz", "port": "probes"}
        limit = parse_flags(f"--resolver-cache-size={container['resources']['limits']['memory']}")
        flags = parse_flags(*(f for f in flags_of(deployment) if "--registry-ca-file" not in f))
        assert limit.resolver_cache_size >= flags.resolver_cache_size + LARGEST_GRAPH + 256 * 2**20
        assert "/tmp" in [mount["mountPath"] for mount in container["volumeMounts"]]
        assert pod["enableServiceLinks"] is False


def test_helm_lint_has_no_warning():
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART)


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ("alowedRegistries={a.example}", "alowedRegistries"),
        ("allowedRegistries={https://a.example}", "allowedRegistries"),
        ("controllers={discovry}", "discovry"),
    ],
)
def test_the_chart_refuses_a_wrong_value_by_name(setting, named):
    with pytest.raises(HelmError, match=named):
        helm_template(f"--set={setting}")


def test_the_check_of_generated_files_names_an_edited_role_and_a_stray_file(tmp_path):
    copied = shutil.copytree(MANIFESTS, tmp_path / "manifests")
    with (copied / "default/rbac.yaml").open("a") as role:
        role.write("  - delete\n")
    (copied / "chart/generated/crds/dropped.yaml").touch()

    command = [sys.executable, ROOT / "hack/generate_manifests.py", "--check"]
    done = subprocess.run([*command, f"--directory={copied}"], capture_output=True, text=True)

    assert done.returncode == 1
    assert "default/rbac.yaml is stale" in done.stderr
    assert "dropped.yaml is stale" in done.stderr
    assert "dashboard.json" not in done.stderr


def test_the_chart_is_a_dependency_with_an_alias_a_condition_and_a_tag_of_digits(tmp_path):
    shutil.copytree(CHART, tmp_path / "charts/discovery-controller")
    dependency = {"name": "discovery-controller", "version": "*", "alias": "supplyChain"}
    dependency["condition"] = "supplyChain.enabled"
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0"}
    (tmp_path / "Chart.yaml").write_text(json.dumps(parent | {"dependencies": [dependency]}))
    (tmp_path / "values.yaml").write_text("supplyChain: {enabled: true, image: {tag: 20261229}}")

    documents = list(documents_of(helm("template", "platform", tmp_path)))

    [deployment] = of_kind(documents, "Deployment")
    assert container_of(deployment)["image"].endswith(":20261229")
    assert all(each["metadata"]["name"].islower() for each in documents)
