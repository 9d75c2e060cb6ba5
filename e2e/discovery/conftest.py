import pytest

from e2e.discovery.tenant import Tenant, app, lib
from tests.ocm.scripted_registry import ScriptedRegistry


@pytest.fixture
def store():
    """A registry of the test's own, with version 1.0.0 of the small graph."""
    with ScriptedRegistry() as registry:
        registry.add(app(), lib())
        yield registry


@pytest.fixture
def tenant(cluster, namespace, store):
    made = Tenant(cluster, namespace, store.url)
    yield made
    made.clear()


@pytest.fixture
def neighbour(cluster, store):
    """Another namespace."""
    made = Tenant(cluster, cluster.create_namespace(), store.url)
    yield made
    made.clear()
