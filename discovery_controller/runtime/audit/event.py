"""An `audit.k8s.io/v1` Event, as far as we read it."""

from datetime import datetime
from typing import Any
from urllib.parse import parse_qs

from pydantic import Field

from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Model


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
        # The server refuses any other value that it can parse, and writes despite one it cannot.
        return "All" in parse_qs(self.request_uri.partition("?")[2]).get("dryRun", ())
