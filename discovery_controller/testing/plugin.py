"""pytest fixtures. pytest loads them by itself; nothing starts until a test asks for one."""

from collections.abc import AsyncIterator, Iterator
from typing import TYPE_CHECKING

import pytest

from discovery_controller.testing import ControlPlane, Registry

if TYPE_CHECKING:
    from discovery_controller.runtime import Client


@pytest.fixture(scope="session")
def control_plane() -> Iterator[ControlPlane]:
    """A real etcd and kube-apiserver, shared by the tests of this process."""
    with ControlPlane() as started:
        yield started


@pytest.fixture(scope="session")
def registry() -> Iterator[Registry]:
    """A real OCI registry, shared by the tests of this process."""
    with Registry() as started:
        yield started


@pytest.fixture
def namespace(control_plane: ControlPlane) -> str:
    """The name of a new namespace. It stays until the control plane stops."""
    return control_plane.create_namespace()


try:
    import pytest_asyncio
except ImportError:
    pass  # Without the `testing` extra, the user's own tests must still run.
else:

    @pytest_asyncio.fixture
    async def client(control_plane: ControlPlane) -> AsyncIterator["Client"]:
        """The runtime's client, as the administrator of `control_plane`."""
        from discovery_controller.runtime import Client, ClusterConfig

        async with Client(ClusterConfig.load(kubeconfig=control_plane.kubeconfig)) as opened:
            yield opened
