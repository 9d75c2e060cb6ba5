"""A real Prometheus scrapes a working controller, and answers every shipped query."""

import json
import re
from urllib.parse import urlencode

import pytest

from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.serving.bodies import API_VERSION
from discovery_controller.testing import eventually, free_port
from discovery_controller.testing.admin import documents_of
from discovery_controller.testing.http import exchange
from discovery_controller.testing.process import Process
from e2e.harness import shop
from e2e.harness.cluster import loopback_service
from e2e.harness.manifests import MANIFESTS, ROOT

RULES = MANIFESTS / "monitoring/alerts.yaml"
ALERTS = load_yaml(RULES.read_bytes())["groups"][0]["rules"]
DASHBOARD = json.loads(RULES.with_name("dashboard.json").read_text())
PANELS = [panel for panel in DASHBOARD["panels"] if panel["type"] != "row"]
VARIABLES = {"$namespace": "discovery-system", "$pod": ".*", "$__rate_interval": "5m"}


class Prometheus(Process):
    def __init__(self, directory, target, plane):
        self.port = free_port()
        labels = {"namespace": "discovery-system", "pod": "discovery-controller-0"}
        targets = [{"targets": [target], "labels": labels}]
        api_server = {
            "job_name": "apiserver",
            "scheme": "https",
            "authorization": {"credentials": plane.token},
            "tls_config": {"ca_file": str(plane.ca_file)},
            "scrape_interval": "5s",
            "static_configs": [{"targets": [f"127.0.0.1:{plane.port}"]}],
        }
        ours = {"job_name": "discovery-controller", "static_configs": targets}
        config = {
            "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
            "rule_files": [str(RULES)],
            "scrape_configs": [ours, api_server],
        }
        (directory / "config.json").write_text(json.dumps(config))
        command = [
            "prometheus",
            f"--config.file={directory / 'config.json'}",
            f"--storage.tsdb.path={directory / 'data'}",
            f"--web.listen-address=127.0.0.1:{self.port}",
        ]
        super().__init__(command, log_file=directory / "log")
        self.wait_until(lambda: exchange(self.port, "/-/ready").code == 200)

    def api(self, path, **parameters):
        reply = json.loads(exchange(self.port, f"/api/v1/{path}?{urlencode(parameters)}").body)
        if reply["status"] != "success":
            pytest.fail(f"{parameters}: {reply['error']}")
        return reply["data"]

    def query(self, expression):
        for name, value in VARIABLES.items():
            expression = expression.replace(name, value)
        return self.api("query", query=expression)["result"]


@pytest.fixture(scope="module")
def controller(cluster, start_module_controller):
    """With everything on that has metrics."""
    port = free_port()
    [api_service] = documents_of(MANIFESTS / "components/subresources/api-service.yaml")
    target = api_service["spec"]["service"]
    route = loopback_service(target["namespace"], target["name"], port)
    applied = cluster.apply([api_service, *route])
    yield start_module_controller(
        "--leader-elect", "--controllers=all", f"--subresource-bind-address=127.0.0.1:{port}"
    )
    for each in applied:
        cluster.delete(each)


@pytest.fixture(scope="module")
def work(cluster, registry):
    """Makes a new tenant with a good and a bad query, and a repository of its own."""

    def run():
        namespace = cluster.create_namespace()
        objects = [
            shop.repository(shop.publish_shop(registry, namespace)),
            shop.component(),
            shop.discovery(f"good-{namespace}"),
        ]
        for applied in cluster.apply(objects, namespace=namespace):
            shop.when_reconciled(cluster, applied)
        [bad] = cluster.apply(shop.discovery("bad", mark="1 / 0"), namespace=namespace)
        shop.when_reconciled(cluster, bad, "ExtractFailed")
        result = f"/apis/{API_VERSION}/namespaces/{namespace}/discoveries/good-{namespace}/result"
        eventually(lambda: cluster.kubectl("get", "--raw", result, check=False).returncode == 0)
        return namespace

    return run


@pytest.fixture(scope="module")
def prometheus(cluster, controller, work, tmp_path_factory):
    work()
    target = f"127.0.0.1:{controller.metrics_port}"
    with Prometheus(tmp_path_factory.mktemp("prometheus"), target, cluster) as started:
        # A rate is a number only if something happened between two scrapes.
        eventually(lambda: len(started.query("up == 1")) == 2)
        work()
        yield started


@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_every_query_of_the_dashboard_draws_a_labelled_line(prometheus, panel):
    for target in panel["targets"]:
        lines = eventually(
            lambda target=target: [
                line for line in prometheus.query(target["expr"]) if line["value"][1] != "NaN"
            ],
            timeout=15,
        )
        for label in re.findall(r"\{\{(\w+)\}\}", target["legendFormat"]):
            assert all(label in line["metric"] for line in lines)


@pytest.mark.parametrize("alert", ALERTS, ids=lambda alert: alert["alert"])
def test_every_alert_reads_series_that_exist_and_is_quiet_on_a_healthy_controller(
    prometheus, alert
):
    selectors = re.findall(r"(\w+)\{([^}]*)\}", alert["expr"])
    grouped = re.findall(r"by \(([^)]*)\)", alert["expr"])
    labels = {label for names in grouped for label in names.split(", ")}
    assert selectors
    for name, matchers in selectors:
        # Equality matchers must find something. The others pick out faults, and there are none.
        exact = ", ".join(re.findall(r'\w+="[^"]*"', matchers))
        series = prometheus.query(f"{name}{{{exact}}}")
        assert series, f"there is no {name}{{{exact}}}"
        # `up` only filters other series, so it need not have the labels that they are grouped by.
        needed = set(re.findall(r'(\w+)[=!]~?"', matchers)) | (set() if name == "up" else labels)
        assert needed <= series[0]["metric"].keys()
    # How late the loop runs depends on the machine that runs this test.
    eventually(lambda: prometheus.query(alert["expr"]) == [] or "EventLoop" in alert["alert"])


def test_no_label_names_an_object_a_component_or_a_registry(controller, work, registry):
    tenants = [work() for _ in range(3)]
    values = {value for sample in controller.metrics().samples for value in sample.labels.values()}
    for private in (*tenants, "acme.org", "shop", registry.host):
        assert [value for value in values if private in value] == []


def test_the_metrics_page_lists_every_family(prometheus, controller):
    page = (ROOT / "docs/metrics.md").read_text()
    its_own_page = (ROOT / "docs/ask/aggregated-api.md").read_text()
    for short_name in re.findall(r"`(\w+)[`{]", its_own_page):
        page += f"`discovery_controller_aggregated_{short_name}`"
    families = re.findall(r"^# TYPE (?!process_)(\w+)", controller.metrics().text, re.MULTILINE)
    assert len(families) > 30
    assert [name for name in families if f"`{name}`" not in page] == []


def test_prometheus_evaluates_the_rules_and_notices_that_the_controller_is_gone(
    prometheus, controller
):
    def healthy_rules():
        [group] = prometheus.api("rules")["groups"]
        return [rule["health"] for rule in group["rules"]] == ["ok"] * len(ALERTS)

    eventually(healthy_rules)
    down = 'ALERTS{alertname="DiscoveryControllerDown"}'
    eventually(lambda: not prometheus.query(down))

    assert controller.stop() == 0

    eventually(lambda: prometheus.query(down))
