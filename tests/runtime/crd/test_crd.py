from collections.abc import Callable
from datetime import timedelta
from typing import ClassVar, Literal

import pytest
from pydantic import Field

from discovery_controller.runtime import Duration
from discovery_controller.runtime.crd.generate import crd_for
from discovery_controller.runtime.crd.markers import (
    Column,
    CrdOptions,
    ScaleSubresource,
    ValidationRule,
)
from discovery_controller.runtime.crd.schema import CrdError, structural_schema
from discovery_controller.runtime.objects.resource import Model, Object, Resource
from tests.runtime.crd.crd_models import Heat, Oven, OvenSpec, OvenStatus

KEEP_UNKNOWN = {"x-kubernetes-preserve-unknown-fields": True}


def version_of(kind):
    return crd_for(kind)["spec"]["versions"][0]


def field(name):
    return structural_schema(OvenSpec)["properties"][name]


def oven_with(**options):
    class Variant(Resource[OvenSpec, OvenStatus], api_version="bakery.example/v1"):
        crd_options: ClassVar = CrdOptions(**options)

    return Variant


def test_names_come_from_the_class():
    crd = crd_for(Oven)
    assert crd["metadata"] == {"name": "ovens.bakery.example"}
    assert crd["spec"]["scope"] == "Namespaced"
    assert crd["spec"]["names"] == {
        "kind": "Oven",
        "listKind": "OvenList",
        "plural": "ovens",
        "singular": "oven",
        "shortNames": ["ov"],
        "categories": ["bakery"],
    }


def test_a_kind_without_a_status_has_no_subresource():
    class Recipe(Object, api_version="bakery.example/v1", namespaced=False):
        text: str

    assert "subresources" not in version_of(Recipe)
    assert crd_for(Recipe)["spec"]["scope"] == "Cluster"


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("fuel", {"type": "string", "enum": ["gas", "wood"], "default": "gas"}),
        ("brand", {"type": "string", "enum": ["acme"]}),
        ("surge", {"x-kubernetes-int-or-string": True}),
        ("anything", KEEP_UNKNOWN),
        ("settings", {"type": "object", **KEEP_UNKNOWN}),
        ("servicedAt", {"type": "string", "format": "date-time"}),
        ("readings", {"type": "array", "items": {"type": "integer", "nullable": True}}),
        ("tags", {"type": "array", "items": {"type": "string"}, "x-kubernetes-list-type": "set"}),
        ("position", {"type": "array", "items": {"type": "integer"}, "minItems": 2, "maxItems": 2}),
        (
            "load",
            {
                "type": "number",
                "minimum": 0,
                "exclusiveMinimum": True,
                "maximum": 1,
                "exclusiveMaximum": True,
            },
        ),
    ],
)
def test_python_types_become_structural_ones(name, expected):
    assert field(name) == expected


def test_a_fields_docstring_wins_over_its_types_and_is_unwrapped():
    assert field("replicas")["description"] == "How many ovens. Zero closes the bakery."
    assert field("heat")["description"] == "The range while baking."
    assert field("idleHeat")["description"] == "A range of temperatures."


def test_a_default_model_leaves_out_its_unset_fields():
    assert field("heat")["default"] == {"low": 100, "high": 200}


def test_a_default_is_written_as_the_fields_own_serializer_writes_it():
    class Timer(Model):
        name: str
        every: Duration = timedelta(minutes=10)
        maybe: Duration | None = timedelta(seconds=1)
        steps: list[Duration] = [timedelta(hours=1)]  # noqa: RUF012
        as_text: Duration = Field(default="5m", validate_default=True)

    properties = structural_schema(Timer)["properties"]
    assert {name: member.get("default") for name, member in properties.items()} == {
        "name": None,
        "every": "10m0s",
        "maybe": "1s",
        "steps": ["1h0m0s"],
        "asText": "5m",
    }


