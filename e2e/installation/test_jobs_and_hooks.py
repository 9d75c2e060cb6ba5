"""Jobs run once for each version of their manifest, and hooks when Helm would run them."""

import pytest

from discovery_controller.testing import eventually
from e2e.installation.objects import (
    HOLD,
    a_namespace,
    annotated,
    binding,
    config_map,
    crd,
    dead_webhook,
    hook,
    job,
    make,
    widget,
)
from e2e.installation.site import CONFIG_MAPS, JOBS

AFTER = config_map("after", steer={"apply-order": 1})
MAIN = config_map("main")
EVENTS = [f"{when}-{what}" for what in ("install", "upgrade", "delete") for when in ("pre", "post")]


def secrets(site):
    return site.plane.request("GET", f"/api/v1/namespaces/{site.namespace}/secrets")["items"]


def test_a_job_with_no_time_to_live_runs_once_for_each_version(site):
    installation = site.install(job("step", ttl=0), AFTER)
    site.gone(job("step"))
    assert site.request(installation)["status"]["state"] == "Ready"
    site.install(job("step", ttl=0), AFTER, MAIN)
    assert site.runs() == ["step"]
    site.install(job("step", "step:2", ttl=0), AFTER)
    assert site.runs() == ["step", "step"]


@pytest.mark.parametrize("ttl", [0, None])
def test_a_failed_job_stays_failed_until_it_is_retried(site, ttl):
    failing = job("step", ends="Failed", ttl=ttl)
    installation = site.reaches(site.submit(failing, AFTER), "Error", "retryAt")
    if ttl == 0:
        site.gone(failing)
    assert site.request(installation)["status"]["state"] == "Error"
    assert (site.runs(), site.read(AFTER)) == (["step"], None)
    site.request(installation, "retryAt")
    eventually(lambda: site.runs() == ["step", "step"])
    site.install(job("step", ttl=ttl), AFTER)


def test_a_finished_job_is_replaced_and_a_running_one_is_awaited(site):
    site.install(job("step"))
    site.reaches(site.submit(job("step", "step:2", ends=None)), "Processing", "no Complete")
    installation = site.submit(job("step", "step:3"))
    site.reaches(installation, "Processing", "once it has finished or you delete it")
    site.plane.kubectl("delete", "-n", site.namespace, "job/step")
    site.reaches(installation, "Ready")
    assert site.runs() == ["step"] * 3


def test_a_suspended_job_does_not_hold_up_the_set(site):
    suspended = job("step", ends=None)
    suspended["spec"]["suspend"] = True
    site.install(suspended, AFTER)


def test_each_hook_runs_at_its_event_in_the_order_of_its_weight(site):
    def chart(value):
        return [
            config_map("main", value),
            *(hook(job(event, ttl=0), event, deleted="hook-succeeded") for event in EVENTS),
            hook(job("zeroth"), "pre-install, pre-upgrade", weight=-500),
            *(hook(job(left_out), left_out) for left_out in ("test", "pre-rollback", "unknown")),
        ]

    installation = site.install(*chart("1"))
    site.request(installation)
    site.install(*chart("2"))
    site.uninstall(installation)
    history = site.history(JOBS, CONFIG_MAPS)
    assert [each for each in history if each[0] == "+" or each == "-main"] == [
        *("+zeroth", "+pre-install", "+main", "+post-install"),
        *("+zeroth", "+pre-upgrade", "+post-upgrade"),
        *("+pre-delete", "-main", "+post-delete"),
    ]
    assert sorted(n[1:] for n in history if n[0] == "+") == sorted(
        n[1:] for n in history if n[0] == "-"
    )
    assert secrets(site) == []


def test_it_is_the_install_until_the_first_ready(site):
    hooks = [hook(job(event), event) for event in EVENTS[:4]]
    failing = hook(job("check", ends="Failed"), "pre-install", weight=1, deleted="hook-failed")
    installation = site.reaches(site.submit(MAIN, failing, *hooks), "Error", "pre-install hooks")
    site.gone(failing)
    assert site.request(installation)["status"]["state"] == "Error"
    assert site.read(MAIN) is None
    site.install(MAIN, *hooks)
    assert site.runs() == ["pre-install", "check", "pre-install", "post-install"]
    assert secrets(site) == []


