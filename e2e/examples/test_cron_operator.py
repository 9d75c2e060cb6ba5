import base64
import json
import time

import pytest
import yaml

from discovery_controller.testing import RequestError, eventually
from e2e.examples.shipped import Shipped, output_of
from e2e.harness.cluster import new_control_plane
from e2e.harness.manifests import of_kind

CRD = "cronjobs.batch.example"
POD = {"restartPolicy": "Never", "containers": [{"name": "say", "image": "busybox"}]}


@pytest.fixture(scope="module")
def operator(tmp_path_factory):
    # Its own, since nothing else could list all kinds while the conversion webhook is down.
    with new_control_plane(
        "--enable-admission-plugins=OwnerReferencesPermissionEnforcement"
    ) as plane:
        yield Shipped(plane, "cron_operator.py", tmp_path_factory.mktemp("cron"))


def cron(name, schedule, **spec):
    return {
        "apiVersion": "batch.example/v1" if isinstance(schedule, str) else "batch.example/v2",
        "kind": "CronJob",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "schedule": schedule,
            "jobTemplate": {"spec": {"template": {"spec": POD}}},
            **spec,
        },
    }


def apply(plane, document, *flags):
    return plane.kubectl("apply", *flags, "-f-", input=json.dumps(document), check=False)


def get(plane, version, name):
    printed = plane.kubectl("get", f"cronjobs.{version}.batch.example", name, "-ojson").stdout
    return json.loads(printed)


def is_answering(plane):
    return apply(plane, cron("probe", "0 0 * * *"), "--dry-run=server").returncode == 0


def test_kubectl_sees_defaults_denials_both_versions_and_jobs(operator):
    plane = operator.plane
    with operator.replica() as replica:
        eventually(lambda: is_answering(plane))
        denied = apply(plane, cron("bad", "every day"))
        assert 'The CronJob "bad" is invalid: spec.schedule: not a cron line' in denied.stderr
        assert "spec.schedule" in apply(plane, cron("bad", {"hour": "25"})).stderr

        assert apply(plane, cron("nightly", {"minute": "0", "hour": "3"})).returncode == 0
        old, new = get(plane, "v1", "nightly"), get(plane, "v2", "nightly")
        assert (old["spec"]["schedule"], new["spec"]["schedule"]["hour"]) == ("0 3 * * *", "3")
        assert old["spec"]["concurrencyPolicy"] == new["spec"]["concurrencyPolicy"] == "Allow"
        assert new["spec"]["jobTemplate"] == cron("", "")["spec"]["jobTemplate"]

        long_ago = {"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}}
        eventually(lambda: get(plane, "v2", "nightly")["status"].get("conditions"))
        plane.patch(old, long_ago, subresource="status")
        jobs = plane.path("batch/v1", "Job", namespace="default")
        [job] = eventually(lambda: plane.request("GET", jobs)["items"])
        assert job["metadata"]["ownerReferences"][0]["name"] == "nightly"

        metrics = replica.metrics()
        for path in ("/convert", "/mutate-batch-example-v1-cronjob"):
            assert metrics.total("controller_runtime_webhook_requests_total", webhook=path) > 0
        assert metrics.total("controller_runtime_webhook_panics_total") == 0


def test_server_side_apply_moves_an_object_to_the_other_version(operator):
    plane = operator.plane
    with operator.replica():
        eventually(lambda: is_answering(plane))
        for name, edit in (("alone", None), ("shared", {"spec": {"historyLimit": 7}})):
            assert not apply(plane, cron(name, "5 1 * * *"), "--server-side").stderr
            eventually(lambda name=name: get(plane, "v1", name)["status"].get("conditions"))
            if edit:
                plane.patch(cron(name, ""), edit)
            for schedule in ({"minute": "6", "hour": "1"}, "7 1 * * *", {"minute": "8"}):
                assert not apply(plane, cron(name, schedule), "--server-side").stderr
            spec = get(plane, "v1", name)["spec"]
            assert (spec["schedule"][:2], spec["historyLimit"]) == ("8 ", 7 if edit else 3)


def test_it_starts_with_objects_that_are_stored_in_the_other_version(operator):
    plane = operator.plane

    def store_in(index):
        changes = [
            {"op": "replace", "path": f"/spec/versions/{each}/storage", "value": each == index}
            for each in (0, 1)
        ]
        plane.kubectl("patch", "crd", CRD, "--type=json", "-p", json.dumps(changes))

    with operator.replica():
        store_in(1)
        eventually(lambda: is_answering(plane))
        plane.apply(cron("in-v2", "1 2 3 * *"))
    plane.restart_api_server()

    with operator.replica():
        plane.patch(cron("in-v2", ""), {"spec": {"historyLimit": 1}})
        eventually(lambda: get(plane, "v1", "in-v2")["status"]["observedGeneration"] == 2)
        store_in(0)


def test_the_certificate_rotates_on_two_replicas_with_no_failed_call(operator):
    plane, short = operator.plane, "--webhook-cert-lifetime=1m"
    secret = f"{operator.name}-webhooks-certificates"
    plane.kubectl("delete", "secret", "-n", operator.namespace, secret, "--ignore-not-found")

    def certificate():
        data = plane.get("v1", "Secret", secret, namespace=operator.namespace)["data"]
        return base64.b64decode(data["tls.crt"])

    with operator.replica(short) as first, operator.replica(short) as second:
        eventually(lambda: is_answering(plane))
        path = plane.path("batch.example/v2", "CronJob", namespace="default") + "?dryRun=All"
        before, failures, calls_after = certificate(), [], 0
        deadline = time.monotonic() + 120
        while calls_after < 20:
            assert time.monotonic() < deadline
            for replica in (first, second):
                operator.route_to(replica)
                try:
                    plane.request("POST", path, cron("probe", {"hour": "1"}))
                except RequestError as error:
                    failures.append(str(error))
            calls_after += certificate() != before
            time.sleep(0.2)
        assert not failures


def test_cert_manager_replaces_the_rights_to_rotate():
    printed = output_of(
        "cron_operator.py", "manifests", "--image=x", "--cert-manager", "--namespace=ops"
    )
    documents = list(yaml.safe_load_all(printed))

    [certificate], [deployment] = (of_kind(documents, k) for k in ("Certificate", "Deployment"))
    volumes = deployment["spec"]["template"]["spec"]["volumes"]
    assert volumes[-1]["secret"]["secretName"] == certificate["spec"]["secretName"]
    assert certificate["spec"]["dnsNames"] == ["cron-operator-webhooks.ops.svc"]
    assert printed.count("cert-manager.io/inject-ca-from: ops/cron-operator-webhooks") == 3
    assert "secrets" not in json.dumps(of_kind(documents, "Role", "ClusterRole"))
    assert not of_kind(documents, "Namespace")
