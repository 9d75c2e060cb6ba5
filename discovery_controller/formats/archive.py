"""Reads tar and gzipped tar archives as a bounded stream. Nothing is ever written to disk.

`tarfile` only decodes single headers here. Its reader takes a damaged header for the end of the
archive, recurses over extended headers, and loads them whatever size they claim.
"""

import io
import tarfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO

from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import KIB, MIB, format_size

MAX_MEMBERS = 20_000

_BLOCK = 512
_CHUNK = 64 * KIB
_MAX_EXTENDED_HEADER = 64 * KIB
_GZIP_MAGIC = b"\x1f\x8b"
_FILES = (tarfile.REGTYPE, tarfile.AREGTYPE, tarfile.CONTTYPE)
_EXTENDED = (tarfile.XHDTYPE, tarfile.XGLTYPE, tarfile.GNUTYPE_LONGNAME, tarfile.GNUTYPE_LONGLINK)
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
    return data.startswith(_GZIP_MAGIC)


def is_tar(data: bytes) -> bool:
    return data[257:263] in (b"ustar\0", b"ustar ")


def gunzip(data: bytes, *, limit: int) -> bytes:
    """Decompress, refusing more than `limit` bytes of output."""
    unpacked = io.BytesIO()
    for chunk in _inflate(io.BytesIO(data)):
        if unpacked.tell() + len(chunk) > limit:
            raise _too_large(limit)
        unpacked.write(chunk)
    return unpacked.getvalue()


def iter_archive(
    source: bytes | IO[bytes], *, limit: int, max_members: int = MAX_MEMBERS
) -> Iterator[Member]:
    """Yield the files of a tar, gzipped or not. A file object must be seekable.

    `limit` bounds the unpacked size, headers included, whether or not members are read. Links,
    devices and names that leave the archive are a `FormatError`. Directories and the `._` files
    that macOS adds are passed over.
    """
    stream = _Stream(io.BytesIO(source) if isinstance(source, bytes) else source, limit)
    for header in _headers(stream, max_members):
        name = _safe_name(header.name)
        if header.type == tarfile.DIRTYPE:
            continue
        if header.type not in _FILES or not name:
            raise FormatError(f"the archive member {name[:200]!r} is not a regular file")
        end = stream.position + header.size + -header.size % _BLOCK
        stream.check_limit(end)
        if not name.rpartition("/")[2].startswith("._"):
            yield Member(name, header.size, stream.position, stream.reader(header.size))
        stream.skip_to(end)
    stream.finish()


def _headers(stream: "_Stream", max_members: int) -> Iterator[tarfile.TarInfo]:
    """Yield each entry's header with the extended headers before it applied."""
    overrides: dict[bytes, bytes] = {}
    members = extended = extended_bytes = 0
    while (header := _read_header(stream)) is not None:
        if header.type in _EXTENDED:
            extended += 1
            extended_bytes += header.size
            if (
                header.size > _MAX_EXTENDED_HEADER
                or extended > 2 * members + 4
                or extended_bytes > MIB + 256 * members
            ):
                raise LimitError("the archive's extended headers are past their size limit")
            content = stream.read(header.size + -header.size % _BLOCK)[: header.size]
            if header.type == tarfile.GNUTYPE_LONGNAME:
                overrides[b"path"] = content.rstrip(b"\0")
            elif header.type == tarfile.XHDTYPE:
                overrides.update(_pax_records(content))
            continue
        members += 1
        if members > max_members:
            raise LimitError(f"the archive has more than the limit of {max_members:,} members")
        if b"path" in overrides:
            header.name = overrides[b"path"].decode(errors="replace")
        if b"size" in overrides:
            header.size = _decimal(overrides[b"size"])
        if any(key.startswith(b"GNU.sparse.") for key in overrides):
            header.type = tarfile.GNUTYPE_SPARSE
        overrides = {}
        yield header


def _read_header(stream: "_Stream") -> tarfile.TarInfo | None:
    first = stream.position == 0
    problem = "not a tar archive" if first else "the archive has a damaged header"
    block = stream.read_up_to(_BLOCK)
    if len(block) < _BLOCK:
        raise FormatError(problem if first else _TRUNCATED)
    if block.count(0) == _BLOCK:
        return None
    try:
        header = _plain_header(block) or tarfile.TarInfo.frombuf(block, "utf-8", "replace")
    except tarfile.HeaderError:
        raise FormatError(problem) from None
    if header.size < 0:
        raise FormatError(problem)
    return header


