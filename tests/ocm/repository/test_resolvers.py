"""Components that live outside the base repository."""

import pytest

from discovery_controller.ocm.config import ConfigSource, parse_config
from discovery_controller.ocm.repository import NotFoundError, Repositories, RepositoryError
from discovery_controller.ocm.repository_spec import parse_oci_spec
from tests.ocm.repository.reading import (
    APP,
    NO_RETRIES,
    failure,
    fetch,
    login,
    ocmconfig,
    open_url,
    resolver,
)
from tests.ocm.scripted_registry import component

CHILD = "github.com/gardener/etcd"


def fallback(url):
    rule = {"repository": {"type": "OCIRegistry", "baseUrl": url}}
    return {"type": "ocm.config.ocm.software/v1", "resolvers": [rule]}


async def test_a_child_in_another_registry_is_read_with_that_registrys_credentials(
    repositories, server, other_server
):
    server.add(component(APP))
    other_server.add(component(CHILD))
    other_server.demand_basic({"bob": "b"})
    catalog = open_url(
        repositories,
        server.url,
        resolver("github.com/gardener/*", other_server.url),
        login(server, username="alice", password="a"),
        login(other_server, username="bob", password="b"),
    )
    assert str((await fetch(catalog)).repository) == server.url
    assert str((await fetch(catalog, CHILD)).repository) == other_server.url
    assert await catalog.versions(CHILD) == ["1.0.0"]


async def test_a_matching_resolver_is_final_except_for_the_root(repositories, server, other_server):
    server.add(component(APP))
    catalog = open_url(repositories, server.url, resolver("*", other_server.url))
    await fetch(catalog, from_base=True)
    error = await failure(fetch(catalog))
    assert str(error) == (
        f"repository {other_server.url}: HTTP 404 Not Found (no credentials matched)"
    )


async def test_fallbacks_follow_the_base_only_when_it_lacks_the_version(
    repositories, server, other_server
):
    server.add(component(APP))
    other_server.add(component(APP), component(APP, "2.0.0"), component(CHILD))
    catalog = open_url(repositories, server.url, fallback(other_server.url), NO_RETRIES)
    assert str((await fetch(catalog)).repository) == server.url
    assert str((await fetch(catalog, version="2.0.0")).repository) == other_server.url
    assert await catalog.versions(APP) == ["2.0.0", "1.0.0"]
    assert await catalog.newest(CHILD) == "1.0.0"

    nowhere = await failure(fetch(catalog, version="3.0.0"))
    assert isinstance(nowhere, NotFoundError)
    assert server.url in str(nowhere)
    assert other_server.url in str(nowhere)

    server.fail(503)
    assert (await failure(fetch(catalog, CHILD))).status == 503
    assert (await failure(catalog.versions(APP))).status == 503


async def test_the_fingerprint_follows_repositories_and_never_credentials(
    repositories, server, other_server
):
    def fingerprint(url, *entries):
        return open_url(repositories, url, *entries).fingerprint

    plain = fingerprint(server.url)
    assert fingerprint(server.url, login(server, username="a", password="b"), NO_RETRIES) == plain
    moved = {
        fingerprint(other_server.url),
        fingerprint(server.url, resolver("a/*", other_server.url)),
        fingerprint(server.url, resolver("b/*", other_server.url)),
    }
    assert len(moved - {plain}) == 3


async def test_a_resolver_is_no_way_into_the_file_system(server, tmp_path):
    rule = {"repository": {"type": "CTF", "filePath": str(tmp_path)}, "componentNamePattern": "*"}
    text = ocmconfig({"type": "resolvers.config.ocm.software/v1alpha1", "resolvers": [rule]})
    config = parse_config([ConfigSource("config", text.encode())], allow_local_paths=True)
    async with Repositories() as repositories:
        with pytest.raises(RepositoryError, match="--allow-local-paths"):
            await fetch(repositories.open(parse_oci_spec(server.url), config))
