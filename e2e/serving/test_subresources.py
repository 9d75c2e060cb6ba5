"""The product's subresources, on two replicas behind the real API server."""

import json
import re
import shlex
from concurrent.futures import ThreadPoolExecutor

import pytest

from discovery_controller.testing import eventually
from e2e.discovery.tenant import APP, IMAGES, LIB, app, condition, images, lib
from e2e.harness import manual, shop
from e2e.harness.manifests import kustomize, of_kind
from e2e.serving.proxy import ADMIN, client_tls, direct, grant
from e2e.serving.replicas import GROUP, ROOT
from tests.ocm.repository.reading import ocmconfig
from tests.ocm.scripted_registry import component

pytestmark = pytest.mark.usefixtures("served")

QUERY = {"spec": {"extract": IMAGES}}
NAMES = {"byComponents": {"name": "component.name"}}


def result_of(tenant, query=""):
    return f"/namespaces/{tenant.namespace}/discoveries/images/result{query}"


def of_component(tenant, subresource):
    return f"/namespaces/{tenant.namespace}/components/app/{subresource}"


def following(page, limit=1):
    return f"?limit={limit}&continue={page['metadata']['continue']}"


def refresh(tenant):
    tenant.refresh()
    wait = ("wait", "refreshrequest/again", "--for=condition=Ready", "--timeout=60s")
    tenant.plane.kubectl("-n", tenant.namespace, *wait)


def test_five_mebibytes_are_paged_whole_from_alternating_replicas(served, tenant, store):
    names = [f"acme.org/part-{number:02}" for number in range(52)]
    parts = [component(n, labels=[{"name": "text", "value": n * 6400}]) for n in names]
    store.add(*parts, component(APP, references=names))
    tenant.ready_component()
    too_large = tenant.failure(tenant.discovery(extract=None), "PayloadTooLarge")
    [path] = re.findall(r"kubectl get --raw (\S+/result)", too_large)
    replicas = [served.leader, served.standby]
    before = [(each.answered("discoveries/result"), each.evaluations()) for each in replicas]

    items, query = [], "?limit=14"
    for replica in replicas * 2:
        served.route_to(replica)
        page = json.loads(tenant.plane.kubectl("get", "--raw", path + query).stdout)
        items += page["items"]
        assert page["metadata"]["remainingItemCount"] == 53 - len(items)
        query = following(page, 14)

    assert page["metadata"]["continue"] == ""
    assert [item["component"]["name"] for item in items] == [APP, *names]
    assert [item["component"]["labels"][0]["value"] for item in items[1:]] == [
        name * 6400 for name in names
    ]
    assert len(json.dumps(items)) > 5 * 2**20
    after = [(each.answered("discoveries/result"), each.evaluations()) for each in replicas]
    assert after == [(pages + 2, evaluations + 1) for pages, evaluations in before]
    assert json.loads(tenant.plane.kubectl("get", "--raw", path).stdout)["items"] == items


def test_every_replica_agrees_after_a_refresh_under_the_same_root_digest(served, tenant, store):
    pinned = tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    replicas = (served.leader, served.standby)

    def results():
        return [replica.call(result_of(tenant)).body["items"] for replica in replicas]

    assert results() == [[{"image": "lib:1"}]] * 2
    store.add(lib("lib:2"))
    requests = store.count()
    assert results() == [[{"image": "lib:1"}]] * 2
    assert store.count() == requests

    refresh(tenant)
    assert results() == [[{"image": "lib:2"}]] * 2
    assert images(tenant.read(discovery)) == ["lib:2"]
    assert tenant.read(pinned)["status"]["component"] == pinned["status"]["component"]
    requests = store.count()
    results()
    assert store.count() == requests


