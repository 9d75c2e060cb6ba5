import pytest

from discovery_controller.testing.programs import path_with
from e2e.installation.site import Site


@pytest.fixture(scope="module")
def plane(cluster):
    cluster.start_controller_manager("job-controller")
    yield cluster
    cluster.stop_controller_manager()


@pytest.fixture(scope="module")
def controller(plane, start_module_controller):
    flags = "--controllers=repository,component,resource,installation", "--render-timeout=8s"
    return start_module_controller(*flags, env=path_with("helm", "kustomize"))


@pytest.fixture
def site(plane, controller):
    return Site(plane)
