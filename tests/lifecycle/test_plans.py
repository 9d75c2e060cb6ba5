"""The pure decisions, over random sets and at their edges."""

import random
from contextlib import suppress
from dataclasses import replace

import pytest

from discovery_controller.api import Installation
from discovery_controller.lifecycle import (
    InventoryEntry,
    ManagedType,
    Manifest,
    ManifestError,
    Options,
)
from discovery_controller.lifecycle.delete.keeping import why_kept
from discovery_controller.lifecycle.delete.plan import Instance, next_deletion
from discovery_controller.lifecycle.identity import Identity, group_matches
from discovery_controller.lifecycle.inventory import check_room, deletes
from discovery_controller.lifecycle.manifests.annotations import DELETE_POLICY
from discovery_controller.lifecycle.manifests.dependents import place, types_of
from discovery_controller.lifecycle.ordering import apply_waves
from discovery_controller.lifecycle.ownership import Owner
from discovery_controller.runtime import ResourceType
from e2e.installation.objects import a_namespace, config_map, crd, dead_api, deployment, widget

OPTIONS = Options(
    namespace="home", additional_managed_types=[ManagedType(group="*.extra.io", kind="*")]
)
GROUPS = {"a.org": crd, "b.org": crd, "c.org": dead_api, "d.extra.io": None}
SERVED = {
    (type_.group, type_.version, type_.kind): type_
    for type_ in (
        ResourceType("", "v1", "ConfigMap", "configmaps"),
        ResourceType("", "v1", "Namespace", "namespaces", False),
        ResourceType("apps", "v1", "Deployment", "deployments"),
        ResourceType("apiextensions.k8s.io", "v1", "CustomResourceDefinition", "crds", False),
        ResourceType("apiregistration.k8s.io", "v1", "APIService", "apiservices", False),
        *(ResourceType(group, "v1", "Widget", "widgets") for group in GROUPS),
    )
}


def placed(*objects, inventory=()):
    entries = {each.identity: each.record() for each in inventory}
    return place([Manifest.of(each) for each in objects], SERVED, entries, OPTIONS)


def random_set(chance):
    """An operator is named after its group, and is in no earlier wave than its instances."""

    def orders(lowest=-1, highest=1):
        return {
            "apply-order": chance.choice([0, 0, 0, 1]),
            "delete-order": chance.randint(lowest, highest),
        }

    def anywhere(**bounds):
        return {"namespace": chance.choice(["x", "y", "home"]), "steer": orders(**bounds)}

    objects = [a_namespace(name, steer={"delete-order": chance.randint(0, 2)}) for name in "xy"]
    for group in chance.sample(sorted(GROUPS), chance.randint(1, 4)):
        wave = chance.randint(-1, 1)
        if define := GROUPS[group]:
            objects.append(define(group, steer={"delete-order": chance.randint(0, 2)}))
        objects.append(deployment(group, **anywhere(lowest=wave)))
        objects += [
            widget(group, f"w{n}", **anywhere(highest=wave)) for n in range(chance.randint(0, 3))
        ]
    objects += [config_map(f"c{n}", **anywhere()) for n in range(chance.randint(0, 3))]
    chance.shuffle(objects)
    return objects


def needs(inner, outer):
    if outer.kind == "Namespace":
        return inner.namespace == outer.name
    return inner.kind == "Widget" and outer.name.endswith(inner.group)


def test_no_plan_deletes_a_type_a_namespace_or_a_controller_before_its_instances():
    chance, accepted = random.Random(6), 0
    while accepted < 400:
        dependents = None
        with suppress(ManifestError):
            dependents = placed(*random_set(chance))
        if dependents is None:
            continue
        accepted += 1
        types = types_of([each.manifest for each in dependents], OPTIONS)
        doomed = {each.identity: each.record() for each in dependents}
        for identity, entry in doomed.items():
            # As if recorded by another revision of the set, which no check compared with this.
            if identity.kind not in ("Widget", "Deployment") and chance.random() < 0.2:
                entry.delete_order = chance.randint(-2, 2)
        live = {
            identity: {"metadata": {"uid": str(identity) + identity.group}} for identity in doomed
        }
        foreign = [Instance(Identity("a.org", "Widget", "z", "f"), "v1", "f")] * chance.randint(
            0, 1
        )
        while doomed:
            present = [identity for identity, found in live.items() if found]
            own = [
                Instance(i, "v1", live[i]["metadata"]["uid"]) for i in present if i.kind == "Widget"
            ]
            step = next_deletion(doomed, live, own + foreign, types)
            assert step.blockers == foreign
            assert not (foreign and step.delete)
            assert step.blockers or step.delete or step.awaited or not present, "the plan is stuck"
            foreign = []
            for identity in step.delete:
                assert not [each for each in present if needs(each, identity)], identity
                live[identity]["metadata"]["deletionTimestamp"] = "now"
            if step.awaited:
                live[chance.choice(step.awaited)] = None
            for identity in step.gone:
                del doomed[identity]


