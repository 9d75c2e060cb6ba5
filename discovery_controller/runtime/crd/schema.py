"""A pydantic model as a structural schema, the dialect of OpenAPI that CRDs need.

Structural means: no references, one type on every node, and every field that is kept is either
named or under a node that keeps unknown fields. What cannot be said that way is refused with the
path of the field, never loosened in silence.
"""

import ast
import inspect
import json
import re
import warnings
from contextlib import suppress
from itertools import pairwise

from pydantic import BaseModel
from pydantic.errors import PydanticInvalidForJsonSchema
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import PydanticSerializationError, core_schema

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ConfigurationError

KEEP_UNKNOWN = "x-kubernetes-preserve-unknown-fields"
_RULES = "x-kubernetes-validations"
_COPIED = frozenset(
    {
        "type",
        "enum",
        "pattern",
        "minimum",
        "maximum",
        "multipleOf",
        "minLength",
        "maxLength",
        "minItems",
        "maxItems",
        "minProperties",
        "maxProperties",
        "required",
        "nullable",
    }
)
# The API server ignores other formats with a warning, or means something else by them.
_FORMATS = frozenset(
    {"date-time", "date", "byte", "uri", "uuid", "uuid4", "email", "ipv4", "ipv6", "int32", "int64"}
)


class CrdError(ConfigurationError):
    """A model cannot be expressed as a CRD."""


def structural_schema(model: type[BaseModel], *, without: frozenset[str] = frozenset()) -> Json:
    """The model's schema, leaving out the top-level properties named in `without`."""
    try:
        schema = model.model_json_schema(by_alias=True, schema_generator=_WithRules)
    except PydanticInvalidForJsonSchema as error:
        raise CrdError(f"{model.__name__} has a field with no JSON form: {error.message}") from None
    for name in without:
        schema.get("properties", {}).pop(name, None)
    return _Converter(schema.get("$defs", {})).convert(schema, model.__name__, ())


