"""Real operators' objects and CRDs, through the generated models."""

import gzip
import importlib.util
import subprocess
import sys
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

import pytest

from discovery_controller import runtime as rt
from discovery_controller.formats.yaml.documents import load_documents
from discovery_controller.runtime import kinds
from e2e.harness.controller import COMMAND
from tests.public_data import public_data


@cache
def releases():
    texts = {
        path.name.removesuffix(".yaml.gz"): gzip.decompress(path.read_bytes())
        for path in sorted(public_data("operators").glob("*.yaml.gz"))
    }
    return {
        name: (text, [i for d in load_documents(text) for i in d.value.get("items") or [d.value]])
        for name, text in texts.items()
    }


def kinds_in(*modules):
    return {
        (each.resource_type.api_version, each.resource_type.kind): each
        for module in modules
        for each in vars(module).values()
        if isinstance(each, type) and issubclass(each, rt.GeneratedObject)
    }


def without_nulls(value):
    if isinstance(value, dict):
        return {name: without_nulls(each) for name, each in value.items() if each is not None}
    return list(map(without_nulls, value)) if isinstance(value, list) else value


def unknown_fields(value):
    if isinstance(value, rt.Model):
        if not getattr(value, "_open", False):
            yield from (value.model_extra or {}).keys() - {"apiVersion", "kind"}
        value = vars(value)
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from unknown_fields(member)


def count_round_trips(models, objects):
    known = [(m, o) for o in objects if (m := models.get((o["apiVersion"], o["kind"])))]
    for model, document in known:
        read = model.from_json(document)
        assert without_nulls(read.to_json()) == without_nulls(document)
        assert not list(unknown_fields(read))
    return len(known)


def test_every_built_in_object_comes_back_unchanged():
    names = [each.name for each in iter_modules(kinds.__path__)]
    built_in = kinds_in(*(import_module(f"{kinds.__name__}.{name}") for name in names))
    objects = [each for _, found in releases().values() for each in found]
    custom = sum("monitoring.coreos.com" in each["apiVersion"] for each in objects)

    assert count_round_trips(built_in, objects) == len(objects) - custom > 500


@pytest.mark.timeout(900)
def test_every_crd_imports_passes_mypy_and_reads_its_instances(tmp_path):
    instances = 0
    for name, (text, objects) in releases().items():
        if not any(each["kind"] == "CustomResourceDefinition" for each in objects):
            continue
        file = tmp_path / f"{name.replace('-', '_').replace('.', '_')}.py"
        file.write_bytes(subprocess.check_output([COMMAND, "import-crd", "-"], input=text))
        spec = importlib.util.spec_from_file_location(file.stem, file)
        spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
        models = kinds_in(module)
        assert all(model.from_json({}) and model._foreign for model in models.values())
        instances += count_round_trips(models, objects)

    assert instances > 40
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", *tmp_path.glob("*.py")], capture_output=True, text=True
    )
    assert checked.returncode == 0, checked.stdout
