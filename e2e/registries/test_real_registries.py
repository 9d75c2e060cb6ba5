"""Reading and publishing against crane, and against docker-registry with TLS and logins."""

import asyncio

import pytest

from discovery_controller.ocm.descriptor.model import parse_descriptor
from discovery_controller.ocm.repository import AccessOptions, NotFoundError, Repositories
from discovery_controller.ocm.storage.layout import digest_of
from discovery_controller.ocm.storage.publish import PublishError, publish
from discovery_controller.testing.certificates import Authority
from e2e.registries import distribution
from e2e.registries.distribution import PASSWORD, REFRESH_TOKEN, USER
from tests.ocm.repository.reading import APP, failure, fetch, http, login, open_url
from tests.ocm.scripted_registry import component
from tests.public_data import public_data

BLOB = b"kind: ConfigMap\n"
ACCESS = {"type": "localBlob", "localReference": digest_of(BLOB), "mediaType": "text/yaml"}
RESOURCES = [{"name": "manifests", "type": "blob", "relation": "local", "access": ACCESS}]
RELEASES = [component(APP, "1.0.0"), component(APP, "1.10.0+b.7", resources=RESOURCES)]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("distribution")


@pytest.fixture(scope="module")
def authority(directory):
    return Authority(directory, "company-ca")


@pytest.fixture(scope="module")
def with_password(directory, authority):
    auth = distribution.password_auth(directory)
    with distribution.distribution(directory, authority, auth) as served:
        options = {"username": USER, "password": PASSWORD, "ca_file": authority.certificate}
        asyncio.run(publish(served.url, RELEASES, blobs=[BLOB], **options))
        yield served


@pytest.fixture(scope="module")
def with_tokens(directory, authority, with_password):
    with (
        distribution.token_auth(authority) as auth,
        distribution.distribution(directory, authority, auth) as served,
    ):
        yield served


@pytest.fixture(params=["with_password", "with_tokens"])
def private(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
async def repositories(authority):
    async with Repositories(AccessOptions(ca_file=authority.certificate)) as opened:
        yield opened


async def check_releases(catalog):
    await catalog.check_health()
    assert await catalog.versions(APP) == ["1.10.0+b.7", "1.0.0"]
    fetched = await fetch(catalog, version="1.10.0+b.7")
    assert await catalog.local_blob(fetched, ACCESS, limit=100) == BLOB
    assert isinstance(await failure(fetch(catalog, version="2.0.0")), NotFoundError)
    assert isinstance(await failure(catalog.versions("acme.org/unknown")), NotFoundError)


@pytest.mark.parametrize("layer", ["json", "yaml", "yaml+tar", "cnudie"])
async def test_what_is_published_is_read_back(repositories, registry, layer):
    url = f"{registry.url}/read-back/{layer.replace('+', '-')}"
    await publish(url, RELEASES, blobs=[BLOB], layer=layer)
    await check_releases(open_url(repositories, url))


async def test_the_gardener_graph_survives_a_registry(repositories, registry):
    lines = public_data("descriptors/gardener-graph.v2.jsonl").read_bytes().splitlines()
    descriptors = [parse_descriptor(line) for line in lines]
    await publish(f"{registry.url}/survives", descriptors, layer="cnudie")
    catalog = open_url(repositories, f"{registry.url}/survives")
    fetched = await asyncio.gather(*(fetch(catalog, *each.id) for each in descriptors))
    assert [each.descriptor.document for each in fetched] == [d.document for d in descriptors]


async def test_a_password_opens_the_registry_and_only_for_who_has_it(private, repositories):
    right = login(private, username=USER, password=PASSWORD)
    await check_releases(open_url(repositories, private.url, right))

    wrong = login(private, username=USER, password="guess")
    for entries, matched in (([], "no credentials matched"), ([wrong], "credentials matched")):
        catalog = open_url(repositories, private.url, *entries)
        await catalog.check_health()
        for attempt in (fetch(catalog, version="1.10.0+b.7"), catalog.versions(APP)):
            assert str(await failure(attempt)) == (
                f"repository {private.url}: HTTP 401 Unauthorized: denied or absent ({matched})"
            )


async def test_a_refresh_token_opens_the_registry(with_tokens, repositories):
    credentials = login(with_tokens, refreshToken=REFRESH_TOKEN)
    await check_releases(open_url(repositories, with_tokens.url, credentials))


async def test_the_certificate_is_checked_unless_the_config_waives_it(private):
    credentials = login(private, username=USER, password=PASSWORD)
    async with Repositories() as without_ca:
        error = await failure(fetch(open_url(without_ca, private.url, credentials)))
        assert "is not trusted: unable to get local issuer certificate" in str(error)
        await fetch(open_url(without_ca, private.url, credentials, http(insecureSkipVerify=True)))


async def test_plain_http_to_a_tls_port_fails(with_password, repositories):
    catalog = open_url(repositories, with_password.url.replace("https", "http"))
    assert (await failure(catalog.check_health())).status == 400


async def test_a_refused_push_names_the_version(with_password, authority):
    with pytest.raises(PublishError, match=rf"cannot push {APP}:1\.0\.0 to .*HTTP 401"):
        await publish(with_password.url, RELEASES[:1], ca_file=authority.certificate)
