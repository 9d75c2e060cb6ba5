"""Every way in which a component version is stored, and the broken ones that must be refused."""

import json

import pytest
from aiohttp import web

from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.descriptor.model import Descriptor, parse_descriptor
from discovery_controller.ocm.repository import NotFoundError
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.artifact import pack_tar
from tests.ocm.repository.reading import APP, QUICK_RETRIES, failure, fetch, open_url
from tests.ocm.scripted_registry import component
from tests.public_data import public_data

DOCUMENT = component(APP, labels=[{"name": "owner", "value": "Zoë Müller"}])
PUBLISHED = Descriptor.from_document(DOCUMENT).document
VND = "application/vnd."
JSON_LAYER = f"{VND}ocm.software.component-descriptor.v2+json"
OCM_CONFIG = f"{VND}ocm.software.component.config.v1+json"


def stored(server, media_type, data):
    data = data if isinstance(data, bytes) else json.dumps(data).encode()
    server.blobs[layout.digest_of(data)] = data
    return {"mediaType": media_type, "digest": layout.digest_of(data), "size": len(data)}


def manifest(server, layer, *, config_type=OCM_CONFIG, layers=None):
    config = stored(server, config_type, {"componentDescriptorLayer": layer})
    return {
        "schemaVersion": 2,
        "mediaType": layout.IMAGE_MANIFEST,
        "config": config,
        "layers": layers or [layer],
    }


def tag(server, document, name="1.0.0"):
    data = json.dumps(document).encode()
    server.put_manifest(APP, name, data)
    digest = layout.digest_of(data)
    return {"mediaType": document.get("mediaType"), "digest": digest, "size": len(data)}


def encoded(media_type):
    if media_type.endswith("+json"):
        return DOCUMENT
    text = dump_yaml(DOCUMENT).encode()
    if media_type.endswith("+tar"):
        return pack_tar({"README": b"first", "/component-descriptor.yaml": text})
    return text


@pytest.mark.parametrize(
    "media_type",
    [
        "ocm.software.component-descriptor.v2+json",
        "ocm.software.component-descriptor.v2+yaml",
        "ocm.software.component-descriptor.v2+yaml+tar",
        "gardener.cloud.cnudie.component-descriptor.v2+json",
        "gardener.cloud.cnudie.component-descriptor.v2+yaml",
        "gardener.cloud.cnudie.component-descriptor.v2+yaml+tar",
        "oci.gardener.cloud.cnudie.component-descriptor.config.v2+yaml+tar",
    ],
)
async def test_each_descriptor_media_type_is_read_in_two_requests(repositories, server, media_type):
    tag(server, manifest(server, stored(server, VND + media_type, encoded(media_type))))
    fetched = await fetch(open_url(repositories, server.url))
    assert fetched.descriptor.document == PUBLISHED
    assert [seen.kind for seen in server.requests] == ["manifest", "blob"]


@pytest.mark.parametrize(
    "config_type",
    [
        "ocm.software.component.config.v1+json",
        "gardener.cloud.cnudie.component.config.v1+json",
        "oci.gardener.cloud.cnudie.component-descriptor-metadata.config.v2+json",
    ],
)
async def test_the_config_blob_decides_between_two_descriptor_layers(
    repositories, server, config_type
):
    decoy = stored(server, JSON_LAYER, component(APP))
    real = stored(server, JSON_LAYER, DOCUMENT)
    tag(server, manifest(server, real, config_type=VND + config_type, layers=[decoy, real]))
    catalog = open_url(repositories, server.url)
    assert (await fetch(catalog)).descriptor.document == PUBLISHED
    assert await catalog.versions(APP) == ["1.0.0"]


async def test_a_local_blob_that_is_a_descriptor_is_not_taken_for_the_descriptor(
    repositories, server
):
    real = stored(server, JSON_LAYER, DOCUMENT)
    shipped = stored(server, JSON_LAYER, component(APP))
    shipped["annotations"] = {layout.ARTIFACT_ANNOTATION: "[]"}
    layers = [shipped, {**real, "mediaType": "application/tar"}]
    tag(server, manifest(server, real, layers=layers))
    assert (await fetch(open_url(repositories, server.url))).descriptor.document == PUBLISHED


