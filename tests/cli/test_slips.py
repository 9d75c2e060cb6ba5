"""Ordinary slips on the command line are understood, or explained."""

import pytest

from tests.cli.running import cli, cli_json, gardener, store
from tests.ocm.scripted_registry import component
from tests.pipeline.catalogs import resource


@pytest.fixture
def shop(tmp_path):
    documents = [
        component("x/shop", references=["x/web"], resources=[resource("chart", type="helmChart")]),
        component("x/web", resources=[resource("nginx"), resource("nginx", "2.0.0")]),
    ]
    return store(tmp_path / "shop", documents)


@pytest.mark.parametrize(
    ("flag", "value", "versions"),
    [
        ("--component", "x/web:1.0.0", ["1.0.0", "2.0.0"]),
        ("--component", "x/web:2.0.0", []),
        ("--reference", "x/web:1.0.0", ["1.0.0", "2.0.0"]),
        ("--resource", "nginx:2.0.0", ["2.0.0"]),
    ],
)
def test_a_name_can_be_given_with_its_version(shop, flag, value, versions):
    records = cli_json("query", shop, flag, value, "-c", "v=resource.version")["extracted"]

    assert [record["v"] for record in records] == versions


@pytest.mark.parametrize("output", ["table", "json"])
@pytest.mark.parametrize(
    ("flags", "hint"),
    [
        (["--type", "ociimage"], "resource types in the graph: helmChart, ociImage"),
        (["-c", "image=resource.acess.imageReference"], 'no record has "image"'),
        (["--component", "x/shop", "--include-descendants"], "descendants are added only"),
    ],
)
def test_a_query_that_is_probably_wrong_gets_a_hint(shop, flags, hint, output):
    assert hint in cli("query", shop, *flags, "-o", output).stderr


def test_a_sound_query_gets_no_hint(shop):
    flags = ("--reference", "x/web", "--include-descendants", "--type", "ociImage")

    assert cli("query", shop, *flags, "-c", "n=resource.name", "-o", "json").stderr == ""


def test_a_version_that_is_not_in_the_files_is_answered_with_those_that_are(shop):
    assert cli("tree", shop.removesuffix(".0"), code=1).stderr.endswith("; it has 1.0.0\n")


def test_asking_every_resource_for_its_address_says_how_to_leave_out_the_others():
    question = ("query", gardener(), "-c", "host=resource.access.toOCI().host")
    guard = "resource.access.hasOCI()"

    assert f"select only resources where {guard}" in cli(*question, code=1).stderr
    records = cli_json(*question, "--resource-where", guard)["extracted"]
    assert 102 <= len(records) < 175
    assert all(record["host"] for record in records)
