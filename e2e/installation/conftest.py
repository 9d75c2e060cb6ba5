import pytest

from e2e.installation.site import Site


@pytest.fixture(scope="module")
def plane(cluster):
    """With the controllers for garbage, namespaces, roles, Jobs and tokens."""
    cluster.start_controller_manager(
        "job-controller", "ttl-after-finished-controller", "serviceaccount-token-controller"
    )
    yield cluster
    cluster.stop_controller_manager()


@pytest.fixture(scope="module")
def controller(plane, start_module_controller):
    return start_module_controller("--controllers=repository,component,installation")


@pytest.fixture
def site(plane, controller):
    return Site(plane)
