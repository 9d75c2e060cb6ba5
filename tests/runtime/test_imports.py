import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

from discovery_controller import runtime


def test_every_public_name_is_the_one_that_type_checkers_see():
    imports = [
        (node.module, alias.name)
        for node in ast.walk(ast.parse(Path(runtime.__file__).read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.startswith("discovery_controller")
        for alias in node.names
    ]

    assert sorted(name for _, name in imports) == sorted(runtime.__all__)
    assert set(runtime.__all__) <= set(dir(runtime))
    for module, name in imports:
        assert getattr(runtime, name) is getattr(importlib.import_module(module), name)


def test_an_unknown_name_is_an_import_error():
    with pytest.raises(ImportError, match="Manger"):
        from discovery_controller.runtime import Manger  # noqa: F401


@pytest.mark.parametrize(
    ("statement", "unwanted"),
    [
        ("import discovery_controller.api", {"aiohttp", "structlog", "prometheus_client"}),
        (
            "from discovery_controller.runtime import *",
            {"discovery_controller.ocm", "discovery_controller.runtime.kinds.core_v1"},
        ),
        (
            "from discovery_controller.runtime import Manager",
            {"aiohttp.web", "cryptography", "kubernetes_asyncio", "yaml"},
        ),
    ],
)
def test_an_import_loads_only_what_it_needs(statement, unwanted):
    script = f"{statement}; import sys; print(*sys.modules)"

    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()

    assert not unwanted & set(loaded)
