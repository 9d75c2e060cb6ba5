from datetime import timedelta
from decimal import Decimal

import pytest
from pydantic import Field

from discovery_controller import runtime as rt
from discovery_controller.runtime.kinds import core_v1


def test_an_unknown_keyword_warns_on_a_released_class_and_raises_on_a_generated_one():
    with pytest.warns(UserWarning, match="did you mean labels"):
        rt.ObjectMeta(lables={})
    with pytest.raises(TypeError, match="did you mean cluster_ip"):
        core_v1.ServiceSpec(cluster_id="None")


def test_a_field_of_a_newer_server_goes_back_whole():
    document = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "a"}}
    document["spec"] = {"hostIPC": True, "somethingNew": {"a": 1}}

    pod = core_v1.Pod.from_json(document)

    assert pod.spec.host_ipc and pod.to_json() == document


def test_a_crd_keeps_the_limits_of_an_int_or_string_and_warns_of_an_odd_wire_name():
    class Spec(rt.Model):
        surge: int | str = Field(default=1, ge=0, max_length=4)
        k8s_version: str = ""

    class Odd(rt.Resource[Spec, rt.Status], api_version="test.example/v1"): ...

    with pytest.warns(UserWarning, match="k8SVersion"):
        [version] = rt.crd_for(Odd)["spec"]["versions"]
    surge = version["schema"]["openAPIV3Schema"]["properties"]["spec"]["properties"]["surge"]
    assert (surge["minimum"], surge["maxLength"]) == (0, 4)


def test_quantities_and_durations_keep_their_spellings():
    class Spec(rt.Model):
        cpu: rt.Quantity
        every: rt.Duration

    spec = Spec.model_validate({"cpu": "500m", "every": "1h30m"})

    assert (rt.parse_quantity(spec.cpu), spec.every) == (Decimal("0.5"), timedelta(minutes=90))
    assert spec.to_json()["cpu"] == "500m"
    assert Spec.model_validate(spec.to_json()) == spec
