"""What the running controller does with private, broken and hung registries."""

import base64
import json

import pytest
from aiohttp import web

from discovery_controller.api import Component, Discovery, Repository
from discovery_controller.testing import eventually
from e2e.discovery.tenant import APP, LIB, Tenant, app, images, lib, outcome
from tests.ocm.repository.reading import NO_RETRIES, login, ocmconfig, resolver
from tests.ocm.scripted_registry import ScriptedRegistry, basic, component

PASSWORD = "correct-horse-battery"
USERS = {"alice": PASSWORD}


@pytest.fixture(scope="module", autouse=True)
def controller(start_module_controller):
    return start_module_controller("--workers=2", "--log-level=debug")


@pytest.fixture
def server():
    with ScriptedRegistry() as started:
        started.add(app(), lib())
        yield started


@pytest.fixture
def other_server():
    with ScriptedRegistry() as started:
        yield started


@pytest.fixture
def new_tenant(cluster, server):
    made = []

    def make():
        made.append(Tenant(cluster, cluster.create_namespace(), server.url))
        return made[-1]

    yield make
    for tenant in made:
        tenant.clear()


@pytest.fixture
def tenant(new_tenant):
    return new_tenant()


def pull_secret(tenant, server, password=PASSWORD):
    auths = {server.host: {"username": "alice", "password": password}}
    return tenant.secret("pull", json.dumps({"auths": auths}), key=".dockerconfigjson")


@pytest.mark.parametrize(
    ("status", "text"), [(404, "HTTP 404 Not Found"), (403, "HTTP 403 Forbidden: denied or absent")]
)
def test_a_failure_locates_the_fault(tenant, server, status, text):
    server.add(lib(references=[("acme.org/lost", "2.0.0")]))
    server.fail(status, path="/lost/")
    tenant.ready_component(pull_secret(tenant, server))
    assert tenant.failure(tenant.discovery(), "ResolutionFailed") == (
        f"cannot resolve acme.org/lost:2.0.0: repository {server.url}: {text} "
        f"(credentials matched) (path: {APP}:1.0.0 > {LIB}:1.0.0 > acme.org/lost:2.0.0)"
    )


def edit_the_blob(server):
    blobs = server.add(lib("lib:2")).blobs
    server.blobs |= {key: data.replace(b"lib:2", b"bad:2") for key, data in blobs.items()}


def cut_the_body(server):
    async def cut(request):
        response = web.StreamResponse(headers={"Content-Length": "100"})
        await response.prepare(request)
        request.transport.close()
        return response

    server.add(lib("lib:2"))
    server.on(cut, path=f"{LIB}/blobs/")


def swap_the_descriptor(server):
    server.put_manifest(LIB, "1.0.0", server.add(lib("bad:2", version="6.6.6")).manifest)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (edit_the_blob, "it was edited"),
        (cut_the_body, "was truncated"),
        (swap_the_descriptor, f"holds the descriptor of '{LIB}:6.6.6'"),
    ],
)
def test_damaged_content_is_never_published(tenant, server, damage, cause):
    tenant.ready_component(tenant.config_map("http", ocmconfig(NO_RETRIES)))
    tenant.settled(tenant.discovery())
    damage(server)
    edited = tenant.discovery(componentSelector={"expression": "true"})
    assert cause in tenant.failure(edited, "ResolutionFailed")
    assert images(tenant.read(edited)) == ["lib:1"]

    pushed = server.add(lib("lib:3")).blobs
    # A retry that read the manifest before the push would, once healed, rightly get lib:2.
    eventually(lambda: any(seen.target.endswith(tuple(pushed)) for seen in server.requests))
    server.heal()
    assert images(tenant.settled(edited)) == ["lib:3"]


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
def test_a_namespace_without_credentials_gets_nothing_from_the_cache(new_tenant, server, scheme):
    getattr(server, f"demand_{scheme}")(USERS)
    owner, stranger = new_tenant(), new_tenant()
    owner.ready_component(pull_secret(owner, server))
    assert images(owner.settled(owner.discovery())) == ["lib:1"]

    stranger.repository()
    message = stranger.failure(stranger.component(), "GetComponentVersionFailed")
    assert "HTTP 401" in message
    assert "(no credentials matched)" in message

    # A public root of the stranger's own, which refers into the private registry.
    with ScriptedRegistry() as public:
        public.add(app())
        stranger.repository(url=public.url)
        stranger.settled(stranger.component())
        rules = stranger.config_map("rules", ocmconfig(resolver(LIB, server.url)))
        discovery = stranger.discovery(ocmConfig=[rules])
        assert "HTTP 401" in stranger.failure(discovery, "ResolutionFailed")
        assert "extracted" not in stranger.read(discovery)["status"]


def test_fixing_a_secret_revives_a_discovery_with_no_edit(tenant, server):
    tenant.ready_component()
    server.demand_bearer(USERS)
    discovery = tenant.discovery(ocmConfig=[pull_secret(tenant, server, "outdated")])
    assert "denied or absent (credentials matched)" in tenant.failure(discovery, "ResolutionFailed")
    pull_secret(tenant, server)
    revived = tenant.settled(discovery)
    assert images(revived) == ["lib:1"]
    assert revived["metadata"]["generation"] == 1


