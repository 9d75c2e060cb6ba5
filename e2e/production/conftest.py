import pytest

from e2e.harness.audit import audited_cluster


@pytest.fixture(scope="module")
def audited(tmp_path_factory):
    with audited_cluster(tmp_path_factory.mktemp("audited")) as started:
        yield started