def test_a_token_is_gone_once_the_result_changes_and_not_before(served, tenant, store):
    tenant.ready_component()
    tenant.settled(tenant.discovery(extract=NAMES))
    first = served.leader.call(result_of(tenant, "?limit=1")).body
    rest = result_of(tenant, following(first))
    replicas = (served.leader, served.standby)

    store.add(lib("another graph with the same names"))
    refresh(tenant)
    assert [each.call(rest).body["items"] for each in replicas] == [[{"name": LIB}]] * 2

    tenant.discovery(extract={"byComponents": {"version": "component.version"}})
    for answer in (served.api.call(rest), *(each.call(rest) for each in replicas)):
        assert (answer.code, answer.body["reason"]) == (410, "Expired")


def test_a_replica_that_is_behind_catches_up_with_a_token(served, tenant, store):
    tenant.ready_component()  # The leader has now seen the root, and not the child.
    body = {"spec": {"extract": {"byComponents": {"n": "size(component.resources)"}}}}
    path = of_component(tenant, "query")
    assert served.standby.call(path, body).body["items"] == [{"n": 0}, {"n": 1}]
    store.add(component(LIB))
    first = served.leader.call(f"{path}?limit=1", body).body
    assert served.standby.call(path + following(first), body).body["items"] == [{"n": 0}]


def test_a_standby_notices_a_root_that_was_pushed_again(served, tenant, store):
    pinned = tenant.ready_component()
    assert len(served.standby.call(of_component(tenant, "graph")).body["nodes"]) == 2
    store.add(component(APP))
    assert tenant.settled(tenant.component(interval="2h"))["status"] != pinned["status"]
    assert len(served.standby.call(of_component(tenant, "graph")).body["nodes"]) == 1


def test_kubectl_runs_a_query_and_nothing_is_stored(served, tenant, tmp_path):
    pinned = tenant.ready_component()

    def query(content, suffix=""):
        (file := tmp_path / "query").write_bytes(content)
        path = ROOT + of_component(tenant, "query") + suffix
        return tenant.plane.kubectl("create", "--raw", path, "-f", file, check=False)

    assert json.loads(query(json.dumps(QUERY).encode()).stdout)["items"] == [{"image": "lib:1"}]
    manifest = (
        "apiVersion: delivery.ocm.software/v1alpha1\r\nkind: Discovery\r\nmetadata: {name: n}\r\n"
        "spec:\r\n  componentRef: {name: app}\r\n  extract: {byComponents: {name: component.name}}"
    )
    answer = query(manifest.encode("utf-16"), "?dryRun=All")
    assert json.loads(answer.stdout)["items"] == [{"name": APP}, {"name": LIB}]
    refused = query(b'{"spec": {"componentSelector": {"expression": "identity.name =="}}}')
    assert refused.returncode == 1
    assert "SelectorFailed" in refused.stderr

    assert tenant.read(pinned) == pinned
    stored = tenant.plane.path(pinned["apiVersion"], "Discovery", namespace=tenant.namespace)
    assert tenant.plane.request("GET", stored)["items"] == []


def test_each_failure_has_its_code_and_names_its_cause(served, tenant):
    tenant.ready_component()
    tenant.discovery(component="absent")
    query = of_component(tenant, "query")
    secret = [{"kind": "Secret", "name": "s"}]
    for path, body, code, cause in [
        (query, {"spec": {"extract": {"expression": "1 +"}}}, 422, "ExtractFailed"),
        (query, {"spec": {"extract": {"expression": "[{'a': 1 / 0}]"}}}, 422, "by zero"),
        (query, {"spec": {"ocmConfig": secret}}, 422, "spec.ocmConfig"),
        (query, {"spec": {"resourceSelecter": {}}}, 422, "spec.resourceSelecter: unknown field"),
        (query, {"spec": {"componentRef": {"name": "other"}}}, 422, "the path names app"),
        (query, {"spec": {"extract": {}}}, 422, "exactly one of"),
        (query, b"", 422, "spec: Field required"),
        (query, b"{", 400, "cannot read the request body"),
        (query, b" " * (256 * 1024 + 1), 413, "256 KiB"),
        (f"{query}?limit=-1", QUERY, 400, "limit"),
        (f"{query}?continue=nonsense", QUERY, 400, "not a token"),
        (query, None, 405, "takes POST"),
        (query.replace("/app/", "/absent/"), QUERY, 404, '"absent" not found'),
        (result_of(tenant), None, 409, "absent is not found"),
    ]:
        answer = served.api.call(path, body)
        assert (answer.code, answer.body["kind"]) == (code, "Status"), answer
        assert cause in answer.body["message"]


