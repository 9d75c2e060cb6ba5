"""Transport archives, and folders of descriptor files."""

import gzip
import io
import json
import os
import random
import tarfile

import pytest

from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.yaml.documents import dump_yaml
from discovery_controller.ocm.descriptor.model import Descriptor
from discovery_controller.ocm.repository import NotFoundError, Repositories, RepositoryError
from discovery_controller.ocm.signing.digest import descriptor_digest
from discovery_controller.ocm.storage.publish import write_ctf
from tests.ocm.repository.reading import APP, failure, fetch, open_path
from tests.ocm.scripted_registry import component
from tests.public_data import public_data

FORMS = ["catalog", "catalog.tar", "catalog.tgz", "catalog.tar.gz"]


async def test_archives_of_the_go_tools_list_and_read_as_go_reads_them(repositories):
    folder = public_data("ocm/ctf")
    rows = [json.loads(line) for line in (folder / "expected.jsonl").read_text().splitlines()]
    assert len(rows) == 9
    for row in rows:
        catalog = open_path(repositories, folder / row["ctf"])
        descriptor = (await fetch(catalog, row["component"], row["version"])).descriptor
        assert descriptor.document == row["v2"]
        assert descriptor_digest(descriptor).value == row["sha256"]
        assert await catalog.versions(row["component"]) == [
            other["version"]
            for other in rows
            if (other["ctf"], other["component"]) == (row["ctf"], row["component"])
        ]


@pytest.mark.parametrize("form", FORMS)
async def test_a_written_archive_is_read_and_its_changes_are_noticed(repositories, tmp_path, form):
    write_ctf(tmp_path / form, [component(APP), component(APP, "1.1.0+7")])
    catalog = open_path(repositories, tmp_path / form)
    await catalog.check_health()
    assert await catalog.versions(APP) == ["1.1.0+7", "1.0.0"]
    assert await catalog.versions("acme.org/unknown") == []
    assert isinstance(await failure(fetch(catalog, version="2.0.0")), NotFoundError)
    first = await fetch(catalog)

    write_ctf(tmp_path / form, [component(APP, provider="new"), component(APP, "2.0.0")])
    assert await fetch(catalog) is first
    assert (await fetch(catalog, fresh=True)).descriptor.component["provider"] == "new"
    assert await catalog.newest(APP) == "2.0.0"


@pytest.mark.parametrize("form", FORMS)
async def test_an_earlier_look_at_an_archive_never_causes_a_failure(repositories, tmp_path, form):
    write_ctf(tmp_path / form, [component(APP)])
    catalog = open_path(repositories, tmp_path / form)
    await catalog.check_health()
    write_ctf(tmp_path / form, [component(APP, "2.0.0"), component(APP)])
    await fetch(catalog)
    await failure(fetch(catalog, version="3.0.0"))
    write_ctf(tmp_path / form, [component(APP, "3.0.0")])
    await fetch(catalog, version="3.0.0")


async def test_a_large_member_of_a_tgz_is_read(repositories, tmp_path):
    filler = random.Random(1).randbytes(MIB).hex()
    write_ctf(tmp_path / "c.tgz", [component(APP, labels=[{"name": "filler", "value": filler}])])
    fetched = await fetch(open_path(repositories, tmp_path / "c.tgz"))
    assert fetched.descriptor.component["labels"][0]["value"] == filler


@pytest.mark.parametrize("top", [".", "catalog"])
async def test_an_archive_packed_by_hand_is_read(repositories, tmp_path, top):
    write_ctf(tmp_path / "catalog", [component(APP)])
    with tarfile.open(tmp_path / "packed", "w:gz") as archive:
        archive.add(tmp_path / "catalog", top)
    assert await open_path(repositories, tmp_path / "packed").versions(APP) == ["1.0.0"]


async def test_the_first_entry_for_a_tag_wins(repositories, tmp_path):
    index = tmp_path / "artifact-index.json"
    entries = []
    for provider in ("first", "second"):
        write_ctf(tmp_path, [component(APP, provider=provider)])
        entries += json.loads(index.read_text())["artifacts"]
    index.write_text(json.dumps({"schemaVersion": 1, "artifacts": entries}), "utf-8-sig")
    fetched = await fetch(open_path(repositories, tmp_path))
    assert fetched.descriptor.component["provider"] == "first"


@pytest.mark.parametrize("marker", [b'"provider"', b'"schemaVersion":2'])
async def test_an_edited_descriptor_or_manifest_is_refused(repositories, tmp_path, marker):
    write_ctf(tmp_path, [component(APP)])
    (blob,) = [path for path in tmp_path.glob("blobs/*") if marker in path.read_bytes()]
    blob.write_bytes(blob.read_bytes().replace(b"acme", b"evil"))
    assert "it was edited" in str(await failure(fetch(open_path(repositories, tmp_path))))


@pytest.mark.parametrize(
    ("name", "kind", "cause"),
    [
        ("../escaped", tarfile.REGTYPE, "outside the archive"),
        ("blobs/../../escaped", tarfile.REGTYPE, "outside the archive"),
        ("artifact-index.json", tarfile.SYMTYPE, "not a regular file"),
        ("artifact-index.json", tarfile.LNKTYPE, "not a regular file"),
    ],
)
async def test_a_member_cannot_leave_the_archive(repositories, tmp_path, name, kind, cause):
    (tmp_path / "inner").mkdir()
    member = tarfile.TarInfo(name)
    member.type, member.linkname = kind, "../escaped"
    with tarfile.open(tmp_path / "inner/c.tar", "w") as archive:
        archive.addfile(member, io.BytesIO())
    assert cause in str(await failure(fetch(open_path(repositories, tmp_path / "inner/c.tar"))))
    assert [path.name for path in tmp_path.rglob("*")] == ["inner", "c.tar"]


