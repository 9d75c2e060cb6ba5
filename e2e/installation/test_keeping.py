"""When two signals disagree, the object and its data stay."""

import base64

import pytest

from discovery_controller.testing import eventually
from e2e.installation.objects import (
    PREFIX,
    RBAC,
    a_namespace,
    annotated,
    binding,
    claim,
    config_map,
    crd,
    make,
    storage_class,
    widget,
)
from e2e.installation.site import is_marked

KEEP = {"helm.sh/resource-policy": "keep"}
OTHER_TOOLS = [
    KEEP,
    {"kustomize.toolkit.fluxcd.io/prune": "disabled"},
    {"argocd.argoproj.io/sync-options": "ServerSideApply=true, Prune=false"},
    {"argocd.argoproj.io/sync-options": "Delete=false"},
    KEEP | {f"{PREFIX}delete-policy": "delete"},
]
OLD, STAYS = config_map("old"), config_map("stays")


def uid(site, obj):
    return site.read(obj)["metadata"]["uid"]


def test_the_annotations_of_other_tools_orphan_and_events_say_what_went_and_why(site, controller):
    pruned, last = (
        [annotated(config_map(f"{name}-{n}"), marks) for n, marks in enumerate(OTHER_TOOLS)]
        for name in ("pruned", "last")
    )
    site.install(*pruned, *last, OLD, STAYS)
    site.uninstall(site.install(*last, STAYS))
    assert site.untouched(*pruned, *last)
    assert not any(is_marked(site.read(each)) for each in (*pruned, *last))
    assert site.read(OLD) is site.read(STAYS) is None
    site.noted(f"the source no longer has them: ConfigMap {site.namespace}/old")
    site.noted(f"because helm.sh/resource-policy says so: ConfigMap {site.namespace}/pruned-0")
    logged = {(each.get("reason"), each.get("subject")) for each in controller.records()}
    assert ("Pruned", f"ConfigMap {site.namespace}/old") in logged
    assert ("Orphaned", f"ConfigMap {site.namespace}/last-1") in logged


def test_foreign_instances_of_a_kept_type_still_block(site):
    installation = site.install(annotated(crd(site.group), KEEP), STAYS)
    theirs = site.apply(widget(site.group, "theirs"))
    site.blocked(installation, "set deletePolicy to Orphan")
    site.delete(theirs)
    site.gone(installation, STAYS)
    assert site.untouched(crd(site.group))


@pytest.mark.parametrize("suspended", [False, True])
def test_setting_orphan_and_dropping_an_object_in_one_edit_keeps_it(site, suspended):
    site.install(OLD, STAYS)
    if suspended:
        site.reaches(site.submit(STAYS, deletePolicy="Orphan", suspend=True), "Suspended")
    site.install(STAYS, deletePolicy="Delete" if suspended else "Orphan")
    assert not is_marked(site.read(OLD))


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace"])
@pytest.mark.parametrize("marks", [KEEP, {f"{PREFIX}delete-policy": "orphan"}])
def test_an_annotation_on_the_live_object_outlasts_updates_and_keeps_it(site, marks, policy):
    def old(value):
        return config_map("old", value, steer={"delete-policy": "delete"})

    installation = site.install(old("1"), STAYS, updatePolicy=policy)
    site.edit(OLD, {"metadata": {"annotations": marks}})
    site.request(installation)
    for value in "23":
        site.install(old(value), STAYS, updatePolicy=policy)
    site.install(STAYS, updatePolicy=policy)
    assert site.read(OLD)["data"] == {"value": "3"}


def test_an_orphaning_cascade_keeps_everything(site):
    explicit = config_map("explicit", steer={"delete-policy": "delete"})
    installation = site.install(OLD, explicit)
    site.plane.kubectl(
        "delete", "-n", site.namespace, "installation/set", "--cascade=orphan", "--wait=false"
    )
    site.gone(installation)
    assert site.untouched(OLD, explicit)


def test_a_namespace_that_says_delete_stays_for_an_object_that_says_keep(site):
    space = a_namespace(f"{site.namespace}-own", steer={"delete-policy": "delete"})
    kept = annotated(config_map("kept", namespace=f"{site.namespace}-own"), KEEP)
    site.uninstall(site.install(space, kept))
    assert site.untouched(space, kept)


