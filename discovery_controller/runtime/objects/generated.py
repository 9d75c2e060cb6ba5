"""The bases of models that are generated from a schema, and the field types that they use."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Annotated, Any, ClassVar

from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    WithJsonSchema,
    field_validator,
)

from discovery_controller.formats.duration import format_duration, parse_duration
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.objects.resource import (
    Model,
    Object,
    no_such_field,
    resource_type_of,
)

_QUANTITY = r"^([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,3})?$"
_POWERS = dict(zip("num kMGTPE", range(-9, 19, 3), strict=True))


def parse_quantity(quantity: str | float) -> Decimal:
    """The number that a quantity such as `500m` or `2Gi` stands for. Raises ValueError."""
    if (found := re.fullmatch(_QUANTITY, str(quantity))) is None:
        raise ValueError("is not a quantity such as 500m or 2Gi")
    number, suffix = Decimal(found[1]), found[2] or " "
    if suffix.endswith("i"):
        return number * Decimal(1024) ** ("KMGTPE".index(suffix[0]) + 1)
    return number.scaleb(_POWERS[suffix] if suffix in _POWERS else int(suffix[1:]))


def _checked(quantity: str | float) -> str | float:
    parse_quantity(quantity)
    return quantity


Quantity = Annotated[
    int | float | str,
    AfterValidator(_checked),
    WithJsonSchema({"x-kubernetes-int-or-string": True, "pattern": _QUANTITY}),
]
"""A field such as `cpu: 500m`. It stays as it is written, and `parse_quantity` gives its number."""

Duration = Annotated[
    timedelta,
    BeforeValidator(lambda value: parse_duration(value) if isinstance(value, str) else value),
    PlainSerializer(format_duration, when_used="json"),
    WithJsonSchema(
        {
            "type": "string",
            "maxLength": 64,
            "x-kubernetes-validations": [
                {
                    "rule": "duration(self) >= duration('0s')",
                    "message": "must be a duration such as 30s, 10m or 1h30m",
                }
            ],
        }
    ),
]
"""A `timedelta` field that is written as in Go, such as `1h30m`. It is never negative."""

MicroTime = Annotated[
    datetime,
    PlainSerializer(
        lambda time: time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"), when_used="json"
    ),
]


def _closed(schema: dict[str, Any], model: type) -> None:
    if not getattr(model, "_open", False):
        schema.pop("additionalProperties", None)


class GeneratedModel(Model):
    """Base of generated models. None means absent, and an unknown keyword is a TypeError.

    Unknown fields from the server are kept, so an object of a newer version goes back whole.
    """

    model_config = ConfigDict(extra="allow", json_schema_extra=_closed, protected_namespaces=())
    _open: ClassVar[bool] = False
    """Whether the schema itself allows unknown fields."""

    @field_validator("metadata", mode="before", check_fields=False)
    @classmethod
    def _null_is_absent(cls, metadata: object) -> object:
        """A chart prints `annotations:` with nothing below it, which the server accepts."""
        if isinstance(metadata, dict):
            return {name: value for name, value in metadata.items() if value is not None}
        return metadata

    def _unknown_keywords(self, names: list[str]) -> None:
        if not self._open:
            raise TypeError(no_such_field(type(self), names[0]))


class GeneratedObject(GeneratedModel, Object, foreign=True):
    """Base of generated kinds."""

    def to_json(self) -> Json:
        served = resource_type_of(type(self))
        return {"apiVersion": served.api_version, "kind": served.kind, **Model.to_json(self)}
