"""Redirects, TLS and proxies."""

import asyncio

import pytest
from yarl import URL

from discovery_controller.ocm.errors import ConfigError
from discovery_controller.ocm.repository import AccessOptions, Repositories
from tests.ocm.repository.reading import APP, failure, fetch, http, login, open_url
from tests.ocm.scripted_registry import basic, component

SIGNED = "?X-Signature=a%2Fb%3d%7E&key=secret-signature"


def as_alice(repositories, server, *entries):
    credentials = login(server, username="alice", password="secret")
    return open_url(repositories, server.url, credentials, *entries)


@pytest.fixture
async def trusting(authority):
    async with Repositories(AccessOptions(ca_file=authority.certificate)) as repositories:
        yield repositories


@pytest.mark.parametrize("scheme", ["basic", "bearer"])
async def test_storage_gets_the_signed_url_unaltered_and_no_credential(
    repositories, server, other_server, scheme
):
    getattr(server, f"demand_{scheme}")({"alice": "secret"})
    other_server.blobs = server.add(component(APP)).blobs
    server.redirect(other_server.url, query=SIGNED, path="/blobs/")
    await fetch(as_alice(repositories, server))
    assert "Authorization" in server.requests[-1].headers
    (seen,) = other_server.requests
    assert seen.target.endswith(SIGNED)
    assert "Authorization" not in seen.headers


async def test_a_redirect_within_the_origin_keeps_the_credential(repositories, server):
    server.demand_basic({"alice": "secret"})
    server.add(component(APP))
    server.redirect("", query="?moved", path="/blobs/", times=1)
    await fetch(as_alice(repositories, server))
    assert server.requests[-1].target.endswith("?moved")
    assert server.requests[-1].status == 200


async def test_a_challenge_from_another_origin_is_not_answered(repositories, server, other_server):
    server.redirect(other_server.url, query=SIGNED)
    other_server.demand_bearer({"alice": "secret"})
    error = await failure(fetch(as_alice(repositories, server)))
    assert f"401 Unauthorized from {other_server.url}, where the registry redirects" in str(error)
    assert "secret-signature" not in str(error)
    assert (server.count(), other_server.count()) == (1, 1)


async def test_a_token_service_cannot_send_credentials_elsewhere(
    repositories, server, other_server
):
    server.demand_bearer({})
    other_server.demand_bearer({})
    server.redirect(other_server.url, path="/token")
    refreshing = open_url(repositories, server.url, login(server, refreshToken="secret"))
    assert "refresh token to another origin" in str(await failure(fetch(refreshing)))
    assert other_server.count() == 0
    await failure(fetch(as_alice(repositories, server)))
    assert ["Authorization" in seen.headers for seen in other_server.requests] == [False]


@pytest.mark.parametrize(
    ("location", "cause"),
    [
        ("/v2/again", "after 10 redirects"),
        ("file:///etc/hostname", "not a valid HTTP address"),
        ("http://127.0.0.1:99999/", "not a valid HTTP address"),
        ("http://[", "not a valid HTTP address"),
        ("", "not a valid HTTP address"),
    ],
)
async def test_a_redirect_that_leads_nowhere_fails(repositories, server, location, cause):
    server.fail(302, headers={"Location": location})
    assert cause in str(await failure(fetch(open_url(repositories, server.url))))


async def test_only_a_blob_may_be_redirected_from_https_to_http(trusting, tls_server, server):
    for each in (tls_server, server):
        each.add(component(APP), component(APP, "2.0.0"))
    tls_server.redirect(server.url, path="/blobs/")
    tls_server.redirect(server.url, path="/manifests/2.0.0")
    catalog = open_url(trusting, tls_server.url)
    await fetch(catalog)
    assert "redirect from HTTPS" in str(await failure(fetch(catalog, version="2.0.0")))
    assert [seen.kind for seen in server.requests] == ["blob"]


async def test_a_private_ca_must_be_trusted_first(repositories, trusting, tls_server):
    tls_server.add(component(APP))
    error = await failure(fetch(open_url(repositories, tls_server.url)))
    assert "is not trusted" in str(error)
    assert "--registry-ca-file" in str(error)
    for base_url in (tls_server.url, tls_server.host, f"oci://{tls_server.host}"):
        await fetch(open_url(trusting, base_url))


async def test_skipping_verification_gains_the_others_nothing(repositories, tls_server):
    tls_server.add(component(APP))
    waived = http(hosts={tls_server.host: {"insecureSkipVerify": True}})
    await fetch(open_url(repositories, tls_server.url, waived))
    assert "is not trusted" in str(await failure(fetch(open_url(repositories, tls_server.url))))