def test_only_its_own_annotation_recreates_what_holds_data(site):
    def objects(version, **steer):
        labelled = {"metadata": {"labels": {"chart": version}}, "steer": steer}
        data = claim("data", storage_class=site.namespace, **labelled)
        return [data, widget(site.group, "db", **labelled), config_map("plain", **labelled)]

    def uids(*changing):
        site.install(
            storage_class(site.namespace), crd(site.group), *changing, updatePolicy="Recreate"
        )
        return [uid(site, each) for each in changing]

    first, second = uids(*objects("1")), uids(*objects("2"))
    assert [a == b for a, b in zip(first, second, strict=True)] == [True, True, False]
    # No controller here removes the finalizer that protects a claim in use.
    site.release(claim("data"))
    assert not set(second) & set(uids(*objects("3", **{"update-policy": "recreate"})))


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace", "Recreate"])
def test_adoption_keeps_the_data_that_no_manifest_sets_for_good(site, policy, controller):
    def secret(**values):
        return make("v1", "Secret", "creds", stringData=values)

    def stored():
        return {k: base64.b64decode(v).decode() for k, v in site.read(secret())["data"].items()}

    create = ["create", "secret", "generic", "creds", "-n", site.namespace]
    site.plane.kubectl(*create, "--from-literal=password=hunter2", "--from-literal=user=old")
    site.edit(secret(), {"metadata": {"labels": {"by": "somebody"}}})
    installation = site.install(secret(user="new"), updatePolicy=policy)
    assert stored() == {"password": "hunter2", "user": "new"}
    site.warned("creds metadata.labels.by")

    site.edit(secret(), {"stringData": {"password": "rotated", "later": "hand-made"}})
    site.request(installation)
    site.install(secret(host="db"), updatePolicy=policy)
    assert stored() == {"password": "rotated", "host": "db"}
    site.warned("creds data.later")
    said = f"{site.events()} {controller.log()}"
    assert not [word for word in ("somebody", "hand-made", "aGFuZC1tYWRl") if word in said]


def test_adopting_an_applied_config_map_with_an_empty_manifest_keeps_its_data(site):
    theirs = "{apiVersion: v1, kind: ConfigMap, metadata: {name: found}, data: {a: b}}"
    site.plane.kubectl("apply", "-n", site.namespace, "-f-", input=theirs)
    installation = site.install(make("v1", "ConfigMap", "found"))
    before = site.read(config_map("found"))
    site.request(installation)
    assert site.read(config_map("found")) == before
    assert before["data"] == {"a": "b"}


def test_what_istio_and_openshift_inject_does_not_keep_a_namespace(site):
    name = f"{site.namespace}-own"
    installation = site.install(a_namespace(name))
    for injected in ("istio-ca-root-cert", "openshift-service-ca.crt"):
        site.apply(config_map(injected, namespace=name))
    site.apply(make("v1", "ServiceAccount", "builder", namespace=name))
    pullers = binding("RoleBinding", "system:image-pullers", "view", name)
    site.plane.apply(pullers, namespace=name)
    site.uninstall(installation)
    assert site.read(a_namespace(name)) is None


def test_an_object_in_a_namespace_that_has_gone_is_gone(site):
    target = site.plane.create_namespace()
    rights = binding("RoleBinding", "local", "cluster-admin", site.namespace, "local")
    site.plane.apply(rights, namespace=target)
    installation = site.install(OLD, namespace=target, serviceAccountName="local")
    site.delete(a_namespace(target))
    site.gone(a_namespace(target))
    site.uninstall(installation)


def test_an_annotation_asks_for_a_pass_now(site):
    installation = site.install(OLD)
    site.delete(OLD)
    site.request(installation)
    eventually(lambda: site.read(OLD))


def test_aggregated_rules_are_no_drift(site):
    selector = {"clusterRoleSelectors": [{"matchLabels": {"for": site.namespace}}]}
    whole = make(f"{RBAC}/v1", "ClusterRole", site.namespace, aggregationRule=selector, rules=[])
    rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": ["list"]}]
    labelled = {"labels": {"for": site.namespace}}
    part = make(f"{RBAC}/v1", "ClusterRole", site.group, metadata=labelled, rules=rules)
    installation = site.install(whole, part)
    eventually(lambda: site.read(whole)["rules"] == rules)
    before = site.read(whole)
    site.request(installation)
    assert site.read(whole) == before
