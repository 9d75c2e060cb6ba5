import json
import ssl
from contextlib import asynccontextmanager
from datetime import timedelta

import aiohttp
import pytest

from discovery_controller.runtime import ConfigurationError, Key, Manager
from discovery_controller.runtime.audit import AuditWebhook, FieldPatch
from discovery_controller.testing import async_eventually, free_port
from discovery_controller.testing.certificates import Authority
from tests.public_data import public_data
from tests.runtime.scripted_api import refusal, scripted_api

WIDGETS = {
    "spec": {
        "versions": [
            {"name": "v0", "subresources": {"scale": {"specReplicasPath": ".spec.old"}}},
            {"name": "v1", "subresources": {"scale": {"specReplicasPath": ".spec.pool.size"}}},
        ]
    }
}
CA_WITH_SERIAL_ZERO = """\
-----BEGIN CERTIFICATE-----
MIIBdTCCARqgAwIBAgIBADAKBggqhkjOPQQDAjAZMRcwFQYDVQQDDA5mcm9udC1w
cm94eS1jYTAeFw0yNjEyMjUwNjQzNTBaFw0yNjEyMjcwNjQzNTBaMBkxFzAVBgNV
BAMMDmZyb250LXByb3h5LWNhMFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEPhly
LcU9w/++pmwaZ+w/LcTfPc7HxDk/lxLWA6oPo775ctin47qpx22p9qJCpfrECBwW
nOFW+fLi1PAZZvJj8aNTMFEwHQYDVR0OBBYEFB1hlnt9O+wJ6EbRMnMctc7PJfCs
MB8GA1UdIwQYMBaAFB1hlnt9O+wJ6EbRMnMctc7PJfCsMA8GA1UdEwEB/wQFMAMB
Af8wCgYIKoZIzj0EAwIDSQAwRgIhAJJsYo7FU5O9uojFXteNIju6juk2uWZMyAJv
czA9S0ZuAiEA1v8FZvePKy1jP4HsszpGMOXHDW7LCOAEWHdsUnG5WZY=
-----END CERTIFICATE-----
"""


def scaled(id, replicas=1, **fields):
    metadata = {"name": "web", "namespace": "ns", "uid": "u", "resourceVersion": str(id)}
    target = {"apiGroup": "apps", "apiVersion": "v1", "resource": "deployments", "name": "web"}
    return {
        "auditID": str(id),
        "stage": "ResponseComplete",
        "stageTimestamp": "2030-01-01T00:00:00.000001Z",
        "requestURI": "/apis/apps/v1/namespaces/ns/deployments/web/scale",
        "verb": "patch",
        "user": {"username": "jane"},
        "objectRef": {**target, "namespace": "ns", "subresource": "scale"},
        "responseStatus": {"code": 200},
        "responseObject": {"kind": "Scale", "metadata": metadata, "spec": {"replicas": replicas}},
        **fields,
    }