async def test_one_hosts_waiver_does_not_follow_a_redirect(repositories, server, tls_server):
    server.redirect(tls_server.url)
    waived = http(hosts={server.host: {"insecureSkipVerify": True}})
    assert "is not trusted" in str(await failure(fetch(open_url(repositories, server.url, waived))))


async def test_without_a_scheme_there_is_no_fallback_to_plain_http(repositories, server):
    server.add(component(APP))
    assert "needs http://" in str(await failure(fetch(open_url(repositories, server.host))))


async def test_a_ca_file_may_come_from_windows(authority, tls_server, tmp_path):
    text = f"# Société Anonyme\n{authority.certificate.read_text()}"
    (tmp_path / "ca.pem").write_text(text, "utf-8-sig", newline="\r\n")
    async with Repositories(AccessOptions(ca_file=tmp_path / "ca.pem")) as repositories:
        await open_url(repositories, tls_server.url).check_health()
    assert tls_server.count("ping") == 1


@pytest.mark.parametrize(("name", "cause"), [("absent", "cannot read"), ("text", "valid PEM")])
async def test_a_bad_ca_file_fails_at_the_start(tmp_path, name, cause):
    (tmp_path / "text").write_text("no certificate")
    with pytest.raises(ConfigError, match=cause):
        await Repositories(AccessOptions(ca_file=tmp_path / name)).__aenter__()


def through(proxy_url, **options):
    return Repositories(AccessOptions(proxy_for=lambda url: URL(proxy_url), **options))


async def test_plain_http_goes_through_the_proxy(server, other_server):
    other_server.add(component(APP))  # It answers requests for absolute URLs, as a proxy does.
    async with through(f"http://user:pass@{other_server.host}") as repositories:
        await fetch(open_url(repositories, server.url))
    assert server.count() == 0
    assert other_server.requests[0].headers["Host"] == server.host
    assert other_server.requests[0].headers["Proxy-Authorization"] == basic("user", "pass")


async def test_a_proxy_is_no_way_around_the_guard(server, other_server):
    async with through(other_server.url, deny_loopback=True) as repositories:
        for host in ("127.0.0.1", "localhost"):
            catalog = open_url(repositories, f"http://{host}:{server.port}")
            assert "--deny-loopback" in str(await failure(fetch(catalog)))
    assert other_server.count() == 0


async def test_a_cookie_is_not_passed_on_to_the_next_tenant(server):
    # A cookie jar takes nothing from a bare address, so the server is reached by name.
    url = f"http://localhost:{server.port}"
    server.add(component(APP))
    server.fail(404, headers={"Set-Cookie": "session=alice; Path=/"}, times=1)
    async with through(server.url) as repositories:
        await failure(fetch(open_url(repositories, url, tenant="alice")))
        await fetch(open_url(repositories, url, tenant="bob"))
    assert not any("Cookie" in seen.headers for seen in server.requests)


async def test_https_is_tunnelled_through_the_proxy(authority, tls_server):
    heads = []

    async def copy(reader, writer):
        while data := await reader.read(65536):
            writer.write(data)
        writer.close()

    async def tunnel(reader, writer):
        heads.append((await reader.readuntil(b"\r\n\r\n")).decode())
        if basic("user", "pass") not in heads[-1]:
            writer.write(b"HTTP/1.1 407 Who\r\nContent-Length: 0\r\n\r\n")
            return writer.close()
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", tls_server.port)
        await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))
        return None

    tls_server.add(component(APP))
    tls_server.demand_basic({"alice": "secret"})
    async with await asyncio.start_server(tunnel, "127.0.0.1") as proxy:
        address = f"127.0.0.1:{proxy.sockets[0].getsockname()[1]}"
        async with through(f"http://user:pass@{address}", ca_file=authority.certificate) as allowed:
            await fetch(as_alice(allowed, tls_server))
        async with through(f"http://user:wrong-password@{address}") as denied:
            error = await failure(fetch(as_alice(denied, tls_server)))
    assert heads[0].startswith(f"CONNECT {tls_server.host} ")
    assert basic("alice", "secret") not in "".join(heads)
    assert not any("Proxy-Authorization" in seen.headers for seen in tls_server.requests)
    assert "the proxy answered HTTP 407" in str(error)
    assert "wrong-password" not in str(error)


@pytest.mark.parametrize("address", ["socks5://user:secret@127.0.0.1:{port}", "http://[secret"])
async def test_an_unusable_proxy_setting_is_named_and_not_quoted(server, address):
    async with through(address.format(port=server.port)) as repositories:
        error = await failure(fetch(open_url(repositories, server.url)))
    assert "HTTP_PROXY is not the address" in str(error)
    assert "secret" not in str(error)