def _plain_header(block: bytes) -> tarfile.TarInfo | None:
    """Decode the name and size of an ordinary file; leave any other header to `tarfile`.

    Its decoding of every field takes seconds on an archive with as many members as are allowed.
    """
    size, checksum = block[124:135], block[148:156]
    is_plain_file = block[156:157] == tarfile.REGTYPE and block[345] == 0  # No name prefix.
    if not is_plain_file or size.strip(b"01234567") or block[135] not in b"\0 ":
        return None
    # The checksum counts its own field as spaces.
    total = sum(block.translate(None, b"\0")) - sum(checksum) + 8 * ord(" ")
    if checksum != b"%06o\0 " % total:
        return None
    header = tarfile.TarInfo(block[:100].partition(b"\0")[0].decode(errors="replace"))
    header.size = int(size, 8)
    return header


def _pax_records(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Split records of the form "LENGTH key=value\\n"."""
    start = 0
    while start < len(content):
        length = content[start : start + 20].partition(b" ")[0]
        end = start + _decimal(length)
        key, equals, value = content[start + len(length) + 1 : end].partition(b"=")
        if not equals or end > len(content) or not value.endswith(b"\n"):
            raise FormatError("the archive has a damaged extended header")
        yield key, value[:-1]
        start = end


def _decimal(digits: bytes) -> int:
    if not digits.isdigit() or len(digits) > 20:
        raise FormatError("the archive has a damaged extended header")
    return int(digits)


def _safe_name(name: str) -> str:
    parts = [part for part in name.replace("\\", "/").split("/") if part not in ("", ".")]
    if ".." in parts or "\0" in name:
        raise FormatError(f"the archive member {name[:200]!r} points outside the archive")
    return "/".join(parts)


def _too_large(limit: int) -> LimitError:
    return LimitError(f"the archive unpacks to more than the limit of {format_size(limit)}")


def _inflate(file: IO[bytes]) -> Iterator[bytes]:
    """Yield the content of a gzip file in chunks of bounded size."""
    inflater = zlib.decompressobj(wbits=31)
    # Empty blocks and members take time yet add nothing to the size that callers bound.
    surplus = 0
    while pending := file.read(4 * KIB):
        surplus += len(pending)
        if surplus > MIB:
            raise FormatError("the gzip data goes on and on but unpacks to next to nothing")
        while pending:
            if inflater.eof:
                # Another gzip member or zero padding may follow.
                if not (pending := pending.lstrip(b"\0")):
                    break
                inflater = zlib.decompressobj(wbits=31)
            try:
                chunk = inflater.decompress(pending, _CHUNK)
            except zlib.error:
                raise FormatError("the gzip data is damaged") from None
            if chunk:
                surplus = max(0, surplus - 2 * len(chunk))
                yield chunk
            pending = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
    if not inflater.eof:
        raise FormatError(_TRUNCATED)


class _Stream:
    """The uncompressed bytes of an archive, read forwards only and never past the limit."""

    def __init__(self, file: IO[bytes], limit: int) -> None:
        self.position = 0
        self._file = file
        self._limit = limit
        self._buffer = io.BytesIO()
        start = file.tell()
        self._chunks = _inflate(file) if is_gzip(file.read(2)) else None
        self._length = file.seek(0, io.SEEK_END) - start
        file.seek(start)

    def check_limit(self, position: int) -> None:
        if position > self._limit:
            raise _too_large(self._limit)
        if self._chunks is None and position > self._length:
            raise FormatError(_TRUNCATED)

    def read_up_to(self, size: int) -> bytes:
        if self._chunks is None:
            data = self._file.read(size)
        else:
            gathered = io.BytesIO()
            gathered.write(self._buffer.read(size))
            while gathered.tell() < size and (chunk := next(self._chunks, b"")):
                self._buffer = io.BytesIO(chunk)
                gathered.write(self._buffer.read(size - gathered.tell()))
            data = gathered.getvalue()
        self.position += len(data)
        self.check_limit(self.position)
        return data

    def read(self, size: int) -> bytes:
        data = self.read_up_to(size)
        if len(data) < size:
            raise FormatError(_TRUNCATED)
        return data

    def reader(self, size: int) -> Callable[[], bytes]:
        start = self.position

        def read() -> bytes:
            if self.position != start:
                raise RuntimeError("an archive member is read once, before the next one")
            return self.read(size)

        return read

    def skip_to(self, position: int) -> None:
        if self._chunks is None:
            self._file.seek(position - self.position, io.SEEK_CUR)
            self.position = position
        while self.position < position:
            self.read(min(_CHUNK, position - self.position))

    def finish(self) -> None:
        """Read a gzip file to its end, where its checksum is."""
        while self._chunks is not None and self.read_up_to(_CHUNK):
            pass
