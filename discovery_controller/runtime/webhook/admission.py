"""Answers an AdmissionReview with one hook."""

from base64 import b64encode
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, Literal, cast

import orjson

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.client.typed import Client
from discovery_controller.runtime.errors import Denied, InvalidObject
from discovery_controller.runtime.kinds.user import User
from discovery_controller.runtime.objects.resource import Object, ObjectT
from discovery_controller.runtime.webhook.patches import Changes

Operation = Literal["CREATE", "UPDATE", "DELETE"]


class Admission(Generic[ObjectT]):
    """The request that a hook is asked about."""

    operation: Operation
    dry_run: bool
    """Nothing will be stored, so the hook must change nothing outside the object."""
    client: Client

    def __init__(self, kind: type[ObjectT], request: Json, client: Client) -> None:
        self.operation = request["operation"]
        self.dry_run = bool(request.get("dryRun"))
        self.client = client
        self._kind = kind
        self._request = request
        self._warnings: list[str] = []

    @cached_property
    def old(self) -> ObjectT | None:
        """The stored object. None on CREATE, and if it does not fit the model: it can be mended."""
        with suppress(InvalidObject):
            if stored := self._request.get("oldObject"):
                return self._kind.from_json(stored)
        return None

    @cached_property
    def user(self) -> User:
        known = self._request.get("userInfo") or {}
        return User(
            name=known.get("username", ""),
            uid=known.get("uid", ""),
            groups=tuple(known.get("groups") or ()),
            extra={name: tuple(values) for name, values in (known.get("extra") or {}).items()},
        )

    def warn(self, message: str) -> None:
        """Show `message` to the user, whether the request is allowed or not."""
        self._warnings.append(message)


Hook = Callable[[ObjectT, Admission[ObjectT]], Awaitable[None]]


@dataclass(frozen=True, slots=True, kw_only=True)
class AdmissionHook:
    path: str
    kind: type[Object]
    function: Hook[Any]
    mutating: bool
    operations: tuple[Operation, ...]
    settings: Json
    """Fields of its entry in the webhook configuration."""

    async def answer(self, request: Json, client: Client) -> Json:
        admission = Admission(self.kind, request, client)
        response: Json = {"allowed": True}
        try:
            if patch := await self._call(admission, request.get("object") or request["oldObject"]):
                response |= {
                    "patchType": "JSONPatch",
                    "patch": b64encode(orjson.dumps(patch)).decode(),
                }
        except Denied as denial:
            response = {"allowed": False, "status": _status_of(denial, request)}
        return response | {"warnings": admission._warnings}

    async def _call(self, admission: Admission[Any], document: Json) -> list[Json]:
        try:
            obj = self.kind.from_json(document)
        except InvalidObject as error:
            # An object that was stored under older rules must still be able to go.
            if admission.operation == "DELETE" or document["metadata"].get("deletionTimestamp"):
                return []
            raise Denied(str(error)) from None
        changes = Changes(document, obj) if self.mutating else None
        if await cast("Awaitable[object]", self.function(obj, admission)) is not None:
            raise TypeError("a hook returns nothing: it changes the object, or raises Denied")
        return changes.patch() if changes else []


def _status_of(denial: Denied, request: Json) -> Json:
    if denial.field is None:
        return {"code": 403, "reason": "Forbidden", "message": str(denial)}
    cause = {"reason": "FieldValueInvalid", "field": denial.field, "message": denial.message}
    kind = request["kind"]
    details = {"name": request.get("name", ""), "group": kind["group"], "kind": kind["kind"]}
    return {
        "code": 422,
        "reason": "Invalid",
        "message": str(denial),
        "details": details | {"causes": [cause]},
    }
