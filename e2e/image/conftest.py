"""Builds the real Dockerfile with no container engine. It needs root, on Debian."""

import shutil
import ssl
import tempfile
from pathlib import Path

import pytest

from e2e.harness.manifests import ROOT
from e2e.harness.processes import succeed
from e2e.image.images import Images

BASE = ROOT / "build/image/base.tar"
_PACKAGES = "python3,python3-venv,python3-pip,python-is-python3,ca-certificates,libstdc++6"


@pytest.fixture(scope="session")
def images():
    """Holds `base`, which is Debian's Python in place of the image of a registry."""
    if missing := [name for name in ("mmdebstrap", "buildah", "bwrap") if not shutil.which(name)]:
        pytest.fail(f"{missing[0]} is needed: install mmdebstrap, buildah and bubblewrap")
    if not BASE.exists():
        BASE.parent.mkdir(parents=True, exist_ok=True)
        partial = BASE.with_name("partial.tar")
        succeed("mmdebstrap", "--variant=essential", f"--include={_PACKAGES}", "bookworm", partial)
        partial.rename(BASE)
    with tempfile.TemporaryDirectory(prefix="image-") as directory:
        Path(directory).chmod(0o755)
        images = Images(Path(directory))
        container = images.buildah("from", "scratch")
        images.buildah("add", container, BASE, "/")
        # The build downloads packages, so it must trust what this machine trusts.
        trusted = "/etc/ssl/certs/ca-certificates.crt"
        images.buildah("copy", container, ssl.get_default_verify_paths().cafile or trusted, trusted)
        variables = ("PATH=/usr/local/bin:/usr/bin:/bin", f"PIP_CERT={trusted}")
        images.buildah("config", *(f"--env={each}" for each in variables), container)
        images.buildah("commit", "--rm", container, "base")
        yield images


@pytest.fixture(scope="session")
def image(images):
    return images.build("discovery-controller", ROOT, PYTHON_IMAGE="localhost/base")


@pytest.fixture
def service_account(images):
    """Writes what a kubelet mounts for an account."""

    def mount(plane, namespace, name):
        folder = Path(tempfile.mkdtemp(dir=images.directory))
        folder.chmod(0o755)
        (folder / "token").write_text(plane.service_account_token(namespace, name))
        (folder / "namespace").write_text(namespace)
        (folder / "ca.crt").write_bytes(plane.ca_file.read_bytes())
        return folder

    return mount
