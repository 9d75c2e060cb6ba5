import asyncio
import json

import pytest
from aiohttp import web

from discovery_controller.ocm.config import ConfigSource, parse_config
from discovery_controller.ocm.repository_spec import parse_oci_spec
from discovery_controller.ocm.storage.oci.auth import Challenge, parse_challenge
from tests.ocm.repository.reading import APP, QUICK_RETRIES, failure, fetch, login, open_url
from tests.ocm.scripted_registry import basic, component

PASSWORD = "pässword:with:colons"
USERS = {"alice": PASSWORD}
NAMES = [f"acme.org/service-{number}" for number in range(10)]


@pytest.fixture(autouse=True)
def content(server):
    server.add(component(APP), component(APP, "2.0.0"), *map(component, NAMES))


def as_alice(repositories, server, *entries, password=PASSWORD):
    credentials = login(server, username="alice", password=password)
    return open_url(repositories, server.url, credentials, *entries)


def statuses(server):
    return [seen.status for seen in server.requests]


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
async def test_only_the_first_request_to_a_repository_is_challenged(repositories, server, scheme):
    getattr(server, f"demand_{scheme}")(USERS)
    await fetch(as_alice(repositories, server))
    await asyncio.gather(*(fetch(as_alice(repositories, server), name) for name in NAMES))
    assert statuses(server).count(401) == 1
    assert server.count("manifest", "blob") == 1 + 2 * 11
    assert server.count("token") == (11 if scheme == "bearer" else 0)


async def test_credentials_are_not_sent_to_a_registry_that_does_not_ask(repositories, server):
    await fetch(as_alice(repositories, server))
    assert not any("Authorization" in seen.headers for seen in server.requests)


async def test_concurrent_requests_share_one_anonymous_token(repositories, server):
    server.demand_bearer()
    catalog = open_url(repositories, server.url)
    await asyncio.gather(fetch(catalog), fetch(catalog, version="2.0.0"), catalog.versions(APP))
    (token,) = [seen for seen in server.requests if seen.kind == "token"]
    assert token.method == "GET"
    assert "Authorization" not in token.headers


async def test_a_token_request_keeps_the_realms_query_and_adds_every_scope(repositories, server):
    asked = []

    async def record(request):
        asked.extend(request.query.items())

    server.demand_bearer()
    header = f'Bearer realm="{server.url}/token?a=b%2Fc",service="s",scope="extra:x:pull,push"'
    server.fail(401, headers={"WWW-Authenticate": header}, times=1)
    server.on(record, path="/token")
    await fetch(open_url(repositories, server.url))
    assert asked == [
        ("a", "b/c"),
        ("service", "s"),
        ("scope", f"repository:component-descriptors/{APP}:pull"),
        ("scope", "extra:x:pull,push"),
    ]


async def test_a_revoked_token_is_renewed(repositories, server):
    server.demand_bearer(USERS)
    catalog = as_alice(repositories, server)
    await fetch(catalog)
    server.tokens.clear()
    await fetch(catalog, version="2.0.0")
    assert server.count("token") == 2


async def test_an_expired_token_is_renewed_without_a_401(repositories, server):
    async def short_lived(request):
        return web.json_response({"token": "ignored", "access_token": "brief", "expires_in": 1e-9})

    server.demand_bearer()
    server.tokens["brief"] = None
    server.on(short_lived, path="/token")
    await fetch(open_url(repositories, server.url))
    assert [seen.kind for seen in server.requests] == [
        *("manifest", "token", "manifest"),
        *("token", "blob"),
    ]


async def test_a_refresh_token_is_posted(repositories, server):
    server.demand_bearer({}, refresh_token="refresh-me")
    await fetch(open_url(repositories, server.url, login(server, refreshToken="refresh-me")))
    assert server.requests[1].form == {
        "grant_type": "refresh_token",
        "refresh_token": "refresh-me",
        "service": "scripted",
        "client_id": "discovery-controller",
        "scope": f"repository:component-descriptors/{APP}:pull",
    }


async def test_a_token_service_that_refuses_post_is_asked_by_get(repositories, server):
    server.demand_bearer(USERS)
    credentials = login(server, username="alice", password=PASSWORD, refreshToken="unusable")
    await fetch(open_url(repositories, server.url, credentials))
    assert [(seen.method, seen.status) for seen in server.requests if seen.kind == "token"] == [
        ("POST", 405),
        ("GET", 200),
    ]


async def test_an_access_token_is_used_as_it_is(repositories, server):
    server.demand_bearer({})
    server.tokens["ready-made"] = None
    await fetch(open_url(repositories, server.url, login(server, accessToken="ready-made")))
    assert server.count("token") == 0


