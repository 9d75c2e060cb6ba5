"""Waves, policies, drift and pruning."""

import time

import pytest

from discovery_controller.lifecycle.ownership import OWNER, UPSTREAM_OWNER
from discovery_controller.testing import eventually
from e2e.installation.objects import HOLD, a_namespace, config_map, deployment, make
from e2e.installation.site import is_marked, phases


def passes(controller):
    metric = "discovery_controller_outcomes_total"
    return controller.metrics().total(metric, controller="installation")


def test_an_unchanged_set_of_500_objects_causes_no_writes(site, controller):
    objects = [config_map(f"item-{number}") for number in range(500)]
    installation = site.install(*objects, requeueInterval="1s", timeout="5m")
    eventually(lambda: any("500 objects are ready" in note for _, note in site.events()))
    writes, before = controller.metrics().writes(), passes(controller)
    eventually(lambda: passes(controller) >= before + 2)
    assert controller.metrics().writes() == writes
    assert site.read(installation) == installation
    site.patch(installation, {"spec": {"suspend": True}})
    site.reaches(installation, "Suspended")


def test_waiting_costs_the_same_few_requests_whatever_the_size_of_the_set(site, controller):
    installation = site.submit(*(deployment(f"app-{number}") for number in range(30)))
    assert len(site.reaches(installation, "Processing", "wave 0")["status"]["waitingFor"]) == 10

    def reads():
        return controller.metrics().total("rest_client_requests_total", method="GET")

    before, passes_before, started = reads(), passes(controller), time.monotonic()
    eventually(lambda: reads() >= before + 4)
    assert reads() - before <= 5 + 3 * (time.monotonic() - started)
    assert passes(controller) == passes_before
    site.uninstall(installation)


def test_waves_advance_within_two_seconds_of_being_ready_or_gone(site):
    first = deployment("first", metadata={"finalizers": [HOLD]})
    second = config_map("second", steer={"apply-order": 1, "delete-order": 1})
    installation = site.reaches(site.submit(second, first), "Processing", "Deployment")
    assert phases(installation) == {"first": "Creating", "second": "ScheduledForApplication"}
    assert site.read(second) is None
    site.roll_out(first)
    eventually(lambda: site.read(second), timeout=2)

    site.delete(installation)
    site.reaches(installation, "DeletionProcessing", f"held by {HOLD}")
    assert site.untouched(second)
    site.release(first)
    eventually(lambda: site.read(second) is None, timeout=2)
    site.gone(installation)


