"""The questions that users ask, on a real product's graph."""

import csv
import io

from tests.cli.running import GARDENER_ROOT, cli, cli_json, gardener

GARDENER = "github.com/gardener/gardener"


def test_one_query_lists_every_image_with_its_path():
    path = "path=referencePath.map(r, r.componentName).join(' > ')"
    columns = ("-c", "name=resource.name", "-c", "image=resource.access.imageReference", "-c", path)

    result = cli("query", gardener(), "--type", "ociImage", *columns, "-o", "csv")

    rows = list(csv.DictReader(io.StringIO(result.stdout)))
    assert len(rows) == 102
    assert all(row["image"].startswith("registry.example.com/") for row in rows)
    paths = {row["name"]: row["path"] for row in rows}
    assert paths["alpine"] == f"{GARDENER} > github.com/gardener/etcd-druid"
    assert paths["hyperkube"] == ""


def test_a_reference_brings_its_descendants_only_when_asked():
    question = ("query", gardener(), "--reference", GARDENER, "-c", "name=resource.name")

    assert len(cli_json(*question)["extracted"]) == 62
    assert len(cli_json(*question, "--include-descendants")["extracted"]) == 130


def test_why_shows_the_way_to_alpine():
    way = f"{GARDENER_ROOT} > {GARDENER}:v1.128.3 > github.com/gardener/etcd-druid:v0.32.0"

    block = cli("why", gardener(), "alpine").stdout.split("\n\n")[-1].splitlines()

    assert block[1].startswith("  ships alpine:")
    assert block[2:] == [f"  path  {way}"]


def test_the_tree_has_a_line_for_every_component_and_resource():
    assert len(cli("tree", gardener(), "--resources").stdout.splitlines()) == 24 + 175


def test_a_graph_does_not_differ_from_itself():
    result = cli("diff", gardener(), gardener())

    assert result.stdout == ""
    assert "no difference" in result.stderr
