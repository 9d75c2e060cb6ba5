"""Fails if the public API, a flag, a route or a CRD breaks what a release offered.

The surface is a list of lines. A plain line is something on offer, and must never go. A line of
the form `SUBJECT requires PART` is a demand on the user, and no released subject may gain one.
Each release's lines are kept in hack/released/, so the check needs no git history.

Run with `--record` at a release to write its file.
"""

import importlib
import inspect
import sys
from collections.abc import Iterator
from importlib.metadata import entry_points, version
from pathlib import Path
from typing import Any

import click
import yaml
from prometheus_client import CollectorRegistry
from pydantic import BaseModel

from discovery_controller.cli import main
from discovery_controller.cli.run.assembly import assemble
from discovery_controller.cli.run.command import parse_flags
from discovery_controller.runtime.aggregated import AggregatedApi
from discovery_controller.runtime.manager.probes import metrics_routes, probe_routes
from discovery_controller.runtime.metrics import Metrics
from hack.generate_api_reference import (
    HANDED_OUT,
    INTERNAL_MEMBERS,
    NOT_MEMBERS,
    PUBLIC_PACKAGES,
    ROOT,
    SHOWN_DUNDERS,
)

RELEASED = Path(__file__).with_name("released")
_PACKAGE = "discovery_controller"
_REQUIRES = " requires "


def breaks(released: set[str], current: set[str]) -> list[str]:
    gone = [f"gone: {line}" for line in released - current if _REQUIRES not in line]
    demanded = [
        f"newly required: {line}"
        for line in current - released
        if _REQUIRES in line and line.partition(_REQUIRES)[0] in released
    ]
    return sorted(gone + demanded)


def surface() -> set[str]:
    lines = {*command_lines("command", main), *route_lines()}
    for package in PUBLIC_PACKAGES:
        module = importlib.import_module(package)
        for name in module.__all__:
            subject = f"{package.removeprefix(f'{_PACKAGE}.')}.{name}"
            lines.update(api_lines(subject, getattr(module, name)))
    for path in (ROOT / "manifests" / "crds").glob("*.yaml"):
        if path.name != "kustomization.yaml":
            lines.update(crd_lines(yaml.safe_load(path.read_bytes())))
    lines.update(
        f"reconciler {name}" for name in entry_points(group=f"{_PACKAGE}.reconcilers").names
    )
    return lines


def api_lines(subject: str, value: object) -> Iterator[str]:
    yield subject
    if inspect.isfunction(value):
        yield from _call_lines(subject, value)
    elif isinstance(value, type):
        yield from _class_lines(subject, value)


def _class_lines(subject: str, cls: type) -> Iterator[str]:
    for base in cls.__mro__[1:]:
        if issubclass(base, BaseException) and not base.__name__.startswith("_"):
            yield f"{subject} is caught as {base.__name__}"
    is_protocol = getattr(cls, "_is_protocol", False)
    hidden = set(NOT_MEMBERS)
    if is_protocol or cls.__name__ in HANDED_OUT:
        hidden.add("__init__")
    if issubclass(cls, BaseModel):
        hidden.add("__init__")  # The fields say what a model's constructor takes.
        for name, field in cls.model_fields.items():
            yield f"{subject}.{name} is stored as {field.alias or name}"
            if field.is_required():
                yield f"{subject}{_REQUIRES}{name}"
    members = {
        name
        for owner in cls.__mro__
        if not owner.__module__.startswith(("pydantic", "builtins", "typing"))
        for name in (*vars(owner), *inspect.get_annotations(owner))
        if name in SHOWN_DUNDERS or not name.startswith("_")
        if f"{owner.__name__}.{name}" not in INTERNAL_MEMBERS
    }
    for name in members - hidden:
        yield f"{subject}.{name}"
        member = inspect.getattr_static(cls, name, None)
        if isinstance(member, classmethod | staticmethod):
            yield from _call_lines(f"{subject}.{name}", getattr(cls, name))
        elif inspect.isfunction(member):
            yield from _call_lines(f"{subject}.{name}", member.__get__(cls))
    # A new method is a new demand on every class that users wrote to fit the protocol.
    if is_protocol:
        yield from (f"{subject}{_REQUIRES}{name}" for name in members - hidden)


