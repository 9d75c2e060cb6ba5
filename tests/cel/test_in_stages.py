"""What a user reads in the Ready condition when an expression fails."""

import time

import pytest

from discovery_controller.pipeline import ExtractError, SelectorError, StageError
from tests.cel.hostile import FURTHER, NAMED
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import ask, resource

SHOP = [
    component("acme.org/shop", references=["acme.org/cart"]),
    component(
        "acme.org/cart", resources=[resource("image"), resource("chart", "latest")], sources=None
    ),
]


async def failure_of(kind, spec):
    with pytest.raises(kind) as caught:
        await ask(SHOP, spec)
    assert not caught.value.retry
    return caught.value.message


@pytest.mark.parametrize("name", NAMED)
@pytest.mark.parametrize(
    ("kind", "spec"),
    [
        (SelectorError, lambda source: {"componentSelector": {"expression": source}}),
        (ExtractError, lambda source: {"extract": {"byResources": {"field": source}}}),
    ],
    ids=["selector", "field"],
)
async def test_a_hostile_expression_fails_its_stage_within_two_seconds(name, kind, spec):
    source, _ = NAMED[name]
    # Processor time, so that the bound holds on a busy machine too.
    started = time.process_time()
    message = await failure_of(kind, spec(source))
    assert time.process_time() - started < 2
    assert any(cause in message for cause in ("limit", "regular expression", "must give a boolean"))


@pytest.mark.parametrize(
    ("reason", "spec"),
    [
        ("SelectorFailed", lambda source: {"componentSelector": {"expression": source}}),
        ("ExtractFailed", lambda source: {"extract": {"expression": source}}),
    ],
    ids=["selector", "extract"],
)
async def test_running_out_of_processor_time_is_retried_and_does_not_stall(reason, spec):
    source, _ = FURTHER["regex that defeats its automaton"]
    with pytest.raises(StageError, match="regular expressions of one evaluation") as caught:
        await ask(SHOP, spec(source))
    assert (caught.value.reason, caught.value.retry) == (reason, True)


CHART = "(component acme.org/cart:1.0.0, resource chart:latest)"
CART = "components.map(d, d.component).filter(c, c.name.endsWith('cart'))"
RESOURCES = f"{CART}.map(c, c.resources).flatten()"


@pytest.mark.parametrize(
    ("source", "where"),
    [
        (f"{RESOURCES}.filter(r, semverCheck(r.version, '*'))", CHART),
        (f"{CART}.map(c, c.resources.all(r, semverCheck(r.version, '*')))", CHART),
        (f"{RESOURCES}.map(r, {{'of': r}}).sortBy(x, semverCompare(x.of.version, '1'))", CHART),
        ("[components[0].component.resources[1].access.absent]", CHART),
        (
            "components.map(d, size(d.component.sources) + size(components[1]))",
            "(component acme.org/cart:1.0.0)",
        ),
        (
            "components[1].component.componentReferences.map(r, int(r.version))",
            "(component acme.org/shop:1.0.0, reference ",
        ),
        (
            "components.map(a, components.filter(b, a != b && int(a.component.name) > 0))",
            "(component acme.org/shop:1.0.0) and (component acme.org/cart:1.0.0)",
        ),
        (
            "components.map(d, size(d.component.name)).map(n, 1 / (n - 13))",
            "(component acme.org/cart:1.0.0)",
        ),
    ],
)
async def test_an_error_over_all_components_names_what_it_failed_on(source, where):
    assert where in await failure_of(ExtractError, {"extract": {"expression": source}})


async def test_an_error_that_no_descriptor_causes_blames_none():
    spec = {"extract": {"expression": "[null, 1, ''].map(n, 1 / 0)"}}
    assert (await failure_of(ExtractError, spec)).endswith("division by zero")


async def test_a_selector_error_names_the_selector_the_place_and_the_resource():
    source = "true &&\n  semverCheck(identity.version, '>=1')"
    message = await failure_of(SelectorError, {"resourceSelector": {"expression": source}})
    assert message.startswith("resource selector: line 2, column 3: semverCheck: invalid version")
    assert message.endswith("(component acme.org/cart:1.0.0, resource chart:latest)")


async def test_a_field_error_names_the_field_and_says_how_to_guard_a_null_list():
    fields = {"name": "component.name", "sources": "size(component.sources)"}
    message = await failure_of(ExtractError, {"extract": {"byResources": fields}})
    assert message.startswith('extract field "sources": line 1, column 1: no such overload')
    assert "component.sources == null ? 0 : size(component.sources)" in message
    assert message.endswith("(component acme.org/cart:1.0.0, resource image:1.0.0)")


@pytest.mark.parametrize(
    ("source", "nearest"),
    [("component.name", "components"), ("semverChek('1', '1')", "semverCheck")],
)
async def test_an_unknown_name_suggests_the_nearest_in_its_mode(source, nearest):
    message = await failure_of(ExtractError, {"extract": {"expression": source}})
    assert message.startswith("extract: line 1, column 1: undeclared reference")
    assert message.endswith(f"did you mean '{nearest}'?")
