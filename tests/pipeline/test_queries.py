import hashlib
import json
import tracemalloc

import pytest

from discovery_controller.api import Query
from discovery_controller.pipeline import (
    ExtractError,
    MarshalError,
    PayloadLimit,
    PayloadTooLargeError,
    ReturnOnly,
    SelectorError,
    Work,
    default_pipeline,
)
from discovery_controller.pipeline.expressions.bindings import view_of
from discovery_controller.pipeline.expressions.programs import Place, Programs
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import MemoryCatalog, ask, chain, fan, labels, request_for, resource

SHOP = [
    component("x/shop", references=["x/web", "x/api", "x/base"]),
    component(
        "x/web",
        references=["x/base"],
        resources=[resource("nginx"), resource("chart", type="helmChart")],
    ),
    component(
        "x/api",
        references=["x/db", "x/db"],
        resources=[resource("api", extraIdentity={"arch": "arm"})],
    ),
    component(
        "x/db", references=["x/base"], resources=[resource("postgres", labels=labels(replicas=3))]
    ),
    component("x/base", resources=[resource("alpine")]),
]


def by_components(**fields):
    return {"extract": {"byComponents": fields}}


def names(outcome):
    return [document["component"]["name"] for document in outcome.items]


def limited_to(size):
    return default_pipeline().writing_to(ReturnOnly(PayloadLimit(size, "ask for less")))


def unscheduled():
    return Work(10**8, lambda units: None)


async def test_a_resource_selector_sees_the_whole_resource():
    outcome = await ask(SHOP, {"resourceSelector": {"expression": "resource.type == 'helmChart'"}})

    assert names(outcome) == ["x/web"]
    assert [each["name"] for each in outcome.items[0]["component"]["resources"]] == ["chart"]


@pytest.mark.parametrize("selector", ["referenceSelector", "componentSelector"])
async def test_other_selectors_have_no_resource(selector):
    with pytest.raises(SelectorError, match="resource"):
        await ask(SHOP, {selector: {"expression": "resource.type == 'x'"}})


async def test_trimming_leaves_the_shared_descriptor_whole():
    pipeline, catalog = default_pipeline(), MemoryCatalog(SHOP)
    before = json.dumps((await pipeline.run(request_for(catalog))).items)

    await pipeline.run(
        request_for(catalog, {"resourceSelector": {"matchIdentity": {"name": "chart"}}})
    )

    assert json.dumps((await pipeline.run(request_for(catalog))).items) == before


async def test_descendants_follow_a_kept_target_and_still_pass_the_other_selectors():
    spec = {"referenceSelector": {"matchIdentity": {"componentName": "x/api"}}}
    assert names(await ask(SHOP, spec)) == ["x/api"]
    spec["includeDescendants"] = True
    assert names(await ask(SHOP, spec)) == ["x/api", "x/base", "x/db"]
    spec["componentSelector"] = {"expression": "identity.name != 'x/db'"}
    assert names(await ask(SHOP, spec)) == ["x/api", "x/base"]


async def test_descendants_change_nothing_without_a_reference_selector():
    assert len((await ask(SHOP, {"includeDescendants": True})).items) == 5


async def test_the_reference_path_is_the_shortest_and_empty_for_the_root():
    outcome = await ask(SHOP, by_components(of="component.name", path="referencePath"))

    paths = {record["of"]: record["path"] for record in outcome.items}
    assert paths["x/shop"] == []
    assert paths["x/base"] == [{"name": "ref-2", "version": "1.0.0", "componentName": "x/base"}]
    assert [step["name"] for step in paths["x/db"]] == ["ref-1", "ref-0"]


async def test_parents_come_from_the_unfiltered_graph_sorted_and_once_each():
    spec = {
        "resourceSelector": {"expression": "identity.name in ['alpine', 'postgres']"},
        "extract": {"byResources": {"parents": "parents"}},
    }

    outcome = await ask(SHOP, spec)

    assert [record["parents"] for record in outcome.items] == [
        [{"name": name, "version": "1.0.0"} for name in parents]
        for parents in (["x/db", "x/shop", "x/web"], ["x/api"])
    ]


