import os
import shutil
import subprocess

import pytest

from e2e.harness.manifests import ROOT


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    """A git repository with the files of the working tree, committed or not, and nothing else."""
    repository = tmp_path_factory.mktemp("source")
    listing = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    for name in subprocess.check_output(listing, cwd=ROOT, text=True).split("\0"):
        if (ROOT / name).is_file():
            (repository / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, repository / name)
    git = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    for args in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "--message=Snapshot"]):
        subprocess.run([*git, *args], cwd=repository, check=True, capture_output=True)
    return repository


@pytest.fixture
def new_user(tmp_path):
    """An environment that knows nothing of this checkout or of the make that runs the tests."""
    (tmp_path / "tmp").mkdir()
    inherited = ("MAKE", "MFLAGS", "ARGS", "VENV", "VIRTUAL_ENV", "PYTHONPATH", "PYTEST_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(inherited)}
    return {**kept, "TMPDIR": str(tmp_path / "tmp")}