async def test_a_link_or_digest_cannot_lead_out_of_a_directory(repositories, tmp_path):
    write_ctf(tmp_path / "linked", [component(APP)])
    (tmp_path / "linked/blobs").rename(tmp_path / "outside")
    (tmp_path / "linked/blobs").symlink_to(tmp_path / "outside")
    error = await failure(fetch(open_path(repositories, tmp_path / "linked")))
    assert "leads out of the archive" in str(error)

    entry = {"repository": f"component-descriptors/{APP}", "tag": "1.0.0", "digest": "../../x"}
    (tmp_path / "artifact-index.json").write_text(
        json.dumps({"schemaVersion": 1, "artifacts": [entry]})
    )
    assert "valid digest" in str(await failure(fetch(open_path(repositories, tmp_path))))


async def test_an_unreadable_archive_fails_its_health_check_with_the_cause(repositories, tmp_path):
    write_ctf(tmp_path / "whole.tgz", [component(APP)])
    (tmp_path / "cut.tgz").write_bytes((tmp_path / "whole.tgz").read_bytes()[:-30])
    (tmp_path / "text.tgz").write_bytes(gzip.compress(b"text"))
    (tmp_path / "empty").mkdir()
    os.mkfifo(tmp_path / "pipe.tar")
    for name, cause in {
        "cut.tgz": "truncated",
        "text.tgz": "not a tar archive",
        "absent": "No such file or directory",
        "empty": "no artifact-index.json and no descriptor",
        "pipe.tar": "neither a directory nor a regular file",
    }.items():
        error = await failure(open_path(repositories, tmp_path / name).check_health())
        assert str(error).startswith(f"repository {tmp_path / name}: ")
        assert cause in str(error)


async def test_paths_are_refused_unless_the_operator_allows_them(tmp_path):
    async with Repositories() as repositories:
        with pytest.raises(RepositoryError, match="--allow-local-paths"):
            open_path(repositories, tmp_path)


async def test_a_folder_offers_every_descriptor_file_and_ignores_the_rest(repositories, tmp_path):
    def at(version):
        return component(APP, version, labels=[{"name": "by", "value": "Zoë\u2028Müller"}])

    def line(version):
        return json.dumps(at(version), ensure_ascii=False)

    (tmp_path / "deep").mkdir()
    (tmp_path / ".git").mkdir()
    two = f"{dump_yaml(at('1.0.0'))}---\n{dump_yaml(at('1.1.0'))}"
    (tmp_path / "two.yaml").write_text(two, "utf-16", newline="\r\n")
    (tmp_path / "deep/one.YML").write_text(dump_yaml(at("1.2.0")), "utf-8")
    (tmp_path / "list.json").write_text(f"[{line('1.3.0')}, {line('1.0.0')}]", "utf-8")
    lines = f"{line('1.4.0')}\n\n{line('1.10.0')}\n"
    (tmp_path / "lines.jsonl").write_text(lines, "utf-8-sig", newline="\r\n")
    (tmp_path / "indented.jsonl").write_text(json.dumps([at("0.9.0")], indent=2))
    (tmp_path / "discovery.yaml").write_text("kind: Discovery\nspec: {}\n")
    (tmp_path / "notes.txt").write_text("{")
    (tmp_path / ".git/broken.json").write_text("{")

    catalog = open_path(repositories, tmp_path)
    versions = await catalog.versions(APP)
    assert versions == ["1.10.0", "1.4.0", "1.3.0", "1.2.0", "1.1.0", "1.0.0", "0.9.0"]
    for version in versions:
        fetched = await fetch(catalog, version=version)
        assert fetched.descriptor.document == Descriptor.from_document(at(version)).document
    assert await open_path(repositories, tmp_path / "lines.jsonl").versions(APP) == versions[:2]


@pytest.mark.parametrize(
    ("name", "text", "place"),
    [
        ("bad.yaml", "a: 1\nb: [\n", "bad.yaml:3: "),
        ("bad.jsonl", '{}\n{"meta": \n', "bad.jsonl:2: "),
        ("bad.yaml", "a: 1\n---\nmeta: {}\ncomponent: 3\n", "bad.yaml:3: invalid descriptor"),
    ],
)
async def test_a_broken_file_fails_the_folder_by_name_and_line(
    repositories, tmp_path, name, text, place
):
    (tmp_path / "good.json").write_text(json.dumps(component(APP)))
    (tmp_path / name).write_text(text)
    assert place in str(await failure(fetch(open_path(repositories, tmp_path))))


async def test_two_files_that_disagree_fail_only_that_version(repositories, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps([component(APP), component(APP, "2.0.0")]))
    (tmp_path / "b.json").write_text(json.dumps(component(APP, provider="other")))
    (tmp_path / "c.json").write_text(json.dumps(component(APP, "2.0.0"), sort_keys=True))
    catalog = open_path(repositories, tmp_path)
    assert f"a.json:1 and b.json:1 both define {APP}:1.0.0" in str(await failure(fetch(catalog)))
    await fetch(catalog, version="2.0.0")
