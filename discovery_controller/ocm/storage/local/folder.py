"""Presents plain descriptor files as a repository. Everything here blocks.

Documents that are something else, such as a Discovery kept beside the descriptors, are passed
over. A file that cannot be read fails the whole folder: it might hold the newest version.
"""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import orjson

from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.text import decode_text
from discovery_controller.formats.yaml.documents import load_documents, load_yaml
from discovery_controller.ocm.descriptor.model import (
    MAX_DESCRIPTOR_BYTES,
    MAX_VALUES,
    ComponentId,
    descriptor_text,
)
from discovery_controller.ocm.errors import DescriptorError
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.artifact import build_artifacts
from discovery_controller.ocm.storage.local.contents import Contents, read_file
from discovery_controller.ocm.storage.store import ReadError

SUFFIXES = (".yaml", ".yml", ".json", ".jsonl")
MAX_FILES = 20_000
MAX_FOLDER_BYTES = 512 * MIB
MAX_JSONL_BYTES = 128 * MIB


def descriptor_files(root: Path) -> list[Path]:
    """The files below a directory that may hold descriptors, hidden ones aside."""

    def fail(error: OSError) -> None:
        raise error

    files: list[Path] = []
    for directory, folders, names in os.walk(root, onerror=fail):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [
            Path(directory, name)
            for name in names
            if name.lower().endswith(SUFFIXES) and not name.startswith(".")
        ]
        if len(files) > MAX_FILES:
            raise ReadError(f"the folder has more than the limit of {MAX_FILES:,} files")
    return sorted(files)


def read_folder(root: Path, files: Sequence[Path]) -> Contents:
    if sum(path.stat().st_size for path in files) > MAX_FOLDER_BYTES:
        raise ReadError(f"the files are larger than the limit of {format_size(MAX_FOLDER_BYTES)}")
    tags: dict[str, dict[str, str]] = {}
    blobs: dict[str, bytes] = {}
    firsts: dict[ComponentId, tuple[str, str]] = {}
    conflicts: dict[str, str] = {}
    for path in files:
        for place, document in _documents(path, str(path.relative_to(root))):
            try:
                (artifact,) = build_artifacts([document])
            except DescriptorError as error:
                raise ReadError(f"{place}: {error}") from None
            digest = layout.digest_of(artifact.manifest)
            # Two files agree if they publish the same, whatever their schema and layout.
            meaning = layout.digest_of(orjson.dumps(artifact.descriptor.document))
            first_place, first_meaning = firsts.setdefault(artifact.id, (place, meaning))
            listed = tags.setdefault(artifact.id.name, {}).setdefault(artifact.tag, digest)
            if listed == digest:
                blobs.update({**artifact.blobs, digest: artifact.manifest})
            elif meaning != first_meaning:
                # Only a read of this version fails, and the others stay readable.
                conflicts[listed] = f"{first_place} and {place} both define {artifact.id}"
    if not tags:
        raise ReadError(
            "it holds no artifact-index.json and no descriptor in a .yaml, .yml, .json or .jsonl "
            "file"
        )

    def read(digest: str, limit: int) -> bytes:
        if digest in conflicts:
            raise ReadError(f"{conflicts[digest]}, differently: remove one")
        return blobs[digest]

    return Contents(tags, read)


def _documents(path: Path, name: str) -> Iterator[tuple[str, dict[str, Any]]]:
    """The descriptors of a file, each with its place as `file:line`."""
    by_line = name.lower().endswith(".jsonl")
    data = read_file(path, name, MAX_JSONL_BYTES if by_line else MAX_DESCRIPTOR_BYTES)
    try:
        # A formatter leaves one indented document or list, whatever the file is called.
        if by_line and len(data) <= MAX_DESCRIPTOR_BYTES:
            by_line = decode_text(data).lstrip().partition("\n")[0].strip() not in ("[", "{")
        for line, value in _lines(data) if by_line else _whole(data):
            for document in value if isinstance(value, list) else [value]:
                if _is_descriptor(document):
                    yield f"{name}:{line}", document
    except FormatError as error:
        place = name if error.line is None else f"{name}:{error.line}"
        raise ReadError(f"{place}: {error.problem}") from None


def _whole(data: bytes) -> Iterator[tuple[int, Any]]:
    for document in load_documents(descriptor_text(data), max_values=MAX_VALUES):
        yield document.line, document.value


def _lines(data: bytes) -> Iterator[tuple[int, Any]]:
    # Not splitlines: a JSON string may hold U+2028 as it is.
    for number, line in enumerate(decode_text(data).split("\n"), 1):
        try:
            if len(line) > MAX_DESCRIPTOR_BYTES:
                limit = format_size(MAX_DESCRIPTOR_BYTES)
                raise FormatError(f"the descriptor is larger than the limit of {limit}")
            if line.strip():
                yield number, load_yaml(descriptor_text(line), max_values=MAX_VALUES)
        except FormatError as error:
            raise FormatError(error.problem, number) from None


def _is_descriptor(document: Any) -> bool:
    match document:
        case {"kind": "ComponentVersion"} | {"meta": _, "component": _}:
            return True
        case {"component": {"name": _, "version": _, "provider": _}}:
            return True
    return False
