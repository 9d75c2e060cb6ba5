import pytest

from e2e.harness.audit import audited_cluster
from e2e.harness.shop import publish_shop


@pytest.fixture(scope="session")
def shop_url(registry):
    return publish_shop(registry)


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    with audited_cluster(tmp_path_factory.mktemp("audited")) as started:
        yield started
