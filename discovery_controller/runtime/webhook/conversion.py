"""Answers a ConversionReview. Every version converts to and from its kind's hub."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar, cast, get_origin

from pydantic import TypeAdapter, ValidationError

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ConfigurationError, ControllerError
from discovery_controller.runtime.objects.resource import Model, Object, model_of_field

ModelT = TypeVar("ModelT", bound=Model)

_ZEROS: dict[object, Callable[[], object]] = {t: t for t in (str, int, float, bool, list, dict)}


class _Spoke(NamedTuple):
    kind: type[Object]
    to_hub: Callable[[Any], Object]
    from_hub: Callable[[Any], Object]


class Versions:
    """The versions of one kind."""

    def __init__(self, hub: type[Object]) -> None:
        self.hub = hub
        self._spokes = {hub.resource_type.api_version: _Spoke(hub, _same, _same)}

    @property
    def kinds(self) -> list[type[Object]]:
        return [spoke.kind for spoke in self._spokes.values()]

    def add(
        self, kind: type[Object], to_hub: Callable[[Any], Object], from_hub: Callable[[Any], Object]
    ) -> None:
        if (version := kind.resource_type.api_version) in self._spokes:
            raise ConfigurationError(f"{version} of {kind.resource_type.kind} is declared twice")
        self._spokes[version] = _Spoke(kind, to_hub, from_hub)

    def convert(self, document: Json, api_version: str) -> Json:
        source, target = self._spoke(document["apiVersion"]), self._spoke(api_version)
        converted = document | {"apiVersion": api_version}
        if source is target or document.keys() <= {"apiVersion", "kind", "metadata"}:
            return converted
        spec = source.kind.model_fields.get("spec")
        if spec is not None and spec.is_required() and "spec" not in document:
            # Server-side apply also converts an object from which it took all that was applied.
            return _with_fields_of(target.kind, converted)
        obj = _read_partly(source.kind, document)
        hub = _checked(source.to_hub, obj, self.hub)
        result = _checked(target.from_hub, hub, target.kind)
        converted = result.to_json()
        # A conversion may change labels and annotations, and nothing else of the metadata.
        metadata, given = dict(document["metadata"]), converted["metadata"]
        if given.get("name"):
            metadata |= {name: given.get(name) for name in ("labels", "annotations")}
        converted["metadata"] = {name: value for name, value in metadata.items() if value}
        if not all("status" in each.model_fields_set for each in (obj, hub, result)):
            converted.pop("status", None)
            converted |= {name: document[name] for name in ("status",) if name in document}
        return converted

    def _spoke(self, api_version: str) -> _Spoke:
        if api_version not in self._spokes:
            raise ControllerError(f"{self.hub.__name__} has no conversion for {api_version}")
        return self._spokes[api_version]


def _same(obj: Object) -> Object:
    return obj


def _checked(function: Callable[[Any], Object], obj: Object, wanted: type[Object]) -> Object:
    if not isinstance(result := function(obj), wanted):
        raise TypeError(f"{function.__name__} must return a {wanted.__name__}")
    return result


def _with_fields_of(model: type[Model], document: Json) -> Json:
    """The server refuses a field that the version does not have."""
    kept: Json = {
        name: document[name] for name in ("apiVersion", "kind", "metadata") if name in document
    }
    for name, field in model.model_fields.items():
        if (wire := field.alias or name) in document and wire not in kept:
            inner, value = model_of_field(model, name), document[wire]
            kept[wire] = _with_fields_of(inner, value) if inner else value
    return kept


def _read_partly(model: type[ModelT], document: Json) -> ModelT:
    """A required field that is absent gets its type's zero, as in Go.

    Server-side apply sends objects from which it has removed the fields of one manager.
    """
    try:
        return model.model_validate(document)
    except ValidationError as error:
        if wrong := [fault for fault in error.errors() if fault["type"] != "missing"]:
            where = ".".join(map(str, wrong[0]["loc"]))
            raise ControllerError(
                f"not a valid {model.__name__}: {where}: {wrong[0]['msg']}"
            ) from None
    values: Json = {}
    annotation: Any
    for name, field in model.model_fields.items():
        wire, annotation, inner = field.alias or name, field.annotation, model_of_field(model, name)
        if wire in document or field.is_required():
            if inner is not None:
                values[name] = _read_partly(inner, document.get(wire) or {})
            elif wire in document:
                values[name] = TypeAdapter(annotation).validate_python(document[wire])
            else:
                values[name] = _ZEROS.get(get_origin(annotation) or annotation, lambda: None)()
    return cast("ModelT", model.model_construct(**values))
