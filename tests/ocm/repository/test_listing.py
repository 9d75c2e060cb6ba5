import json

import pytest

from discovery_controller.ocm.repository import NotFoundError
from discovery_controller.ocm.semver import Constraint
from tests.ocm.repository.reading import APP, NO_RETRIES, failure, fetch, open_url
from tests.ocm.scripted_registry import component


def releases(*versions):
    return [component(APP, version) for version in versions]


async def test_the_newest_of_many_pages_is_found_with_one_manifest(repositories, server):
    server.add(*releases(*(f"1.{minor}.0" for minor in range(250)), "9.0.0"))
    server.page_size = 100
    assert await open_url(repositories, server.url).newest(APP) == "9.0.0"
    assert (server.count("tags"), server.count("manifest")) == (3, 1)


async def test_versions_are_in_semver_order_and_keep_their_spelling(repositories, server):
    newest_first = ["v1.25.5", "1.25.5-distroless", "1.10", "1.9.0+7", "0.4.0-build.516", "0.4.0-a"]
    server.add(*releases(*newest_first, "rel-2026.T08b.01"))
    catalog = open_url(repositories, server.url)
    assert await catalog.versions(APP) == newest_first
    assert await catalog.newest(APP, Constraint.parse("<1.10").matches) == "1.9.0+7"
    assert await catalog.newest(APP, Constraint.parse(">2").matches) is None


async def test_of_equal_versions_one_is_listed_and_it_is_the_one_chosen(repositories, server):
    server.add(*releases("1.0.0+a", "1.0.0+b", "1.0.0"))
    catalog = open_url(repositories, server.url)
    assert await catalog.versions(APP) == [await catalog.newest(APP)] == ["1.0.0+b"]


async def test_the_annotation_tells_build_metadata_from_a_prerelease(repositories, server):
    server.add(*releases("1.0.0-rc.build-5", "2.0.0-rc+5"))
    assert await open_url(repositories, server.url).versions(APP) == [
        "2.0.0-rc+5",
        "1.0.0-rc.build-5",
    ]


async def test_digests_and_other_words_among_the_tags_cost_nothing(repositories, server):
    server.add(*releases("1.0.0"))
    hexadecimal = "ab" * 32
    tags = ["1.0.0", "latest", f"sha256:{hexadecimal}", f"sha256__{hexadecimal}", 7, None]
    server.fail(200, body=json.dumps({"tags": tags}), path="/tags/")
    assert await open_url(repositories, server.url).versions(APP) == ["1.0.0"]
    assert server.count("manifest") == 1


async def test_aliases_and_foreign_artifacts_with_version_tags_are_skipped(repositories, server):
    server.put_manifest(APP, "2", server.add(*releases("1.2.3")).manifest)
    server.put_manifest(APP, "3.0.0", server.add(component("acme.org/other", "3.0.0")).manifest)
    config = {"mediaType": "application/json", "digest": "sha256:" + "0" * 64, "size": 2}
    server.put_manifest(APP, "4.0.0", json.dumps({"config": config}).encode())
    server.put_manifest(APP, "5.0.0", b'{"schemaVersion": 1}')
    server.put_manifest(APP, "6.0.0", b"")
    server.fail(404, path="/manifests/6.0.0")
    catalog = open_url(repositories, server.url)
    assert await catalog.versions(APP) == ["1.2.3"]
    assert await catalog.newest(APP) == "1.2.3"


async def test_gardener_manifests_without_annotations_are_listed_and_read(repositories, server):
    server.add(*releases("v1.9.0", "v1.10.0+dev"), layer="cnudie")
    catalog = open_url(repositories, server.url)
    assert await catalog.versions(APP) == ["v1.10.0+dev", "v1.9.0"]
    await fetch(catalog, version="v1.10.0+dev")


async def test_an_old_annotation_with_its_prefix_is_understood(repositories, server):
    manifest = server.add(*releases("1.0.0")).manifest
    old = manifest.replace(APP.encode(), f"component-descriptors/{APP}".encode())
    server.put_manifest(APP, "1.0.0", old)
    assert await open_url(repositories, server.url).versions(APP) == ["1.0.0"]


async def test_listing_again_inspects_only_new_tags_and_drops_deleted_ones(repositories, server):
    server.add(*releases("1.0.0", "1.1.0"))
    await open_url(repositories, server.url).versions(APP)
    server.add(*releases("1.2.0"))
    del server.manifests[f"component-descriptors/{APP}"]["1.0.0"]
    assert await open_url(repositories, server.url).versions(APP) == ["1.2.0", "1.1.0"]
    assert server.count("manifest") == 3


async def test_an_unknown_component_is_an_error_and_null_tags_are_none(repositories, server):
    catalog = open_url(repositories, server.url)
    assert isinstance(await failure(catalog.versions(APP)), NotFoundError)
    server.fail(200, body='{"tags": null}')
    assert await catalog.versions(APP) == []


@pytest.mark.parametrize("status", [401, 403])
async def test_a_denied_listing_is_never_an_empty_one(repositories, server, status):
    server.fail(status)
    error = await failure(open_url(repositories, server.url).versions(APP))
    assert "denied or absent" in str(error)


async def test_a_failing_manifest_does_not_make_an_older_version_the_newest(repositories, server):
    server.add(*releases("1.0.0", "2.0.0"))
    server.fail(503, path="/manifests/2.0.0")
    catalog = open_url(repositories, server.url, NO_RETRIES)
    assert (await failure(catalog.newest(APP))).status == 503
    assert (await failure(catalog.versions(APP))).status == 503


@pytest.mark.parametrize(
    "link",
    [
        '<?last=1.0.0>; rel="next"',
        "<list?last=1.0.0>;rel=next",
        '<?last=0>; rel="prev", <{url}/v2/component-descriptors/{app}/tags/list?last=1.0.0>; '
        'type="a,b"; rel="next"',
    ],
)
async def test_links_may_be_relative_or_absolute(repositories, server, link):
    server.add(*releases("1.0.0", "2.0.0"))
    headers = {"Link": link.format(url=server.url, app=APP)}
    server.fail(200, body='{"tags": ["1.0.0"]}', headers=headers, times=1)
    assert await open_url(repositories, server.url).versions(APP) == ["2.0.0", "1.0.0"]
    assert server.requests[1].target.endswith("/tags/list?last=1.0.0")


@pytest.mark.parametrize(
    ("target", "cause"),
    [("{other}/v2/x/tags/list", "another origin"), ("?a=1", "in a loop"), ("gone", "is missing")],
)
async def test_a_list_that_cannot_be_followed_to_its_end_fails(
    repositories, server, other_server, target, cause
):
    link = f'<{target.format(other=other_server.url)}>; rel="next"'
    server.fail(200, body='{"tags": ["1.0.0"]}', headers={"Link": link}, path="/tags/list")
    error = await failure(open_url(repositories, server.url).versions(APP))
    assert cause in str(error)
    assert not isinstance(error, NotFoundError)
    assert other_server.count() == 0


async def test_too_many_tags_are_refused(repositories, server):
    server.fail(200, body=json.dumps({"tags": [f"1.0.{patch}" for patch in range(100_001)]}))
    assert "100,000 tags" in str(await failure(open_url(repositories, server.url).newest(APP)))
