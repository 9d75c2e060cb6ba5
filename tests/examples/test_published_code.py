"""What newcomers copy must be what runs, and must lean on nothing private."""

import ast
import importlib
import re
import subprocess
import sys
from pathlib import Path

import pytest

from discovery_controller.cli.author import init
from hack.generate_api_reference import PUBLIC_PACKAGES

ROOT = Path(__file__).parents[2]


def test_the_tutorial_shows_the_code_that_init_writes(tmp_path):
    blocks = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/write/tutorial.md").read_text(), re.DOTALL
    )
    init.callback(project := tmp_path / "site-operator")
    files = [(project / f"{each}site_operator.py").read_text() for each in ("", "test_")]
    without_docstrings = "".join(text.split("\n", 1)[1] for text in files)
    assert "".join(blocks).split() == without_docstrings.split()


@pytest.mark.parametrize(
    ("name", "limit"), [("cron_operator", 120), ("database_operator", 100), ("secret_copier", 30)]
)
def test_an_operator_is_short(name, limit):
    assert len((ROOT / "examples" / f"{name}.py").read_text().splitlines()) < limit


@pytest.mark.parametrize("path", sorted((ROOT / "examples").rglob("*.py")), ids=lambda p: p.name)
def test_an_example_uses_only_the_public_api(path):
    def public(package):
        assert package in PUBLIC_PACKAGES
        return importlib.import_module(package).__all__

    for node in ast.walk(ast.parse(path.read_text())):
        match node:
            case ast.ImportFrom(module="discovery_controller"):
                assert all(public(f"discovery_controller.{alias.name}") for alias in node.names)
            case ast.ImportFrom(module=module) if ".runtime.kinds" in module:
                names = [*module.split(".")[3:], *(alias.name for alias in node.names)]
                assert re.search(r"_v\d$", names[0])
            case ast.ImportFrom(module=module) if module.startswith(("discovery_", "reconcilers")):
                assert {alias.name for alias in node.names} <= set(public(module))
            case ast.Attribute(value=ast.Name(id="rt")):
                assert node.attr in public("discovery_controller.runtime")
            case ast.Attribute():
                assert not re.match("_[a-z]", node.attr)


def test_the_readmes_operator_prints_its_manifests(tmp_path):
    [code] = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    (script := tmp_path / "site_operator.py").write_text(code)
    printed = subprocess.check_output([sys.executable, script, "manifests", "--image=x"], text=True)
    assert "name: sites.web.example" in printed