async def test_an_index_is_read_through_its_first_manifest(repositories, server):
    inner = tag(server, manifest(server, stored(server, JSON_LAYER, DOCUMENT)), "inner")
    index = tag(server, {"mediaType": layout.IMAGE_INDEX, "manifests": [inner]})
    catalog = open_url(repositories, server.url)
    fetched = await fetch(catalog)
    assert fetched.descriptor.document == PUBLISHED
    assert fetched.manifest_digest == index["digest"]
    assert await catalog.versions(APP) == ["1.0.0"]


async def test_a_manifest_may_leave_out_its_media_type(repositories, server):
    document = manifest(server, stored(server, JSON_LAYER, DOCUMENT))
    del document["mediaType"]
    tag(server, document)
    assert (await fetch(open_url(repositories, server.url))).descriptor.document == PUBLISHED


async def test_the_path_of_the_base_url_prefixes_repository_names(repositories, server):
    server.add(DOCUMENT, prefix="team/ocm")
    await fetch(open_url(repositories, f"{server.url}/team/ocm/"))
    assert server.requests[0].target == f"/v2/team/ocm/component-descriptors/{APP}/manifests/1.0.0"


async def test_build_metadata_is_asked_for_as_a_tag_and_published_with_its_plus(
    repositories, server
):
    server.add(component(APP, "1.0.0+abc"))
    fetched = await fetch(open_url(repositories, server.url), version="1.0.0+abc")
    assert server.requests[0].target.endswith("/manifests/1.0.0.build-abc")
    assert fetched.descriptor.component["version"] == "1.0.0+abc"


@pytest.mark.parametrize("version", ["0.4.0-build.516", "1.25.5-distroless", "rel-2026.T08b.01"])
async def test_a_pinned_version_of_any_spelling_fetches_only_its_tag(repositories, server, version):
    server.add(component(APP, version), component(APP, "2.0.0"))
    fetched = await fetch(open_url(repositories, server.url), version=version)
    assert fetched.descriptor.id.version == version
    assert [seen.kind for seen in server.requests] == ["manifest", "blob"]


@pytest.mark.parametrize("layer", ["json", "yaml", "yaml+tar", "cnudie"])
async def test_every_public_descriptor_is_the_same_through_a_registry(repositories, server, layer):
    folder = public_data("descriptors")
    texts = [path.read_bytes() for path in sorted(folder.glob("*.yaml"))]
    texts += (folder / "gardener-graph.v2.jsonl").read_bytes().splitlines()
    assert len(texts) == 39
    for number, text in enumerate(texts):
        expected = parse_descriptor(text)
        server.add(text, prefix=f"p{number}", layer=layer)
        fetched = await fetch(open_url(repositories, f"{server.url}/p{number}"), *expected.id)
        assert fetched.descriptor.document == expected.document


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_layer_with_a_bom_and_crlf_reads_as_a_clean_one(repositories, server, encoding):
    server.add(dump_yaml(DOCUMENT).replace("\n", "\r\n").encode(encoding), layer="yaml+tar")
    assert (await fetch(open_url(repositories, server.url))).descriptor.document == PUBLISHED


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda data: data.replace(b'"acme"', b'"evil"'), "does not match its digest"),
        (lambda data: data[:-10], "truncated or edited"),
        (lambda data: data + b"\n", "longer than its size"),
    ],
)
async def test_an_edited_blob_is_refused(repositories, server, edit, cause):
    artifact = server.add(DOCUMENT)
    server.blobs = {digest: edit(data) for digest, data in artifact.blobs.items()}
    catalog = open_url(repositories, server.url)
    assert cause in str(await failure(fetch(catalog)))
    server.add(DOCUMENT)
    assert (await fetch(catalog)).descriptor.document == PUBLISHED


async def test_a_body_that_breaks_off_is_refused(repositories, server):
    async def break_off(request):
        data = server.blobs[request.path.rpartition("/")[2]]
        response = web.StreamResponse(headers={"Content-Length": str(len(data))})
        await response.prepare(request)
        await response.write(data[:20])
        request.transport.close()
        return response

    server.add(DOCUMENT)
    server.on(break_off, path="/blobs/")
    error = await failure(fetch(open_url(repositories, server.url, QUICK_RETRIES)))
    assert "was truncated, after 3 attempts" in str(error)


