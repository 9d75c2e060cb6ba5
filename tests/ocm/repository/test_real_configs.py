"""Configurations as the kubelet and the first OCM command line take them."""

import base64

import pytest
from aiohttp import web

from discovery_controller.ocm.config import ConfigSource, parse_config
from discovery_controller.ocm.errors import RepositorySpecError
from discovery_controller.ocm.repository import Repositories
from discovery_controller.ocm.repository_spec import parse_oci_spec, parse_repository_spec
from tests.ocm.repository.reading import APP, failure, fetch, login, open_url
from tests.ocm.scripted_registry import component


@pytest.mark.parametrize(
    ("key", "registry", "matches"),
    [
        ("*.registry.example", "eu.registry.example", True),
        ("*.registry.example", "a.eu.registry.example", False),
        ("*.registry.example", "registry.example", False),
        ("app*.registry.example", "app-1.registry.example", True),
        ("*.registry.example", "eu.registry.example:5000", False),
        ("127.0.0.*:5000", "http://127.0.0.1:5000", True),
        ("registry.example:443", "registry.example", True),
        ("registry.example:443", "http://registry.example", False),
    ],
)
async def test_the_keys_of_a_pull_secret_match_as_for_the_kubelet(key, registry, matches):
    text = f'{{"auths": {{"{key}": {{"username": "robot", "password": "x"}}}}}}'
    config = parse_config([ConfigSource("pull", text.encode(), "docker")], allow_local_paths=False)
    assert bool(await config.find_credentials(parse_oci_spec(registry))) is matches


@pytest.mark.parametrize("form", ["stringdata", "data", "certificateAuthority"])
async def test_a_tenants_ca_is_trusted_for_that_tenant_alone(authority, tls_server, form):
    pem = authority.certificate.read_text()
    async with Repositories() as repositories:
        tls_server.add(component(APP))
        root = {form: base64.b64encode(pem.encode()).decode() if form == "data" else pem}
        entry = {"type": "rootcerts.config.ocm.software", "rootCertificates": [root]}
        if form == "certificateAuthority":
            entry = login(tls_server, certificateAuthority=pem)
        await fetch(open_url(repositories, tls_server.url, entry))
        assert "not trusted" in str(await failure(fetch(open_url(repositories, tls_server.url))))


async def test_a_credential_repository_for_npm_is_passed_over(repositories, server):
    server.add(component(APP))
    npm = {"repository": {"type": "NPMConfig/v1", "npmrcFile": "~/npmrc"}}
    entry = {"type": "credentials.config.ocm.software", "repositories": [npm]}
    assert (await fetch(open_url(repositories, server.url, entry))).descriptor.id.name == APP


def test_the_digest_name_mapping_is_refused_by_name():
    spec = {"type": "OCIRegistry", "baseUrl": "r.example"}
    assert parse_repository_spec(spec | {"componentNameMapping": "urlPath"}).host == "r.example"
    with pytest.raises(RepositorySpecError, match="sha256-digest"):
        parse_repository_spec(spec | {"componentNameMapping": "sha256-digest"})


@pytest.mark.parametrize(
    "link", ['/v2/x?last=1; rel="next"', "</v2/x>; rel='next'", "</v2/x>", "<"]
)
async def test_a_link_that_cannot_be_parsed_gives_no_newest_version(repositories, server, link):
    async def answer(request):
        return web.json_response({"tags": ["1.0.0"]}, headers={"Link": link})

    server.add(component(APP))
    server.on(answer, path="/tags/list")
    assert "Link header" in str(await failure(open_url(repositories, server.url).newest(APP)))
