"""The commands in the manual and in `--help` run, and the manual shows what they print."""

import re
import shlex
from pathlib import Path

import pytest

from discovery_controller.cli import main
from tests.cli.running import cli, cli_json

DOCS = Path(__file__).parents[2] / "docs"
BLOCK = re.compile(r"^```(\w+)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)


def arguments_of(command):
    program, *arguments = shlex.split(command.replace("\\\n", " "))
    assert program == "discovery-controller"
    return arguments


@pytest.mark.parametrize("page", ["ask/cli.md", "ask/how-to.md", "../README.md"])
def test_the_page_shows_what_its_commands_print(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ran = 0
    for language, text in BLOCK.findall((DOCS / page).read_text("utf-8")):
        if language == "yaml" and text.startswith("# "):
            file = Path(text.partition("\n")[0].removeprefix("# "))
            file.parent.mkdir(exist_ok=True)
            file.write_text(text)
            if file.name == "images.yaml":
                images = cli_json("query", "./catalog.tgz//acme.org/shop:1.1.0", "-f", file)
                assert {*map(tuple, images["extracted"])} == {("component", "image")}
                ran += 1
        for command, shown in COMMAND.findall(text):
            code = 0 if "Error: " not in shown else 2 if "typo.yaml" in command else 1
            code = 3 if "--fail-if-any" in command else code
            result = cli(*arguments_of(command), code=code)
            assert result.stdout + result.stderr == shown
            ran += 1
    assert ran >= 3


@pytest.mark.parametrize("name", main.list_commands(None))
def test_every_help_page_has_an_example(name):
    assert f"discovery-controller {name}" in cli(name, "--help").stdout.partition("Example")[2]


@pytest.mark.parametrize(
    "name", ["query", "tree", "why", "diff", "graph", "verify", "images", "sbom", "versions"]
)
def test_the_examples_in_the_help_run_on_the_sample_catalog(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("sample", "catalog.tgz")
    Path("discovery.yaml").write_text("spec: {}")
    examples = cli(name, "--help").stdout.partition("Example")[2].replace("\\\n", " ")

    results = [cli(*arguments_of(command)) for command in examples.splitlines()[1:]]

    assert results
    assert all(result.stdout or Path("shop.html").exists() for result in results)
