"""What a local repository held at one moment."""

import stat
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

from discovery_controller.formats.sizes import format_size
from discovery_controller.ocm.storage.store import ReadError


@dataclass(frozen=True, slots=True)
class Contents:
    tags: dict[str, dict[str, str]]
    """Component name -> tag -> manifest digest."""
    read: Callable[[str, int], bytes]
    """Blocks while it reads the blob of a digest, which may be at most so many bytes long."""


def stamp_of(path: Path) -> Hashable:
    """Changes when the file is edited or replaced."""
    status = path.stat()
    return path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def check_size(name: str, size: int, limit: int) -> None:
    if size > limit:
        raise ReadError(f"{name} is larger than the limit of {format_size(limit)}")


def read_file(path: Path, name: str, limit: int) -> bytes:
    status = path.stat()
    # Opening a pipe would block for ever.
    if not stat.S_ISREG(status.st_mode):
        raise ReadError(f"{name} is not a regular file")
    check_size(name, status.st_size, limit)
    with path.open("rb") as file:
        return file.read(status.st_size)
