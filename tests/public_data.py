"""Finds the public test files, which live beside the checkout and are never copied into it."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2] / "shared" / "data"


def public_data(relative: str) -> Path:
    """Return the path, or skip the calling test or module. In CI an absent file is a failure."""
    path = ROOT / relative
    if not path.exists():
        reason = f"public test data is not beside the checkout: ../shared/data/{relative}"
        if os.environ.get("CI") == "true":
            pytest.fail(reason)
        pytest.skip(reason, allow_module_level=True)
    return path
