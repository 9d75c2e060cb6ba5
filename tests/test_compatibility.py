"""The compatibility check fails on each kind of break, and passes on additions."""

import copy

import click
import pytest

from discovery_controller.api import Discovery
from discovery_controller.runtime import Model, crd_for
from hack.check_compatibility import api_lines, breaks, command_lines, crd_lines


def released(key, limit=1, *, wait=False): ...
def extended(key, limit=1, more=2, *, wait=False, force=False): ...
def relaxed(key=None, limit=1, wait=False): ...
def renamed(name, limit=1, *, wait=False): ...
def reordered(key, more=2, limit=1, *, wait=False): ...
def narrowed(key, *, limit=1, wait=False): ...
def demanding(key, limit=1, *, wait): ...
def added(key, limit=1, *, wait=False, force): ...
async def awaited(key, limit=1, *, wait=False): ...


def api_breaks(old, new):
    return breaks(set(api_lines("x", old)), set(api_lines("x", new)))


@pytest.mark.parametrize("function", [released, extended, relaxed])
def test_a_function_may_take_more(function):
    assert api_breaks(released, function) == []


@pytest.mark.parametrize(
    ("function", "problem"),
    [
        (renamed, "gone: x takes key="),
        (reordered, "gone: x takes limit at position 1"),
        (narrowed, "gone: x takes limit at position 1"),
        (demanding, "newly required: x requires wait"),
        (added, "newly required: x requires force"),
        (awaited, "gone: x is not async"),
    ],
)
def test_a_changed_signature_is_a_break(function, problem):
    assert problem in api_breaks(released, function)


def test_a_model_keeps_its_fields_and_methods_and_demands_no_more():
    class Old(Model):
        theme_ref: str = ""

        def render(self): ...

    class New(Model):
        theme: str

    assert api_breaks(Old, New) == [
        "gone: x.render",
        "gone: x.render is not async",
        "gone: x.theme_ref",
        "gone: x.theme_ref is stored as themeRef",
        "newly required: x requires theme",
    ]


def test_a_command_keeps_its_flags_variables_and_choices():
    def lines(*options):
        return set(command_lines("run", click.Command("run", params=list(options))))

    old = lines(click.Option(["-o", "--output"], type=click.Choice(["a", "b"]), envvar="OUT"))
    new = lines(click.Option(["--output"], type=click.Choice(["a", "c"]), required=True))

    assert breaks(old, new) == [
        "gone: run $OUT",
        "gone: run --output=b",
        "gone: run -o",
        "newly required: run requires --output",
    ]


def test_a_crd_keeps_its_fields_and_only_a_new_field_may_have_required_parts():
    old = crd_for(Discovery)
    new = copy.deepcopy(old)
    spec = new["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    spec["properties"]["extra"] = {"type": "object", "required": ["name"]}
    assert breaks(set(crd_lines(old)), set(crd_lines(new))) == []

    spec["required"].append("extra")
    del spec["properties"]["suspend"]

    problems = [line.split(" $")[1] for line in breaks(set(crd_lines(old)), set(crd_lines(new)))]
    assert problems == [".spec.suspend", ".spec.suspend is boolean", ".spec requires extra"]
