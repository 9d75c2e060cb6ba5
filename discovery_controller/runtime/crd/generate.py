"""A CustomResourceDefinition from a kind's model, which stays the one source of its schema."""

import re
from dataclasses import replace
from difflib import get_close_matches

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.crd.markers import Column, CrdOptions, ScaleSubresource
from discovery_controller.runtime.crd.schema import KEEP_UNKNOWN, CrdError, structural_schema
from discovery_controller.runtime.objects.resource import Object

_DOT_PATH = re.compile(r"(\.[A-Za-z_][A-Za-z0-9_-]*)+")
_ALTERNATIVES = (
    "Keep state in spec or status, make a one-off action a request resource (RequestSpec and "
    "run_once), or serve a synchronous call as an aggregated subresource; "
    "docs/write/subresources.md compares them"
)


def crd_for(kind: type[Object], *others: type[Object], storage: type[Object] | None = None) -> Json:
    """The kind's CRD, ready to apply. Raises `CrdError` if the model cannot be one.

    Docstrings become descriptions, `Field` constraints and `ValidationRule`s become validation,
    and the class variable `crd_options` adds columns, short names and `/scale`. `others` are more
    versions of the kind, and `storage` is the one that is stored, by default the first.
    """
    kinds, storage = (kind, *others), storage or kind
    if storage not in kinds:
        raise CrdError(f"storage must be one of the versions given, not {storage.__name__}")
    crds = {each: _one_version(each) for each in kinds}
    types = {each.resource_type for each in kinds}
    if len(types) != len(kinds) or len({replace(each, version="") for each in types}) != 1:
        raise CrdError(
            f"the versions of {kind.__name__} must differ in their version alone: give each class "
            "the same group, `kind=` and scope"
        )
    versions = [crd["spec"]["versions"][0] | {"storage": k is storage} for k, crd in crds.items()]
    crds[storage]["spec"]["versions"] = versions
    return crds[storage]


def _one_version(kind: type[Object]) -> Json:
    served = getattr(kind, "resource_type", None)
    if served is None or "." not in served.group:
        raise CrdError(
            f"{kind.__name__} needs an api_version whose group has a dot, such as web.example/v1"
        )
    options: CrdOptions = getattr(kind, "crd_options", CrdOptions())
    for option in ("subresources", "short_names", "categories", "selectable_fields"):
        if isinstance(value := getattr(options, option), str):
            raise CrdError(f"{option} of {served.kind} is a list: write [{value!r}]")
    schema = _object_schema(kind)
    version: Json = {"name": served.version, "served": True, "storage": True}
    if subresources := _subresources(served.kind, options, schema):
        version["subresources"] = subresources
    if options.columns:
        version["additionalPrinterColumns"] = [
            _column(served.kind, column, schema) for column in options.columns
        ]
    if options.selectable_fields:
        version["selectableFields"] = [{"jsonPath": path} for path in options.selectable_fields]
    version["schema"] = {"openAPIV3Schema": schema}

    names: Json = {
        "kind": served.kind,
        "listKind": f"{served.kind}List",
        "plural": served.plural,
        "singular": served.kind.lower(),
    }
    if options.short_names:
        names["shortNames"] = list(options.short_names)
    if options.categories:
        names["categories"] = list(options.categories)
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(served)},
        "spec": {
            "group": served.group,
            "names": names,
            "scope": "Namespaced" if served.namespaced else "Cluster",
            "versions": [version],
        },
    }


def _object_schema(kind: type[Object]) -> Json:
    # The API server owns the schema of these three, and refuses one that says more about them.
    envelope = {
        "apiVersion": {"type": "string"},
        "kind": {"type": "string"},
        "metadata": {"type": "object"},
    }
    schema = structural_schema(kind, without=frozenset(envelope))
    schema["properties"] = envelope | schema.get("properties", {})
    return schema


def _subresources(kind: str, options: CrdOptions, schema: Json) -> Json:
    has_status = "status" in schema["properties"]
    subresources: Json = {"status": {}} if has_status else {}
    for wanted in options.subresources:
        if isinstance(wanted, ScaleSubresource):
            subresources["scale"] = _scale(kind, wanted, schema)
        elif wanted == "scale":
            subresources["scale"] = _scale(kind, ScaleSubresource(), schema)
        elif wanted != "status":
            raise CrdError(
                f"{kind} cannot have the subresource {wanted!r}: a CRD has only /status and "
                f"/scale. {_ALTERNATIVES}."
            )
        elif not has_status:
            raise CrdError(f"{kind} has no status field for /status: derive it from Resource")
    return subresources


def _scale(kind: str, scale: ScaleSubresource, schema: Json) -> Json:
    paths = {}
    for wire_name, option, path, roots, json_type in (
        ("specReplicasPath", "spec_replicas", scale.spec_replicas, ["spec"], "integer"),
        ("statusReplicasPath", "status_replicas", scale.status_replicas, ["status"], "integer"),
        ("labelSelectorPath", "label_selector", scale.label_selector, ["spec", "status"], "string"),
    ):
        if path is None:
            continue
        if problem := _scale_path_problem(path, roots, json_type, schema):
            raise CrdError(
                f"{kind} cannot have /scale: {option}={path!r} {problem}. /scale is for "
                f"replicated workloads only. {_ALTERNATIVES}."
            )
        paths[wire_name] = path
    return paths


def _scale_path_problem(path: str, roots: list[str], json_type: str, schema: Json) -> str | None:
    if not _DOT_PATH.fullmatch(path):
        return f"is not in dot notation, such as .{roots[0]}.replicas"
    if not path.startswith(tuple(f".{root}." for root in roots)):
        return "must be under " + " or ".join(f".{root}" for root in roots)
    try:
        found = _field_at(path, schema).get("type", json_type)
    except LookupError as error:
        return str(error)
    return None if found == json_type else f"must be of type {json_type}, not {found}"


def _column(kind: str, column: Column, schema: Json) -> Json:
    # A mistyped path would print an empty column. Only the part before a filter is checked.
    plain_part = _DOT_PATH.match(column.json_path)
    if plain_part and not column.json_path.startswith(".metadata."):
        try:
            _field_at(plain_part.group(), schema)
        except LookupError as error:
            raise CrdError(f"column {column.name} of {kind}: {column.json_path} {error}") from None
    result: Json = {"name": column.name, "type": column.type, "jsonPath": column.json_path}
    if column.priority:
        result["priority"] = column.priority
    if column.description:
        result["description"] = column.description
    return result


def _field_at(path: str, schema: Json) -> Json:
    """The schema at a dotted path; an empty one inside a free-form object."""
    for name in path.split(".")[1:]:
        fields = schema.get("properties", {})
        if name in fields:
            schema = fields[name]
        elif "additionalProperties" in schema:
            schema = schema["additionalProperties"]
        elif schema.get(KEEP_UNKNOWN):
            return {}
        else:
            nearest = get_close_matches(name, fields, n=1)
            hint = f" (did you mean {nearest[0]}?)" if nearest else ""
            raise LookupError(f"names {name}, which the model does not have{hint}")
    return schema
