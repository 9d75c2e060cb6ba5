"""The one search behind `why` and the graph page.

This module says what each component and resource can be found by. The page gets those entries as
they are, and its `matches` in model.js must stay the same as `Search.matches`.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from discovery_controller.ocm.descriptor.access import AddressError, Origin
from discovery_controller.ocm.descriptor.image import image_of
from discovery_controller.ocm.descriptor.model import ComponentId, digest_of
from discovery_controller.ocm.graph.model import Graph
from discovery_controller.ocm.graph.resources import ResourceFacts

SHORTEST_DIGEST = 8

# A short word such as `db` is inside many digests by chance, so digests are kept apart.
_DIGEST_IN_TEXT = re.compile(r"(?:sha\d+[:.])?[0-9a-f]{40,}")
_DIGEST_TERM = re.compile(r"(?:.*@)?(sha\d+:)([0-9a-f]*)|(?:.*@)?()([0-9a-f]{8,})")
_SCHEME = re.compile(r"^(?:oci|https?|docker)://")


class Entry(NamedTuple):
    words: str
    digests: str
    suffix: str = ""
    """A copied image keeps its old name without the host, and so is found by that whole address."""


def entry_of(texts: Iterable[str], suffix: str = "") -> Entry:
    text = "\n".join(dict.fromkeys(texts)).lower()
    digests = dict.fromkeys(found.replace(".", ":") for found in _DIGEST_IN_TEXT.findall(text))
    return Entry(re.sub("[0-9a-f]{40,}", "", text), " ".join(digests), suffix.lower())


def component_entries(graph: Graph) -> dict[ComponentId, Entry]:
    texts: dict[ComponentId, list[str]] = {}
    for id, node in graph.nodes.items():
        component = node.descriptor.component
        texts[id] = [str(id), node.manifest_digest, *_label_values(component)]
        for source in component["sources"] or ():
            texts[id] += (*_places(source["access"]), *_label_values(source))
    for id in graph.nodes:
        for reference in graph.references(id):
            texts[reference.target] += (
                digest_of(reference.document),
                *_label_values(reference.document),
            )
    return {id: entry_of(found) for id, found in texts.items()}


def resource_entry(resource: ResourceFacts, origin: Origin) -> Entry:
    document = resource.document
    access = document["access"] or {}
    texts = [
        resource.title,
        resource.type,
        resource.digest,
        *_places(access),
        *_label_values(document),
    ]
    # A local blob's own address holds the component's name, which would match every one of them.
    if "localReference" not in access:
        texts.append(resource.address)
        with suppress(AddressError):
            texts.append(str(image_of(document, origin)))
    name = access.get("referenceName")
    return entry_of(texts, f"/{name.partition('@')[0]}" if isinstance(name, str) and name else "")


def _places(access: dict[str, Any] | None) -> Iterator[str]:
    return _scalars({k: v for k, v in (access or {}).items() if k not in ("type", "mediaType")})


def _label_values(element: dict[str, Any]) -> Iterator[str]:
    return _scalars([label["value"] for label in element.get("labels", ())])


def _scalars(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value
        elif value is not None:
            yield str(value)


class Search:
    """Every word of the text must be found in one entry, in either case."""

    def __init__(self, text: str) -> None:
        """Raises ValueError for a digest that is too short to search for."""
        self._terms: list[tuple[str, str]] = []
        for word in text.lower().split():
            found = _DIGEST_TERM.fullmatch(word)
            digest = (found[2] or found[4] or "") if found else ""
            if found and len(digest) < SHORTEST_DIGEST:
                raise ValueError(
                    f"a digest needs at least {SHORTEST_DIGEST} digits to be searched for"
                )
            # Versions are written with and without a v.
            self._terms.append((re.sub(r"^v(?=\d+\.)", "", _SCHEME.sub("", word)), digest))

    @property
    def may_be_short_digest(self) -> bool:
        return any(re.fullmatch(r"(?=.*\d)[0-9a-f]{3,7}", word) for word, _ in self._terms)

    def matches(self, entry: Entry) -> bool:
        return all(
            word in entry.words
            or (digest and digest in entry.digests)
            or _ends_in(word, entry.suffix)
            for word, digest in self._terms
        )

    def finds_digest(self, digest: str) -> bool:
        return any(wanted and wanted in digest.lower() for _, wanted in self._terms)


def _ends_in(word: str, suffix: str) -> bool:
    return bool(suffix) and word.endswith((suffix, suffix.partition(":")[0]))