async def test_paths_cost_nothing_unless_they_are_used():
    frugal = default_pipeline(budget=50_000)

    assert (
        len((await ask(chain(2000), by_components(n="component.name"), pipeline=frugal)).items)
        == 2000
    )
    with pytest.raises(ExtractError, match="cost limit"):
        await ask(chain(2000), by_components(n="size(referencePath)"), pipeline=frugal)


async def test_the_path_to_the_end_of_a_long_chain_is_whole():
    last = {"componentSelector": {"matchIdentity": {"name": "acme.org/link-1999"}}}

    outcome = await ask(chain(2000), last | by_components(path="referencePath"))

    assert len(outcome.items[0]["path"]) == 1999


async def test_numbers_are_doubles_in_expressions_and_integers_in_descriptors():
    outcome = await ask(SHOP, {"resourceSelector": {"expression": "labels.replicas + 1.0 == 4.0"}})

    assert '"value": 3}' in json.dumps(outcome.items)


def test_queries_share_one_view_of_a_descriptor_which_copies_only_what_holds_integers():
    descriptor = list(MemoryCatalog(SHOP).nodes.values())[3].descriptor

    view = view_of(descriptor, unscheduled())

    assert view is view_of(descriptor, unscheduled())
    assert view["component"]["resources"][0]["access"] is descriptor.resources[0]["access"]


async def test_the_summary_counts_what_each_stage_left():
    spec = {
        "referenceSelector": {"expression": "true"},
        "componentSelector": {"expression": "identity.name != 'x/db'"},
        "resourceSelector": {"expression": "identity.name != 'api'"},
        "extract": {"expression": "[{}]"},
    }

    assert (await ask(SHOP, spec)).summary.to_json() == {
        "root": {"name": "x/shop", "version": "1.0.0"},
        "counts": {
            "resolved": 5,
            "afterReferenceSelector": 4,
            "afterComponentSelector": 3,
            "afterResourceSelector": 2,
            "resources": 3,
            "results": 1,
        },
        "fingerprint": "in-memory",
    }


@pytest.mark.parametrize(
    ("spec", "start", "end"),
    [
        (
            {"referenceSelector": {"expression": "true &&\n  int(identity.name) > 0"}},
            "reference selector: line 2, column ",
            "(component x/api:1.0.0, reference ref-0:1.0.0)",
        ),
        (
            {"componentSelector": {"expression": "dyn(null)"}},
            "component selector: line 1, column 1: the expression must give a boolean, not null",
            "(component x/api:1.0.0)",
        ),
        (
            {"resourceSelector": {"expression": "resource.name + 1 == 2"}},
            "resource selector: line 1, column 15: ",
            "(component x/api:1.0.0, resource api:1.0.0 arch=arm)",
        ),
        (
            {"extract": {"byResources": {"z": "1 / 0", "a": "resource.name.charAt(5)"}}},
            'extract field "a": line 1, column ',
            "(component x/api:1.0.0, resource api:1.0.0 arch=arm)",
        ),
        (
            {"extract": {"expression": "[{'n': components[9]}]"}},
            "extract: line 1, column ",
            "index out of bounds: 9",
        ),
        (
            {"extract": {"expression": "components.map(d, {'n': d.component.resources[0].name})"}},
            "extract: line 1, column ",
            "(component x/shop:1.0.0)",
        ),
    ],
)
async def test_an_error_says_which_expression_failed_where_and_on_what(spec, start, end):
    with pytest.raises((SelectorError, ExtractError)) as caught:
        await ask(SHOP, spec)

    assert caught.value.message.startswith(start)
    assert caught.value.message.endswith(end)
    assert not caught.value.retry
    assert caught.value.graph_hash == (await ask(SHOP)).graph_hash