def batch(*events):
    return json.dumps({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": events})


class Sink:
    def __init__(self, directory):
        self.authority = Authority(directory, "ca")
        self.pair = self.authority.server()
        self.token_file = directory / "token"
        self.token_file.write_text("first\n")
        self.port = free_port()
        self.changes, self.fails_on = [], set()

    async def handle(self, change):
        if change.audit_id in self.fails_on:
            raise ValueError
        self.changes.append(change)

    async def post(self, body, *, token="first", client=None):
        tls = ssl.create_default_context(cafile=self.authority.certificate)
        if client is not None:
            tls.load_cert_chain(*self.authority.client(client))
        headers = {"Authorization": f"Bearer {token}"} if token is not None else {}
        url = f"https://127.0.0.1:{self.port}/"
        async with aiohttp.ClientSession() as http:
            try:
                return (await http.post(url, data=body, headers=headers, ssl=tls)).status
            except aiohttp.ClientConnectorError as error:
                raise AssertionError(error) from None

    def webhook(self, **options):
        files = {"certificate_file": self.pair.certificate, "key_file": self.pair.key}
        return AuditWebhook(**{**files, "token_file": self.token_file, **options})

    @asynccontextmanager
    async def running(self, **options):
        async with scripted_api() as self.api:
            self.api.default["GET"] = lambda: WIDGETS
            self.manager = Manager(config=self.api.config)
            self.webhook(**options).serve(self.manager, f"127.0.0.1:{self.port}", self.handle)
            async with self.manager.running():
                await async_eventually(lambda: self.post(batch()))
                yield

    def counted(self, outcome):
        name = "discovery_controller_audit_events_total"
        return self.manager.registry.get_sample_value(name, {"outcome": outcome})


@pytest.fixture
def sink(tmp_path):
    return Sink(tmp_path)


async def test_every_captured_batch_gives_its_expected_patch(sink):
    directory = public_data("audit")
    expected = json.loads((directory / "expected.json").read_text())
    assert {file.name for file in directory.glob("*-*.json")} == set(expected)
    captures = {name: (directory / name).read_text() for name in expected}
    in_order = sorted(captures, key=lambda n: json.loads(captures[n])["items"][0]["stageTimestamp"])
    found = {}
    async with sink.running():
        for name in in_order:
            assert await sink.post(captures[name]) == 200
            found[name], sink.changes = sink.changes, []

    for name, wanted in expected.items():
        patches = [(each.patch, each.resource_version) for each in found[name]]
        patch, version = wanted["patch"], wanted["parentAfter"]["resourceVersion"]
        assert patches == ([(FieldPatch(**patch), version)] if patch else []), name
    assert [name for name in found if any(each.unchanged for each in found[name])] == [
        "deployment-noop.json"
    ]
    [by_jane], [on_crd] = found["deployment-json-patch.json"], found["crd-put.json"]
    assert (by_jane.user.name, by_jane.impersonator.name) == ("jane", "admin")
    assert (on_crd.user.name, on_crd.impersonator) == ("admin", None)
    assert (on_crd.resource, on_crd.key) == ("widgets", Key("default", "w1"))
    assert on_crd.patch.as_merge_patch() == {"spec": {"pool": {"size": 5}}}
    crd = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.example.test"
    assert [call.path for call in sink.api.calls] == [crd] * 2


async def test_a_sender_needs_the_current_token(sink):
    async with sink.running(reload_interval=timedelta(milliseconds=10)):
        for wrong in (None, "", "firs", "first!", "fürst"):
            assert await sink.post(batch(scaled(1)), token=wrong) == 401
        assert sink.changes == []
        sink.token_file.write_text("second\r\n", "utf-16")

        async def rotated():
            return await sink.post(batch(), token="second") == 200

        await async_eventually(rotated)
        assert await sink.post(batch()) == 401


@pytest.mark.filterwarnings("error:Parsed a serial number")
async def test_a_sender_needs_a_certificate_with_a_listed_name(sink, tmp_path):
    bundle = tmp_path / "bundle"
    bundle.write_text(CA_WITH_SERIAL_ZERO + sink.authority.certificate.read_text())
    trust = {"client_ca_file": bundle, "client_names": ["apiserver"]}
    async with sink.running(token_file=None, **trust):
        codes = [await sink.post(batch(), client=name) for name in (None, "node", "apiserver")]
    assert codes == [401, 401, 200]


async def test_a_webhook_that_anyone_could_post_to_does_not_start(sink):
    with pytest.raises(ConfigurationError, match="must prove itself"):
        sink.webhook(token_file=None)
    with pytest.raises(ConfigurationError, match="client_names"):
        sink.webhook(client_ca_file=sink.authority.certificate)
    sink.token_file.write_text("\n")
    async with scripted_api() as api:
        manager = Manager(config=api.config)
        sink.webhook().serve(manager, f"127.0.0.1:{sink.port}", sink.handle)
        with pytest.raises(ConfigurationError, match="token is empty"):
            await manager.run()


async def test_a_batch_that_comes_again_delivers_only_what_had_failed(sink):
    events = batch(scaled(1), scaled(2), {"auditID": "no more than that"}, 7, scaled(3))
    async with sink.running():
        sink.fails_on = {"2"}
        assert await sink.post(events) == 500
        sink.fails_on = set()
        assert await sink.post(events) == 200
    assert [change.audit_id for change in sink.changes] == ["1", "3", "2"]
    outcomes = ("delivered", "failed", "repeated", "malformed")
    assert [sink.counted(outcome) for outcome in outcomes] == [3, 1, 2, 4]


async def test_a_dry_run_that_the_server_did_not_read_as_one_hides_no_write(sink):
    # The API server drops a parameter that it cannot parse, and carries the write out.
    real = ["dryRun=All;x=1", "dryRun=%zz", "x=1;dryRun=All"]
    dry = ["dryRun=All", "dry%52un=%41ll", "dryRun=All&dryRun=%zz"]
    async with sink.running():
        await sink.post(batch(*(scaled(each, requestURI=f"/scale?{each}") for each in real + dry)))
    assert [change.audit_id for change in sink.changes] == real


async def test_a_reused_audit_id_hides_no_write(sink):
    async with sink.running():
        await sink.post(batch(scaled(1, 1), scaled(1, 2, stageTimestamp="2030-01-01T00:00:01Z")))
    assert [change.patch.value for change in sink.changes] == [1, 2]


async def test_a_count_or_path_that_is_not_known_is_never_guessed(sink):
    custom = {**scaled(0)["objectRef"], "apiGroup": "example.test", "resource": "widgets"}
    async with sink.running():
        sink.api.on("GET", refusal(403), refusal(404))
        assert await sink.post(batch(scaled(1, objectRef=custom))) == 500
        assert sink.changes == []
        await sink.post(
            batch(
                scaled(1, objectRef=custom),
                scaled(2, responseObject=None),
                scaled(3, responseObject={"kind": "PartialObjectMetadata", "metadata": {}}),
                scaled(4, "many"),
                scaled(5, stage="RequestReceived"),
            )
        )
    assert [(change.key, change.patch) for change in sink.changes] == [(Key("ns", "web"), None)] * 4


async def test_what_is_no_batch_is_refused(sink):
    async with sink.running(max_batch_bytes=1000):
        codes = [await sink.post(body) for body in ("", "[]", "{}", b"\xff", " " * 1001)]
    assert codes == [400, 400, 400, 400, 413]
