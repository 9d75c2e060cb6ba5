"""Namespaces, rights and refusals."""

from discovery_controller.testing import RequestError, eventually
from e2e.harness.cluster import SYSTEM_NAMESPACE
from e2e.installation.objects import HOLD, RBAC, a_namespace, binding, config_map, make
from e2e.installation.site import is_marked, phases

ADMISSION = "admissionregistration.k8s.io/v1"


def test_a_namespace_goes_only_if_it_holds_nothing_else_or_says_so(site):
    used, empty, waived = (f"{site.namespace}-{end}" for end in ("used", "empty", "waived"))
    for name in (used, empty, waived):
        site.apply(a_namespace(name))
    theirs = site.apply(config_map("theirs", namespace=used))
    site.apply(config_map("theirs", namespace=waived))
    site.apply(config_map("kube-root-ca.crt", namespace=empty))
    site.install(
        a_namespace(used),
        a_namespace(empty),
        a_namespace(waived, steer={"delete-policy": "delete"}),
        config_map("own", namespace=empty),
    )
    site.install(config_map("other"))
    assert site.untouched(a_namespace(used), theirs)
    assert not is_marked(site.read(a_namespace(used)))
    site.warned(f"ConfigMap {used}/theirs")
    assert site.read(a_namespace(empty)) is site.read(a_namespace(waived)) is None


def test_the_controllers_and_the_installations_namespaces_are_never_deleted(site):
    explicit = {"delete-policy": "delete"}
    spaces = [a_namespace(name, steer=explicit) for name in (SYSTEM_NAMESPACE, site.namespace)]
    site.uninstall(site.install(*spaces))
    assert site.untouched(*spaces)


def test_a_prune_that_admission_refuses_is_reported_and_retried(site):
    site.install(config_map("guarded"), config_map("stays"))
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    constraints = {
        "resourceRules": [{**rule, "operations": ["DELETE"]}],
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": site.namespace}},
    }
    spec = {"matchConstraints": constraints}
    spec["validations"] = [{"expression": "false", "message": "not today"}]
    site.apply(make(ADMISSION, "ValidatingAdmissionPolicy", site.namespace, spec=spec))
    bound = {"policyName": site.namespace, "validationActions": ["Deny"]}
    guard = site.apply(
        make(ADMISSION, "ValidatingAdmissionPolicyBinding", site.namespace, spec=bound)
    )

    def enforced():
        path = site.plane.path("v1", "ConfigMap", "guarded", namespace=site.namespace)
        try:
            site.plane.request("DELETE", f"{path}?dryRun=All")
        except RequestError:
            return True

    eventually(enforced)
    installation = site.submit(config_map("stays"), retryInterval="1s")
    refused = site.reaches(installation, "Error", "not today")
    assert phases(refused)["guarded"] == "ScheduledForDeletion"
    site.delete(guard)
    assert phases(site.reaches(installation, "Ready")) == {"stays": "Ready"}
    assert site.read(config_map("guarded")) is None


def lose_rights(site, installation):
    site.delete(site.rights)
    site.patch(installation, {"spec": {"retryInterval": "1s"}})
    site.patch(installation, {"spec": {"requeueInterval": "1s", "timeout": "1h"}})
    site.reaches(installation, "Error", "HTTP 403")
    site.patch(installation, {"spec": {"requeueInterval": "1h", "retryInterval": "1h"}})


def test_an_account_that_has_lost_its_rights_blocks_until_it_has_them_again(site):
    installation = site.install(config_map("a"))
    lose_rights(site, installation)
    assert phases(site.blocked(installation, "HTTP 403")) == {"a": "ScheduledForDeletion"}
    assert site.untouched(config_map("a"))
    site.apply(site.rights)
    eventually(lambda: site.read(config_map("a")) is None, timeout=5)


def test_orphaning_without_rights_warns_and_lets_go(site):
    installation = site.install(config_map("a"))
    lose_rights(site, installation)
    site.blocked(installation, "HTTP 403")
    site.patch(installation, {"spec": {"deletePolicy": "Orphan"}})
    site.gone(installation)
    site.warned("may still bear our marks")


def test_deleting_the_whole_namespace_does_not_hang_on_the_rights_that_went_with_it(site):
    lose_rights(site, site.install(config_map("a")))
    site.delete(a_namespace(site.namespace))
    site.gone(a_namespace(site.namespace))


def test_the_accounts_own_roles_and_bindings_are_orphaned(site):
    rules = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
    role, spare = (make(f"{RBAC}/v1", "Role", name, rules=rules) for name in ("own", "spare"))
    bound = binding("RoleBinding", "own", "own", site.namespace, role_kind="Role")
    installation = site.install(role, spare, bound, config_map("a", steer={"delete-order": 1}))
    site.delete(site.rights)
    site.uninstall(installation)
    assert site.untouched(role, bound)
    assert site.read(spare) is site.read(config_map("a")) is None


def test_deletion_waits_for_other_finalizers_and_ignores_suspension(site):
    installation = site.install(config_map("a"))
    ours = installation["metadata"]["finalizers"]
    site.patch(installation, {"metadata": {"finalizers": [*ours, HOLD]}, "spec": {"suspend": True}})
    site.blocked(installation, HOLD)
    assert site.untouched(config_map("a"))
    site.patch(installation, {"metadata": {"finalizers": ours}})
    site.gone(installation, config_map("a"))


def test_an_object_that_took_the_name_of_ours_or_bears_our_label_is_never_deleted(site):
    installation = site.install(config_map("a"), config_map("b"))
    labels = site.read(config_map("a"))["metadata"]["labels"]
    site.apply(config_map("copy", metadata={"labels": labels}))
    site.delete(config_map("a"))
    site.apply(config_map("a", "theirs"))
    site.uninstall(installation)
    assert site.untouched(config_map("a"), config_map("copy"))
    assert site.read(config_map("b")) is None