def test_no_plan_applies_an_object_before_its_type_or_its_namespace():
    chance, accepted = random.Random(7), 0
    for _ in range(500):
        with suppress(ManifestError):
            waves = apply_waves(placed(*random_set(chance)))
            order = [each.identity for wave in waves for stage in wave.stages for each in stage]
            accepted += 1
            for index, outer in enumerate(order):
                assert outer.kind == "Deployment" or not any(needs(i, outer) for i in order[:index])
    assert accepted > 100


@pytest.mark.parametrize(
    ("objects", "before", "cause"),
    [
        ([crd("a.org", steer={"apply-order": 1}), widget("a.org", "w")], [], "applied before"),
        ([a_namespace("home", steer={"delete-order": -1}), config_map("c")], [], "deleted after"),
        ([widget("a.org", "w")], [crd("a.org")], "would stay while"),
        ([config_map("c", namespace="x")], [a_namespace("x")], "would stay while"),
        ([crd("a.org"), widget("a.org", "w", "v2")], [], "does not serve a.org/v2"),
        ([config_map("c"), config_map("c", namespace="home")], [], "duplicate"),
        ([a_namespace("x"), a_namespace("x", namespace="ignored")], [], "duplicate"),
        ([], [config_map("c")], "allowEmpty"),
    ],
)
def test_a_set_that_contradicts_itself_is_refused(objects, before, cause):
    with pytest.raises(ManifestError, match=cause):
        placed(*objects, inventory=placed(*before) if before else ())


def test_a_star_stands_for_one_or_more_labels():
    groups = ["example.crossplane.io", "a.b.crossplane.io", "crossplane.io", "xcrossplane.io"]
    assert [group_matches("*.crossplane.io", g) for g in groups] == [True, True, False, False]


def test_the_inventory_limit_counts_entries_at_their_largest():
    entry = placed(config_map("c"))[0].record()
    grown = entry.to_json() | {
        "uid": "0" * 36,
        "phase": "ScheduledForApplication",
        "status": "Terminating",
        "lastAppliedAt": "2026-01-01T00:00:00Z",
    }
    size = len(InventoryEntry.model_validate(grown).model_dump_json(exclude_none=True))
    check_room([entry], size + 8)
    with pytest.raises(ManifestError, match="split the set"):
        check_room([entry], size - 1)


def test_stored_forms_stay_readable_and_an_unknown_policy_orphans():
    assert Owner("").label == "4oymiquy7qobjgx36tejs35zeqt24qpemsnzgtfeswmrw6csxbkq"
    entry = {"version": "v1", "kind": "Pod", "name": "p", "phase": "Later", "deletePolicy": "Later"}
    stored = {"spec": {"source": {"inline": ""}}, "status": {"inventory": [entry | {"new": 1}]}}
    (read,) = Installation.from_json(stored).status.inventory
    assert not deletes(read, OPTIONS, pruning=True)
    assert not deletes(read, OPTIONS, pruning=False)


def test_an_object_is_deleted_only_if_no_signal_says_to_keep_it():
    chance, outcomes = random.Random(8), set()
    marks = [
        ({}, set()),
        ({"helm.sh/resource-policy": " Keep"}, {True, False}),
        ({"kustomize.toolkit.fluxcd.io/prune": "disabled"}, {True, False}),
        ({"kustomize.toolkit.fluxcd.io/prune": "enabled"}, set()),
        ({"argocd.argoproj.io/sync-options": "Replace=true,Prune=false"}, {True, False}),
        ({DELETE_POLICY: "orphan"}, {True, False}),
        ({DELETE_POLICY: "orphan-on-apply"}, {True}),
        ({DELETE_POLICY: "orphan-on-delete"}, {False}),
        ({DELETE_POLICY: "delete"}, set()),
    ]
    for _ in range(2000):
        pruning = chance.random() < 0.5
        (recorded, keeps_recorded), (live, keeps_live) = chance.choices(marks, k=2)
        then, now = (
            replace(OPTIONS, delete_policy=chance.choice(["Delete", "Orphan"])) for _ in "12"
        )
        manifest = Manifest.of(config_map("c", metadata={"annotations": recorded}))
        entry = place([manifest], SERVED, {}, then)[0].record()
        by_spec = DELETE_POLICY not in recorded and "Orphan" in (
            then.delete_policy,
            now.delete_policy,
        )
        kept = why_kept(entry, {"metadata": {"annotations": live}}, now, pruning=pruning)
        assert bool(kept) == (by_spec or pruning in keeps_recorded | keeps_live)
        outcomes.add(bool(kept))
    assert outcomes == {True, False}
