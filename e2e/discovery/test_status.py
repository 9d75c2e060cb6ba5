"""What a Discovery's status holds after each kind of run."""

import pytest

from discovery_controller.testing import eventually
from e2e.discovery.tenant import APP, LIB, app, condition, images, lib, outcomes

pytestmark = pytest.mark.usefixtures("controller")

KEPT = ("extracted", "observedGeneration", "observedComponentDigest", "summary")


def repeated(text, times):
    return f"lists.range({times}).map(i, {{'text': '{text}'}})"


STALLS = {
    "SelectorFailed": {"componentSelector": {"expression": "identity.name"}},
    "ExtractFailed": {"extract": {"expression": "1"}},
    "MarshalFailed": {"extract": {"byComponents": {"ratio": "0.0 / 0.0"}}},
    "PayloadTooLarge": {"extract": {"expression": repeated("x" * 1000, 1100)}},
}


def kept(discovery):
    return {field: discovery["status"][field] for field in KEPT}


def test_success_describes_the_payload(tenant):
    component = tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    status = discovery["status"]
    value = component["status"]["component"]["digest"]["value"]
    digest = f"jsonNormalisation/v4alpha1:SHA-256:{value}"

    assert [(c["type"], c["status"], c["message"]) for c in status["conditions"]] == [
        ("Ready", "True", "discovery succeeded with 1 results")
    ]
    assert status["observedGeneration"] == 1
    assert status["observedComponentDigest"] == digest
    assert status["summary"]["root"] == {"name": APP, "version": "1.0.0", "digest": digest}
    assert status["summary"]["counts"]["resolved"] == 2
    assert status["graphHash"]
    assert "finalizers" not in discovery["metadata"]
    assert "ownerReferences" not in tenant.read(component)["metadata"]


def test_a_new_root_version_reaches_the_status(tenant, store):
    tenant.ready_component(semver=">=1.0.0", interval="1s")
    before = tenant.settled(tenant.discovery())
    store.add(lib("lib:2", "2.0.0"), app("1.1.0", lib="2.0.0"))
    after = tenant.until(before, lambda found: images(found) == ["lib:2"])
    assert after["status"]["summary"]["root"]["version"] == "1.1.0"
    assert after["status"]["graphHash"] != before["status"]["graphHash"]
    assert after["metadata"]["generation"] == 1


def test_every_failure_keeps_the_payload_and_only_resolution_is_retried(tenant, store, controller):
    tenant.ready_component()
    good = {
        reason: tenant.settled(tenant.discovery(reason.lower()))
        for reason in (*STALLS, "ResolutionFailed")
    }
    for reason, spec in STALLS.items():
        stalled = tenant.settled(tenant.discovery(reason.lower(), **spec), reason)
        ready = condition(stalled)
        assert kept(stalled) == kept(good[reason])
        assert ready["status"] == "False"
        assert condition(stalled, "Stalled") | {"lastTransitionTime": ""} == ready | {
            "type": "Stalled",
            "status": "True",
            "lastTransitionTime": "",
        }

    store.fail(404, path=LIB)
    edited = tenant.discovery("resolutionfailed", extract=None)
    failed = tenant.settled(edited, "ResolutionFailed")
    assert LIB in condition(failed)["message"]
    assert kept(failed) == kept(good["ResolutionFailed"])
    assert [found["type"] for found in failed["status"]["conditions"]] == ["Ready"]

    # Had the others been retried, they would by now have failed as often.
    eventually(lambda: len(tenant.failed_runs(controller, failed)) >= 6)
    for reason in STALLS:
        assert len(tenant.failed_runs(controller, good[reason])) == 1

    store.heal()
    recovered = tenant.settled(edited)["status"]
    assert len(recovered["components"]) == 2
    assert "extracted" not in recovered


def test_a_stall_ends_with_an_edit_and_leaves_no_trace(tenant):
    tenant.ready_component()
    stalled = tenant.settled(tenant.discovery(**STALLS["ExtractFailed"]), "ExtractFailed")
    assert set(stalled["status"]) == {"conditions", "graphHash"}
    mended = tenant.settled(tenant.discovery())
    assert [found["type"] for found in mended["status"]["conditions"]] == ["Ready"]
    assert mended["status"]["graphHash"] == stalled["status"]["graphHash"]


def test_a_change_of_the_component_runs_a_stalled_discovery(tenant, store):
    tenant.ready_component()
    size = {"byComponents": {"labels": "size(component.labels[0].value)"}}
    store.add(app("1.1.0", labels=[{"name": "n", "value": None}]))
    store.add(app("1.2.0", labels=[{"name": "n", "value": [1]}]))
    tenant.settled(tenant.component(semver="1.1.0"))
    discovery = tenant.settled(tenant.discovery(extract=size), "ExtractFailed")
    tenant.component(semver="1.2.0")
    assert tenant.settled(discovery)["status"]["extracted"] == [{"labels": 1}, {}]