def test_a_failed_object_is_an_error_until_it_recovers(site):
    installation = site.reaches(site.submit(deployment("app")), "Processing", "Deployment")
    stuck = {"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
    site.patch(deployment("app"), {"status": {"conditions": [stuck]}}, subresource="status")
    site.reaches(installation, "Error", "ProgressDeadlineExceeded")
    site.roll_out(deployment("app"))
    site.reaches(installation, "Ready")


def test_annotations_ask_for_a_write_on_any_change_or_after_an_interval(site):
    def entries(installation):
        return {entry["name"]: entry for entry in site.read(installation)["status"]["inventory"]}

    plain, timed = config_map("plain"), config_map("timed", steer={"reapply-interval": "1s"})
    eager = config_map("eager", steer={"reconcile-policy": "on-object-or-component-change"})
    installation = site.install(plain, timed, eager)
    before, written = entries(installation), site.read(eager)
    eventually(lambda: entries(installation)["timed"] != before["timed"])
    assert site.read(eager) == written
    site.install(plain, eager)
    assert site.read(eager) != written
    assert entries(installation)["plain"] == before["plain"]


def test_work_goes_on_after_the_timeout(site):
    installation = site.submit(deployment("slow"), timeout="1s")
    assert site.reaches(installation, "Timeout", "slow")["status"]["state"] == "Error"
    site.roll_out(deployment("slow"))
    site.reaches(installation, "Ready")


@pytest.mark.parametrize("policy", ["SsaOverride", "SsaMerge", "Replace"])
def test_replicas_set_through_scale_survive_a_reapply(site, policy):
    app = deployment("app")
    installation = site.submit(app, updatePolicy=policy)
    path = site.plane.path("apps/v1", "Deployment", "app", namespace=site.namespace)
    eventually(lambda: site.read(app))
    site.plane.request(
        "PATCH",
        f"{path}/scale?fieldManager=kubectl",
        {"spec": {"replicas": 5}},
        content_type="application/merge-patch+json",
    )
    site.submit(deployment("app", "app:2"), updatePolicy=policy)
    eventually(lambda: "app:2" in str(site.read(app)["spec"]))
    assert site.read(app)["spec"]["replicas"] == 5
    site.uninstall(installation)


def test_drift_is_repaired_and_only_ssa_override_drops_hand_edits(site):
    strict = config_map("strict", metadata={"finalizers": ["test.example/own"]})
    lenient = config_map("lenient", steer={"update-policy": "ssa-merge"})
    seed = config_map("seed", steer={"reconcile-policy": "once"})
    installation = site.install(strict, lenient, seed, config_map("lost"), requeueInterval="1s")
    edit = {"data": {"value": "edited", "extra": "x"}}
    edit["metadata"] = {"finalizers": ["test.example/own", HOLD]}
    for obj in (seed, strict, lenient):
        site.edit(obj, edit)
    site.delete(config_map("lost"))
    eventually(lambda: site.read(strict)["data"] == {"value": "1"})
    eventually(lambda: site.read(lenient)["data"] == {"value": "1", "extra": "x"})
    eventually(lambda: site.read(config_map("lost")))
    assert HOLD in site.read(strict)["metadata"]["finalizers"]
    assert site.read(seed)["data"]["value"] == "edited"
    site.patch(installation, {"spec": {"suspend": True}})


def test_adoption_follows_the_policy(site):
    site.apply(config_map("found", "theirs"))
    site.reaches(site.submit(config_map("found"), adoptionPolicy="Never"), "Error", "Never")
    first = site.install(config_map("found"))
    rival = site.submit(config_map("new"), config_map("found", "2"), name="rival")
    site.reaches(rival, "Error", f"/{site.namespace}/set")
    assert site.read(config_map("new")) is None
    site.install(config_map("found", "2"), name="rival", adoptionPolicy="Always")
    site.uninstall(first)
    assert site.read(config_map("found"))["data"] == {"value": "2"}

    site.apply(config_map("sap", metadata={"labels": {UPSTREAM_OWNER: "other"}}))
    site.reaches(site.submit(config_map("sap")), "Error", "belongs to other")
    site.install(config_map("sap", steer={"adoption-policy": "always"}))
    assert list(site.read(config_map("sap"))["metadata"]["labels"]) == [OWNER]


def test_each_delete_policy_applies_on_its_own_occasion(site):
    policies = ("delete", "orphan", "orphan-on-apply", "orphan-on-delete")
    pruned = [config_map(f"pruned-{each}", steer={"delete-policy": each}) for each in policies]
    kept = [config_map(f"kept-{each}", steer={"delete-policy": each}) for each in policies]
    site.install(*pruned, *kept)
    site.uninstall(site.install(*kept))
    left = [found for found in map(site.read, pruned + kept) if found]
    assert [found["metadata"]["name"] for found in left] == [
        "pruned-orphan",
        "pruned-orphan-on-apply",
        "kept-orphan",
        "kept-orphan-on-delete",
    ]
    assert not any(map(is_marked, left))


def test_a_purged_object_stays_away_until_its_manifest_changes(site):
    def step(value):
        return config_map("step", value, steer={"purge-order": 0, "delete-policy": "orphan"})

    done = site.install(step("1"))
    assert phases(done) == {"step": "Completed"}
    assert site.read(step("1")) is None
    uid = done["status"]["inventory"][0]["uid"]
    assert site.install(step("1"), config_map("more"))["status"]["inventory"][0]["uid"] == uid
    assert site.install(step("2"))["status"]["inventory"][0]["uid"] != uid


def test_recreate_replaces_an_immutable_object_and_only_on_a_change(site):
    def uid_after(value, **spec):
        site.install(config_map("fixed", value, immutable=True), updatePolicy="Recreate", **spec)
        return site.read(config_map("fixed"))["metadata"]["uid"]

    assert uid_after("1") == uid_after("1", reapplyInterval="1ms") != uid_after("2")


@pytest.mark.parametrize("policy", ["SsaOverride", "Replace", "Recreate"])
def test_an_invalid_update_leaves_the_live_object(site, policy):
    site.install(config_map("settings"), updatePolicy=policy)
    before = site.read(config_map("settings"))
    invalid = make("v1", "ConfigMap", "settings", data={"no spaces": "x"})
    installation = site.reaches(site.submit(invalid, updatePolicy=policy), "Error", "document 1")
    assert site.read(invalid) == before
    site.uninstall(installation)


def test_what_a_failed_apply_created_is_pruned_later(site):
    broken = make("v1", "Service", "broken", spec={"ports": [{"port": 0}]})
    site.reaches(site.submit(config_map("early"), broken), "Error", "document 2")
    assert site.untouched(config_map("early"))
    assert phases(site.install(config_map("other"))) == {"other": "Ready"}
    assert site.read(config_map("early")) is None


def test_a_missing_namespace_is_created_unless_forbidden_and_never_deleted(site):
    name = f"{site.namespace}-new"
    refused = site.submit(config_map("a"), namespace=name, missingNamespacesPolicy="DoNotCreate")
    site.reaches(refused, "Error", "not found")
    site.uninstall(site.install(config_map("a"), namespace=name))
    assert site.untouched(a_namespace(name))


def test_a_refusal_does_not_quote_a_secret(site, controller):
    secret = make("v1", "Secret", "login", stringData={"a": "b"}, immutable="hunter2")
    installation = site.reaches(site.submit(secret), "Error", "withheld")
    site.warned("withheld")
    assert "hunter2" not in f"{installation['status']} {site.events()} {controller.log()}"
    site.uninstall(installation)


def test_an_account_without_rights_creates_nothing_and_can_be_deleted(site):
    installation = site.submit(config_map("a"), serviceAccountName="nobody")
    site.reaches(installation, "Error", f"system:serviceaccount:{site.namespace}:nobody")
    assert site.read(config_map("a")) is None
    site.uninstall(installation)