def test_a_registry_that_refuses_is_a_bad_gateway(served, tenant, store):
    tenant.ready_component()
    store.fail(403, body="the registry's own words")
    for subresource in ("graph", "versions"):
        answer = served.api.call(of_component(tenant, subresource))
        assert answer.code == 502
        assert "403" in answer.body["message"]
        assert "own words" not in answer.body["message"]


def test_graph_and_versions(served, tenant, store):
    store.add(app("1.10.0"), app("1.9.0"))
    tenant.ready_component()
    discovery = tenant.settled(tenant.discovery())
    graph = served.api.call(of_component(tenant, "graph")).body
    root, child = ({"name": name, "version": "1.0.0"} for name in (APP, LIB))
    assert (graph["root"], graph["graphHash"]) == (root, discovery["status"]["graphHash"])
    assert [(node["name"], node["resources"]) for node in graph["nodes"]] == [(APP, 0), (LIB, 1)]
    identity = {"name": "ref-0", "version": "1.0.0"}
    assert graph["edges"] == [{"from": root, "to": child, "identity": identity}]

    listed = served.api.call(of_component(tenant, "versions")).body
    assert (listed["current"], listed["versions"]) == ("1.0.0", ["1.10.0", "1.9.0", "1.0.0"])

    unmatched = tenant.component(semver=">=2")
    tenant.until(unmatched, lambda found: condition(found)["status"] == "False")
    assert served.api.call(of_component(tenant, "versions")).body["versions"] == listed["versions"]
    assert served.api.call(of_component(tenant, "graph")).code == 409


def test_only_a_grant_on_the_subresource_opens_it(served, tenant, neighbour):
    plane, namespace = tenant.plane, tenant.namespace
    tenant.ready_component()
    tenant.discovery()
    [view] = [
        role
        for role in of_kind(kustomize("overlays/subresources"), "ClusterRole")
        if "rbac.authorization.k8s.io/aggregate-to-view" in role["metadata"].get("labels", {})
        and any(GROUP in rule["apiGroups"] for rule in role["rules"])
    ]
    parents = {"resources": ["discoveries", "components"], "verbs": ["*"]}
    grant(plane, namespace, "parent", {"apiGroups": [GROUP, "delivery.ocm.software"], **parents})
    grant(plane, namespace, "viewer", *view["rules"])
    viewer, parent = plane.user_kubeconfig("viewer"), plane.user_kubeconfig("parent")

    def get(kubeconfig, path):
        return plane.kubectl("get", "--raw", ROOT + path, kubeconfig=kubeconfig, check=False)

    eventually(lambda: "lib:1" in get(viewer, result_of(tenant)).stdout)
    assert "(Forbidden)" in get(parent, result_of(tenant)).stderr
    assert "(Forbidden)" in get(viewer, result_of(neighbour)).stderr
    can_i = ("auth", "can-i", "get", f"discoveries.{GROUP}", "--subresource=result")
    assert plane.kubectl(*can_i, "-n", namespace, kubeconfig=viewer).stdout == "yes\n"
    listed = plane.kubectl("get", "discoveries", "-n", namespace, "-o=name", kubeconfig=parent)
    assert listed.stdout == "discovery.delivery.ocm.software/images\n"

    # The replica asks for itself, and does not rely on the API server's check.
    def code(user, path, body=None):
        return served.standby.call(path, body, headers={"X-Remote-User": user}).code

    assert code("viewer", result_of(tenant)) == 200
    assert code("parent", result_of(tenant)) == 403
    assert code("viewer", of_component(tenant, "query"), QUERY) == 403