async def test_a_pull_secret_is_used(repositories, server):
    server.demand_basic(USERS)
    auths = {f"https://{server.host}/v1/": {"auth": basic("alice", PASSWORD).split()[1]}}
    secret = ConfigSource("pull secret", json.dumps({"auths": auths}).encode(), "docker")
    config = parse_config([secret], allow_local_paths=False)
    await fetch(repositories.open(parse_oci_spec(server.url), config))
    assert statuses(server) == [401, 200, 200]


async def test_two_accounts_on_one_host_are_told_apart_by_path(repositories, server):
    server.demand_basic({"alice": "a", "bob": "b"})
    logins = (
        login(server, identity={"pathprefix": ""}, username="alice", password="a"),
        login(
            server, identity={"type": "OCIRepository", "path": "bob"}, username="bob", password="b"
        ),
    )
    for user in ("alice", "bob"):
        server.add(component(APP), prefix=user)
        await fetch(open_url(repositories, f"{server.url}/{user}", *logins))
        assert server.requests[-1].headers["Authorization"] == basic(user, user[0])


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
async def test_a_denial_says_whether_credentials_matched(repositories, server, scheme):
    getattr(server, f"demand_{scheme}")(USERS)
    where = f" from the token service {server.url}" if scheme == "bearer" else ""
    start = f"repository {server.url}: HTTP 401 Unauthorized{where}: denied or absent"

    anonymous = await failure(fetch(open_url(repositories, server.url)))
    assert str(anonymous) == f"{start} (no credentials matched)"
    assert (anonymous.status, anonymous.credentials_matched) == (401, False)

    wrong = await failure(fetch(as_alice(repositories, server, password="wrong")))
    assert str(wrong) == f"{start} (credentials matched)"
    assert (wrong.status, wrong.credentials_matched) == (401, True)


async def test_a_token_that_opens_nothing_is_tried_once(repositories, server):
    server.demand_bearer()
    server.fail(200, body='{"token": "worthless"}', path="/token")
    assert (await failure(fetch(open_url(repositories, server.url)))).status == 401
    assert statuses(server) == [401, 200, 401]


async def test_a_failing_token_service_is_retried(repositories, server):
    server.demand_bearer(USERS)
    server.fail(503, path="/token", times=2)
    await fetch(as_alice(repositories, server, QUICK_RETRIES))
    assert statuses(server) == [401, 503, 503, 200, 200, 200]


async def test_a_token_service_that_has_moved_is_found_again(repositories, server):
    server.demand_bearer()
    server.realm = f"{server.url}/token/old"
    catalog = open_url(repositories, server.url)
    await fetch(catalog)
    server.realm = f"{server.url}/token/new"
    server.fail(404, path="/token/old")
    assert "404 Not Found from the token service" in str(await failure(fetch(catalog, NAMES[0])))
    await fetch(catalog, NAMES[0])


@pytest.mark.parametrize(
    ("status", "path"),
    [(401, ""), (500, ""), (200, "/manifests/"), (200, "/token"), (403, "/token")],
)
async def test_nothing_that_a_server_echoes_reaches_a_message(repositories, server, status, path):
    async def echo(request):
        text = f"{PASSWORD} {basic('alice', PASSWORD)}"
        body = {"errors": [text], "mediaType": text, "token": text}
        return web.json_response(body, status=status, reason=basic("alice", PASSWORD))

    server.demand_bearer(USERS)
    server.on(echo, path=path)
    error = await failure(fetch(as_alice(repositories, server, QUICK_RETRIES)))
    assert PASSWORD not in str(error)
    assert basic("alice", PASSWORD) not in str(error)


@pytest.mark.parametrize("status", [200, 401, 403])
async def test_a_registry_that_wants_credentials_is_healthy(repositories, server, status):
    server.fail(status)
    await open_url(repositories, server.url).check_health()
    assert [seen.target for seen in server.requests] == ["/v2/"]


async def test_a_web_server_that_is_no_registry_is_unhealthy(repositories, server):
    server.fail(404)
    error = await failure(open_url(repositories, server.url).check_health())
    assert "no OCI registry" in str(error)


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        (['Basic realm="a, Bearer b"'], Challenge("basic")),
        (['bearer REALM=r, service = "s"'], Challenge("bearer", "r", "s")),
        (
            ['Bearer realm="r",scope="a:b:pull,push c"'],
            Challenge("bearer", "r", "", ("a:b:pull,push", "c")),
        ),
        (['Basic realm="b", Bearer realm="q\\"r"'], Challenge("bearer", 'q"r')),
        (['Bearer realm="r"', 'Basic realm="b"'], Challenge("bearer", "r")),
        (["Negotiate"], None),
        ([], None),
    ],
)
def test_challenges_are_parsed(headers, expected):
    assert parse_challenge(headers) == expected
