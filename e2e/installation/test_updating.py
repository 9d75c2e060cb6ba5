"""Manifests that `kubectl apply` takes, fields that others fill, and what makes a set hang."""

import base64

import pytest

from discovery_controller.testing import RequestError, eventually
from e2e.installation.objects import (
    a_namespace,
    binding,
    claim,
    config_map,
    crd,
    dead_webhook,
    deployment,
    make,
    storage_class,
    widget,
)

APP = deployment("app")


def app(**changes):
    changed = deployment("app")
    changed["spec"] |= changes
    return changed


def roll_out(site, obj, **spec):
    installation = site.submit(obj, **spec)
    site.reaches(installation, "Processing", "Deployment")
    site.roll_out(obj)
    return site.reaches(installation, "Ready")


def is_refused(site, method, obj):
    path = site.plane.path(obj["apiVersion"], obj["kind"], namespace=site.namespace)
    path += f"/{obj['metadata']['name']}" if method == "DELETE" else ""
    try:
        site.plane.request(method, f"{path}?dryRun=All", obj if method == "POST" else None)
    except RequestError as error:
        return "failed calling webhook" in str(error)


def test_an_immutable_field_is_named_and_recreated_only_on_request(site):
    def uid_after(obj):
        roll_out(site, obj, updatePolicy="RecreateIfImmutable")
        return site.read(obj)["metadata"]["uid"]

    relabelled = app(selector={"matchLabels": {"app": "app", "tier": "web"}})
    relabelled["spec"]["template"]["metadata"]["labels"]["tier"] = "web"
    first = uid_after(APP)
    assert uid_after(app(replicas=2)) == first
    refused = site.reaches(site.submit(relabelled), "Error", "spec.selector is immutable")
    assert "RecreateIfImmutable" in refused["status"]["conditions"][0]["message"]
    assert uid_after(relabelled) != first


def test_the_spec_does_not_recreate_a_claim_even_for_an_immutable_field(site):
    def submit(class_name):
        objects = storage_class(site.namespace), claim("data", storage_class=class_name)
        return site.submit(*objects, updatePolicy="RecreateIfImmutable")

    site.reaches(submit(site.namespace), "Ready")
    site.reaches(submit("other"), "Error", "annotate it")
    assert site.untouched(claim("data"))


def test_the_strategy_can_become_recreate(site):
    roll_out(site, APP)
    installation = roll_out(site, app(strategy={"type": "Recreate"}))
    before = site.read(APP)
    assert before["spec"]["strategy"] == {"type": "Recreate"}
    site.edit(APP, {"metadata": {"finalizers": []}})
    site.request(installation)
    assert site.read(APP)["spec"] == before["spec"]
    assert not [note for _, note in site.events() if "changed by others" in note]


def test_a_repeated_key_works_under_replace_and_is_explained_otherwise(site):
    repeated = deployment("app")
    env = [{"name": "MODE", "value": value} for value in ("quiet", "loud")]
    repeated["spec"]["template"]["spec"]["containers"][0]["env"] = env
    site.reaches(site.submit(repeated), "Error", "use the update policy Replace")
    installation = roll_out(site, repeated, updatePolicy="Replace")
    site.warned("hides previous definition")

    site.patch(APP, {"metadata": {"labels": {"added": "by-a-controller"}}})
    assert site.request(installation)["status"]["state"] == "Ready"
    assert "added" in site.read(APP)["metadata"]["labels"]
    image = "/spec/template/spec/containers/0/image"
    site.edit(APP, [{"op": "replace", "path": image, "value": "other"}])
    site.request(installation)
    assert site.read(APP)["spec"]["template"]["spec"]["containers"][0]["image"] == "app:1"


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace"])
def test_an_unknown_field_is_refused(site, policy):
    misspelt = make("v1", "ConfigMap", "a", dta={"a": "b"})
    site.reaches(site.submit(misspelt, updatePolicy=policy), "Error", "dta")
    assert site.read(misspelt) is None


