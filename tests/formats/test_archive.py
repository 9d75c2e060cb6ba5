import gzip
import io
import random
import tarfile
import tracemalloc

import pytest

from discovery_controller.formats.archive import gunzip, iter_archive
from discovery_controller.formats.errors import FormatError, LimitError
from discovery_controller.formats.sizes import MIB
from tests.formats.mutations import damaged_bytes

END = bytes(1024)


def read_archive(source, *, limit):
    return {member.name: member.read() for member in iter_archive(source, limit=limit)}


def entry(name, content=b"", *, style=tarfile.PAX_FORMAT, **fields):
    header = tarfile.TarInfo(name)
    header.size = len(content)
    for field, value in fields.items():
        setattr(header, field, value)
    return header.tobuf(style) + content + bytes(-len(content) % 512)


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("style", [tarfile.USTAR_FORMAT, tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
def test_files_are_read_in_every_tar_format(style, pack):
    files = {
        "a.yaml": b"a: 1",
        "empty": b"",
        "d" * 90 + "/" + "é" * 40: bytes(512),
        "large": random.Random(1).randbytes(200_000),
    }
    tar = b"".join(entry(name, content, style=style) for name, content in files.items()) + END
    assert read_archive(pack(tar), limit=MIB) == files
    assert read_archive(io.BytesIO(pack(tar)), limit=MIB) == files


def test_names_are_made_relative_and_what_is_not_content_is_passed_over():
    tar = entry("./", type=tarfile.DIRTYPE) + entry("./._a", b"x") + entry("./a", b"1")
    tar += entry("/b//c", b"2") + entry("d\\e", b"3") + END
    assert read_archive(tar, limit=MIB) == {"a": b"1", "b/c": b"2", "d/e": b"3"}


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_members_can_be_skipped_and_found_again_by_offset(pack):
    tar = entry("a", b"x" * 100_000) + entry("b", b"wanted") + END
    members = iter_archive(pack(tar), limit=MIB)
    skipped, wanted = next(members), next(members)
    assert wanted.read() == tar[wanted.offset : wanted.offset + wanted.size] == b"wanted"
    with pytest.raises(RuntimeError, match="before the next one"):
        skipped.read()


@pytest.mark.parametrize("style", [tarfile.GNU_FORMAT, tarfile.PAX_FORMAT])
@pytest.mark.parametrize("name", ["../x", "a/../../x", "/../x", "..\\x", "a" * 200 + "/../../x"])
def test_a_member_cannot_leave_the_archive(name, style):
    with pytest.raises(FormatError, match="points outside the archive"):
        read_archive(entry(name, b"x", style=style) + END, limit=MIB)


@pytest.mark.parametrize(
    "fields",
    [
        {"type": tarfile.SYMTYPE, "linkname": "../outside"},
        {"type": tarfile.LNKTYPE, "linkname": "other"},
        {"type": tarfile.FIFOTYPE},
        {"type": tarfile.CHRTYPE},
        {"pax_headers": {"GNU.sparse.realsize": str(2**40)}},
    ],
)
def test_links_devices_and_sparse_files_are_refused(fields):
    with pytest.raises(FormatError, match="'x' is not a regular file"):
        read_archive(entry("x", **fields) + END, limit=MIB)


@pytest.mark.parametrize("size", [65 * MIB, 2**50])
def test_a_member_past_the_limit_is_refused_from_its_header_alone(size):
    with pytest.raises(LimitError, match="limit of 64 MiB"):
        read_archive(gzip.compress(entry("x", size=size)), limit=64 * MIB)


def test_the_limit_counts_all_members_whether_read_or_not():
    tar = gzip.compress(entry("x", bytes(400_000)) * 3 + END)
    with pytest.raises(LimitError, match="limit of 1 MiB"):
        list(iter_archive(tar, limit=MIB))


@pytest.mark.parametrize("read", [gunzip, read_archive])
def test_a_gzip_bomb_is_refused_without_being_unpacked(read):
    bomb = gzip.compress(bytes(MIB)) * 2000
    tracemalloc.start()
    try:
        with pytest.raises(LimitError, match="limit of 2 MiB"):
            read(bomb, limit=2 * MIB)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 8 * MIB


def test_gzip_members_are_joined_and_padding_is_ignored():
    packed = gzip.compress(b"a" * 70_000) + gzip.compress(b"b") + bytes(10_000)
    assert gunzip(packed, limit=70_001) == b"a" * 70_000 + b"b"


def test_a_flood_of_empty_gzip_members_is_refused():
    with pytest.raises(FormatError, match="next to nothing"):
        gunzip(gzip.compress(b"") * 100_000, limit=MIB)


def test_the_number_of_members_is_limited():
    assert len(list(iter_archive(entry("x") * 5 + END, limit=MIB, max_members=5))) == 5
    with pytest.raises(LimitError, match="limit of 5 members"):
        list(iter_archive(entry("x") * 6 + END, limit=MIB, max_members=5))


@pytest.mark.parametrize(
    "tar",
    [entry("x", type=tarfile.XHDTYPE, size=2**30), entry("x", type=tarfile.XHDTYPE) * 2000],
    ids=["huge", "endless"],
)
def test_extended_headers_are_limited(tar):
    with pytest.raises(LimitError, match="extended headers"):
        read_archive(tar + END, limit=2**40)


TWO_FILES = entry("a", b"1" * 600) + entry("é", b"2") + END
PACKED = gzip.compress(TWO_FILES, mtime=0)


@pytest.mark.parametrize(
    ("data", "problem"),
    [
        (b"kind: ConfigMap\n", "not a tar archive"),
        (b"kind: ConfigMap\n" * 100, "not a tar archive"),
        (TWO_FILES[:700], "truncated"),
        (TWO_FILES[:1536], "truncated"),
        (PACKED[:-4], "truncated"),
        (PACKED[:-8] + b"\1" * 8, "gzip data is damaged"),
        (TWO_FILES[:1536] + b"?" + TWO_FILES[1537:], "damaged header"),
        (entry("a", size=-512, style=tarfile.GNU_FORMAT) + END, "not a tar archive"),
        (entry("x", b"0 a=b\n", type=tarfile.XHDTYPE) + END, "damaged header"),
    ],
    ids=lambda value: value if isinstance(value, str) else len(value),
)
def test_a_damaged_archive_is_an_error_and_never_a_shorter_archive(data, problem):
    with pytest.raises(FormatError, match=problem):
        read_archive(data, limit=MIB)


@pytest.mark.parametrize("sample", [TWO_FILES, PACKED], ids=["tar", "tgz"])
def test_damage_gives_only_format_errors(sample):
    refused = 0
    for data in damaged_bytes(sample, 1500):
        try:
            read_archive(data, limit=MIB)
        except FormatError:
            refused += 1
    assert refused > 500