class _WithRules(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        result = super().model_schema(schema)
        _serialize_defaults(schema["cls"], result.get("properties", {}))
        _check_wire_names(schema["cls"])
        _describe(schema["cls"], result.get("properties", {}))
        for base in reversed(schema["cls"].__mro__):
            for rule in vars(base).get("crd_rules", ()):
                result = rule._add_to(result)
        return result


def _check_wire_names(model: type[BaseModel]) -> None:
    """The released rule for names stays, although it capitalizes a letter after a digit."""
    for name, field in model.model_fields.items():
        if field.alias_priority == 1 and re.search("[0-9][a-z]", name):
            warnings.warn(
                f"{model.__name__}.{name} is {field.alias} on the wire: if that is not meant, or "
                "to silence this, give it an alias, as in Field(alias=...)",
                stacklevel=1,
            )


def _describe(model: type[BaseModel], properties: Json) -> None:
    docs = _field_docs(model)
    for name, field in model.model_fields.items():
        if name in docs and field.description is None:
            properties.get(field.alias or name, {})["description"] = docs[name]


def _field_docs(cls: type) -> dict[str, str]:
    """Read the docstring under each field from the source of the class that last declares it.

    Pydantic can do this as each class is defined, but that would be most of a model's import
    time, and only a CRD needs the docstrings.
    """
    docs: dict[str, str] = {}
    for base in reversed(cls.__mro__):
        # Generated models have no docstrings, and their long files are slow to search.
        foreign = base.__module__.partition(".")[0] in ("builtins", "typing", "pydantic")
        if not foreign and ".runtime.kinds." not in base.__module__:
            docs |= _own_docs(base)
    return {name: text for name, text in docs.items() if text}


def _own_docs(cls: type) -> dict[str, str]:
    if not cls.__name__.isidentifier():  # Resource[Spec, Status] declares nothing.
        return {}
    try:
        source = inspect.getsource(cls)
    except (OSError, TypeError):  # Made at run time, or in a shell.
        return {}
    # An indented class parses as the body of a block; dedenting could fail on its strings.
    tree = ast.parse(f"if True:\n{source}" if source[0].isspace() else source)
    body = next(node.body for node in ast.walk(tree) if isinstance(node, ast.ClassDef))
    docs = {}
    for statement, following in pairwise([*body, None]):
        match statement, following:
            case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                docs[name] = inspect.cleandoc(text)
            case ast.AnnAssign(ast.Name(name)), _:
                docs[name] = ""
    return docs


def _serialize_defaults(model: type[BaseModel], properties: Json) -> None:
    """Pydantic's own defaults ignore a field's serializer, and hold nulls that CRDs refuse."""
    blank = model.model_construct()
    for name, field in model.model_fields.items():
        member = properties.get(field.alias or name, {})
        if member.get("default") is not None:
            # A default that is written in its wire form cannot be serialized, and need not be.
            with suppress(PydanticSerializationError):
                dumped = blank.model_dump(
                    mode="json", include={name}, exclude_none=True, warnings=False
                )
                member["default"] = next(iter(dumped.values()), member["default"])


class _Converter:
    def __init__(self, definitions: dict[str, Json]) -> None:
        self._definitions = definitions

    def convert(self, node: Json, path: str, enclosing: tuple[str, ...]) -> Json:
        """`enclosing` holds the definitions being inlined above this node."""
        if reference := node.get("$ref"):
            name = reference.rpartition("/")[2]
            if name in enclosing:
                raise CrdError(
                    f"{path} contains itself, and a CRD's schema cannot be recursive: "
                    "type the inner part as dict[str, Any]"
                )
            inlined = _overlay(self._definitions[name], node, "$ref")
            return self.convert(inlined, path, (*enclosing, name))
        for keyword in ("anyOf", "oneOf"):
            if keyword in node:
                return self._union(node, keyword, path, enclosing)

        result = _scalar_keywords(node)
        match node.get("type"):
            case "object":
                self._add_members(result, node, path, enclosing)
            case "array":
                self._add_items(result, node, path, enclosing)
            case None if not result.get("x-kubernetes-int-or-string"):
                result[KEEP_UNKNOWN] = True
        if node.get("default") is not None:
            result["default"] = node["default"]
        return result

    def _union(self, node: Json, keyword: str, path: str, enclosing: tuple[str, ...]) -> Json:
        choices = [choice for choice in node[keyword] if choice.get("type") != "null"]
        if len(choices) == 1:
            return self.convert(_overlay(choices[0], node, keyword), path, enclosing)
        converted = [self.convert(choice, path, enclosing) for choice in choices]
        types = {choice.get("type") for choice in converted}
        merged: Json
        if types == {"integer", "string"}:
            merged = _int_or_string(converted, node, path)
        elif types == {"integer", "number"}:
            merged = {"type": "number"}
        elif len(types) == 1 and all("enum" in choice for choice in converted):
            values = [value for choice in converted for value in choice["enum"]]
            merged = {"type": types.pop(), "enum": values}
        else:
            raise CrdError(
                f"{path} is a union, and a CRD's field has one type (or is int | str): use a "
                "model with one optional field for each choice, or dict[str, Any]"
            )
        return self.convert(_overlay(merged, node, keyword), path, enclosing)

    def _add_members(self, result: Json, node: Json, path: str, enclosing: tuple[str, ...]) -> None:
        values = node.get("additionalProperties")
        if patterned := node.get("patternProperties"):
            values = next(iter(patterned.values())) or True
        if node.get("properties"):
            result["properties"] = {
                name: self.convert(member, f"{path}.{name}", enclosing)
                for name, member in node["properties"].items()
            }
            _drop_required_defaults(result)
            if values:
                result[KEEP_UNKNOWN] = True
        elif isinstance(values, dict) and values:
            result["additionalProperties"] = self._element(values, f"{path}[*]", enclosing)
        elif values:
            result[KEEP_UNKNOWN] = True

    def _add_items(self, result: Json, node: Json, path: str, enclosing: tuple[str, ...]) -> None:
        positions = node.get("prefixItems") or [node.get("items", {})]
        if any(position != positions[0] for position in positions):
            raise CrdError(f"{path} is a tuple of mixed types, which a CRD lacks: use a model")
        result["items"] = self._element(positions[0], f"{path}[*]", enclosing)
        if node.get("uniqueItems") and result["items"].get("type") not in ("object", "array", None):
            result.setdefault("x-kubernetes-list-type", "set")

    def _element(self, node: Json, path: str, enclosing: tuple[str, ...]) -> Json:
        # A null field is the same as an absent one, but a null element is a value.
        result = self.convert(node, path, enclosing)
        if not node or {"type": "null"} in node.get("anyOf", ()):
            result["nullable"] = True
        return result


def _int_or_string(choices: list[Json], field: Json, path: str) -> Json:
    """A bound applies only to numbers and a pattern only to text, so they can share one node."""
    merged: Json = {"x-kubernetes-int-or-string": True}
    for type_, cel_type in (("integer", "int"), ("string", "string")):
        own = [choice for choice in choices if choice["type"] == type_]
        if all("enum" in choice for choice in own):
            values = json.dumps([value for choice in own for value in choice["enum"]])
            rule = {"rule": f"type(self) != {cel_type} || self in {values}"}
            merged.setdefault(_RULES, []).append(
                rule | {"message": f"as {type_}, must be in {values}"}
            )
        elif len(own) > 1 or _RULES in own[0]:
            raise CrdError(
                f"{path} has several kinds of {type_}, or a rule for that type alone: put one "
                "ValidationRule on the whole field"
            )
        else:
            merged |= {
                k: v for k, v in own[0].items() if k not in ("type", "format", "description")
            }
    # Pydantic leaves the limits of a whole union under its own names.
    for name, bound in (("ge", "minimum"), ("le", "maximum"), ("gt", "minimum"), ("lt", "maximum")):
        if name in field:
            merged[bound] = field[name] + {"gt": 1, "lt": -1}.get(name, 0)
    return merged


def _overlay(inner: Json, outer: Json, consumed: str) -> Json:
    """What a field says wins over what its type says, and the rules of both apply."""
    merged = {**inner, **{name: value for name, value in outer.items() if name != consumed}}
    if _RULES in inner and _RULES in outer:
        merged[_RULES] = [*inner[_RULES], *outer[_RULES]]
    return merged


def _scalar_keywords(node: Json) -> Json:
    result: Json = {}
    if description := node.get("description"):
        result["description"] = re.sub(r"(?<!\n)\n(?!\n) *", " ", description)
    for name, value in node.items():
        if name in _COPIED or name.startswith("x-kubernetes-"):
            result[name] = value
    if "const" in node:
        result["enum"] = [node["const"]]
    if node.get("format") in _FORMATS:
        result["format"] = node["format"]
    for exclusive, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):
        if exclusive in node:
            result[bound], result[exclusive] = node[exclusive], True
    return result


def _drop_required_defaults(schema: Json) -> None:
    """The server fills defaults in before it checks, so a default would defeat `required`."""
    for name in schema.get("required", ()):
        schema["properties"].get(name, {}).pop("default", None)
