"""Typed Kubernetes objects: the base models, and how a kind is addressed on the wire."""

import warnings
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import (
    TYPE_CHECKING,
    Any,
    ClassVar,
    Generic,
    Literal,
    NamedTuple,
    Self,
    TypeVar,
    get_args,
)

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    ValidationError,
    field_validator,
    model_serializer,
)
from pydantic.alias_generators import to_camel
from pydantic_core import CoreSchema

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.errors import ConfigurationError, InvalidObject

# Others below k8s.io, such as the Gateway API's, are CRDs.
_BUILT_IN_GROUPS = (
    *(
        "admissionregistration",
        "apiextensions",
        "apiregistration",
        "authentication",
        "authorization",
    ),
    *("certificates", "coordination", "discovery", "events", "flowcontrol.apiserver", "networking"),
    *("node", "rbac.authorization", "resource", "scheduling", "storage", "storagemigration"),
)


class Key(NamedTuple):
    """Where an object is. The namespace is empty for a cluster-scoped object."""

    namespace: str
    name: str

    def sibling(self, name: str) -> "Key":
        """The key of another object in the same namespace."""
        return Key(self.namespace, name)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


def key_of(document: Json) -> Key:
    metadata = document.get("metadata") or {}
    return Key(metadata.get("namespace") or "", metadata.get("name") or "")


@dataclass(frozen=True, slots=True)
class ResourceType:
    """One version of one kind, as the API server serves it."""

    group: str
    version: str
    kind: str
    plural: str
    namespaced: bool = True

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version

    def __str__(self) -> str:
        return f"{self.plural}.{self.group}" if self.group else self.plural


CRD = ResourceType(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False
)


class Model(BaseModel):
    """Base of everything on the wire: snake_case in Python, camelCase in JSON.

    A docstring under a field becomes its description in the CRD.
    """

    model_config = ConfigDict(
        alias_generator=to_camel,
        validate_by_name=True,
        validate_by_alias=True,
        serialize_by_alias=True,
        defer_build=True,
    )

    if not TYPE_CHECKING:

        def __init__(self, /, **fields):
            if not fields.keys() <= _keywords_of(type(self)):
                self._unknown_keywords(sorted(fields.keys() - _keywords_of(type(self))))
            super().__init__(**fields)

        # Otherwise pydantic would call it for what the server sends, which may have newer fields.
        __init__.__pydantic_base_init__ = True

    def _unknown_keywords(self, names: list[str]) -> None:
        if self.model_config.get("extra") in (None, "ignore"):
            warnings.warn(f"{no_such_field(type(self), names[0])}; it is ignored", stacklevel=3)

    def to_json(self) -> Json:
        """The wire form. Fields that are None are left out; nulls inside plain dicts stay."""
        return self.model_dump(mode="json", exclude_none=True)


@cache
def _keywords_of(model: type[Model]) -> frozenset[str]:
    names = {"apiVersion", "kind"} if hasattr(model, "resource_type") else set()
    for name, field in model.model_fields.items():
        aliases = (field.alias, field.validation_alias, to_camel(name))
        names |= {name, *(alias for alias in aliases if isinstance(alias, str))}
    return frozenset(names)


def no_such_field(model: type[Model], name: str) -> str:
    from difflib import get_close_matches

    nearest = get_close_matches(name, model.model_fields, n=1)
    return f"{model.__name__} has no field {name}" + "".join(
        f" (did you mean {n}?)" for n in nearest
    )


class LocalRef(Model):
    """Names an object in the same namespace."""

    name: str = Field(min_length=1)
    """Name of the object."""


class OwnerReference(Model):
    api_version: str
    kind: str
    name: str
    uid: str
    controller: bool | None = None
    block_owner_deletion: bool | None = None


class ObjectMeta(Model):
    name: str = ""
    generate_name: str | None = None
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: datetime | None = None
    deletion_timestamp: datetime | None = None
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    finalizers: list[str] = Field(default_factory=list)
    owner_references: list[OwnerReference] = Field(default_factory=list)

    @model_serializer(mode="wrap")
    def _only_what_is_set(self, serialize: SerializerFunctionWrapHandler, info: SerializationInfo):  # type: ignore[no-untyped-def]
        """In a template, the server would refuse or store an empty `uid` or `name`."""
        fields = serialize(self)
        if info.mode != "json":
            return fields
        given = {to_camel(name) for name in self.model_fields_set}
        return {n: v for n, v in fields.items() if v or (n in given and isinstance(v, dict | list))}

    @classmethod
    def __get_pydantic_json_schema__(cls, core: CoreSchema, handler: GetJsonSchemaHandler) -> Json:
        schema = handler(core)
        for member in handler.resolve_ref_schema(schema)["properties"].values():
            member.pop("default", None)
        return schema


class Condition(Model):
    """One aspect of the object's state."""

    type: str = Field(max_length=316)
    """Name of the aspect, in CamelCase."""
    status: Literal["True", "False", "Unknown"]
    """Whether the condition holds."""
    reason: str = Field(min_length=1, max_length=1024)
    """Why, in CamelCase, for programs."""
    message: str = Field(default="", max_length=32768)
    """Why, for people."""
    observed_generation: int | None = Field(default=None, ge=0)
    """The generation that the condition describes."""
    last_transition_time: datetime
    """When `status` last changed."""


_UNSTATED = {"reason": "Unspecified", "lastTransitionTime": "1970-01-01T00:00:00Z"}