def test_a_query_that_cannot_compile_stalls_before_anything_is_read(tenant, store):
    tenant.ready_component()
    broken = tenant.discovery(
        extract={"byResources": {"a": "1 +"}}, ocmConfig=[{"kind": "Secret", "name": "absent"}]
    )
    assert tenant.failure(broken, "ExtractFailed").startswith('extract field "a":')
    assert not [seen for seen in store.requests if LIB in seen.target]


def test_the_size_limit_is_exact_and_points_to_the_result_subresource(tenant):
    def of_size(size):
        padding = "x" * (size - 1000 * len('{"text":"' + "y" * 1000 + '"},') - len('[{"text":""}]'))
        return {"expression": f"{repeated('y' * 1000, 1000)} + [{{'text': '{padding}'}}]"}

    tenant.ready_component()
    largest = tenant.settled(tenant.discovery(extract=of_size(2**20)))
    assert len(largest["status"]["extracted"]) == 1001
    message = tenant.failure(tenant.discovery(extract=of_size(2**20 + 1)), "PayloadTooLarge")
    assert "1048577 bytes" in message
    assert f"/namespaces/{tenant.namespace}/discoveries/images/result" in message


def test_a_payload_that_grows_past_etcds_limit_when_escaped_is_refused(tenant):
    tenant.ready_component()
    tenant.settled(tenant.discovery(extract={"expression": repeated("<" * 1000, 230)}))
    escaped = tenant.discovery(extract={"expression": repeated("<" * 1000, 900)})
    assert "escaped" in tenant.failure(escaped, "PayloadTooLarge")


def test_nulls_and_empty_lists_survive_the_write(tenant, store):
    store.add(lib(sources=None, labels=[{"name": "n", "value": {"unset": None, "none": []}}]))
    tenant.ready_component()
    whole = tenant.settled(tenant.discovery(extract=None))["status"]["components"][1]["component"]
    assert whole["sources"] is None
    assert whole["componentReferences"] == []
    assert whole["labels"] == [{"name": "n", "value": {"unset": None, "none": []}}]

    records = tenant.discovery(
        extract={"byResources": {"a": "null", "b": "[]", "c": "{'d': null}"}}
    )
    status = tenant.settled(records)["status"]
    assert status["extracted"] == [{"a": None, "b": [], "c": {"d": None}}]
    assert "components" not in status

    nothing = {"matchIdentity": {"name": "absent"}}
    status = tenant.settled(tenant.discovery(extract=None, componentSelector=nothing))["status"]
    assert status["components"] == []
    assert "extracted" not in status


def test_a_discovery_waits_for_its_component(tenant):
    discovery = tenant.discovery()
    assert "is not found" in tenant.failure(discovery, "ResourceIsNotAvailable")
    tenant.component()
    tenant.until(discovery, lambda found: "is not ready" in condition(found)["message"])
    tenant.repository()
    good = tenant.settled(discovery)
    tenant.component(semver="9.0.0")
    assert kept(tenant.settled(discovery, "ResourceIsNotAvailable")) == kept(good)


def test_a_suspended_discovery_is_left_as_it_is(tenant, store, controller):
    tenant.ready_component()
    before = tenant.settled(tenant.discovery())
    witness = tenant.discovery("witness")
    suspended = outcomes(controller, "discovery", "Suspended")
    tenant.discovery(suspend=True)
    eventually(lambda: outcomes(controller, "discovery", "Suspended") == suspended + 1)

    store.add(lib("lib:2", "2.0.0"), app("1.1.0", lib="2.0.0"))
    tenant.component(semver="1.1.0")
    tenant.until(witness, lambda found: images(found) == ["lib:2"])
    eventually(lambda: outcomes(controller, "discovery", "Suspended") == suspended + 2)
    assert tenant.read(before)["status"] == before["status"]

    assert images(tenant.settled(tenant.discovery(suspend=False))) == ["lib:2"]


def test_events_carry_the_reason_and_say_when_the_next_run_is(tenant):
    component = tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    message = tenant.failure(tenant.discovery(**STALLS["SelectorFailed"]), "SelectorFailed")
    eventually(lambda: len(tenant.events(discovery)) == 3)
    assert tenant.events(discovery) == [
        ("Normal", "Succeeded", "discovery succeeded with 1 results"),
        ("Normal", "Succeeded", "Reconciliation finished, next run on the next change"),
        ("Warning", "SelectorFailed", message),
    ]
    assert tenant.events(component)[-2:] == [
        ("Normal", "Succeeded", "Applied version 1.0.0"),
        ("Normal", "Succeeded", "Reconciliation finished, next run in 1h0m0s"),
    ]


def test_a_status_that_the_server_refuses_is_reported_in_an_event(tenant):
    tenant.ready_component()
    # The annotation and the payload each fit in etcd, but not together.
    discovery = tenant.settled(tenant.discovery())
    padding = {"metadata": {"annotations": {"padding": "<" * 200_000}}}
    tenant.plane.patch(discovery, padding)
    tenant.discovery(extract={"expression": repeated("x" * 1000, 1000)})
    eventually(
        lambda: any("the status cannot be stored" in note for *_, note in tenant.events(discovery))
    )
    assert images(tenant.read(discovery)) == ["lib:1"]
