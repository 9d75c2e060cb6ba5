"""Reads tar and gzipped tar archives as a bounded stream. Nothing is ever written to disk."""

import gzip
import io
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import IO, cast

from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import KIB, MIB, format_size

MAX_MEMBERS = 20_000

_CHUNK = 64 * KIB
# `tarfile` loads an extended header whatever size it claims, and recurses over a chain of them.
_MAX_HEADERS_OF_A_MEMBER = 68 * KIB
_MAX_MEAN_HEADERS = 3 * KIB
_LARGE_HEADERS = "the archive's extended headers are past their size limit"
_DAMAGED = "the archive has a damaged header"
_TRUNCATED = "the archive is truncated"


@dataclass(frozen=True, slots=True)
class Member:
    """A regular file. `name` is relative, with no `.` or `..` in it.

    `offset` is where its content begins in the uncompressed tar. `read()` works once, and only
    before the next member is asked for.
    """

    name: str
    size: int
    offset: int
    read: Callable[[], bytes] = field(repr=False)


def is_gzip(data: bytes) -> bool:
    return data.startswith(b"\x1f\x8b")


def is_tar(data: bytes) -> bool:
    return data[257:263] in (b"ustar\0", b"ustar ")


def gunzip(data: bytes, *, limit: int) -> bytes:
    """Decompress, refusing more than `limit` bytes of output."""
    return _Unpacked(io.BytesIO(data), limit).read_up_to(limit + 1)


def iter_archive(
    source: bytes | IO[bytes], *, limit: int, max_members: int = MAX_MEMBERS
) -> Iterator[Member]:
    """Yield the files of a tar, gzipped or not. A file object must be seekable and at its start.

    `limit` bounds the unpacked size, headers included, whether or not members are read. Links,
    devices and names that leave the archive are a `FormatError`. Directories and the `._` files
    that macOS adds are passed over.
    """
    stream = _Unpacked(io.BytesIO(source) if isinstance(source, bytes) else source, limit)
    header_bytes = 0
    for count, header in enumerate(_headers(stream), 1):
        if count > max_members:
            raise LimitError(f"the archive has more than the limit of {max_members:,} members")
        header_bytes += header.offset_data - header.offset
        if header_bytes > MIB + count * _MAX_MEAN_HEADERS:
            raise LimitError(_LARGE_HEADERS)
        parts = [
            part for part in header.name.replace("\\", "/").split("/") if part not in ("", ".")
        ]
        name = "/".join(parts)
        if ".." in parts or "\0" in name:
            raise FormatError(f"the archive member {name[:200]!r} points outside the archive")
        if header.isdir():
            continue
        sparse = header.issparse() or any(k.startswith("GNU.sparse.") for k in header.pax_headers)
        if sparse or not header.isreg() or not name:
            raise FormatError(f"the archive member {name[:200]!r} is not a regular file")
        stream.check_limit(header.offset_data + header.size)
        if not parts[-1].startswith("._"):
            yield Member(name, header.size, header.offset_data, partial(stream.content, header))
    stream.finish()


def _headers(stream: "_Unpacked") -> Iterator[tarfile.TarInfo]:
    problem = "not a tar archive"
    try:
        archive = tarfile.TarFile(
            fileobj=cast(IO[bytes], stream), encoding="utf-8", errors="replace"
        )
        while (header := archive.next()) is not None:
            if header.size < 0:
                raise FormatError(problem)
            problem = _DAMAGED
            # `tarfile` would keep every header, and copy the global ones into each later member.
            vars(archive).update(members=[], pax_headers={})
            stream.header_room = _MAX_HEADERS_OF_A_MEMBER
            yield header
    except FormatError:
        raise
    except (tarfile.TarError, ValueError, IndexError):
        if stream.tell() > tarfile.BLOCKSIZE:
            problem = _DAMAGED
    else:
        # `tarfile` takes a damaged or missing header for the end, which is a block of zeros.
        if stream.last_read == bytes(tarfile.BLOCKSIZE):
            return
    truncated = len(stream.last_read) < tarfile.BLOCKSIZE <= stream.tell()
    raise FormatError(_TRUNCATED if truncated else problem)


class _Packed:
    """Refuses endless empty gzip blocks, which take time yet never reach the size limit."""

    def __init__(self, file: IO[bytes]) -> None:
        self.surplus = 0
        self._file = file

    def read(self, size: int) -> bytes:
        data = self._file.read(size)
        self.surplus += len(data)
        if self.surplus > MIB:
            raise FormatError("the gzip data goes on and on but unpacks to next to nothing")
        return data


class _Unpacked:
    """The uncompressed bytes, never read past the limit. `tarfile` calls read, seek and tell."""

    def __init__(self, file: IO[bytes], limit: int) -> None:
        self.header_room = _MAX_HEADERS_OF_A_MEMBER
        self.last_read = b""
        self._limit = limit
        self._position = 0
        self._packed = _Packed(file)
        self._gzipped = is_gzip(file.read(2))
        file.seek(0)
        packed = cast(IO[bytes], self._packed)
        self._file = gzip.GzipFile(fileobj=packed, mode="rb") if self._gzipped else file

    def check_limit(self, position: int) -> None:
        if position > self._limit:
            limit = format_size(self._limit)
            raise LimitError(f"the archive unpacks to more than the limit of {limit}")

    def read_up_to(self, size: int) -> bytes:
        data = io.BytesIO()
        try:
            while size > 0 and (chunk := self._file.read(min(_CHUNK, size))):
                size -= len(chunk)
                self._packed.surplus = max(0, self._packed.surplus - 2 * len(chunk))
                self._position += data.write(chunk)
                self.check_limit(self._position)
        except EOFError:
            raise FormatError(_TRUNCATED) from None
        except (gzip.BadGzipFile, zlib.error):
            raise FormatError("the gzip data is damaged") from None
        return data.getvalue()

    def content(self, header: tarfile.TarInfo) -> bytes:
        if self._position != header.offset_data:
            raise RuntimeError("an archive member is read once, before the next one")
        if len(data := self.read_up_to(header.size)) < header.size:
            raise FormatError(_TRUNCATED)
        return data

    def finish(self) -> None:
        """Read a gzip file to its end, where its checksum is."""
        while self._gzipped and self.read_up_to(_CHUNK):
            pass

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.header_room:
            raise LimitError(_LARGE_HEADERS)
        self.header_room -= size
        self.last_read = self.read_up_to(size)
        return self.last_read

    def seek(self, position: int) -> None:
        if not self._gzipped:
            self._position = self._file.seek(position)
        while self._position < position and self.read_up_to(min(_CHUNK, position - self._position)):
            pass

    def tell(self) -> int:
        return self._position
