"""Turns a model into the document that `create` and `apply` send."""

import base64
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel

from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.objects.generated import GeneratedModel
from discovery_controller.runtime.objects.resource import Object, ResourceType, localize_times

APPLIED_METADATA = ("name", "namespace", "labels", "annotations", "finalizers", "ownerReferences")


def document_of(obj: Object) -> Json:
    localize_times(obj)
    document = obj.to_json()
    _restore_nulls(obj, document)
    return document


def desired(
    document: Json, served: ResourceType, owner: Object | None, kept: Sequence[str]
) -> Json:
    """`document` less what the server sets, with only the `kept` metadata, and with its owner."""
    document.pop("status", None)
    given = document.get("metadata") or {}
    metadata = document["metadata"] = {name: given[name] for name in kept if given.get(name)}
    if (served.group, served.kind) == ("", "Secret") and (
        texts := document.pop("stringData", None)
    ):
        # Server-side apply cannot track `stringData`, so a key dropped from it would stay.
        encoded = {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()}
        document["data"] = (document.get("data") or {}) | encoded
    if owner is not None:
        if served.namespaced:
            metadata.setdefault("namespace", owner.metadata.namespace)
        if owner.resource_type.namespaced and metadata.get("namespace") != owner.key.namespace:
            raise ValueError(
                f"{owner.resource_type.kind} {owner.key} cannot own an object outside its "
                "namespace: the garbage collector would not honour the reference"
            )
        others = [o for o in metadata.get("ownerReferences", ()) if o["uid"] != owner.metadata.uid]
        metadata["ownerReferences"] = [*others, _controller_reference(owner)]
    return document


def _controller_reference(owner: Object) -> Json:
    return {
        "apiVersion": owner.resource_type.api_version,
        "kind": owner.resource_type.kind,
        "name": owner.metadata.name,
        "uid": owner.metadata.uid,
        "controller": True,
        "blockOwnerDeletion": True,
    }


def _restore_nulls(value: object, dumped: Any) -> None:
    """Put back the nulls that were set on purpose, which `to_json` leaves out."""
    if isinstance(value, GeneratedModel):
        return
    if isinstance(value, BaseModel) and isinstance(dumped, dict):
        for name, field in type(value).model_fields.items():
            member, wire_name = getattr(value, name), field.serialization_alias or name
            if member is not None:
                _restore_nulls(member, dumped.get(wire_name))
            elif name in value.model_fields_set and not field.exclude:
                dumped[wire_name] = None
    elif isinstance(value, dict) and isinstance(dumped, dict):
        for name, member in value.items():
            _restore_nulls(member, dumped.get(name))
    elif isinstance(value, list | tuple) and isinstance(dumped, list):
        for member, dumped_member in zip(value, dumped, strict=False):
            _restore_nulls(member, dumped_member)
