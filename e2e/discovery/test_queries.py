"""Queries through the real API server, on graphs in a real registry."""

import asyncio
import json
from pathlib import Path

import pytest

from discovery_controller.ocm.storage.publish import publish
from e2e.discovery.tenant import Tenant, condition
from tests.cli.running import cli_json
from tests.public_data import public_data

CASES = json.loads((Path(__file__).parents[2] / "tests/cases/discovery.json").read_text("utf-8"))

GARDENER = """
apiVersion: delivery.ocm.software/v1alpha1
kind: Repository
metadata: {name: releases}
spec:
  repositorySpec: {type: OCIRegistry, baseUrl: "%(url)s"}
  interval: 10m
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Component
metadata: {name: root}
spec:
  repositoryRef: {name: releases}
  component: %(name)s
  semver: "%(version)s"
  interval: 10m
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata: {name: descriptors}
spec:
  componentRef: {name: root}
---
apiVersion: delivery.ocm.software/v1alpha1
kind: Discovery
metadata: {name: resources}
spec:
  componentRef: {name: root}
  extract:
    byResources: {component: component.name, version: component.version, name: resource.name}
"""


@pytest.fixture(scope="module")
def applied_cases(cluster, registry, controller):
    """Every case is applied at once, and each test waits for its own."""
    tenant = Tenant(cluster, cluster.create_namespace(), None)
    for name, graph in CASES["graphs"].items():
        url = f"{registry.url}/{tenant.namespace}/{name}"
        asyncio.run(publish(url, graph["descriptors"]))
        tenant.repository(name, url=url)
        root = graph["root"]
        tenant.settled(
            tenant.component(name, repository=name, component=root["name"], semver=root["version"])
        )
    return tenant, [
        tenant.discovery(f"case-{n}", component=case["graph"], **{"extract": None, **case["spec"]})
        for n, case in enumerate(CASES["cases"])
    ]


@pytest.mark.parametrize(
    "number", range(len(CASES["cases"])), ids=lambda n: CASES["cases"][n]["name"]
)
def test_case(applied_cases, number):
    tenant, applied = applied_cases
    expect = CASES["cases"][number]["expect"]
    discovery = tenant.until(applied[number], condition)
    status, ready = discovery["status"], condition(discovery)

    assert ready["reason"] == expect.get("reason", "Succeeded"), ready["message"]
    assert expect.get("messageContains", "") in ready["message"]
    # Through JSON text, as Python takes true for 1.
    assert json.dumps(status.get("extracted"), sort_keys=True) == json.dumps(
        expect.get("extracted"), sort_keys=True
    )
    if "components" in expect:
        components = [descriptor["component"] for descriptor in status["components"]]
        assert expect["components"] == [
            [each["name"], each["version"], [found["name"] for found in each["resources"] or ()]]
            for each in components
        ]
    else:
        assert "components" not in status


@pytest.mark.parametrize(
    "number", range(len(CASES["cases"])), ids=lambda n: CASES["cases"][n]["name"]
)
def test_the_command_line_prints_the_status_that_the_controller_wrote(
    applied_cases, registry, number
):
    tenant, applied = applied_cases
    case = CASES["cases"][number]
    discovery = tenant.until(applied[number], condition)
    root = CASES["graphs"][case["graph"]]["root"]
    ref = f"{registry.url}/{tenant.namespace}/{case['graph']}//{root['name']}:{root['version']}"

    code = int("reason" in case["expect"])
    printed = cli_json("query", ref, "-f", "-", input=json.dumps(discovery), code=code)

    def timeless(status):
        conditions = [{**each, "lastTransitionTime": None} for each in status["conditions"]]
        return json.dumps({**status, "conditions": conditions}, sort_keys=True, indent=1)

    assert timeless(printed) == timeless(discovery["status"])


def test_kubectl_applies_a_discovery_that_publishes_the_gardener_graph(
    cluster, registry, controller, namespace
):
    lines = public_data("descriptors/gardener-graph.v2.jsonl").read_text("utf-8").splitlines()
    descriptors = [json.loads(line) for line in lines]
    components = sorted(
        (each["component"] for each in descriptors), key=lambda c: (c["name"], c["version"])
    )
    referenced = {
        ref["componentName"] for c in components for ref in c["componentReferences"] or ()
    }
    [root] = [each for each in components if each["name"] not in referenced]
    url = f"{registry.url}/{namespace}"
    asyncio.run(publish(url, descriptors))

    def kubectl(*args, **options):
        return cluster.kubectl("-n", namespace, *args, **options).stdout

    kubectl("apply", "-f", "-", input=GARDENER % {"url": url, **root})
    kubectl("wait", "--for=condition=Ready", "--timeout=90s", "discovery", "--all")
    whole, records = json.loads(kubectl("get", "discovery", "-o", "json"))["items"]

    published = [each["component"] for each in whole["status"]["components"]]
    assert len(published) == 24
    assert [(each["name"], each["version"]) for each in published] == [
        (each["name"], each["version"]) for each in components
    ]
    assert len(records["status"]["extracted"]) == 175
    assert records["status"]["extracted"] == [
        {"component": each["name"], "version": each["version"], "name": resource["name"]}
        for each in components
        for resource in each["resources"] or ()
    ]
    assert records["status"]["summary"]["counts"]["resolved"] == 24

    heading, _, row = kubectl("get", "discovery").splitlines()
    assert heading.split() == ["NAME", "COMPONENT", "REF", "READY", "AGE", "STATUS"]
    assert row.split()[:3] == ["resources", "root", "True"]
    assert row.endswith("discovery succeeded with 175 results")