async def test_a_query_that_does_not_compile_fetches_nothing():
    catalog = MemoryCatalog(SHOP)
    spec = {"resourceSelector": {"expression": "resouce.name == ''"}} | by_components(a="(")

    with pytest.raises(SelectorError, match="did you mean 'resource'"):
        await default_pipeline().run(request_for(catalog, spec))
    with pytest.raises(ExtractError, match='field "a"'):
        await default_pipeline().check(Query.model_validate(by_components(a="(")))

    assert catalog.fetches == []


async def test_all_evaluations_of_a_query_share_one_budget():
    spec = {"componentSelector": {"expression": "lists.range(500).all(n, n >= 0)"}}
    frugal = default_pipeline(budget=20_000)

    await ask(fan(1), spec, pipeline=frugal)
    with pytest.raises(SelectorError, match="cost limit"):
        await ask(fan(100), spec, pipeline=frugal)


@pytest.mark.parametrize("value", ["0.0 / 0.0", "[{'deep': -1.0 / 0.0}]"])
async def test_a_number_that_json_lacks_is_not_written_as_null(value):
    with pytest.raises(MarshalError, match='field "ratio" of result 1'):
        await ask(SHOP, by_components(ratio=value))


@pytest.mark.parametrize("spec", [{}, by_components(), by_components(b="'é\\n'", a="null")])
async def test_the_limit_is_on_the_compact_json_to_the_byte(spec):
    outcome = await ask(SHOP, spec)
    text = json.dumps(outcome.items, separators=(",", ":"), sort_keys=True, ensure_ascii=False)
    size = len(text.encode())

    assert (outcome.size, outcome.payload_hash) == (size, hashlib.sha256(text.encode()).hexdigest())
    assert (await ask(SHOP, spec, pipeline=limited_to(size))).items == outcome.items
    with pytest.raises(PayloadTooLargeError) as caught:
        await ask(SHOP, spec, pipeline=limited_to(size - 1))
    assert (
        caught.value.message
        == f"5 results take {size} bytes, over the limit of {size - 1}: ask for less"
    )


async def test_a_list_too_long_to_encode_safely_is_refused():
    million_and_more = f"cel.bind(a, lists.range(100001), [{','.join('a' * 10)}].flatten())"

    with pytest.raises(PayloadTooLargeError, match=r'field "all" .* 1,000,010 entries'):
        await ask(chain(1), by_components(all=million_and_more))


async def test_an_error_in_a_late_record_is_not_hidden_by_the_size():
    with pytest.raises(ExtractError, match="x/web"):
        await ask(
            SHOP, by_components(n="component.name == 'x/web' ? 1 / 0 : 1"), pipeline=limited_to(5)
        )


async def test_an_oversize_result_is_never_held_in_memory():
    resources = [resource(f"r{number}") for number in range(400)]
    catalog = MemoryCatalog([component("x/a", labels=labels(a="x" * 100_000), resources=resources)])
    request = request_for(
        catalog, {"extract": {"byResources": {"a": "component.labels[0].value + resource.name"}}}
    )
    pipeline = limited_to(2**20)
    await pipeline.check(request.query)

    tracemalloc.start()
    try:
        with pytest.raises(PayloadTooLargeError, match=r"400 results take 400\d{5} bytes"):
            await pipeline.run(request)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()

    assert peak < 8 * 2**20


def test_compiled_expressions_are_kept_within_a_bound():
    programs, work = Programs(max_bytes=20_000), unscheduled()
    first = programs.get(Place.SELECTOR, "true", work)
    assert programs.get(Place.SELECTOR, "true", work) is first

    for number in range(20):
        programs.get(Place.SELECTOR, f"size(labels) == {number}", work)

    assert programs.get(Place.SELECTOR, "true", work) is not first
