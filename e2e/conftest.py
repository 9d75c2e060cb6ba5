"""Fixtures on top of the plugin's `registry`, `namespace` and `client`.

Each pytest-xdist worker has one control plane, and runs a module from start to end.
"""

import signal
from contextlib import ExitStack, contextmanager

import pytest

from e2e.harness import cluster as shipped
from e2e.harness.controller import ControllerProcess
from e2e.harness.shop import publish_shop

_running = pytest.StashKey[list[ControllerProcess]]()


@pytest.fixture(scope="session", autouse=True)
def children_hear_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, which their children would inherit."""
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def control_plane():
    # Tests replay the history of Jobs, of which the watch cache keeps only about a minute.
    with shipped.new_control_plane("--watch-cache-sizes=jobs.batch#0") as started:
        yield started


@pytest.fixture(scope="session")
def installed_control_plane(control_plane):
    shipped.install(control_plane)
    return control_plane


@pytest.fixture(scope="module")
def cluster(installed_control_plane):
    """The control plane with our CRDs. Objects of our kinds are removed after each module."""
    yield installed_control_plane
    shipped.remove_our_objects(installed_control_plane)


@pytest.fixture(scope="session")
def shop_url(registry):
    """The URL of a repository that holds the sample catalog."""
    return publish_shop(registry)


@contextmanager
def _starter(request, cluster, directory):
    running = request.config.stash.setdefault(_running, [])
    with ExitStack() as stack:

        def start(*flags, kubeconfig=None, env=None, wait=True):
            process = ControllerProcess(
                kubeconfig or shipped.controller_kubeconfig(cluster, *flags),
                *flags,
                log_file=directory / f"controller-{len(list(directory.iterdir()))}.log",
                env=env,
            )
            stack.enter_context(process)
            running.append(process)
            stack.callback(running.remove, process)
            return process.wait_ready() if wait else process

        yield start


@pytest.fixture
def start_controller(request, cluster, tmp_path_factory):
    """`start_controller(*flags, kubeconfig=, env=, wait=True)`, killed when the test ends.

    It reconciles every namespace unless given `--namespace`, so do not mix it with `controller`.
    """
    with _starter(request, cluster, tmp_path_factory.mktemp("controllers")) as start:
        yield start


@pytest.fixture(scope="module")
def start_module_controller(request, cluster, tmp_path_factory):
    """`start_controller` for processes that live until the module ends."""
    with _starter(request, cluster, tmp_path_factory.mktemp("controllers")) as start:
        yield start


@pytest.fixture(scope="module")
def controller(start_module_controller):
    """One controller with default flags for the whole module."""
    return start_module_controller()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed:
        for process in item.config.stash.get(_running, []):
            report.sections.append((f"end of {process.log_file}", process.log_tail(30)))
    return report
