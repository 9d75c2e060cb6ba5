"""The real command under a 1 GB cap on its memory, given input past each limit."""

import gzip
import json
import os
import resource
import subprocess
import tarfile
import time
from typing import NamedTuple

import pytest
from aiohttp import web

from discovery_controller.formats.sizes import KIB, MIB
from discovery_controller.ocm.storage import layout
from discovery_controller.ocm.storage.publish import write_ctf
from e2e.harness.controller import COMMAND
from tests.ocm.scripted_registry import ScriptedRegistry, component

ROOT = "acme.org/root"
PINNED_ROOT = f"{ROOT}:1.0.0"
CAP_KIB = 10**9 // KIB
HEAD = f"meta: {{schemaVersion: v2}}\ncomponent:\n  name: {ROOT}\n  version: 1.0.0\n  provider: a\n"


class Run(NamedTuple):
    code: int
    out: str
    error: str
    cpu_seconds: float

    @property
    def records(self):
        assert self.code == 0, self.error
        return json.loads(self.out)["extracted"]


def query(repository, directory, root=PINNED_ROOT):
    def cpu_of_children():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    config = directory / "config"
    config.write_text("type: generic.config.ocm.software/v1\n")
    command = [COMMAND, "query", f"{repository}//{root}", "--config", config]
    before = cpu_of_children()
    done = subprocess.run(
        ["sh", "-c", f'ulimit -v {CAP_KIB}; exec "$@"', "sh", *command, "-cn=1", "-ojson"],
        # Your own docker login, and its helpers, stay out of it.
        env={**os.environ, "DOCKER_CONFIG": str(directory)},
        capture_output=True,
        text=True,
    )
    return Run(done.returncode, done.stdout, done.stderr, cpu_of_children() - before)


@pytest.fixture
def server():
    with ScriptedRegistry() as started:
        yield started


@pytest.fixture(scope="module")
def start_up(tmp_path_factory):
    """The CPU seconds of a query of one small descriptor."""
    with ScriptedRegistry() as server:
        server.add(component(ROOT))
        run = query(server.url, tmp_path_factory.mktemp("start-up"))
    assert len(run.records) == 1
    return run.cpu_seconds


@pytest.fixture
def refusal(start_up, tmp_path):
    def refused(repository, code=1, root=PINNED_ROOT, unavoidable=0):
        run = query(repository, tmp_path, root)
        assert run.code == code
        assert "Traceback" not in run.error
        # CPU time, which a busy machine does not stretch as it does the clock.
        assert run.cpu_seconds - start_up - unavoidable < 2
        return run.error

    return refused


def serve_layer(server, data, encoding="yaml", *, name=ROOT, size=None):
    digest = layout.digest_of(data)
    server.blobs[digest] = data
    media_type = f"{layout.OCM_DESCRIPTOR}+{encoding}"
    layer = {"mediaType": media_type, "digest": digest, "size": size or len(data)}
    server.put_manifest(name, "1.0.0", json.dumps({"config": layer, "layers": [layer]}).encode())


def gigabyte_of_zeros_as(name):
    """A tgz of 1 MB. Gzip members may be chained, so the zeros are compressed only once."""
    member = tarfile.TarInfo(name)
    member.size = 1024 * MIB
    return gzip.compress(member.tobuf()) + gzip.compress(bytes(MIB)) * 1025


def test_a_descriptor_over_16_mib(server, refusal):
    serve_layer(server, HEAD.encode() + b"#" * 16 * MIB)
    assert "limit of 16 MiB" in refusal(server.url)


def test_a_layer_that_inflates_to_a_gigabyte(server, refusal):
    serve_layer(server, gigabyte_of_zeros_as(layout.DESCRIPTOR_MEMBER), "yaml+tar")
    assert "limit of 16 MiB" in refusal(server.url)


def test_a_manifest_over_4_mib(server, refusal):
    server.put_manifest(ROOT, "1.0.0", b"{}" + b" " * 4 * MIB)
    assert "limit of 4 MiB" in refusal(server.url)


@pytest.mark.parametrize("start", [HEAD + "  extra: ", '{"extra": '], ids=["yaml", "json"])
def test_nesting_a_million_deep(server, refusal, start):
    serve_layer(server, f"{start}{'[' * 10**6}{']' * 10**6}".encode())
    assert "200" in refusal(server.url).rpartition("invalid descriptor")[2]


def test_aliases_that_expand_to_billions(server, refusal):
    levels = (f"l{n + 1}: &l{n + 1} [{', '.join([f'*l{n}'] * 10)}]\n" for n in range(12))
    serve_layer(server, f"l0: &l0 [x]\n{''.join(levels)}{HEAD}".encode())
    assert "alias" in refusal(server.url)


def test_a_descriptor_of_millions_of_tiny_values(server, refusal):
    serve_layer(server, b'{"extra":[' + b"{}," * 5 * MIB + b"{}]}", "json")
    assert "values than the limit of 1,000,000" in refusal(server.url)


