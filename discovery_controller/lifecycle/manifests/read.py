"""Reads a set of manifests from text, from files, or from an archive of files."""

import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from discovery_controller.concurrency.budget import charge, charged
from discovery_controller.formats.archive import gunzip, is_gzip, is_tar, iter_archive
from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.text import decode_text, shown
from discovery_controller.formats.yaml.documents import load_documents
from discovery_controller.formats.yaml.positions import repeated_top_keys
from discovery_controller.lifecycle.errors import ManifestError
from discovery_controller.lifecycle.manifests.manifest import NO_HELM, NO_KUSTOMIZE, Manifest

MAX_SOURCE_BYTES = 64 * MIB
MAX_OBJECTS = 2000
_MAX_VALUES_A_FILE = 2_000_000
# For the memory budget: what a parsed value takes, and how often a parser holds its text.
BYTES_PER_VALUE = 120
_COPIES_OF_TEXT = 3

SUFFIXES = (".yaml", ".yml", ".json")
_OTHER_TOOLS = {
    "chart.yaml": NO_HELM,
    "kustomization.yaml": NO_KUSTOMIZE,
    "kustomization.yml": NO_KUSTOMIZE,
    "kustomization": NO_KUSTOMIZE,
}
_DOCUMENT_START = re.compile(r"^(?:---(?=\s|$)|\{)", re.MULTILINE)
_TEMPLATE_ACTION = re.compile(r"\{\{-?\s*(?:\.[A-Z]|(?:if|range|with|include|template|define)\s)")


def read_manifests(source: str | bytes | Mapping[str, bytes]) -> list[Manifest]:
    """Read YAML or JSON, a tar or tgz of such files, or several of either by name.

    Raises ManifestError, which names the file, the document and the cause. Documents are counted
    from 1, leaving out empty ones. This takes time: call it in a thread.
    """
    if isinstance(source, str):
        source = source.encode(errors="surrogatepass")
    return read_files(_files({"": source} if isinstance(source, bytes) else source))


def read_files(files: Iterable[tuple[str, bytes]]) -> list[Manifest]:
    """As `read_manifests`, for plain text in the order given. Names may repeat."""
    manifests: list[Manifest] = []
    size = 0
    for name, data in files:
        charge(len(data))
        for manifest in _read_file(f"{shown(name, 200)}, " if name else "", data):
            manifests.append(manifest)
            # Aliases can make objects larger than their text.
            size += len(manifest.encoded)
            if size > MAX_SOURCE_BYTES:
                raise ManifestError(_too_large())
            if len(manifests) > MAX_OBJECTS:
                raise ManifestError(
                    f"the source has more than the limit of {MAX_OBJECTS:,} objects: split it"
                )
    return manifests


def _too_large() -> str:
    return f"the source unpacks to more than the limit of {format_size(MAX_SOURCE_BYTES)}"


def _files(sources: Mapping[str, bytes]) -> list[tuple[str, bytes]]:
    files: dict[str, bytes] = {}
    room = MAX_SOURCE_BYTES
    for name, data in sorted(sources.items()):
        try:
            if is_gzip(data):
                with charged(room):
                    data = gunzip(data, limit=room)
                charge(2 * len(data))
        except FormatError as error:
            too_large = isinstance(error, LimitError)
            raise ManifestError(_too_large() if too_large else _in(name, error)) from None
        if (room := room - len(data)) < 0:
            raise ManifestError(_too_large())
        if data.startswith(b"PK\x03\x04"):
            raise ManifestError(_in(name, "zip archives are not supported: use tar or tgz"))
        _refuse_other_tools(name)
        # A tar without files has no header to know it by.
        if not is_tar(data) and not data.startswith(bytes(1024)):
            files[name] = data
            continue
        try:
            for member in iter_archive(data, limit=len(data)):
                path = f"{name}/{member.name}" if name else member.name
                _refuse_other_tools(path)
                if path.lower().endswith(SUFFIXES):
                    files[path] = member.read()
        except FormatError as error:
            raise ManifestError(_in(name, error)) from None
    return sorted(files.items())


def _in(name: str, problem: object) -> str:
    return f"{shown(name, 200)}: {problem}" if name else str(problem)


def _refuse_other_tools(path: str) -> None:
    if refusal := _OTHER_TOOLS.get(path.rpartition("/")[2].lower()):
        raise ManifestError(_in(path, refusal))


def _read_file(prefix: str, data: bytes) -> Iterator[Manifest]:
    values = min(data.count(b"\n") + data.count(b","), _MAX_VALUES_A_FILE)
    with charged(_COPIES_OF_TEXT * len(data) + BYTES_PER_VALUE * values):
        text = ""
        try:
            text = decode_text(data)
            documents = load_documents(text, max_values=_MAX_VALUES_A_FILE)
        except FormatError as error:
            raise ManifestError(prefix + _describe(error, text)) from None
        origins = {d.line: f"{prefix}document {d.number} (line {d.line})" for d in documents}
        _refuse_joined_objects(text, origins)
        for document in documents:
            yield from _objects(
                document.value, f"{prefix}document {document.number} (line {document.line})"
            )


def _describe(error: FormatError, text: str) -> str:
    if error.line is None or isinstance(error, LimitError) or not text:
        return str(error)
    hint = f". This looks like a template, and {NO_HELM}" if _TEMPLATE_ACTION.search(text) else ""
    return f"document {_number_at(text, error.line)} (line {error.line}): {error.problem}{hint}"


def _number_at(text: str, line: int) -> int:
    """Return the number of the document that holds the line."""
    before = "\n".join(text.split("\n", line)[:line])
    starts = [found.start() for found in _DOCUMENT_START.finditer(before)]
    # An unclosed quote or bracket may be noticed only where the next document begins.
    for start in reversed([0, *starts][-3:]):
        try:
            return len(load_documents(text[:start])) + 1
        except FormatError:
            continue
    return len(starts) + 1


def _refuse_joined_objects(text: str, origins: Mapping[int, str]) -> None:
    """Without its `---` an object would hide the one before, which would then be pruned."""
    for start, key, line in repeated_top_keys(text):
        if key in ("apiVersion", "kind", "metadata"):
            origin = origins.get(start, f"line {start}")
            raise ManifestError(
                f"{origin}: {key} is given again in line {line}; is a `---` missing?"
            )


def _objects(value: Any, origin: str, defaults: Mapping[str, Any] = {}) -> Iterator[Manifest]:
    items = value if isinstance(value, list) else None
    inherited: dict[str, Any] = {}
    if isinstance(value, dict):
        value = {**defaults, **value}
        kind, metadata = value.get("kind"), value.get("metadata")
        named = isinstance(metadata, dict) and metadata.get("name")
        if kind == "List" or (isinstance(kind, str) and kind.endswith("List") and not named):
            items = value.get("items") or []
            if "items" not in value or not isinstance(items, list):
                raise ManifestError(f"{origin}: a {shown(kind)} must have a list of items")
            if kind != "List":
                # The API server leaves these out of the items of a typed list.
                inherited = {"apiVersion": value.get("apiVersion"), "kind": kind[: -len("List")]}
    if items is None:
        yield Manifest.of(value, origin)
        return
    for number, item in enumerate(items, 1):
        if item is not None:
            yield from _objects(item, f"{origin}, item {number}", inherited)
