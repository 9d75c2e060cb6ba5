"""The API server accepts a generated CRD, and enforces what the model says."""

import pytest

from discovery_controller.runtime.crd.generate import crd_for
from discovery_controller.testing import RequestError
from tests.runtime.crd.crd_models import Oven


@pytest.fixture(scope="module", autouse=True)
def _ovens(control_plane):
    control_plane.install_crds(crd_for(Oven))


@pytest.fixture
def apply(control_plane, namespace):
    def apply(**spec):
        oven = {"apiVersion": "bakery.example/v1", "kind": "Oven", "metadata": {"name": "a"}}
        return control_plane.apply({**oven, "spec": spec}, namespace=namespace)[0]

    return apply


def test_every_construct_is_stored_whole_and_read_back(apply):
    spec = {
        "surge": "10%",
        "tags": ["x"],
        "position": [1, 2],
        "trays": {"top": {"name": "t"}},
        "readings": [1, None],
        "anything": [{"deep": True}],
        "settings": {"free": {"form": 1}},
        "extras": {"known": "k", "unknown": "u"},
        "servicedAt": "2024-01-02T03:04:05Z",
    }
    stored = apply(**spec)
    defaults = {"replicas": 1, "fuel": "gas", "serial": "a", "heat": {"low": 100, "high": 200}}
    assert stored["spec"] == spec | defaults
    assert stored["status"]["observedGeneration"] == -1
    assert Oven.from_json(stored).to_json()["spec"] == stored["spec"]


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"replicas": -1}, "greater than or equal to 0"),
        ({"fuel": "coal"}, "Unsupported value"),
        ({"load": 1}, "less than 1"),
        ({"heat": {"low": 300}}, "low must not exceed high"),
        ({"idleHeat": {"low": 1, "high": 100}}, "too hot to idle"),
        ({"serial": "b"}, "is immutable"),
    ],
)
def test_the_server_refuses_what_the_model_rules_out(apply, spec, message):
    apply()
    with pytest.raises(RequestError, match=message):
        apply(**spec)


def test_kubectl_scales_and_prints_the_kind(apply, control_plane, namespace):
    apply()
    control_plane.kubectl("-n", namespace, "scale", "oven/a", "--replicas=3")
    stored = control_plane.get("bakery.example/v1", "Oven", "a", namespace=namespace)
    assert stored["spec"]["replicas"] == 3
    table = control_plane.kubectl("-n", namespace, "get", "ov").stdout.split()
    assert table[:6] == ["NAME", "FUEL", "READY", "AGE", "a", "gas"]
