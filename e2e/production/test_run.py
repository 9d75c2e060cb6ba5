"""How the `run` process starts, fails and ends."""

import socket

import pytest

from discovery_controller.testing import eventually
from e2e.harness import shop


def test_environment_variables_set_flags_and_sigterm_exits_with_0(
    cluster, namespace, shop_url, start_controller
):
    env = {
        "DISCOVERY_CONTROLLER_CONTROLLERS": "repository",
        "DISCOVERY_CONTROLLER_NAMESPACE": namespace,
        "DISCOVERY_CONTROLLER_WORKERS": "3",
        "DISCOVERY_CONTROLLER_RESOLVER_CACHE_SIZE": "2Mi",
        "DISCOVERY_CONTROLLER_ALLOWED_REGISTRIES": "127.0.0.1:1",
    }
    controller = start_controller(env=env)
    [repository] = cluster.apply(shop.repository(shop_url), namespace=namespace)

    refused = shop.when_reconciled(cluster, repository, "GetRepositoryFailed")

    assert "--allowed-registries" in shop.ready_condition(refused)["message"]
    metrics = controller.metrics()
    [workers] = metrics.matching("controller_runtime_max_concurrent_reconciles")
    assert (workers.labels["controller"], workers.value) == ("repository", 3)
    assert metrics.total("discovery_controller_descriptor_cache_limit_bytes") == 2 * 2**20
    assert controller.stop() == 0
    assert len(controller.records()) == len(controller.log().splitlines())


def test_without_rights_it_is_alive_but_not_ready_and_names_what_it_lacks(
    cluster, start_controller
):
    kubeconfig = cluster.user_kubeconfig("nobody")
    controller = start_controller("--controllers=repository", kubeconfig=kubeconfig, wait=False)

    eventually(lambda: 'resource \\"repositories\\"' in controller.log())

    assert controller.probe("/healthz").code == 200
    assert controller.probe("/readyz").code == 500
    assert controller.metrics().total("discovery_controller_watches_down") > 0
    assert controller.stop() == 0


def test_a_port_in_use_is_one_log_line_and_exit_code_1(start_controller):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        controller = start_controller(f"--metrics-bind-address={address}", wait=False)
        assert controller.wait() == 1
    assert f"cannot listen on {address}" in controller.records()[-1]["error"]
    assert "Traceback" not in controller.log()


@pytest.mark.parametrize(
    ("flag", "cause"),
    [
        ("--context=staging", "no context named 'staging'"),
        (f"--registry-ca-file={__file__}", "does not hold valid PEM"),
    ],
    ids=["context", "ca-file"],
)
def test_an_unusable_file_is_exit_code_2_with_the_cause(start_controller, flag, cause):
    controller = start_controller(flag, wait=False)
    assert controller.wait() == 2
    assert cause in controller.log()
