import json
from pathlib import Path

import pytest

from discovery_controller.ocm.repository import Repositories
from discovery_controller.ocm.repository_spec import parse_oci_spec
from discovery_controller.pipeline import ComponentId, StageError, default_pipeline
from tests.ocm.scripted_registry import ScriptedRegistry
from tests.pipeline.catalogs import request_for

CASES = json.loads((Path(__file__).parents[1] / "cases" / "discovery.json").read_text())


def outline(document):
    component = document["component"]
    names = [resource["name"] for resource in component["resources"] or ()]
    return [component["name"], component["version"], names]


@pytest.mark.parametrize("case", CASES["cases"], ids=lambda case: case["name"])
async def test_the_case_gives_its_expected_result(case):
    graph, expected = CASES["graphs"][case["graph"]], case["expect"]
    async with ScriptedRegistry() as registry, Repositories() as repositories:
        registry.add(*graph["descriptors"])
        catalog = repositories.open(parse_oci_spec(registry.url))
        request = request_for(catalog, case["spec"], root=ComponentId(**graph["root"]))
        try:
            result = await default_pipeline().run(request)
        except StageError as error:
            result = error

    assert expected.get("messageContains", "") in result.message
    if "reason" in expected:
        assert result.reason == expected["reason"]
        assert result.retry == (result.reason == "ResolutionFailed")
    elif "components" in expected:
        assert result.field == "components"
        assert [outline(document) for document in result.items] == expected["components"]
    else:
        assert result.field == "extracted"
        as_text = [
            json.dumps(each, sort_keys=True) for each in (result.items, expected["extracted"])
        ]
        assert as_text[0] == as_text[1]