@pytest.mark.parametrize("line", ["{}.5: 1\n", "--- {}\n"], ids=["keys", "documents"])
def test_a_yaml_descriptor_of_a_million_values_that_are_slow_to_parse(server, refusal, line):
    serve_layer(server, "".join(map(line.format, range(1_000_001))).encode())
    assert "values than the limit of 1,000,000" in refusal(server.url)


@pytest.mark.parametrize("name", ["wide.json", "wide.jsonl"])
def test_a_descriptor_file_of_millions_of_tiny_values(tmp_path, refusal, name):
    text = json.dumps(component(ROOT, labels=[{"name": "wide", "value": "WIDE"}]))
    (tmp_path / name).write_text(text.replace('"WIDE"', "[" + "{}," * 5 * MIB + "{}]"))
    assert "values than the limit of 1,000,000" in refusal(tmp_path / name, code=2)


@pytest.mark.parametrize(
    ("name", "mib"),
    [("artifact-index.json", 16), ("a.yaml", 16), ("a.jsonl", 128), ("a.jsonl", 512)],
)
def test_a_folder_with_a_file_over_its_limit(tmp_path, refusal, name, mib):
    (folder := tmp_path / "folder").mkdir()
    with (folder / name).open("wb") as sparse:
        sparse.truncate(mib * MIB + 1)
    assert f"limit of {mib} MiB" in refusal(folder, code=2)


def test_a_folder_of_over_20_000_files(tmp_path, refusal):
    (folder := tmp_path / "folder").mkdir()
    for number in range(20_001):
        os.mknod(f"{folder}/{number}.yaml")
    assert "limit of 20,000 files" in refusal(folder, code=2)


def test_a_config_blob_over_4_mib(server, refusal):
    config = {"mediaType": layout.OCM_CONFIG, "digest": layout.digest_of(b""), "size": 4 * MIB + 1}
    server.put_manifest(ROOT, "1.0.0", json.dumps({"config": config, "layers": []}).encode())
    assert "config blob is larger than the limit of 4 MiB" in refusal(server.url)


def test_a_token_answer_over_128_kib(server, refusal):
    server.demand_bearer()
    server.fail(200, body=json.dumps({"token": "t" * 128 * KIB}), path="/token")
    assert "limit of 128 KiB" in refusal(server.url)


@pytest.mark.parametrize(
    ("page", "requests"),
    [({"tags": []}, 1000), ({"tags": ["t" * MIB]}, 8), ({"tags": ["t"] * 100_001}, 1)],
    ids=["pages", "bytes", "tags"],
)
def test_a_tag_list_without_end(server, refusal, page, requests):
    async def one_more(request):
        link = f'<{request.path}?last={len(server.requests)}>; rel="next"'
        return web.json_response(page, headers={"Link": link})

    server.on(one_more, path="/tags/")
    assert "100,000 tags, 1,000 pages or 8 MiB" in refusal(server.url, root=ROOT)
    assert server.count("tags") == requests


def test_an_archive_of_over_80_000_members(tmp_path, refusal):
    (tmp_path / "many.tgz").write_bytes(gzip.compress(tarfile.TarInfo("a").tobuf() * 1000) * 81)
    # The members must be counted, which takes what the standard library needs to list them.
    started = time.process_time()
    with tarfile.open(tmp_path / "many.tgz") as archive:
        archive.getmembers()
    listing = time.process_time() - started
    assert "80,000 members" in refusal(tmp_path / "many.tgz", code=2, unavoidable=listing)


def test_a_graph_of_over_20_000_versions(server, refusal):
    server.add(component(ROOT, references=[f"acme.org/leaf-{n}" for n in range(20_000)]))
    assert "20,000 component versions" in refusal(server.url)


def test_a_graph_of_over_512_mib(server, refusal):
    children = [f"acme.org/large-{number}" for number in range(40)]
    server.add(component(ROOT, references=children))
    for child in children:
        # The sizes alone have to be enough: the content never arrives.
        serve_layer(server, child.encode(), name=child, size=15 * MIB)
        server.hang(path=f"{child}/blobs/")
    assert "512 MiB" in refusal(server.url)
    assert server.count("blob") <= 3


def test_an_archive_that_inflates_to_a_gigabyte(tmp_path, refusal):
    (tmp_path / "bomb.tgz").write_bytes(gigabyte_of_zeros_as("blobs/zeros"))
    assert "unpacks to more than the limit" in refusal(tmp_path / "bomb.tgz", code=2)


def test_a_descriptor_of_just_under_16_mib_is_read(server, tmp_path):
    server.add(component(ROOT, labels=[{"name": "large", "value": "x" * (16 * MIB - KIB)}]))
    assert len(query(server.url, tmp_path).records) == 1


@pytest.mark.parametrize("kind", ["registry", "archive"])
def test_a_chain_2000_deep_resolves(server, tmp_path, kind):
    names = [ROOT, *(f"acme.org/link-{number}" for number in range(2000))]
    chain = [component(name, references=names[at : at + 1]) for at, name in enumerate(names, 1)]
    if kind == "registry":
        server.add(*chain)
        repository = server.url
    else:
        write_ctf(repository := tmp_path / "chain.tgz", chain)
    assert len(query(repository, tmp_path).records) == 2001
    assert server.count() == (2 * 2001 if kind == "registry" else 0)
