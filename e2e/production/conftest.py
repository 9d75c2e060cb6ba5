import pytest

from e2e.harness.shop import publish_shop


@pytest.fixture(scope="session")
def shop_url(registry):
    return publish_shop(registry)
