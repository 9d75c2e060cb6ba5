import ssl

import pytest

from discovery_controller.ocm.repository import AccessOptions, Repositories
from discovery_controller.testing.certificates import Authority
from tests.ocm.scripted_registry import ScriptedRegistry


@pytest.fixture
async def repositories():
    async with Repositories(AccessOptions(allow_local_paths=True)) as opened:
        yield opened


@pytest.fixture
async def server():
    async with ScriptedRegistry() as started:
        yield started


@pytest.fixture
async def other_server():
    async with ScriptedRegistry() as started:
        yield started


@pytest.fixture(scope="session")
def authority(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("authority"), "company-ca")


@pytest.fixture
async def tls_server(authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*authority.server())
    async with ScriptedRegistry(tls=context) as started:
        yield started