def test_pod_security_warnings_become_events(site):
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    site.patch(a_namespace(site.namespace), {"metadata": {"labels": labels}})
    site.submit(APP)
    site.warned(f"Deployment {site.namespace}/app: would violate PodSecurity")


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace"])
@pytest.mark.parametrize("placeholder", [None, "Cg=="])
def test_an_injected_ca_bundle_stays(site, policy, placeholder):
    def webhook(*operations):
        return dead_webhook(site.namespace, operations, resources=["pods"], ca_bundle=placeholder)

    installation = site.install(webhook("CREATE"), updatePolicy=policy)
    bundle = base64.b64encode(site.plane.ca_file.read_bytes()).decode()
    path = "/webhooks/0/clientConfig/caBundle"
    injected = site.edit(webhook(), [{"op": "add", "path": path, "value": bundle}])
    site.request(installation)
    assert site.read(injected) == injected
    site.install(webhook("CREATE", "UPDATE"), updatePolicy=policy)
    assert site.read(injected)["webhooks"][0]["clientConfig"]["caBundle"] == bundle
    site.uninstall(installation)


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace"])
def test_ignored_fields_are_set_at_creation_and_then_left_alone(site, policy):
    paths = ["/data/value", "/data/added", "/data/removed", "/metadata/labels/a~1b"]
    spec = {
        "updatePolicy": policy,
        "ignoreFields": [{"kind": "ConfigMap", "name": "a", "paths": paths}],
    }

    def manifest(fixed):
        return make("v1", "ConfigMap", "a", data={"value": "1", "removed": "1", "fixed": fixed})

    installation = site.install(manifest("1"), config_map("b"), **spec)
    changes = {"value": "2", "added": "2", "removed": None, "fixed": "2"}
    for name in "ab":
        site.edit(config_map(name), {"data": changes, "metadata": {"labels": {"a/b": "c"}}})
    site.request(installation)
    assert site.read(config_map("a"))["data"] == {"value": "2", "added": "2", "fixed": "1"}
    assert site.read(config_map("b"))["data"]["value"] == "1"
    site.install(manifest("3"), **spec)
    updated = site.read(config_map("a"))
    assert (updated["data"]["value"], updated["metadata"]["labels"]["a/b"]) == ("2", "c")


def test_a_webhook_bars_neither_the_creation_nor_the_deletion_of_its_own_set(site):
    webhook = dead_webhook(
        site.namespace, ["CREATE", "DELETE"], resources=["configmaps", "services"]
    )
    webhook["metadata"]["annotations"] = {"component-operator.cs.sap.com/delete-order": "5"}
    service = make("v1", "Service", "server", spec={"ports": [{"port": 443}]})
    installation = site.install(webhook, service, config_map("a"))
    eventually(lambda: is_refused(site, "DELETE", service))
    site.uninstall(installation)
    site.gone(webhook, service, config_map("a"))


def test_a_dead_webhook_does_not_bar_the_deletion_of_the_sets_instances(site):
    webhook = dead_webhook(site.namespace, ["DELETE"], groups=[site.group])
    installation = site.install(webhook, crd(site.group), widget(site.group, "own"))
    eventually(lambda: is_refused(site, "DELETE", widget(site.group, "own")))
    site.uninstall(installation)


def test_a_token_secret_follows_its_account(site):
    marks = {"annotations": {"kubernetes.io/service-account.name": "robot"}}
    token = make(
        "v1", "Secret", "token", metadata=marks, type="kubernetes.io/service-account-token"
    )
    site.reaches(site.submit(token), "Processing", "robot does not exist")
    installation = site.install(token, make("v1", "ServiceAccount", "robot"))
    filled = eventually(lambda: "token" in site.read(token).get("data", ()) and site.read(token))
    site.request(installation)
    assert site.read(token) == filled


def test_a_claim_that_waits_for_its_first_consumer_is_ready(site):
    for mode in ("WaitForFirstConsumer", "Immediate"):
        site.apply(storage_class(f"{site.namespace}-{mode.lower()}", mode))
    site.apply(binding("RoleBinding", "local", "cluster-admin", site.namespace, "local"))
    lazy = claim("lazy", storage_class=f"{site.namespace}-waitforfirstconsumer")
    site.install(lazy, config_map("after", steer={"apply-order": 1}), serviceAccountName="local")
    eager = claim("eager", storage_class=f"{site.namespace}-immediate")
    site.reaches(site.submit(lazy, eager), "Processing", "eager: is not bound")


def test_a_replica_set_waits_for_its_replicas(site):
    replica_set = app(replicas=3) | {"kind": "ReplicaSet"}
    site.reaches(site.submit(replica_set), "Processing", "replicas is 0, not 3")