def _call_lines(subject: str, function: Any) -> Iterator[str]:
    yield f"{subject} is {'async' if inspect.iscoroutinefunction(function) else 'not async'}"
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        name, kind = parameter.name, parameter.kind
        if kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            yield f"{subject} takes {kind.description} arguments"
            continue
        if kind is not parameter.KEYWORD_ONLY:
            yield f"{subject} takes {name} at position {position}"
        if kind is not parameter.POSITIONAL_ONLY:
            yield f"{subject} takes {name}="
        if parameter.default is parameter.empty:
            yield f"{subject}{_REQUIRES}{name}"


def command_lines(subject: str, command: click.Command) -> Iterator[str]:
    yield subject
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    for parameter in command.params:
        if isinstance(parameter, click.Argument):
            names = [f"argument {arguments.index(parameter) + 1}"]
        else:
            names = [*parameter.opts, *parameter.secondary_opts]
        yield from (f"{subject} {name}" for name in names)
        if parameter.envvar:
            yield f"{subject} ${parameter.envvar}"
        if isinstance(parameter.type, click.Choice):
            yield from (f"{subject} {names[-1]}={choice}" for choice in parameter.type.choices)
        if parameter.required:
            yield f"{subject}{_REQUIRES}{names[-1]}"
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if (child := command.get_command(context, name)) is not None:
                yield from command_lines(f"{subject} {name}", child)


def route_lines() -> Iterator[str]:
    metrics = Metrics(CollectorRegistry())
    for route in (*metrics_routes(metrics), *probe_routes(healthz={}, readyz={})):
        yield f"route {route.method} {route.path}"
    manager = assemble(parse_flags("--subresource-bind-address=127.0.0.1:8443"))
    api = manager.require(AggregatedApi)
    for permission in api.permissions():
        for verb in permission.verbs:
            yield f"route {verb} {permission.group} {permission.resource}"


def crd_lines(crd: dict[str, Any]) -> Iterator[str]:
    subject, spec = f"crd {crd['metadata']['name']}", crd["spec"]
    yield f"{subject} is {spec['scope']}"
    for key, names in spec["names"].items():
        for name in names if isinstance(names, list) else [names]:
            yield f"{subject} {key}={name}"
    for served in spec["versions"]:
        if served["served"]:
            prefix = f"{subject}/{served['name']}"
            yield from (f"{prefix}/{name}" for name in served.get("subresources", {}))
            yield from _schema_lines(f"{prefix} $", served["schema"]["openAPIV3Schema"])


def _schema_lines(subject: str, schema: dict[str, Any]) -> Iterator[str]:
    yield subject
    yield f"{subject} is {schema.get('type', 'untyped')}"
    if schema.get("x-kubernetes-preserve-unknown-fields"):
        yield f"{subject} keeps unknown fields"
    if "enum" in schema:
        yield f"{subject}{_REQUIRES}a listed value"
        yield from (f"{subject}={value}" for value in schema["enum"])
    yield from (f"{subject}{_REQUIRES}{name}" for name in schema.get("required", ()))
    for name, child in schema.get("properties", {}).items():
        yield from _schema_lines(f"{subject}.{name}", child)
    for key in ("items", "additionalProperties"):
        if isinstance(schema.get(key), dict):
            yield from _schema_lines(f"{subject}[]", schema[key])


if __name__ == "__main__":
    today = surface()
    if "--record" in sys.argv:
        with (RELEASED / f"{version('discovery-controller')}.txt").open("x") as record:
            record.writelines(f"{line}\n" for line in sorted(today))
    problems = [
        f"{release.stem}: {problem}"
        for release in sorted(RELEASED.glob("*.txt"))
        for problem in breaks(set(release.read_text().splitlines()), today)
    ]
    if problems:
        sys.exit("\n".join(["This change breaks programs written for a release.", *problems]))