def test_the_rules_of_a_field_its_type_and_that_types_bases_all_apply():
    class Gentle(Heat):
        crd_rules: ClassVar = (ValidationRule("self.high < 150", "too hot"),)

    def messages(schema):
        return [rule["message"] for rule in schema["x-kubernetes-validations"]]

    assert messages(field("idleHeat")) == ["low must not exceed high", "too hot to idle"]
    assert messages(field("heat")) == ["low must not exceed high"]
    assert messages(structural_schema(Gentle)) == ["low must not exceed high", "too hot"]


def test_a_field_may_be_named_like_a_schema_keyword():
    class Odd(Model):
        title: str
        default: Literal["a"] | Literal["b"] = "a"

    assert structural_schema(Odd) == {
        "type": "object",
        "required": ["title"],
        "properties": {
            "title": {"type": "string"},
            "default": {"type": "string", "enum": ["a", "b"], "default": "a"},
        },
    }


class Tree(Model):
    children: list["Tree"] = Field(default_factory=list)


class Either(Model):
    choice: Heat | str


class Pair(Model):
    pair: tuple[int, str]


class Hook(Model):
    call: Callable[[], None]


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Tree, r"Tree\.children\[\*\] contains itself"),
        (Either, r"Either\.choice is a union"),
        (Pair, r"Pair\.pair is a tuple of mixed types"),
        (Hook, "Hook has a field with no JSON form"),
    ],
)
def test_what_a_crd_cannot_say_is_refused_by_name(model, message):
    with pytest.raises(CrdError, match=message):
        structural_schema(model)


def test_a_group_needs_a_dot():
    class Bare(Object, api_version="bakery/v1"): ...

    with pytest.raises(CrdError, match="group has a dot"):
        crd_for(Bare)


def test_scale_defaults_to_the_usual_paths():
    assert version_of(oven_with(subresources=["scale"]))["subresources"] == {
        "status": {},
        "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
    }


@pytest.mark.parametrize(
    ("subresource", "cause"),
    [
        ("restart", "only /status and /scale"),
        (ScaleSubresource(spec_replicas="spec.replicas"), "not in dot notation"),
        (ScaleSubresource(spec_replicas=".spec.readings[0]"), "not in dot notation"),
        (ScaleSubresource(spec_replicas=".status.replicas"), "must be under .spec"),
        (ScaleSubresource(status_replicas=".spec.replicas"), "must be under .status"),
        (ScaleSubresource(spec_replicas=".spec.replica"), "did you mean replicas?"),
        (ScaleSubresource(spec_replicas=".spec.fuel"), "of type integer, not string"),
        (ScaleSubresource(label_selector=".spec.trays"), "of type string, not object"),
        (ScaleSubresource(label_selector=".metadata.name"), "under .spec or .status"),
    ],
)
def test_a_subresource_that_cannot_work_points_to_the_alternatives(subresource, cause):
    with pytest.raises(CrdError) as raised:
        crd_for(oven_with(subresources=[subresource]))
    assert cause in str(raised.value)
    assert "request resource" in str(raised.value)
    assert "aggregated subresource" in str(raised.value)


@pytest.mark.parametrize(
    "option", ["subresources", "short_names", "categories", "selectable_fields"]
)
def test_one_string_is_not_taken_for_a_list_of_letters(option):
    with pytest.raises(CrdError, match=rf"{option} of \w+ is a list: write \['scale'\]"):
        crd_for(oven_with(**{option: "scale"}))


def test_a_column_must_name_a_field_by_its_wire_name():
    with pytest.raises(CrdError, match=r"column Idle .* \(did you mean idleHeat\?\)"):
        crd_for(oven_with(columns=[Column("Idle", ".spec.idle_heat.low")]))
    free_form = version_of(oven_with(columns=[Column("Mode", ".spec.settings.mode", priority=1)]))
    assert free_form["additionalPrinterColumns"] == [
        {"name": "Mode", "type": "string", "jsonPath": ".spec.settings.mode", "priority": 1}
    ]