def test_no_credential_shows_anywhere_or_follows_a_redirect(
    tenant, server, other_server, controller, cluster
):
    async def echo(request):
        return web.Response(status=500, text=str(request.headers), reason="echo-" + PASSWORD)

    server.demand_bearer(USERS)
    other_server.blobs = server.blobs
    server.redirect(other_server.url, query="?signature=signed-secret", path="/blobs/")
    credentials = login(server, username="alice", password=PASSWORD)
    tenant.ready_component(tenant.secret("login", ocmconfig(credentials, NO_RETRIES)))
    tenant.settled(tenant.discovery("works"))

    server.add(lib("lib:2"))
    other_server.on(echo)
    echoed = tenant.discovery("works", componentSelector={"expression": "true"})
    tenant.failure(echoed, "ResolutionFailed")
    wrong = pull_secret(tenant, server, f"wrong-{PASSWORD}")
    denied = tenant.discovery("denied", ocmConfig=[wrong])
    tenant.failure(denied, "ResolutionFailed")
    broken = tenant.secret("broken", f"configurations: [{{password: {PASSWORD}: ]")
    unreadable = tenant.discovery("unreadable", ocmConfig=[broken])
    tenant.failure(unreadable, "GetConfigurationFailed")
    for discovery in (echoed, denied, unreadable):
        eventually(lambda found=discovery: "Warning" in [each[0] for each in tenant.events(found)])

    kinds = [
        (kind.resource_type.api_version, kind.__name__)
        for kind in (Repository, Component, Discovery)
    ]
    stored = [
        cluster.request("GET", cluster.path(*kind, namespace=tenant.namespace))
        for kind in (*kinds, ("v1", "Event"))
    ]
    visible = "\n".join([json.dumps(stored), controller.log(), controller.metrics().text])
    assert "HTTP 500" in controller.log()
    assert server.tokens
    secrets = [
        PASSWORD,
        basic("alice", PASSWORD).split()[1],
        base64.b64encode(ocmconfig(credentials, NO_RETRIES).encode()).decode()[:60],
        "signed-secret",
        *server.tokens,
    ]
    assert [secret for secret in secrets if secret in visible] == []
    assert other_server.count("blob") >= 3
    assert not any("Authorization" in seen.headers for seen in other_server.requests)


def test_a_hung_registry_holds_up_only_its_own_objects(new_tenant, server, other_server):
    stuck, neighbour = new_tenant(), new_tenant()
    children = [f"acme.org/child-{number}" for number in range(20)]
    other_server.add(component(APP, references=children), *map(component, children))
    # With no deadline, nothing but isolation can let the healthy objects through.
    patient = {"type": "http.config.ocm.software/v1alpha1", "timeout": "0s"}
    hung = {"url": other_server.url, "ocmConfig": [stuck.config_map("http", ocmconfig(patient))]}
    stuck.settled(stuck.repository("hung", **hung))
    stuck.settled(stuck.component("hung", repository="hung"))

    other_server.hang()
    waiting = [
        *(stuck.discovery(f"hung-{n}", component="hung") for n in range(60)),
        *(stuck.component(f"hung-{n}", repository="hung", semver=">0") for n in range(20)),
        *(stuck.repository(f"hung-{n}", **hung) for n in range(20)),
    ]
    eventually(lambda: other_server.in_flight == 16)

    for tenant in (stuck, neighbour):
        tenant.ready_component()
        assert images(tenant.settled(tenant.discovery())) == ["lib:1"]
    assert not any(outcome(stuck.read(each)) for each in waiting)
    assert other_server.most_in_flight == 16

    other_server.heal()
    for each in waiting:
        stuck.settled(each)


def test_a_mirror_or_a_new_resolver_refreshes_the_payload_under_the_same_digest(
    tenant, server, other_server
):
    other_server.add(app(), lib("mirror/lib:1"))
    other_server.add(lib("elsewhere/lib:1"), prefix="elsewhere")
    rules = tenant.config_map("rules")
    tenant.ready_component(rules)
    discovery = tenant.settled(tenant.discovery())
    digest = discovery["status"]["observedComponentDigest"]

    tenant.repository(url=other_server.url, ocmConfig=[rules])
    moved = tenant.until(discovery, lambda found: images(found) == ["mirror/lib:1"])

    tenant.config_map("rules", ocmconfig(resolver(LIB, f"{other_server.url}/elsewhere")))
    # Configuration is not watched. This wakes the Discovery without changing what it reads.
    tenant.repository(url=other_server.url, ocmConfig=[rules, tenant.config_map("empty")])
    resolved = tenant.until(discovery, lambda found: images(found) == ["elsewhere/lib:1"])
    for found in (moved, resolved):
        assert found["status"]["observedComponentDigest"] == digest
        assert found["metadata"]["generation"] == 1
