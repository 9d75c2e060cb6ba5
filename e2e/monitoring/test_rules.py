"""The alert rules under promtool, and the objects that carry them to a cluster."""

import json
from pathlib import Path

import pytest

from discovery_controller.formats.yaml.documents import load_yaml
from e2e.harness.manifests import MANIFESTS, ROOT, helm_template, kustomize, of_kind
from e2e.harness.processes import succeed

RULES = MANIFESTS / "monitoring/alerts.yaml"
ALERTS = [rule["alert"] for rule in load_yaml(RULES.read_bytes())["groups"][0]["rules"]]
CASES = load_yaml(Path(__file__).with_name("alert_cases.yaml").read_bytes())


def promtool(*args):
    return succeed("promtool", *args)


def test_promtool_accepts_the_rules():
    assert f"{len(ALERTS)} rules found" in promtool("check", "rules", "--lint-fatal", RULES)


@pytest.mark.parametrize("name", dict.fromkeys([*ALERTS, *CASES]))
def test_an_alert_fires_on_its_fault_and_not_on_a_near_miss(name, tmp_path):
    alert = name.partition(",")[0]

    def case(series, firing):
        query = f'count(ALERTS{{alertname="{alert}", alertstate="firing"}}) or vector(0)'
        return {
            "interval": "1m",
            "input_series": [
                {"series": each.replace("{", '{job="discovery-controller", '), "values": values}
                for each, values in series.items()
            ],
            "promql_expr_test": [
                {"expr": query, "eval_time": "50m", "exp_samples": [{"value": firing}]}
            ],
        }

    tests = [case(CASES[name]["fires"], 1), case(CASES[name]["quiet"], 0)]
    file = tmp_path / "cases.json"
    file.write_text(json.dumps({"rule_files": [str(RULES)], "tests": tests}))

    assert "SUCCESS" in promtool("test", "rules", file)


def test_every_alert_has_an_entry_in_the_troubleshooting_page():
    page = (ROOT / "docs/troubleshooting.md").read_text()
    assert [alert for alert in ALERTS if f"`{alert}`" not in page] == []


@pytest.mark.parametrize(
    "render",
    [
        lambda: kustomize("default") + kustomize("monitoring"),
        lambda: helm_template(
            *(f"--set=monitoring.{part}=true" for part in ("serviceMonitor", "alerts", "dashboard"))
        ),
    ],
    ids=["kustomize", "helm"],
)
def test_the_shipped_objects_scrape_the_service_under_the_job_that_the_rules_select(render):
    documents = render()
    [monitor] = of_kind(documents, "ServiceMonitor")
    [service] = of_kind(documents, "Service")
    [rule] = of_kind(documents, "PrometheusRule")
    [dashboard] = of_kind(documents, "ConfigMap")
    labels = service["metadata"]["labels"]

    assert monitor["metadata"]["namespace"] == service["metadata"]["namespace"]
    assert monitor["spec"]["selector"]["matchLabels"].items() <= labels.items()
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    assert labels[monitor["spec"]["jobLabel"]] == "discovery-controller"
    assert rule["spec"] == load_yaml(RULES.read_bytes())
    assert list(dashboard["data"].values()) == [RULES.with_name("dashboard.json").read_text()]