def test_a_hook_may_need_the_sets_namespace_and_may_also_be_an_ordinary_object(site):
    name = f"{site.namespace}-own"
    account = make("v1", "ServiceAccount", "both", namespace=name)
    twin = hook(
        make("v1", "ServiceAccount", "both", namespace=name),
        "pre-install",
        deleted="hook-succeeded",
    )
    last = hook(job("last", namespace=name), "post-delete")
    objects = [a_namespace(name), account, twin, last]
    installation = site.install(*objects, adoptionPolicy="Never")
    assert site.untouched(account)
    site.uninstall(installation)
    assert site.history(JOBS, namespace=name) == ["+last", "-last"]
    assert site.read(a_namespace(name)) is None


def test_adopting_a_helm_release_is_an_upgrade_and_warns(site):
    site.apply(annotated(config_map("main"), {"meta.helm.sh/release-name": "shop"}))
    site.install(MAIN, *(hook(job(event), event) for event in EVENTS[:4]))
    assert site.runs() == ["pre-upgrade", "post-upgrade"]
    site.warned("`helm uninstall` would still delete them")


def test_delete_hooks_need_no_source_and_wait_for_every_instance(site):
    own = widget(site.group, "own", metadata={"finalizers": [HOLD]}, steer={"delete-order": 1})
    definition = crd(site.group, steer={"delete-order": 1})
    installation = site.install(definition, own, MAIN, hook(job("bye"), "pre-delete"))
    theirs = site.apply(widget(site.group, "theirs"))
    site.reaches(site.submit(source={"configMapRef": {"name": "absent"}}), "Retrying")
    site.blocked(installation, "theirs")
    site.delete(theirs)
    site.reaches(installation, "DeletionProcessing", HOLD)
    assert (site.runs(), site.untouched(MAIN)) == ([], True)
    site.release(own)
    site.gone(installation)
    assert site.runs() == ["bye"]


@pytest.mark.parametrize("why", ["orphaned", "terminating"])
def test_delete_hooks_are_skipped_with_a_warning(site, why):
    target = site.plane.create_namespace()
    objects = [MAIN, hook(job("bye", namespace=target), "pre-delete")]
    installation = site.install(*objects, deletePolicy="Orphan" if why == "orphaned" else "Delete")
    if why == "terminating":
        site.delete(a_namespace(target))
    site.uninstall(installation)
    site.warned(f"is {why}")
    assert (site.history(JOBS, namespace=target), secrets(site)) == ([], [])


def test_a_failed_delete_hook_blocks_and_says_how_to_get_out(site):
    installation = site.install(MAIN, hook(job("bye", ends="Failed"), "pre-delete"))
    site.blocked(installation, "To skip the delete hooks, delete Secret")
    assert site.untouched(MAIN)
    site.plane.kubectl("delete", "-n", site.namespace, "secrets", "--all")
    site.gone(installation, MAIN, job("bye"))
    assert site.runs() == ["bye"]


def test_a_dead_webhook_of_the_set_does_not_bar_its_delete_hook(site):
    webhook = dead_webhook(site.namespace, ["CREATE"], resources=["jobs"])
    site.uninstall(site.install(webhook, MAIN, hook(job("bye"), "pre-delete")))
    assert site.runs() == ["bye"]


def test_only_a_set_with_delete_hooks_needs_a_right_on_secrets(site):
    rules = [{"apiGroups": ["", "batch"], "resources": ["configmaps", "jobs"], "verbs": ["*"]}]
    site.apply(make("rbac.authorization.k8s.io/v1", "Role", "few", rules=rules))
    site.apply(binding("RoleBinding", "few", "few", site.namespace, "few", role_kind="Role"))
    site.install(MAIN, hook(job("hello"), "post-install"), serviceAccountName="few")
    refused = site.submit(MAIN, hook(job("bye"), "pre-delete"), serviceAccountName="few")
    site.uninstall(site.reaches(refused, "Error", 'resource "secrets"'))
