import pytest

from e2e.installation.site import Site


@pytest.fixture(scope="module")
def plane(cluster):
    """With the garbage collector and the namespace controller."""
    cluster.start_controller_manager()
    yield cluster
    cluster.stop_controller_manager()


@pytest.fixture(scope="module")
def controller(plane, start_module_controller):
    return start_module_controller("--controllers=repository,component,installation")


@pytest.fixture
def site(plane, controller):
    return Site(plane)
