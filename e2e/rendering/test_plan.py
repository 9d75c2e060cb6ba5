"""What `plan` lists is what the controller then does."""

import json
import random

import pytest

from discovery_controller.api.common import LIFECYCLE_API_VERSION
from discovery_controller.testing import eventually
from discovery_controller.testing.programs import path_with
from e2e.installation.objects import annotated, config_map, crd, deployment, hook, job, make, widget
from e2e.installation.site import CONFIG_MAPS, JOBS, as_text, is_marked
from e2e.rendering.sources import in_config_map, small_chart
from tests.cli.running import cli


def plan(site, *objects, flags=(), code=0, text=False, **spec):
    spec = {"source": {"inline": as_text(objects)}, **spec}
    manifest = as_text([make(LIFECYCLE_API_VERSION, "Installation", "set", spec=spec)])
    where = f"--kubeconfig={site.plane.kubeconfig}", f"--namespace={site.namespace}"
    flags = (*flags, "-o", "text" if text else "json")
    result = cli(
        "plan", "-f-", *where, *flags, input=manifest, code=code, env=path_with("helm", "kustomize")
    )
    return result.output if text else json.loads(result.stdout)


def snapshot(site):
    """By kind and name: the uid, the content, and whether it is ours."""
    found = {}
    for api_version, kind in (CONFIG_MAPS, ("v1", "Secret"), JOBS):
        path = site.plane.path(api_version, kind, namespace=site.namespace)
        for item in site.plane.request("GET", path)["items"]:
            metadata = item["metadata"]
            content = item.get("data"), metadata.get("annotations", {}).keys() & OURS
            found[kind, metadata["name"]] = metadata["uid"], content, is_marked(item)
    found.pop(("ConfigMap", "kube-root-ca.crt"), None)
    return found


OURS = {"helm.sh/resource-policy"}


def happened(before, after, *, deleting=False):
    actions = {}
    for key in before.keys() | after.keys():
        old, new = before.get(key), after.get(key)
        if old is None or new is None:
            actions[key] = "create" if new else "delete" if deleting else "prune"
        elif old[0] != new[0]:
            actions[key] = "recreate"
        elif old[2] != new[2]:
            actions[key] = "adopt" if new[2] else "keep"
        elif old != new:
            actions[key] = "change"
    return actions


def listed(planned):
    return {(step["kind"], step["name"]): step["action"] for step in planned["steps"]}


def random_set(chance):
    objects = [config_map("always")]
    for number in chance.sample(range(8), chance.randrange(8)):
        name, value = f"o{number}", chance.choice("12")
        steer = {"apply-order": number % 3}
        if number == 0:
            objects.append(job(name, f"step:{value}"))
        elif number == 1:
            objects.append(hook(job(name), "pre-upgrade,post-install"))
        elif number == 2:
            objects.append(make("v1", "Secret", name, stringData={"a": value}, steer=steer))
        elif number == 3:
            steer["update-policy"] = "recreate-if-immutable"
            objects.append(config_map(name, value, immutable=True, steer=steer))
        else:
            keep = {"helm.sh/resource-policy": "keep"} if chance.random() < 0.3 else {}
            objects.append(annotated(config_map(name, value, steer=steer), keep))
    return objects


@pytest.mark.parametrize("seed", range(4))
def test_the_plan_is_what_happens(site, seed):
    chance = random.Random(seed)
    site.apply(make("v1", "ConfigMap", "o7"))
    for round_ in range(5):
        objects = [*random_set(chance), config_map(f"round-{round_}")]
        if round_ and chance.random() < 0.5:
            site.edit(config_map("always"), {"data": {"value": "by hand"}})
        before = snapshot(site)
        planned = listed(plan(site, *objects))
        assert snapshot(site) == before
        installation = site.install(*objects)
        assert planned == happened(before, snapshot(site))
        assert plan(site, *objects)["steps"] == []

    before = snapshot(site)
    planned = listed(plan(site, flags=["--delete"]))
    site.uninstall(installation)
    assert planned == happened(before, snapshot(site), deleting=True) != {}


def test_it_shows_waves_and_diffs_but_no_secret(site):
    def secret(value):
        return make("v1", "Secret", "login", stringData={"user": "robot", "password": value})

    site.install(config_map("a"), secret("hunter2"), config_map("old"))
    later = deployment("web", steer={"apply-order": 1})
    definition, instance = crd(site.group), widget(site.group, "one", steer={"apply-order": 2})
    text = plan(
        site, config_map("a", "2"), secret("hunter3"), later, definition, instance, text=True
    )
    shown = [line.strip() for line in text.replace(f"{site.namespace}/", "").splitlines()]
    expected = [
        "wave 0",
        f"create    CustomResourceDefinition widgets.{site.group}",
        '-  value: "1"',
        '+  value: "2"',
        "+  password: '*** (new)'",
        "wave 1",
        "create    Deployment web",
        "wave 2",
        "create    Widget one",
        "pruning",
        "prune     ConfigMap old",
    ]
    assert set(expected) <= set(shown)
    assert shown.index("wave 1") < shown.index("wave 2") < shown.index("pruning")
    assert "aHVud" not in text
    assert "cm9ib3Q" not in text


def test_it_says_what_blocks_a_deletion_and_what_would_fail(site):
    site.install(crd(site.group), widget(site.group, "own"))
    assert {s["name"] for s in plan(site, flags=["--delete"])["steps"]} == {
        "own",
        f"widgets.{site.group}",
    }
    site.apply(widget(site.group, "foreign"))
    blocked = plan(site, flags=["--delete"], code=1)
    assert blocked["steps"] == []
    assert blocked["blockers"] == [f"Widget {site.namespace}/foreign is not part of this set"]
    assert "duplicate" in plan(site, config_map("a"), config_map("a"), code=1)["problem"]
    assert "unknown field" in plan(site, config_map("a"), code=2, text=True, deletePolcy="Orphan")


def test_a_chart_is_planned_from_its_stored_render(site):
    template = (
        "{apiVersion: v1, kind: Secret, metadata: {name: it}, stringData: {a: {{ randAlpha 9 }} }}"
    )
    source = in_config_map(site, small_chart(template))
    before = snapshot(site)
    assert listed(plan(site, source=source)) == {("Secret", "it"): "create"}
    assert snapshot(site) == before
    site.install(source=source)
    eventually(lambda: plan(site, source=source)["steps"] == [])
    changed = plan(site, source=source, helm={"values": {"a": 1}})
    assert listed(changed) == {("Secret", "it"): "change"}
