"""What the shipped CRDs accept, refuse and explain. No controller runs."""

import json
import runpy

import pytest

from discovery_controller.testing import RequestError, eventually
from e2e.harness.cluster import MANIFESTS
from e2e.harness.manual import examples

OURS = "delivery.ocm.software/v1alpha1"


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"component": ""}, "at least 1 chars"),
        ({"extract": {}}, "exactly one of"),
        ({"extract": {"byResources": {}, "expression": "[]"}}, "exactly one of"),
        ({"extract": {"expression": ""}}, "at least 1 chars"),
        ({"ocmConfig": [{"kind": "Pod", "name": "a"}]}, "must be a Secret or ConfigMap"),
        ({"ocmConfig": [{"kind": "Repository", "name": "a"}]}, "must be a Secret"),
        ({"ocmConfig": [{"apiVersion": OURS, "kind": "Secret", "name": "a"}]}, "must be a Secret"),
        ({"ocmConfig": [{"kind": "Secret", "name": "a", "policy": "No"}]}, "Unsupported value"),
    ],
)
def test_a_malformed_discovery_is_refused(tenant, spec, message):
    with pytest.raises(RequestError, match=message):
        tenant.discovery(**spec)


@pytest.mark.parametrize("interval", ["10", "1d", "-1m", "", "9999999h"])
def test_an_interval_must_be_a_go_duration(tenant, interval):
    with pytest.raises(RequestError, match="must be a duration such as"):
        tenant.repository(interval=interval)


def test_defaults_are_upstreams(tenant):
    entries = [
        {"kind": "Secret", "name": "a"},
        {"apiVersion": "", "kind": "ConfigMap", "name": "b"},
        {"apiVersion": OURS, "kind": "Repository", "name": "c"},
    ]
    stored = tenant.component(ocmConfig=entries)
    assert stored["spec"]["downgradePolicy"] == "Deny"
    assert stored["spec"]["ocmConfig"] == [entry | {"policy": "Propagate"} for entry in entries]
    assert not stored.get("status")


def test_a_status_never_holds_both_payloads(tenant, cluster):
    discovery = tenant.discovery(extract={"byComponents": {}})
    both = {"status": {"components": [], "extracted": []}}
    with pytest.raises(RequestError, match="never both"):
        cluster.patch(discovery, both, subresource="status")


def test_a_refresh_request_cannot_be_retargeted(tenant):
    tenant.refresh()
    tenant.refresh(ttlSecondsAfterFinished=5)
    with pytest.raises(RequestError, match="create another one"):
        tenant.refresh(discovery="other")


def test_kubectl_installs_the_crds_and_explains_their_fields(cluster):
    applied = cluster.kubectl(
        "apply", "--server-side", "--dry-run=server", "-k", MANIFESTS / "crds"
    )
    assert "discoveries.delivery.ocm.software" in applied.stdout

    def explained():
        # The OpenAPI document trails the CRD.
        text = cluster.kubectl("explain", "discovery.spec.extract", check=False).stdout
        return "One record a resource" in text

    eventually(explained)


def test_the_crds_in_the_manual_are_accepted(cluster, tmp_path):
    kinds = []
    for source in examples("write/crds.md", "python"):
        (tmp_path / "example.py").write_text(source)
        names = runpy.run_path(str(tmp_path / "example.py"))
        collection = cluster.path("apiextensions.k8s.io/v1", "CustomResourceDefinition")
        # Another group, as a kind of the same name may be installed.
        crd = json.loads(json.dumps(names["manifest"]).replace("bakery.example", "manual.example"))
        accepted = cluster.request("POST", f"{collection}?dryRun=All&fieldValidation=Strict", crd)
        kinds.append(accepted["spec"]["names"]["kind"])
    assert kinds == ["Oven", "Bake"]
