"""Writes models, as Python source, from the schemas of CRDs and of the API server's own kinds."""

import json
import keyword
import re
from collections.abc import Callable, Iterable, Iterator

from pydantic.alias_generators import to_camel

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.schema import KEEP_UNKNOWN, CrdError
from discovery_controller.runtime.objects.generated import GeneratedObject
from discovery_controller.runtime.objects.resource import ResourceType

_SCALARS = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_ENVELOPE = ("apiVersion", "kind", "metadata")
# A field of one of these names would hide what the class, or a later annotation, needs.
_RESERVED = frozenset(
    {
        *dir(GeneratedObject),
        *_SCALARS.values(),
        "resource_type",
        "list",
        "dict",
        "datetime",
        "rt",
        "self",
    }
)
_ONLY_OF_KINDS = frozenset({"key", "terminating", "resource_type", "from_json"})
_IMPORTS = {
    "datetime": "from datetime import datetime",
    "Annotated": "from typing import Annotated",
    "Any": "from typing import Any",
    "Field": "from pydantic import Field",
}
_WORD = re.compile(r"API(?=V\d)|IPv\d|[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[a-z\d]+")


def snake_case(name: str) -> str:
    return "_".join(_WORD.findall(name)).lower()


class Module:
    """Collects classes. `resolve` gives the type for a schema's `$ref`."""

    def __init__(self, resolve: Callable[[str], str] = lambda reference: "Any") -> None:
        self._resolve = resolve
        self._classes: dict[str, str] = {}
        self._by_body: dict[str, str] = {}
        self._taken = {*_IMPORTS, *keyword.kwlist}

    def add(self, name: str, schema: Json, served: ResourceType | None = None) -> None:
        """A class of exactly this name, and others for the objects that are written inside it."""
        self._taken.add(name)
        bases = "rt.GeneratedModel"
        if served is not None:
            bases = f"rt.GeneratedObject, api_version={json.dumps(served.api_version)}"
            bases += f", kind={json.dumps(served.kind)}" * (served.kind != name)
            bases += f", plural={json.dumps(served.plural)}"
            bases += ", namespaced=False" * (not served.namespaced)
        body = self._body(name, schema, is_kind=served is not None)
        self._classes[name] = f"class {name}({bases}):\n{body}"

    def reserve(self, wanted: str) -> str:
        name, number = wanted, 1
        while name in self._taken:
            name = f"{wanted}{(number := number + 1)}"
        self._taken.add(name)
        return name

    def source(self, docstring: str, imports: Iterable[str] = ()) -> str:
        classes = "\n\n".join(self._classes.values())
        used = [line for name, line in _IMPORTS.items() if re.search(rf"\b{name}\b", classes)]
        typing = [line.split()[-1] for line in used if " typing " in line]
        groups = [
            [line for line in used if "datetime" in line]
            + [f"from typing import {', '.join(typing)}"] * bool(typing),
            [line for line in used if "pydantic" in line],
            ["from discovery_controller import runtime as rt", *imports],
        ]
        head = "\n\n".join("\n".join(group) for group in groups if group)
        return f'"""{docstring}"""\n\n{head}\n\n\n{classes}'

    def _body(self, name: str, schema: Json, *, is_kind: bool) -> str:
        lines = ["    _open = True\n"] * bool(schema.get(KEEP_UNKNOWN))
        seen = {"metadata"} if is_kind else set()
        for wire, member in (schema.get("properties") or {}).items():
            if is_kind and wire in _ENVELOPE:
                continue
            field = _field_name(wire, seen, is_kind)
            inner = name + "".join(word[:1].upper() + word[1:] for word in _WORD.findall(wire))
            type_ = self._type(member, inner)
            type_ = type_ if type_ == "Any" else f"{type_} | None"
            if "'" in type_:  # It names a class that is not defined yet.
                type_ = json.dumps(type_.replace("'", ""))
            options = [f"alias={json.dumps(wire)}"] * (
                to_camel(field) != wire or bool(re.search(r"\d[a-z]", field))
            )
            options += ["repr=False"] * (name == "Secret" and wire in ("data", "stringData"))
            if options:
                type_ = f"Annotated[{type_}, Field({', '.join(options)})]"
            lines.append(f"    {field}: {type_} = None\n")
        return "".join(lines) or "    pass\n"

    def _type(self, schema: Json, name: str) -> str:
        if reference := (schema.get("allOf") or [schema])[0].get("$ref"):
            return self._resolve(reference)
        if schema.get("x-kubernetes-int-or-string"):
            return "int | str"
        if schema.get("type") == "array":
            return f"list[{self._element(schema.get('items'), name)}]"
        if schema.get("type") != "object":
            is_time = (schema.get("type"), schema.get("format")) == ("string", "date-time")
            return "datetime" if is_time else _SCALARS.get(str(schema.get("type")), "Any")
        if not schema.get("properties"):
            return f"dict[str, {self._element(schema.get('additionalProperties'), name)}]"
        # A CRD spells out a type such as a label selector wherever it is used.
        shape = json.dumps(_shape_of(schema))
        if shape not in self._by_body:
            self._by_body[shape] = self.reserve(name)
            self.add(self._by_body[shape], schema)
        return self._by_body[shape]

    def _element(self, schema: object, name: str) -> str:
        if not isinstance(schema, dict):
            return "Any"
        type_ = self._type(schema, name)
        return f"{type_} | None" if schema.get("nullable") and type_ != "Any" else type_


