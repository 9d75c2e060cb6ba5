"""Turns audit events into changes of stored objects.

A write to a subresource has no event for its parent, so it becomes a change of the parent here.
What changed is read from the response: a request may be any kind of patch, and admission alters it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal
from urllib.parse import parse_qs

from pydantic import Field

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Key, Model

Operation = Literal["create", "update", "delete"]

# By verb and subresource. Others, such as `exec`, `proxy` and `token`, change no object.
_OPERATIONS: dict[tuple[str, str], Operation] = {
    ("create", ""): "create",
    ("delete", ""): "delete",
    ("deletecollection", ""): "delete",
    ("create", "eviction"): "delete",
    ("create", "binding"): "update",
}
_NOT_THE_OBJECT = ("Status", "Scale", "Table", "PartialObjectMetadata")
# These groups hold only reviews, which the API server answers and never stores.
_REVIEW_GROUPS = ("authentication.k8s.io", "authorization.k8s.io")
_CREATED = 201


class UserInfo(Model):
    username: str = ""
    uid: str = ""
    groups: tuple[str, ...] = ()
    extra: dict[str, tuple[str, ...]] = Field(default_factory=dict)

    def to_user(self) -> User:
        return User(name=self.username, uid=self.uid, groups=self.groups, extra=self.extra)


class ObjectRef(Model):
    api_group: str = ""
    api_version: str = ""
    resource: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""


class ResponseStatus(Model):
    code: int = 0


class Event(Model):
    """The fields that we read of an `audit.k8s.io/v1` Event."""

    audit_id: str = Field(alias="auditID")
    stage: str
    stage_timestamp: datetime
    request_uri: str = Field(alias="requestURI")
    verb: str
    user: UserInfo
    impersonated_user: UserInfo | None = None
    object_ref: ObjectRef = Field(default_factory=ObjectRef)
    response_status: ResponseStatus = Field(default_factory=ResponseStatus)
    request_object: Any = None
    response_object: Any = None

    @property
    def succeeded(self) -> bool:
        return self.stage == "ResponseComplete" and 200 <= self.response_status.code < 300

    @property
    def dry_run(self) -> bool:
        """A dry run is answered like the real thing. A deletion may ask for one in its body."""
        options = None
        if self.verb.startswith("delete"):
            options = self.request_object
        elif self.object_ref.subresource == "eviction" and isinstance(self.request_object, dict):
            options = self.request_object.get("deleteOptions")
        if isinstance(options, dict):
            if options.get("dryRun"):
                return True
            if self.verb.startswith("delete"):
                # Given a body, the server ignores the query and really deletes.
                return False
        # The server refuses other values, but ignores a parameter that it cannot parse.
        return "All" in parse_qs(self.request_uri.partition("?")[2]).get("dryRun", ())


@dataclass(frozen=True, slots=True)
class FieldPatch:
    """Sets one field of an object."""

    path: str
    """In dot notation, such as `.spec.replicas`."""
    value: int

    def as_merge_patch(self) -> Json:
        *parents, last = self.path.removeprefix(".").split(".")
        patch: Json = {last: self.value}
        for name in reversed(parents):
            patch = {name: patch}
        return patch


@dataclass(frozen=True, slots=True, kw_only=True)
class AuditedChange:
    """A write that the API server accepted. Most of it needs the audit level RequestResponse."""

    operation: Operation
    """A `delete` may only have begun: finalizers can keep the object."""
    group: str
    version: str
    resource: str
    """The parent's plural, such as `deployments`."""
    key: Key
    subresource: str
    """The one that the write came through, or empty."""
    user: User
    """Whose rights were used."""
    impersonator: User | None
    """Who acted as `user`, if someone did."""
    time: datetime
    audit_id: str
    uid: str
    """Of the object; empty, like `resource_version`, if the event does not tell."""
    resource_version: str
    object: Json | None = field(repr=False)
    """The object after the write, if the event holds it. A scale write does not."""
    patch: FieldPatch | None
    """What a scale write did to the object."""
    unchanged: bool = False
    """The object's previous change had the same resourceVersion, so this write was a no-op."""


def changes_in(event: Event, replicas_path: str | None) -> Iterator[AuditedChange]:
    """`replicas_path` is where the parent of a scale write keeps its count, if that is known."""
    if (operation := operation_of(event)) is None:
        return
    target, response = event.object_ref, _mapping(event.response_object)
    actor = event.user.to_user()
    for document in _objects_in(event, response):
        metadata = _mapping(document.get("metadata"))
        name = metadata.get("name") or target.name
        if not name:
            continue
        # The event of a Namespace has its name as the namespace too.
        is_namespace = (target.api_group, target.resource) == ("", "namespaces")
        namespace = "" if is_namespace else metadata.get("namespace") or target.namespace
        is_whole = bool(metadata) and document.get("kind") not in _NOT_THE_OBJECT
        yield AuditedChange(
            operation=operation,
            group=target.api_group,
            version=target.api_version,
            resource=target.resource,
            key=Key(str(namespace), str(name)),
            subresource=target.subresource,
            user=event.impersonated_user.to_user() if event.impersonated_user else actor,
            impersonator=actor if event.impersonated_user else None,
            time=event.stage_timestamp,
            audit_id=event.audit_id,
            uid=str(metadata.get("uid") or _mapping(document.get("details")).get("uid", "")),
            resource_version=str(metadata.get("resourceVersion", "")),
            object=document if is_whole else None,
            patch=_scale_patch(event, response, replicas_path),
        )


def operation_of(event: Event) -> Operation | None:
    target = event.object_ref
    if not event.succeeded or event.dry_run or not target.resource:
        return None
    if target.api_group in _REVIEW_GROUPS:
        return None
    if event.verb in ("update", "patch") and target.subresource != "proxy":
        # Server-side apply creates with a patch.
        return "create" if event.response_status.code == _CREATED else "update"
    return _OPERATIONS.get((event.verb, target.subresource))


def _objects_in(event: Event, response: Json) -> list[Json]:
    if event.verb != "deletecollection":
        return [response]
    items = response.get("items")
    return [_mapping(item) for item in items] if isinstance(items, list) else []


def _scale_patch(event: Event, response: Json, path: str | None) -> FieldPatch | None:
    # A client may have asked for a Table or for metadata alone, which must not read as zero.
    if event.object_ref.subresource != "scale" or response.get("kind") != "Scale" or path is None:
        return None
    replicas = _mapping(response.get("spec")).get("replicas", 0)  # The server leaves a zero out.
    return FieldPatch(path, replicas) if type(replicas) is int else None


def _mapping(value: Any) -> Json:
    return value if isinstance(value, dict) else {}
