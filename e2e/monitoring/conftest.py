import os
import shutil

import pytest


@pytest.fixture(scope="session", autouse=True)
def prometheus_is_installed():
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        stop = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        stop("needs prometheus and promtool on PATH (Debian: apt-get install prometheus)")
