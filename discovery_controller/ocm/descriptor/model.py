"""A component descriptor in the form in which it is published and hashed."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import orjson

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.text import decode_text
from discovery_controller.formats.yaml.documents import load_yaml
from discovery_controller.formats.yaml.events import too_many_values
from discovery_controller.ocm.descriptor.v2 import published_form
from discovery_controller.ocm.descriptor.v3alpha1 import convert_to_v2
from discovery_controller.ocm.errors import DescriptorError

MAX_DESCRIPTOR_BYTES = 16 * MIB
# A real descriptor of the largest size would hold 600,000 values. Bytes alone do not bound memory:
# `{},` takes three bytes of text, and orjson reserves about 250 for each list entry that it writes.
MAX_VALUES = 1_000_000

_BLANKS = " \t\n\x85\u2028\u2029"


class ComponentId(NamedTuple):
    name: str
    version: str

    def __str__(self) -> str:
        return f"{self.name}:{self.version}"


@dataclass(frozen=True, slots=True, eq=False)
class Reference:
    """An entry of `componentReferences`. Its own name is local and need not be unique."""

    target: ComponentId
    document: dict[str, Any] = field(repr=False)

    @property
    def identity(self) -> dict[str, str]:
        return identity_of(self.document)

    @property
    def has_digest(self) -> bool:
        return has_digest(self.document)


@dataclass(frozen=True, slots=True, eq=False, weakref_slot=True)
class Descriptor:
    """One component version. Instances are shared through the cache: never mutate their dicts."""

    id: ComponentId
    document: dict[str, Any] = field(repr=False)
    references: tuple[Reference, ...] = field(repr=False)
    size: int = field(repr=False)
    """The length of `document` as compact JSON."""
    stored_component: dict[str, Any] | None = field(default=None, repr=False)
    """The component as stored, kept only if an older digest covers what `document` drops."""

    @classmethod
    def from_document(cls, stored: Any) -> Self:
        """Build from a parsed v2 or v3alpha1 document, which is copied and left as it is."""
        if not isinstance(stored, dict):
            problem = "is empty" if stored is None else "is not a mapping"
            raise DescriptorError(f"invalid descriptor: the document {problem}")
        if "apiVersion" in stored and "component" not in stored:
            stored = convert_to_v2(stored)
        document = published_form(stored)
        try:
            size = len(orjson.dumps(document))
        except orjson.JSONEncodeError as error:
            raise DescriptorError(f"invalid descriptor: {error}") from None
        component = document["component"]
        references = tuple(
            Reference(ComponentId(entry["componentName"], entry["version"]), entry)
            for entry in component["componentReferences"] or ()
        )
        return cls(
            ComponentId(component["name"], component["version"]),
            document,
            references,
            size,
            stored["component"] if _has_label_extras(stored.get("component")) else None,
        )

    @property
    def component(self) -> dict[str, Any]:
        component: dict[str, Any] = self.document["component"]
        return component

    @property
    def resources(self) -> list[dict[str, Any]]:
        return self.component["resources"] or []


def _has_label_extras(component: Any) -> bool:
    """Whether a hashed label has a `version` or a `merge`, which the published form drops."""
    if not isinstance(component, dict):
        return False
    elements = [(component, False)] + [
        (element, name == "componentReferences")
        for name in ("resources", "sources", "componentReferences")
        for element in component.get(name) or ()
    ]
    return "version" in str(component.get("provider")) or any(
        (whole or label.get("signing")) and (label.get("version") or label.get("merge"))
        for element, whole in elements
        if isinstance(element, dict)
        for label in element.get("labels") or ()
        if isinstance(label, dict)
    )


def parse_descriptor(data: bytes) -> Descriptor:
    """Read a JSON or YAML descriptor of schema v2 or v3alpha1, or raise `DescriptorError`."""
    if len(data) > MAX_DESCRIPTOR_BYTES:
        limit = format_size(MAX_DESCRIPTOR_BYTES)
        raise DescriptorError(f"the descriptor is larger than the limit of {limit}")
    try:
        return Descriptor.from_document(load_yaml(descriptor_text(data), max_values=MAX_VALUES))
    except FormatError as error:
        raise DescriptorError(f"invalid descriptor: {error}") from None


def descriptor_text(data: bytes | str) -> str:
    """Decode the text, and raise `FormatError` early if it has too many values.

    A parser needs seconds to reach the millionth value of a YAML file, while the punctuation that
    precedes each value is counted in milliseconds. Punctuation inside strings counts too, which
    matters only for many megabytes of embedded data. The parser still does the exact count.
    """
    text = data if isinstance(data, str) else decode_text(data)
    if len(text) > MAX_VALUES and _marks(text) > MAX_VALUES:
        raise too_many_values(MAX_VALUES)
    return text


def _marks(text: str) -> int:
    blanks = [blank for blank in _BLANKS if blank in text]
    block = sum(text.count(mark + blank) for mark in ":-?" for blank in blanks)
    if text.lstrip().startswith(("{", "[")):
        # The JSON reader counts commas itself, but not the objects of a stream.
        return max(block, text.count("}{") + text.count("}\n{") + text.count("} {"))
    # Brackets are not counted, so that a deep nest of them is reported as too deep.
    return block + text.count(",")


def identity_of(element: Mapping[str, Any]) -> dict[str, str]:
    """Return `extraIdentity` overlaid with the name and, unless it is empty, the version."""
    identity = {**element.get("extraIdentity", {}), "name": element["name"]}
    if element["version"]:
        identity["version"] = element["version"]
    return identity


def labels_of(element: Mapping[str, Any]) -> dict[str, Any]:
    """Return the labels of a component or element by name. Of a repeated name the last wins."""
    return {label["name"]: label["value"] for label in element.get("labels", ())}


def has_digest(element: Mapping[str, Any]) -> bool:
    """Say whether a resource or reference has a digest with none of its three fields empty."""
    return "digest" in element and all(element["digest"].values())


def digest_of(element: Mapping[str, Any]) -> str:
    """The digest of a resource or reference as in an image address, or empty if it has none."""
    digest = element.get("digest")
    if not digest or not digest["value"] or digest["hashAlgorithm"] == "NO-DIGEST":
        return ""
    algorithm = digest["hashAlgorithm"].lower().replace("-", "")
    value: str = digest["value"]
    return value if ":" in value or not algorithm else f"{algorithm}:{value}"
