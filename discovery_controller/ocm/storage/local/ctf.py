"""Reads transport archives (CTF): a directory, a tar or a gzipped tar. Everything here blocks.

No member is ever extracted under its own name, and a blob is found only by a well-formed digest.
"""

import os
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO

from discovery_controller.formats.archive import Member, is_gzip, iter_archive
from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.text import decode_text
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.local.contents import (
    Contents,
    check_size,
    read_file,
    stamp_of,
)
from discovery_controller.ocm.storage.store import ReadError

INDEX_FILE = "artifact-index.json"
MAX_INDEX_BYTES = 16 * MIB
MAX_MEMBERS = 80_000
# An archive may carry images, so its size has no limit. What is bounded is how far it inflates.
_FREE_INFLATION = 64 * MIB
_MAX_INFLATION_RATIO = 100
_SPOOLED_MEMBER_BYTES = MIB
_SPOOL_MEMORY_BYTES = 8 * MIB


def blob_file(digest: str) -> str:
    return f"blobs/{digest.replace(':', '.')}"


def read_directory(root: Path) -> Contents:
    return _contents(partial(_read_inside, root.resolve()))


def read_tar(path: Path) -> Contents:
    return _contents(_Tar(path).read)


def _contents(read: Callable[[str, int], bytes]) -> Contents:
    index = layout.json_object(decode_text(read(INDEX_FILE, MAX_INDEX_BYTES)).encode(), INDEX_FILE)
    artifacts = index.get("artifacts") or []
    if index.get("schemaVersion") != 1 or not isinstance(artifacts, list):
        raise ReadError(f"{INDEX_FILE} must have schemaVersion 1 and a list of artifacts")
    tags: dict[str, dict[str, str]] = {}
    for number, entry in enumerate(artifacts, 1):
        match entry:
            case {"repository": str(repository), "digest": digest} if layout.is_digest(digest):
                tag = entry.get("tag")
                if tag and isinstance(tag, str) and repository.startswith(layout.NAME_PREFIX):
                    name = repository.removeprefix(layout.NAME_PREFIX)
                    tags.setdefault(name, {}).setdefault(tag, digest)
            case _:
                raise ReadError(
                    f"artifact {number} of {INDEX_FILE} needs a repository and a valid digest"
                )
    return Contents(tags, lambda digest, limit: read(blob_file(digest), limit))


def _read_inside(root: Path, name: str, limit: int) -> bytes:
    # Links within the directory are fine: Kubernetes builds its volumes from them.
    path = Path(os.path.realpath(root / name))
    if not path.is_relative_to(root):
        raise ReadError(f"{name} is a link that leads out of the archive")
    try:
        return read_file(path, name, limit)
    except FileNotFoundError:
        raise ReadError(f"the archive has no {name}") from None


class _Tar:
    """Random access to a tar, after one pass over it.

    A gzip stream cannot be entered in the middle. Its small members, which are the manifests and
    nearly all descriptors, are therefore kept in a nameless temporary file; a large one costs
    another pass.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = stamp_of(path)
        self._members: dict[str, tuple[int, int]] = {}
        self._spooled: dict[str, int] = {}
        self._spool = tempfile.SpooledTemporaryFile(_SPOOL_MEMORY_BYTES)  # noqa: SIM115
        self._spool_lock = threading.Lock()
        weakref.finalize(self, self._spool.close)
        with path.open("rb") as file:
            self._gzipped = is_gzip(file.read(2))
            for member in self._scan(file):
                self._members[member.name] = (member.offset, member.size)
                self._spooled.pop(member.name, None)
                if self._gzipped and member.size <= _SPOOLED_MEMBER_BYTES:
                    self._spooled[member.name] = self._spool.tell()
                    self._spool.write(member.read())
        # `tar czf catalog.tgz catalog` puts everything under one folder.
        indexes = [name for name in self._members if name.rpartition("/")[2] == INDEX_FILE]
        self._root = indexes[0].removesuffix(INDEX_FILE) if len(indexes) == 1 else ""

    def read(self, name: str, limit: int) -> bytes:
        if self._root + name not in self._members:
            raise ReadError(f"the archive has no {name}")
        offset, size = self._members[self._root + name]
        check_size(name, size, limit)
        if (position := self._spooled.get(self._root + name)) is not None:
            with self._spool_lock:
                self._spool.seek(position)
                return self._spool.read(size)
        if stamp_of(self._path) == self._stamp:
            with self._path.open("rb") as file:
                if not self._gzipped:
                    file.seek(offset)
                    return file.read(size)
                for member in self._scan(file):
                    if member.offset == offset and member.size == size:
                        return member.read()
        raise ReadError("the archive changed while it was being read")

    def _scan(self, file: IO[bytes]) -> Iterator[Member]:
        limit = _FREE_INFLATION + _MAX_INFLATION_RATIO * file.seek(0, os.SEEK_END)
        file.seek(0)
        return iter_archive(file, limit=limit, max_members=MAX_MEMBERS)