def _completed(condition: object) -> object:
    if not isinstance(condition, dict) or "last_transition_time" in condition:
        return condition
    return condition | {
        name: filler for name, filler in _UNSTATED.items() if not condition.get(name)
    }


class Status(Model):
    """Base of every status."""

    # kstatus takes an object without this field to be up to date, so a new object has -1.
    observed_generation: int = -1
    """The last generation that the controller acted on; -1 before the first."""
    conditions: list[Condition] = Field(
        default_factory=list,
        json_schema_extra={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]},
    )
    """The object's state, one entry for each type."""

    @field_validator("conditions", mode="before")
    @classmethod
    def _accept_older_conditions(cls, conditions: object) -> object:
        # The conditions of built-in kinds such as Pod may lack a reason or a time.
        return list(map(_completed, conditions)) if isinstance(conditions, list) else conditions

    def condition(self, type: str) -> Condition | None:
        return next((found for found in self.conditions if found.type == type), None)

    def is_true(self, type: str) -> bool:
        found = self.condition(type)
        return found is not None and found.status == "True"


def is_built_in(group: str) -> bool:
    return "." not in group or group.removesuffix(".k8s.io") in _BUILT_IN_GROUPS


def _plural_of(kind: str) -> str:
    word = kind.lower()
    if word.endswith(("s", "x", "z", "ch", "sh")):
        return f"{word}es"
    if word.endswith("y") and word[-2:-1] not in "aeiou":
        return f"{word[:-1]}ies"
    return f"{word}s"


class Object(Model):
    """A kind. Subclass with `api_version=`; `kind` defaults to the class name.

    `plural` defaults to the English plural of the kind, and `namespaced` to true. Say
    `foreign=True` for a kind that is someone else's: no controller then reports in its status
    unless asked, and `main` ships no CRD for it. Kubernetes' own kinds are foreign by themselves.
    """

    resource_type: ClassVar[ResourceType]
    _foreign: ClassVar[bool] = False

    metadata: ObjectMeta = Field(default_factory=ObjectMeta)

    def __init_subclass__(
        cls,
        *,
        api_version: str | None = None,
        kind: str | None = None,
        plural: str | None = None,
        namespaced: bool = True,
        foreign: bool | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init_subclass__(**kwargs)
        if api_version is not None:
            group, _, version = api_version.rpartition("/")
            if not version or "." in version:
                raise ConfigurationError(
                    f"the api_version of {cls.__name__} must be group/version, as in web.example/v1"
                )
            cls._foreign = cls._foreign or is_built_in(group)
            kind = kind or cls.__name__
            plural = plural or _plural_of(kind)
            cls.resource_type = ResourceType(group, version, kind, plural, namespaced)
        elif kind or plural or not namespaced:
            raise ConfigurationError(
                f"{cls.__name__} can set kind, plural and namespaced only together with "
                "`api_version=`"
            )
        if foreign is not None:
            cls._foreign = foreign

    @classmethod
    def from_json(cls, document: Json | bytes) -> Self:
        """Raises InvalidObject, which names the fields at fault but never their values."""
        try:
            if isinstance(document, bytes):
                return cls.model_validate_json(document)
            return cls.model_validate(document)
        except ValidationError as error:
            faults = "; ".join(
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}"
                for fault in error.errors()[:5]
            )
            raise InvalidObject(f"not a valid {cls.__name__}: {faults}") from None

    @property
    def key(self) -> Key:
        return Key(self.metadata.namespace, self.metadata.name)

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    def to_json(self) -> Json:
        """The wire form, with `apiVersion` and `kind`, and only the metadata that is set."""
        body = super().to_json()
        body["metadata"] = {name: value for name, value in body["metadata"].items() if value}
        served = resource_type_of(type(self))
        return {"apiVersion": served.api_version, "kind": served.kind, **body}


SpecT = TypeVar("SpecT", bound=Model)
StatusT = TypeVar("StatusT", bound=Status)
# A generated kind's status is a plain model.
AnyStatusT = TypeVar("AnyStatusT", bound=Model)
ObjectT = TypeVar("ObjectT", bound=Object)


class Resource(Object, Generic[SpecT, StatusT]):
    """A kind with a spec and a status. Every field of the status needs a default."""

    spec: SpecT
    status: StatusT = Field(default={}, validate_default=True)


def resource_type_of(kind: type[Object] | ResourceType) -> ResourceType:
    if isinstance(kind, ResourceType):
        return kind
    if not hasattr(kind, "resource_type"):
        raise ConfigurationError(f"{kind.__name__} needs `api_version=` in its class statement")
    return kind.resource_type


def model_of_field(model: type[BaseModel], name: str) -> type[Model] | None:
    """The model of a field that holds one, also if it is optional."""
    annotation = field.annotation if (field := model.model_fields.get(name)) else None
    choices = get_args(annotation) if type(None) in get_args(annotation) else (annotation,)
    return next((c for c in choices if isinstance(c, type) and issubclass(c, Model)), None)


def localize_times(value: object) -> None:
    """Give each datetime without a zone the local one, since the server refuses it otherwise."""
    members: Any = vars(value) if isinstance(value, BaseModel) else value
    if isinstance(members, dict | list):
        for key, member in members.items() if isinstance(members, dict) else enumerate(members):
            if not isinstance(member, datetime):
                localize_times(member)
            elif member.tzinfo is None:
                members[key] = member.astimezone()
