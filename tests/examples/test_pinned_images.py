import json
from pathlib import Path

import pytest

from tests.cli.running import cli_json

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    ("image", "exit_code", "reason"),
    [
        (f"example.org/app@sha256:{'0' * 64}", 0, "Succeeded"),
        ("example.org/app:1", 1, "SelectorFailed"),
    ],
)
def test_the_plugged_in_stage_decides_the_query(tmp_path, monkeypatch, image, exit_code, reason):
    resource = {"name": "app", "version": "1.0.0", "type": "ociImage", "relation": "external"}
    resource["access"] = {"type": "ociArtifact", "imageReference": image}
    component = {"name": "example.org/app", "version": "1.0.0", "provider": "example"}
    descriptor = {
        "meta": {"schemaVersion": "v2"},
        "component": {**component, "resources": [resource]},
    }
    (tmp_path / "app.json").write_text(json.dumps(descriptor))
    monkeypatch.syspath_prepend(EXAMPLES)
    ref = f"{tmp_path}//example.org/app"
    status = cli_json("query", ref, "--pipeline", "pinned_images:plug_in", code=exit_code)
    assert status["conditions"][0]["reason"] == reason
