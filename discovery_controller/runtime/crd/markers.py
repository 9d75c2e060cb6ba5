"""What a model says about its CRD beyond its fields: rules, columns and subresources."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import GetJsonSchemaHandler
from pydantic.json_schema import JsonSchemaValue
from pydantic_core import CoreSchema

from discovery_controller.formats.json_types import Json


@dataclass(frozen=True, slots=True)
class ValidationRule:
    """A CEL rule that the API server checks on every write.

    Put it in `Annotated[T, ValidationRule(...)]` for one field, or in a model's `crd_rules` class
    variable for a rule over several. It uses the wire names, and Python does not evaluate it.
    """

    expression: str
    message: str

    def _add_to(self, schema: Json) -> Json:
        rule = {"rule": self.expression, "message": self.message}
        earlier = schema.get("x-kubernetes-validations", [])
        return {**schema, "x-kubernetes-validations": [*earlier, rule]}

    def __get_pydantic_json_schema__(
        self, schema: CoreSchema, handler: GetJsonSchemaHandler
    ) -> JsonSchemaValue:
        return self._add_to(handler(schema))


@dataclass(frozen=True, slots=True)
class Column:
    """A column of `kubectl get`. One with a priority above 0 shows only with `-o wide`."""

    name: str
    json_path: str
    type: Literal["string", "integer", "number", "boolean", "date"] = "string"
    priority: int = 0
    description: str = ""

    @classmethod
    def age(cls) -> "Column":
        return cls("Age", ".metadata.creationTimestamp", "date")

    @classmethod
    def condition(
        cls,
        name: str,
        type: str = "Ready",
        field: Literal["status", "reason", "message"] = "status",
        *,
        priority: int = 0,
    ) -> "Column":
        """A column that shows one field of one condition."""
        return cls(name, f'.status.conditions[?(@.type=="{type}")].{field}', priority=priority)


@dataclass(frozen=True, slots=True, kw_only=True)
class ScaleSubresource:
    """Turns on `/scale`. Paths are in dot notation and use the wire names."""

    spec_replicas: str = ".spec.replicas"
    status_replicas: str = ".status.replicas"
    label_selector: str | None = None
    """A string field that holds a serialized label selector. Autoscalers need it."""


@dataclass(frozen=True, slots=True, kw_only=True)
class CrdOptions:
    """The value of a kind's `crd_options` class variable."""

    columns: Sequence[Column] = ()
    subresources: Sequence[str | ScaleSubresource] = ()
    """`"scale"` or a `ScaleSubresource`. A kind with a status always has `"status"`."""
    short_names: Sequence[str] = ()
    categories: Sequence[str] = ()
    selectable_fields: Sequence[str] = ()
    """Paths such as `.spec.themeRef.name` that field selectors may use (Kubernetes 1.31)."""
