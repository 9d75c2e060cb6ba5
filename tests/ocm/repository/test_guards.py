"""Guards are tested on their decisions. The only connections are to the tests' own servers."""

import pytest
from yarl import URL

from discovery_controller.ocm.repository import AccessOptions, Repositories
from discovery_controller.ocm.storage.oci.auth import check_realm
from discovery_controller.ocm.storage.oci.dns import GuardedResolver
from discovery_controller.ocm.storage.oci.egress_policy import Guard, RefusedError
from discovery_controller.ocm.storage.store import ReadError
from tests.ocm.repository.reading import APP, failure, fetch, open_url, resolver
from tests.ocm.scripted_registry import component


def verdict(check, *arguments):
    try:
        check(*arguments)
    except RefusedError as refusal:
        return refusal.rule
    return "allowed"


@pytest.mark.parametrize(
    "address",
    [
        "169.254.169.254",
        "169.254.0.1.",
        "2852039166",
        "0xa9.0xfe.0xa9.0xfe",
        "0251.0376.0251.0376",
        "fe80::1",
        "fe80::1%eth0",
        "::ffff:169.254.169.254",
        "64:ff9b::a9fe:a9fe",
        "fd00:ec2::254",
        "fd00:ec2::23",
        "168.63.129.16",
    ],
)
def test_link_local_is_refused_in_any_spelling_even_if_listed(address):
    guard = Guard(allowed=["*"])
    assert verdict(guard.check_host, address, 80) == "link_local"
    assert verdict(guard.check_address, "registry.example", address) == "link_local"


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "127.9.9.9", "127.1", "2130706433", "0.0.0.0", "0", "::1", "::", "::ffff:7f00:1"],
)
def test_loopback_is_refused_only_on_request(address):
    assert verdict(Guard().check_host, address, 5000) == "allowed"
    assert verdict(Guard(deny_loopback=True).check_host, address, 5000) == "loopback"
    assert verdict(Guard(deny_loopback=True).check_address, "a.example", address) == "loopback"


@pytest.mark.parametrize("host", ["10.0.0.7", "192.168.1.1", "fd12::1", "registry.example"])
def test_private_networks_are_allowed(host):
    assert verdict(Guard(deny_loopback=True).check_host, host, 443) == "allowed"


@pytest.mark.parametrize(
    ("pattern", "host", "port", "allowed"),
    [
        ("acme.example", "acme.example", 443, True),
        ("acme.example", "ACME.example.", 80, True),
        ("acme.example", "acme.example", 5000, False),
        ("*.acme.example", "cr.acme.example", 6443, False),
        ("acme.example:*", "acme.example", 5000, True),
        ("10.0.0.*", "10.0.0.7", 5000, True),
        ("fd12::1", "fd12::1", 5000, False),
        ("acme.example", "acme.example.evil.example", 443, False),
        ("acme.example", "evil-acme.example", 443, False),
        ("*.acme.example", "eu.cr.acme.example", 443, True),
        ("*.acme.example", "acme.example", 443, False),
        ("acme.example:443", "acme.example", 443, True),
        ("acme.example:443", "acme.example", 4433, False),
        ("acme.example:50*", "acme.example", 5000, True),
        ("*:443", "any.example", 80, False),
        ("cr[12].example", "cr2.example", 443, True),
        ("[fd12::1]:5000", "fd12::1", 5000, True),
        ("[fd12::1]:5000", "fd12::1", 5001, False),
        ("fd12::1", "fd12::1", 443, True),
    ],
)
def test_the_allow_list_matches_host_and_port(pattern, host, port, allowed):
    guard = Guard(allowed=["other.example", pattern])
    assert verdict(guard.check_host, host, port) == ("allowed" if allowed else "not_allowed")


async def test_a_name_is_judged_by_the_addresses_it_resolves_to():
    denying, allowing = GuardedResolver(Guard(deny_loopback=True)), GuardedResolver(Guard())
    for check in (denying.resolve, denying.check_before_proxy):
        with pytest.raises(RefusedError, match="localhost is a loopback address"):
            await check("localhost", 5000)
    assert "127.0.0.1" in [found["host"] for found in await allowing.resolve("localhost", 5000)]
    await denying.close()
    await allowing.close()


@pytest.mark.parametrize(
    ("registry", "realm", "cause"),
    [
        ("https://cr.example", "https://auth.example/token", None),
        ("http://10.0.0.7:5000", "http://10.0.0.7:5001/token", None),
        ("https://cr.example", "http://cr.example/token", "does not use HTTPS"),
        ("https://cr.example", "https://10.0.0.7/token", "internal address"),
        ("http://10.0.0.7", "http://127.0.0.1/token", "internal address"),
        ("http://cr.example", "http://169.254.169.254/token", "internal address"),
        ("http://cr.example", "http://[::ffff:127.0.0.1]/token", "internal address"),
    ],
)
def test_a_token_service_must_be_no_less_safe_than_its_registry(registry, realm, cause):
    if cause is None:
        assert check_realm(URL(registry), URL(realm)) is None
    else:
        with pytest.raises(ReadError, match=cause):
            check_realm(URL(registry), URL(realm))


async def test_a_denied_base_repository_gets_no_request(server):
    async with Repositories(AccessOptions(deny_loopback=True)) as repositories:
        catalog = open_url(repositories, server.url)
        for attempt in (catalog.check_health(), fetch(catalog), catalog.versions(APP)):
            assert "--deny-loopback" in str(await failure(attempt))
    assert server.count() == 0


@pytest.mark.parametrize("way", ["resolver", "redirect", "realm"])
async def test_every_way_to_another_host_passes_the_guard(server, other_server, way):
    server.add(component(APP))
    entries = [resolver("*", other_server.url)] if way == "resolver" else []
    if way == "redirect":
        server.redirect(other_server.url, path="/blobs/")
    if way == "realm":
        server.demand_bearer()
        server.realm = f"{other_server.url}/token"
    async with Repositories(AccessOptions(allowed_registries=[server.host])) as repositories:
        error = await failure(fetch(open_url(repositories, server.url, *entries)))
    assert f"{other_server.host} is not among --allowed-registries" in str(error)
    assert other_server.count() == 0
