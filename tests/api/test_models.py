import hashlib
from datetime import timedelta

import orjson
import pytest
from pydantic import ValidationError

from discovery_controller.api import Component, Discovery, Extract, Repository, Selector
from discovery_controller.api.cached import WITHOUT_PAYLOAD, CachedDiscovery
from discovery_controller.runtime import InvalidObject

READY = {
    "type": "Ready",
    "status": "True",
    "reason": "Succeeded",
    "message": "Applied version 1.0.0",
    "observedGeneration": 3,
    "lastTransitionTime": "2025-06-01T10:00:00Z",
}
COMPONENT_SPEC = {
    "repositoryRef": {"name": "releases"},
    "component": "acme.org/shop",
    "semver": ">=1.0.0",
    "interval": "1m0s",
}


def stored(kind, spec, **parts):
    metadata = {"name": "a", "namespace": "b"}
    envelope = {"apiVersion": "delivery.ocm.software/v1alpha1", "kind": kind, "metadata": metadata}
    return envelope | {"spec": spec, **parts}


def test_a_component_as_a_go_client_stores_it_is_read_whole():
    entry = {"apiVersion": "v1", "kind": "Secret", "name": "s", "policy": "DoNotPropagate"}
    document = stored(
        "Component",
        COMPONENT_SPEC
        | {
            "downgradePolicy": "Allow",
            "verify": [{"signature": "release", "secretRef": {"name": ""}, "value": "a2V5"}],
            "ocmConfig": [entry],
        },
        status={
            "observedGeneration": 3,
            "conditions": [READY],
            "effectiveOCMConfig": [entry | {"namespace": "b"}],
            "component": {
                "repositorySpec": {"type": "OCIRegistry", "baseUrl": "r.example", "subPath": None},
                "component": "acme.org/shop",
                "version": "1.0.0",
                "digest": {"hashAlgorithm": "h", "normalisationAlgorithm": "n", "value": "v"},
            },
        },
    )
    component = Component.from_json(orjson.dumps(document))
    assert component.to_json() == document
    assert component.spec.interval == timedelta(minutes=1)
    assert str(component.status.component.digest) == "n:h:v"


def test_fields_of_later_versions_and_empty_parts_do_not_make_an_object_unreadable():
    spec = COMPONENT_SPEC | {"later": 1, "verify": [{"signature": "s", "secretRef": {}}]}
    status = {"component": {}, "later": [], "effectiveOCMConfig": None}
    component = Component.from_json(stored("Component", spec, status=status))
    assert component.status.component.version == ""
    assert component.status.observed_generation == -1
    assert "observedGeneration" not in component.status.to_json()


def test_an_interval_is_read_as_go_reads_it():
    def interval(text):
        document = stored("Repository", {"repositorySpec": {}, "interval": text})
        return Repository.from_json(document).spec.interval

    assert interval("1h30m") == timedelta(minutes=90)
    with pytest.raises(InvalidObject, match=r"spec\.interval: .*not a duration"):
        interval("P1D")


@pytest.mark.parametrize("modes", [{}, {"byResources": {}, "byComponents": {}}])
def test_extract_has_exactly_one_mode(modes):
    with pytest.raises(ValidationError, match="exactly one of"):
        Extract.model_validate(modes)


def test_a_selector_with_only_empty_clauses_is_not_active():
    assert not Selector(match_identity={}, match_labels={}, expression="").active
    assert Selector(expression="true").active


@pytest.mark.parametrize("field", ["components", "extracted"])
@pytest.mark.parametrize(
    ("items", "canonical"), [([], b"[]"), ([{"b": None, "a": []}], b'[{"a":[],"b":null}]')]
)
def test_the_cache_holds_a_hash_in_place_of_the_payload(field, items, canonical):
    document = stored("Discovery", {"componentRef": {"name": "c"}}, status={field: items})
    assert Discovery.from_json(document).status.to_json()[field] == items

    cached = WITHOUT_PAYLOAD.apply(document)
    assert field not in cached["status"]
    status = CachedDiscovery.from_json(cached).status
    assert status.stored_payload.field == field
    assert status.stored_payload.sha256 == hashlib.sha256(canonical).hexdigest()
    assert status.to_json() == {"conditions": []}
