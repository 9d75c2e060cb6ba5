import pytest

from e2e.discovery.conftest import neighbour, store, tenant  # noqa: F401
from e2e.serving.replicas import replicas_on


@pytest.fixture(scope="module")
def served(cluster, start_module_controller):
    """A leader and a standby behind the APIService, with the shipped rights."""
    with replicas_on(cluster, start_module_controller) as replicas:
        yield replicas
