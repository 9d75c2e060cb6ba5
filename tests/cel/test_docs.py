"""Runs the examples and tables of docs/ask/cel.md through the real stages."""

import json
import re
from pathlib import Path

import pytest
import yaml

from discovery_controller.cel.library import STANDARD
from discovery_controller.cel.macros import USAGE
from discovery_controller.pipeline import StageError
from discovery_controller.pipeline.expressions.functions import FUNCTIONS
from tests.pipeline.catalogs import ask

PAGE = (Path(__file__).parents[2] / "docs" / "ask/cel.md").read_text(encoding="utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def table(first_heading):
    lines = PAGE[PAGE.index(f"| {first_heading} |") :].split("\n\n")[0].splitlines()[2:]
    return [[cell.strip().replace("`", "") for cell in line.split("|")[1:-1]] for line in lines]


(DESCRIPTOR,) = map(yaml.safe_load, blocks("yaml"))
EXAMPLES = [re.split(r" +// ", line) for block in blocks("cel") for line in block.splitlines()]


async def outcome(spec):
    """The records, or the failure."""
    try:
        return list((await ask([DESCRIPTOR], spec)).items)
    except StageError as error:
        return error


@pytest.mark.parametrize(("source", "shown"), EXAMPLES)
async def test_an_example_gives_what_it_shows(source, shown):
    result = await outcome({"extract": {"byResources": {"it": source}}})
    if shown.startswith("fails: "):
        assert shown.removeprefix("fails: ") in result.message
    else:
        expected = {} if shown == "omitted" else {"it": json.loads(shown)}
        assert json.dumps(result) == json.dumps([expected])


@pytest.mark.parametrize("row", table("Result"), ids=lambda row: row[0])
async def test_the_table_of_outcomes_holds_in_every_mode(row):
    _, source, in_selector, in_field, in_expression = row
    records = {"no match": [], "field omitted": [{}], "field is null": [{"it": None}]}
    for spec, stated in (
        ({"componentSelector": {"expression": source}}, in_selector),
        ({"resourceSelector": {"expression": source}}, in_selector),
        ({"extract": {"byResources": {"it": source}}}, in_field),
        ({"extract": {"byComponents": {"it": source}}}, in_field),
        ({"extract": {"expression": f"[{{'it': {source}}}]"}}, in_expression),
    ):
        result = await outcome(spec)
        assert getattr(result, "reason", result) == records.get(stated, stated), spec


@pytest.mark.parametrize("row", table("Where"), ids=lambda row: row[0])
async def test_each_place_has_exactly_the_listed_variables(row):
    for place in row[0].split(", "):
        section, _, mode = place.partition(".")
        for variable in (name for name, _ in table("Variable")):
            source = f"false && dyn({variable})"
            clause = {mode: {"it": source}} if mode.startswith("by") else {"expression": source}
            result = await outcome({section: clause})
            refused = "undeclared reference" in getattr(result, "message", "")
            assert refused == (variable not in row[1].split(", ")), (place, variable)


def test_every_function_and_macro_is_on_the_page():
    names = {function.name for function in (*STANDARD, *FUNCTIONS)} | USAGE.keys()
    words = [name.removeprefix("math.") for name in names if name[0].isalpha()]
    assert [word for word in words if not re.search(rf"\b{re.escape(word)}[`(]", PAGE)] == []


def test_the_example_of_an_added_function_runs():
    (code,) = blocks("python")
    names = {}
    exec(code, names)
    assert names["program"].evaluate({"name": "a/b"}) == "a"
