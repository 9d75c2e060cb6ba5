import subprocess
import sys
from pathlib import Path

import pytest

from discovery_controller.api import Component, Discovery, RefreshRequest, Repository
from discovery_controller.runtime import crd_for

GENERATOR = Path(__file__).parents[2] / "hack" / "generate_crds.py"


def undescribed(schema, path):
    for name, member in schema.get("properties", {}).items():
        if "description" not in member:
            yield f"{path}.{name}"
        yield from undescribed(member.get("items", member), f"{path}.{name}")


@pytest.mark.parametrize("kind", [Repository, Component, Discovery, RefreshRequest])
def test_kubectl_explain_has_text_for_every_field(kind):
    schema = crd_for(kind)["spec"]["versions"][0]["schema"]["openAPIV3Schema"]
    assert list(undescribed(schema, "")) == [".apiVersion", ".kind", ".metadata"]


def test_the_check_names_each_stale_file_and_generating_mends_them(tmp_path):
    def generate(*flags):
        command = [sys.executable, GENERATOR, f"--directory={tmp_path}", *flags]
        return subprocess.run(command, capture_output=True, text=True)

    assert generate().returncode == 0
    fresh = {file.name: file.read_text() for file in tmp_path.iterdir()}
    (tmp_path / "components.yaml").rename(tmp_path / "retired.yaml")
    (tmp_path / "discoveries.yaml").write_text(fresh["discoveries.yaml"] + "# edited\n")
    (tmp_path / "mine.yaml").write_text("# not generated\n")

    checked = generate("--check")
    assert checked.returncode == 1
    named = [Path(line.split(" is stale")[0]).name for line in checked.stderr.splitlines()]
    assert named == ["components.yaml", "discoveries.yaml", "retired.yaml"]

    assert generate().returncode == 0
    after = {file.name: file.read_text() for file in tmp_path.iterdir()}
    assert after == fresh | {"mine.yaml": "# not generated\n"}
