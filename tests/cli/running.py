"""Runs the command line inside the test's process."""

import json
from pathlib import Path

from click.testing import CliRunner

from discovery_controller.cli import main
from tests.public_data import public_data

GARDENER_ROOT = "example.com/kubernetes-root-example:0.1499.0"


def cli(*arguments, code=0, input=None, env=None):
    """Nobody's own credentials or resolvers apply, unless `env` names them."""
    nobody = str(Path(__file__).with_name("no-home"))
    unset = dict.fromkeys(("OCM_CONFIG", "DOCKER_CONFIG", "XDG_CONFIG_HOME"))
    result = CliRunner().invoke(
        main,
        list(map(str, arguments)),
        input=input,
        env={"HOME": nobody, **unset, **(env or {})},
        catch_exceptions=False,
    )
    assert result.exit_code == code, result.output
    return result


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "-o", "json", **options).stdout)


def store(folder, documents):
    """Write descriptors to a folder, and return the REF of the first."""
    folder.mkdir(exist_ok=True)
    (folder / "descriptors.jsonl").write_text("\n".join(map(json.dumps, documents)))
    root = documents[0]["component"]
    return f"{folder}//{root['name']}:{root['version']}"


def gardener():
    return f"{public_data('descriptors/gardener-graph.v2.jsonl')}//{GARDENER_ROOT}"


def discovery(spec, name="question"):
    return {
        "apiVersion": "delivery.ocm.software/v1alpha1",
        "kind": "Discovery",
        "metadata": {"name": name},
        "spec": {"componentRef": {"name": "root"}, **spec},
    }