def test_a_direct_call_with_forged_identity_headers_is_unauthorized(served, tenant):
    tenant.ready_component()
    path = of_component(tenant, "graph")
    for replica in (served.leader, served.standby):
        assert replica.call(path, headers=ADMIN).code == 200
        forged = direct(replica.port, ROOT + path, headers=ADMIN, tls=client_tls())
        assert (forged.code, forged.body["reason"]) == (401, "Unauthorized")


def test_a_call_uses_only_what_the_component_propagates(served, tenant, store):
    store.demand_basic({"user": "secret"})
    consumer = {
        "identity": {"type": "OCIRegistry", "hostname": "127.0.0.1", "port": str(store.port)},
        "credentials": [
            {"type": "Credentials/v1", "properties": {"username": "user", "password": "secret"}}
        ],
    }
    config = ocmconfig({"type": "credentials.config.ocm.software", "consumers": [consumer]})
    entry = tenant.secret("registry", config)
    tenant.ready_component(ocmConfig=[entry])

    def codes():
        calls = [("query", QUERY), ("graph", None), ("versions", None)]
        return [served.api.call(of_component(tenant, name), body).code for name, body in calls]

    assert codes() == [200, 200, 200]
    tenant.settled(tenant.component(ocmConfig=[entry | {"policy": "DoNotPropagate"}]))
    assert codes() == [502, 502, 502]

    tenant.discovery(ocmConfig=[entry])
    assert served.api.call(result_of(tenant)).body["items"] == [{"image": "lib:1"}]
    tenant.discovery()
    assert served.api.call(result_of(tenant)).code == 502


def test_a_tenant_whose_calls_hang_holds_up_no_other(served, tenant, neighbour, store):
    store.add(component("acme.org/other"))
    tenant.ready_component()
    neighbour.ready_component(component="acme.org/other")
    store.hang(path=LIB)
    replica, path = served.standby, of_component(tenant, "query")
    with ThreadPoolExecutor(68) as threads:
        try:
            calls = [threads.submit(replica.call, path, QUERY) for _ in range(68)]
            eventually(lambda: replica.metric("aggregated_requests_in_flight") == 68)
            refused = replica.call(path, QUERY)
            assert (refused.code, refused.body["details"]) == (429, {"retryAfterSeconds": 1})
            assert replica.call(of_component(neighbour, "query"), QUERY).code == 200
            assert replica.call("").code == 200
            before = replica.evaluations()
        finally:
            store.heal()
        assert {call.result().code for call in calls} == {200}
    assert replica.evaluations() == before + 1


def test_the_calls_in_the_manual_work(served, tenant, registry, tmp_path):
    page = manual.page("ask/aggregated-api.md")
    (tmp_path / "query.yaml").write_text(manual.examples("ask/aggregated-api.md", "yaml")[0])
    manifests = [shop.repository(shop.publish_shop(registry)), shop.component()]
    applied = tenant.plane.apply([*manifests, shop.discovery("charts")], namespace=tenant.namespace)
    shop.when_reconciled(tenant.plane, applied[-1])
    [api] = re.findall(r"^API=(\S+)$", page, re.M)
    commands = re.findall(r"^kubectl (\w+ --raw .*)$", page, re.M)
    assert len(commands) == 4
    for command in commands:
        command = command.replace("$API", api.replace("default", tenant.namespace))
        arguments = shlex.split(command.replace("query.yaml", str(tmp_path / "query.yaml")))
        reply = json.loads(tenant.plane.kubectl(*arguments).stdout)
        assert reply.get("items") or reply.get("edges") or reply.get("versions"), command


def test_the_replicas_counted_no_error_of_their_own(served):
    for replica in (served.leader, served.standby):
        assert replica.metric("aggregated_sync_errors_total") == 0
        assert replica.metric("aggregated_requests_total", code="500") == 0
