import pytest

from e2e.installation.objects import binding
from e2e.upstream.product import FLAGS, Product


@pytest.fixture(scope="module")
def plane(cluster):
    cluster.start_controller_manager("job-controller")
    rights = binding(
        "ClusterRoleBinding", "deployer", "cluster-admin", "discovery-system", "deployer"
    )
    cluster.apply(rights)
    yield cluster
    cluster.stop_controller_manager()


@pytest.fixture(scope="module")
def controller(plane, start_module_controller):
    return start_module_controller(*FLAGS)


@pytest.fixture
def product(plane, registry):
    return Product(plane, registry)
