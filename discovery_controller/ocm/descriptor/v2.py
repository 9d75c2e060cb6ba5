"""Turns a stored v2 descriptor into the form that the Go library hands out.

Go decodes into structs and encodes again. That drops unknown fields, fills in missing strings,
matches field names in any case and sorts the keys of free-form values. Digests are taken of the
result, so it has to be reproduced exactly.
"""

from collections.abc import Callable
from typing import Any

import orjson

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.yaml.events import MAX_DEPTH, TOO_DEEP
from discovery_controller.formats.yaml.scalars import json_number, scalar_text
from discovery_controller.ocm.errors import DescriptorError

# An entry of two bytes, `{}`, is filled in to several hundred in memory.
MAX_LIST_ENTRIES = 200_000
MAX_SIGNATURES = 1000
_MAX_PROVIDER_LENGTH = MIB

_GO_ESCAPES = {ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"}


class _Invalid(Exception):
    """Gathers its path while it unwinds, so that valid input pays nothing for locations."""

    def __init__(self, problem: str, path: str = "") -> None:
        self.problem = problem
        self.path = path

    def under(self, step: str) -> "_Invalid":
        self.path = f"{step}.{self.path}" if self.path else step
        return self


class _Struct:
    """The field names of one Go struct."""

    def __init__(self, *names: str) -> None:
        self._names = frozenset(names)
        self._by_lower_case = {name.lower(): name for name in names}

    def fields(self, stored: Any) -> Json:
        if stored is None:
            return {}
        if not isinstance(stored, dict):
            raise _Invalid("must be a mapping")
        if stored.keys() <= self._names:
            return stored
        known = self._by_lower_case
        return {known[k.lower()]: stored[k] for k in sorted(stored) if k.lower() in known}


_ELEMENT_FIELDS = ("name", "version", "labels", "extraIdentity")
_TOP = _Struct("meta", "component", "signatures")
_META = _Struct("schemaVersion")
_COMPONENT = _Struct(
    *("name", "version", "labels", "creationTime", "repositoryContexts", "provider"),
    *("resources", "sources", "componentReferences"),
)
_PROVIDER = _Struct("name", "labels")
_RESOURCE = _Struct(*_ELEMENT_FIELDS, "srcRefs", "type", "relation", "access", "digest")
_SOURCE = _Struct(*_ELEMENT_FIELDS, "type", "access")
_SOURCE_REF = _Struct("identitySelector", "labels")
_REFERENCE = _Struct(*_ELEMENT_FIELDS, "componentName", "digest")
_DIGEST = _Struct("hashAlgorithm", "normalisationAlgorithm", "value")
_LABEL = _Struct("name", "value", "signing")
_SIGNATURE = _Struct("name", "digest", "signature")
_SIGNATURE_INFO = _Struct("algorithm", "value", "mediaType", "issuer")


def published_form(stored: Json) -> Json:
    """Return a new document, or raise a `DescriptorError` that names the offending field."""
    try:
        top = _TOP.fields(stored)
        if top.get("component") is None:
            raise _Invalid("is missing", "component")
        document = {
            "meta": _member(top, "meta", _meta),
            "component": _member(top, "component", _component),
        }
        if signatures := _list(top, "signatures", _signature, MAX_SIGNATURES):
            document["signatures"] = signatures
    except _Invalid as error:
        raise DescriptorError(f"invalid descriptor: {error.path} {error.problem}") from None
    return document


def encode_provider(provider: Any) -> str:
    """Write a provider object as the JSON string in which schema v2 carries it."""
    return orjson.dumps(provider).decode().translate(_GO_ESCAPES)


def decode_provider(provider: str) -> Any:
    """Return the object that a provider string stands for."""
    return orjson.loads(provider) if provider.startswith("{") else {"name": provider}


def _meta(stored: Any) -> Json:
    return {"schemaVersion": _text(_META.fields(stored), "schemaVersion")}


def _component(stored: Any) -> Json:
    fields = _COMPONENT.fields(stored)
    component = _element(fields)
    if created := _quoted(fields, "creationTime"):
        component["creationTime"] = created
    component["repositoryContexts"] = _list(fields, "repositoryContexts", _typed)
    component["provider"] = _provider(_text(fields, "provider"))
    component["resources"] = _list(fields, "resources", _resource)
    component["sources"] = _list(fields, "sources", _source)
    component["componentReferences"] = _list(fields, "componentReferences", _reference)
    return component


def _provider(text: str) -> str:
    if not text.startswith("{"):
        if not text:
            raise _Invalid("is missing", "provider")
        return text
    if len(text) > _MAX_PROVIDER_LENGTH:
        raise _Invalid(f"is past the limit of {format_size(_MAX_PROVIDER_LENGTH)}", "provider")
    try:
        fields = _PROVIDER.fields(orjson.loads(text))
        name = _quoted(fields, "name")
        labels = _list(fields, "labels", _provider_label)
    except orjson.JSONDecodeError:
        raise _Invalid("begins with '{' but is not JSON", "provider") from None
    except _Invalid as error:
        raise error.under("provider") from None
    if not name or name.startswith("{"):
        raise _Invalid("is missing or begins with '{'", "provider.name")
    if labels is None:
        return name
    return encode_provider({"name": name, "labels": labels} if labels else {"name": name})


def _provider_label(stored: Any) -> Json:
    # Inside the provider string, Go leaves the keys of a value in their order.
    return _label(stored) | {"value": _LABEL.fields(stored).get("value")}


def _element(fields: Json) -> Json:
    element: Json = {"name": _quoted(fields, "name"), "version": _quoted(fields, "version")}
    if "labels" in fields and (labels := _list(fields, "labels", _label)):
        element["labels"] = labels
    if "extraIdentity" in fields and (extra := _member(fields, "extraIdentity", _identity)):
        element["extraIdentity"] = extra
    return element


def _resource(stored: Any) -> Json:
    fields = _RESOURCE.fields(stored)
    resource = _element(fields)
    if source_refs := _list(fields, "srcRefs", _source_ref):
        resource["srcRefs"] = source_refs
    resource["type"] = _text(fields, "type")
    resource["relation"] = _text(fields, "relation")
    resource["access"] = _access(fields)
    if fields.get("digest") is not None:
        resource["digest"] = _member(fields, "digest", _digest)
    return resource


def _source(stored: Any) -> Json:
    fields = _SOURCE.fields(stored)
    return {**_element(fields), "type": _text(fields, "type"), "access": _access(fields)}


def _source_ref(stored: Any) -> Json:
    fields = _SOURCE_REF.fields(stored)
    source_ref: Json = {}
    if selector := _member(fields, "identitySelector", lambda value: _identity(value, _text)):
        source_ref["identitySelector"] = selector
    if labels := _list(fields, "labels", _label):
        source_ref["labels"] = labels
    return source_ref


def _reference(stored: Any) -> Json:
    fields = _REFERENCE.fields(stored)
    reference = _element(fields)
    reference["componentName"] = _text(fields, "componentName")
    reference["digest"] = _member(fields, "digest", _digest)
    return reference


def _digest(stored: Any) -> Json:
    fields = _DIGEST.fields(stored)
    return {
        "hashAlgorithm": _text(fields, "hashAlgorithm"),
        "normalisationAlgorithm": _text(fields, "normalisationAlgorithm"),
        "value": _text(fields, "value"),
    }


def _label(stored: Any) -> Json:
    fields = _LABEL.fields(stored)
    label = {"name": _quoted(fields, "name"), "value": _member(fields, "value", _free_form)}
    signing = fields.get("signing")
    if signing is True:
        label["signing"] = True
    elif signing is not None and signing is not False:
        raise _Invalid("must be true or false", "signing")
    return label


def _signature(stored: Any) -> Json:
    fields = _SIGNATURE.fields(stored)
    return {
        "name": _text(fields, "name"),
        "digest": _member(fields, "digest", _digest),
        "signature": _member(fields, "signature", _signature_info),
    }


def _signature_info(stored: Any) -> Json:
    fields = _SIGNATURE_INFO.fields(stored)
    info = {name: _text(fields, name) for name in ("algorithm", "value", "mediaType")}
    if issuer := _text(fields, "issuer"):
        info["issuer"] = issuer
    return info


def _access(fields: Json) -> Any:
    # Gardener's tools write `access: null`, and refusing that would lose the whole component.
    if "access" not in fields:
        raise _Invalid("is missing", "access")
    return _member(fields, "access", _typed)


def _typed(stored: Any) -> Any:
    """Copy an access or a repository context, which is opaque but for the form of its type."""
    if stored is None:
        return None
    if not isinstance(stored, dict):
        raise _Invalid("must be a mapping")
    if _quoted(stored, "type").count("/") > 1:
        raise _Invalid("must be NAME or NAME/VERSION", "type")
    return _free_form(stored, exact_integers=False)


def _free_form(value: Any, exact_integers: bool = True, depth: int = 0) -> Any:
    if isinstance(value, str) or value is None:
        return value
    if isinstance(value, dict | list):
        if depth == MAX_DEPTH:
            raise _Invalid(TOO_DEEP)
        depth += 1
        if isinstance(value, list):
            return [_free_form(item, exact_integers, depth) for item in value]
        return {
            key: item if type(item) is str else _free_form(item, exact_integers, depth)
            for key, item in sorted(value.items())
        }
    if isinstance(value, int) and (exact_integers or abs(value) <= 2**53):
        return value
    if not isinstance(value, int | float):
        raise _Invalid("must hold JSON values only")
    try:
        return json_number(float(value))
    except FormatError:
        raise _Invalid("must hold finite numbers only") from None


def _quoted(fields: Json, name: str) -> str:
    """Read a string for which Go refuses a number: `version: 1.10` has already lost its zero."""
    value = fields.get(name)
    if isinstance(value, str):
        return value
    if value is None:
        return ""
    hint = "; put the value in quotes" if isinstance(value, int | float) else ""
    raise _Invalid(f"must be a string{hint}", name[:200])


def _text(fields: Json, name: str) -> str:
    """Read a string for which Go also takes a number or a boolean."""
    value = fields.get(name)
    if isinstance(value, str):
        return value
    return scalar_text(value) if isinstance(value, int | float) else _quoted(fields, name)


def _identity(stored: Any, read: Callable[[Json, str], str] = _quoted) -> Json:
    if stored is None:
        return {}
    if not isinstance(stored, dict):
        raise _Invalid("must be a mapping")
    return {key: read(stored, key) for key in sorted(stored)}


def _member(fields: Json, name: str, convert: Callable[[Any], Any]) -> Any:
    try:
        return convert(fields.get(name))
    except _Invalid as error:
        raise error.under(name) from None


def _list(
    fields: Json, name: str, convert: Callable[[Any], Any], limit: int = MAX_LIST_ENTRIES
) -> list[Any] | None:
    stored = fields.get(name)
    if stored is None:
        return None
    if not isinstance(stored, list):
        raise _Invalid("must be a list", name)
    if len(stored) > limit:
        raise _Invalid(f"has more entries than the limit of {limit:,}", name)
    items: list[Any] = []
    try:
        for item in stored:
            if item is None:
                raise _Invalid("is empty")
            items.append(convert(item))
    except _Invalid as error:
        raise error.under(f"{name}[{len(items)}]") from None
    return items