def _field_name(wire: str, seen: set[str], is_kind: bool) -> str:
    field = snake_case(wire)
    if not field[:1].isalpha() or field.startswith("model_"):
        field = f"field_{field}"
    reserved = _RESERVED if is_kind else _RESERVED - _ONLY_OF_KINDS
    while field in seen or field in reserved or keyword.iskeyword(field):
        field += "_"
    seen.add(field)
    return field


def _shape_of(schema: object) -> object:
    if not isinstance(schema, dict):
        return None
    members = {name: _shape_of(each) for name, each in (schema.get("properties") or {}).items()}
    own = ("type", "format", "nullable", KEEP_UNKNOWN, "x-kubernetes-int-or-string")
    inner = map(_shape_of, (schema.get("items"), schema.get("additionalProperties")))
    return [members, *map(schema.get, own), *inner]


def models_for(crds: Iterable[Json]) -> str:
    """A module with a class for each served version. The stored one has the kind's own name."""
    module = Module()
    try:
        versions = [version for crd in crds for version in _versions_of(crd)]
        names = [module.reserve(name) for name, _, _ in versions]
        for name, (_, schema, served) in zip(names, versions, strict=True):
            module.add(name, schema, served)
    except KeyError as error:
        raise CrdError(
            f"a CRD lacks the field {error}: is it of apiextensions.k8s.io/v1?"
        ) from None
    except (LookupError, TypeError, AttributeError) as error:
        raise CrdError(f"this is no CRD of apiextensions.k8s.io/v1: {error!r}") from None
    return module.source("Generated by `discovery-controller import-crd`.")


def _versions_of(crd: Json) -> Iterator[tuple[str, Json, ResourceType]]:
    spec = crd["spec"]
    kind, plural = spec["names"]["kind"], spec["names"]["plural"]
    versions = [each for each in spec["versions"] if each.get("served")]
    for version in versions:
        is_main = version.get("storage") or len(versions) == 1
        name = re.sub(
            r"\W", "", kind + ("" if is_main else version["name"].capitalize()), flags=re.ASCII
        )
        served = ResourceType(
            spec["group"], version["name"], kind, plural, spec["scope"] != "Cluster"
        )
        yield (
            name if name[:1].isalpha() else f"Kind{name}",
            version["schema"]["openAPIV3Schema"],
            served,
        )