async def test_a_manifest_that_differs_from_its_announced_digest_is_refused(repositories, server):
    artifact = server.add(DOCUMENT)
    announced = {"Docker-Content-Digest": layout.digest_of(artifact.manifest)}
    server.fail(200, headers=announced, body=artifact.manifest.decode() + " ", path="/manifests/")
    assert "does not match its digest" in str(
        await failure(fetch(open_url(repositories, server.url)))
    )


@pytest.mark.parametrize("other", [("acme.org/other", "1.0.0"), (APP, "2.0.0")])
async def test_a_descriptor_under_the_wrong_name_is_refused(repositories, server, other):
    server.put_manifest(APP, "1.0.0", server.add(component(*other)).manifest)
    catalog = open_url(repositories, server.url)
    await fetch(catalog, *other)
    assert f"holds the descriptor of '{other[0]}:{other[1]}'" in str(await failure(fetch(catalog)))


async def test_a_missing_blob_is_a_broken_version_and_not_an_absent_one(repositories, server):
    server.add(DOCUMENT)
    server.blobs.clear()
    error = await failure(fetch(open_url(repositories, server.url)))
    assert not isinstance(error, NotFoundError)
    assert "the descriptor is missing: HTTP 404" in str(error)


BLOB = {"mediaType": JSON_LAYER, "digest": "sha256:" + "0" * 64, "size": 2}


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        ([], "not a JSON object"),
        ({"mediaType": VND + "docker.distribution.manifest.v2+json"}, "docker.distribution"),
        ({"mediaType": {"secret": "text"}}, "of unknown media type"),
        ({"manifests": []}, "does not begin with an OCI image manifest"),
        ({"config": {**BLOB, "mediaType": VND + "oci.image.config.v1+json"}}, "no component"),
        ({"config": BLOB, "layers": "none"}, "not a list"),
        ({"config": BLOB, "layers": [{**BLOB, "digest": "sha256:../../x"}]}, "no valid sha256"),
        ({"config": BLOB, "layers": [{**BLOB, "size": -1}]}, "no valid size"),
        ({"config": BLOB, "layers": [{**BLOB, "size": 16 * MIB + 1}]}, "limit of 16 MiB"),
        ({"config": {**BLOB, "mediaType": OCM_CONFIG, "size": 5 * MIB}}, "limit of 4 MiB"),
        ({"config": BLOB, "padding": " " * 4 * MIB}, "limit of 4 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_manifest_is_refused_before_any_blob_is_fetched(
    repositories, server, document, cause
):
    server.put_manifest(APP, "1.0.0", json.dumps(document).encode())
    error = await failure(fetch(open_url(repositories, server.url)))
    assert cause in str(error)
    assert server.count("blob") == 0


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (pack_tar({"other.yaml": b"a: 1"}), "has no component-descriptor.yaml"),
        (pack_tar({"../component-descriptor.yaml": b"a: 1"}), "outside the archive"),
        (b"plain text", "not a tar archive"),
        (pack_tar({"component-descriptor.yaml": b"component: ["}), "invalid descriptor"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
async def test_a_bad_layer_names_its_fault(repositories, server, data, cause):
    tag(server, manifest(server, stored(server, f"{layout.OCM_DESCRIPTOR}+yaml+tar", data)))
    assert cause in str(await failure(fetch(open_url(repositories, server.url))))


@pytest.mark.parametrize(
    ("name", "version"),
    [
        ("acme.org/../../other", "1.0.0"),
        ("acme.org/app?x=", "1.0.0"),
        ("acme.org/%2e%2e", "1.0.0"),
        (APP, "../../tags/list"),
        (APP, "1.0.0\r\nX: y"),
        (APP, ""),
    ],
)
async def test_a_name_or_version_never_changes_the_shape_of_a_url(
    repositories, server, name, version
):
    error = await failure(fetch(open_url(repositories, server.url), name, version))
    assert "cannot be a registry" in str(error)
    assert server.count() == 0
