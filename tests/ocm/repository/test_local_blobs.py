import json

import pytest

from discovery_controller.ocm.storage.layout import digest_of
from tests.ocm.repository.reading import APP, failure, fetch, open_path, open_url
from tests.ocm.scripted_registry import component
from tests.public_data import public_data


def access_to(*chunks):
    reference = ",".join(map(digest_of, chunks))
    return {"type": "localBlob", "localReference": reference, "mediaType": "text/plain"}


@pytest.fixture
async def shipping(repositories, server):
    """A catalog, and the fetched version that ships these chunks as one resource."""

    async def ship(*chunks):
        resource = {"name": "data", "type": "blob", "access": access_to(*chunks)}
        server.add(component(APP, resources=[resource]), blobs=chunks)
        catalog = open_url(repositories, server.url)
        return catalog, await fetch(catalog)

    return ship


async def test_a_local_blob_is_downloaded_once(shipping, server):
    catalog, fetched = await shipping(b"hello")
    assert await catalog.local_blob(fetched, access_to(b"hello"), limit=5) == b"hello"
    requests = server.count()
    assert await catalog.local_blob(fetched, access_to(b"hello"), limit=5) == b"hello"
    assert server.count() == requests


async def test_chunks_are_joined_and_count_together_against_the_limit(shipping):
    catalog, fetched = await shipping(b"one", b"two")
    access = access_to(b"one", b"two")
    assert await catalog.local_blob(fetched, access, limit=6) == b"onetwo"
    assert "limit of 5 bytes" in str(await failure(catalog.local_blob(fetched, access, limit=5)))


async def test_a_blob_of_the_repository_that_the_version_does_not_list_is_refused(shipping, server):
    catalog, fetched = await shipping(b"hello")
    server.blobs[digest_of(b"foreign")] = b"foreign"
    error = await failure(catalog.local_blob(fetched, access_to(b"foreign"), limit=100))
    assert "no part of this component version" in str(error)


async def test_an_edited_local_blob_is_refused(shipping, server):
    catalog, fetched = await shipping(b"hello")
    server.blobs[digest_of(b"hello")] = b"jello"
    error = await failure(catalog.local_blob(fetched, access_to(b"hello"), limit=100))
    assert "does not match its digest" in str(error)


@pytest.mark.parametrize(
    ("access", "cause"),
    [
        ({"type": "ociArtifact", "imageReference": "app:1"}, "'ociArtifact'"),
        ({"type": "localBlob"}, "localReference"),
        ({"type": "LocalBlob/v1", "localReference": "../../etc/passwd"}, "not a digest"),
    ],
)
async def test_an_access_that_names_no_local_blob_is_refused(shipping, access, cause):
    catalog, fetched = await shipping(b"hello")
    assert cause in str(await failure(catalog.local_blob(fetched, access, limit=100)))


async def first_blob(repositories, archive, name, version):
    catalog = open_path(repositories, public_data(f"ocm/ctf/{archive}"))
    fetched = await fetch(catalog, name, version)
    return await catalog.local_blob(fetched, fetched.descriptor.resources[0]["access"], limit=1000)


@pytest.mark.parametrize("suffix", ["", ".tar", ".tar.gz"])
async def test_blobs_that_the_older_tools_wrote_are_read(repositories, suffix):
    archive, name = f"legacy-helloworld{suffix}", "github.com/acme.org/helloworld"
    assert await first_blob(repositories, archive, name, "1.0.0") == b"test"


async def test_blobs_and_nested_manifests_that_go_wrote_are_read(repositories):
    leaf = await first_blob(repositories, "current-graph", "acme.org/leaf", "1.0.0+build.7")
    nested = await first_blob(repositories, "current-graph", "acme.org/nested", "2.0.0")
    assert leaf == b"hello\n"
    assert json.loads(nested)["schemaVersion"] == 2
    assert digest_of(nested).startswith("sha256:6fac146d")
