"""Graphs as transfers and years of releases leave them, walked through a registry."""

from discovery_controller.api import Query
from discovery_controller.pipeline import ComponentId, Request
from discovery_controller.pipeline.resolve import GraphResolver
from tests.ocm.repository.reading import APP, EVER, open_url
from tests.ocm.scripted_registry import component

LIB = "acme.org/lib"


async def walk(repositories, server):
    catalog = open_url(repositories, server.url)
    root = ComponentId(APP, "1.0.0")
    request = Request(query=Query(), catalog=catalog, root=root, not_before=EVER)
    graph = await GraphResolver().resolve(request)
    return {str(id): fetched.descriptor for id, fetched in graph.nodes.items()}


def with_digest(value, algorithm="SHA-256", normalisation="jsonNormalisation/v4alpha1"):
    root = component(APP, references=[LIB])
    root["component"]["componentReferences"][0]["digest"] = {
        "hashAlgorithm": algorithm,
        "normalisationAlgorithm": normalisation,
        "value": value,
    }
    return root


async def test_schemas_and_layouts_may_be_mixed_in_one_graph(repositories, server):
    middle = {
        "apiVersion": "ocm.software/v3alpha1",
        "kind": "ComponentVersion",
        "metadata": {"name": LIB, "version": "1.0.0", "provider": {"name": "acme"}},
        "spec": {"references": [{"name": "base", "componentName": LIB, "version": "0.9.0"}]},
    }
    server.add(component(APP, references=[LIB]))
    server.add(middle, layer="yaml+tar")
    server.add(component(LIB, "0.9.0"), layer="cnudie")
    found = await walk(repositories, server)
    assert set(found) == {f"{APP}:1.0.0", f"{LIB}:1.0.0", f"{LIB}:0.9.0"}
    assert found[f"{LIB}:1.0.0"].document["meta"] == {"schemaVersion": "v2"}


async def test_references_that_repeat_a_name_or_a_whole_identity_are_all_kept(repositories, server):
    root = component(APP, references=[(LIB, "1.0.0"), (LIB, "2.0.0"), (LIB, "2.0.0")])
    for reference in root["component"]["componentReferences"]:
        reference["name"] = "lib"
    server.add(root, component(LIB), component(LIB, "2.0.0"))
    found = await walk(repositories, server)
    assert set(found) == {f"{APP}:1.0.0", f"{LIB}:1.0.0", f"{LIB}:2.0.0"}
    assert len(found[f"{APP}:1.0.0"].references) == 3
    assert server.count() == 2 * 3


async def test_a_child_whose_digest_changed_in_a_transfer_does_not_fail_the_walk(
    repositories, server
):
    server.add(with_digest("00" * 32), component(LIB))
    assert f"{LIB}:1.0.0" in await walk(repositories, server)


async def test_a_digest_of_empty_fields_is_no_digest(repositories, server):
    server.add(with_digest("", "", ""), component(LIB))
    (reference,) = (await walk(repositories, server))[f"{APP}:1.0.0"].references
    assert not reference.has_digest
