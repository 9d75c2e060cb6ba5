import pytest

from discovery_controller.runtime import crd_for
from e2e.runtime.sites import Site


@pytest.fixture(scope="session")
def plane(control_plane):
    """The control plane, serving Sites."""
    control_plane.install_crds([crd_for(Site)])
    return control_plane
