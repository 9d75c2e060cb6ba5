"""Cold walks by the command line, from process start to exit."""

import os
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from pathlib import Path

from discovery_controller.ocm.storage.artifact import Layer
from e2e.harness.controller import COMMAND
from hack.bench.discovery import graphs
from hack.bench.discovery.registry import DELAY_SECONDS, Catalogs, catalogs
from hack.bench.harness import Bench, BenchError, Row, Sample, at_least, at_most, counted, say
from hack.bench.peers import CACHED_BYTECODE, python_environment
from hack.bench.usage import peak_resident_mib

_HERE = Path(__file__).parent
_VERSIONS = 1_000
_LAYERS: dict[str, Layer] = {"JSON": "json", "YAML": "yaml+tar"}
_OVERLAPPING = 6


def cold_walk(bench: Bench) -> Iterator[Row]:
    store = bench.shared(catalogs)
    python = python_environment("gardener-ocm", _HERE / "gardener-requirements.txt")
    paths = {form: store.tree(_VERSIONS, layer) for form, layer in _LAYERS.items()}

    def ours(path: str) -> Sample:
        before = len(store.reads(path))
        sample = _query(store, store.distant(path), _VERSIONS)
        requests = counted("requests", len(store.reads(path)) - before, least=_VERSIONS)
        return {**sample, "requests": requests}

    def gardener(path: str, at_a_time: int = 1, size: int = _VERSIONS) -> Sample:
        root = [f"{store.distant_host}/{path}", graphs.ROOT, graphs.VERSION]
        # Without -P, this directory's modules could hide the peer's.
        command = [str(python), "-P", str(_HERE / "gardener_walk.py"), *root, str(at_a_time)]
        return _walk(command, store, size, SSL_CERT_FILE=str(store.ca_file))

    # Untimed, so that both find their bytecode cached.
    gardener(store.tree(1), size=1)
    _query(store, store.distant(store.tree(1)), 1)

    say("  gardener-ocm's walker, which mostly waits: its runs overlap each other")
    with ThreadPoolExecutor(_OVERLAPPING) as pool:
        started = [
            (form, pool.submit(gardener, path))
            for _ in range(bench.runs)
            for form, path in paths.items()
        ]
    for form, path in paths.items():
        runs = [run.result()["seconds"] for of, run in started if of == form]
        say(f"  gardener-ocm, {form}: seconds {', '.join(f'{run:.4g}' for run in runs)}")
        concurrent = partial(gardener, path, 16)
        medians = bench.alternate(
            {"ours": partial(ours, path), "concurrent": concurrent}, counts=["requests"]
        )
        seconds = medians["ours"]["seconds"]
        against = partial(Row, f"{form}: time", seconds, "s", speedup=True)
        yield against(target=at_least(10), peer="gardener-ocm", theirs=statistics.median(runs))
        # What no overlap and no slow machine can have added to: three requests in a row each.
        yield against(peer="its delays alone", theirs=3 * _VERSIONS * DELAY_SECONDS)
        yield against(peer="its reader, 16 at a time", theirs=medians["concurrent"]["seconds"])
        each = medians["ours"]["requests"] / _VERSIONS
        yield Row(f"{form}: requests a version", each, target=at_most(2))


def verified_walk(bench: Bench) -> Iterator[Row]:
    store = bench.shared(catalogs)
    store.push("pinned", graphs.pinned(graphs.tree(_VERSIONS)))
    _query(store, store.near(store.tree(1)), 1)

    def walk(*flags: str) -> Sample:
        before = len(store.reads("pinned"))
        sample = _query(store, store.distant("pinned"), _VERSIONS, *flags)
        requests = counted("requests", len(store.reads("pinned")) - before, least=_VERSIONS)
        return {**sample, "requests": requests}

    contenders = {"plain": partial(walk), "verified": partial(walk, "--verify-graph")}
    plain, verified = bench.alternate(contenders, counts=["requests"]).values()
    against = partial(Row, peer="the plain walk")
    yield against("time", verified["seconds"], "s", theirs=plain["seconds"])
    yield against("requests", verified["requests"], target=at_most(1), theirs=plain["requests"])


def many_versions(bench: Bench) -> Iterator[Row]:
    store = bench.shared(catalogs)
    _query(store, store.near(store.tree(1)), 1)
    # Without the delay, which grows in step with the graph and would hide our own share.
    few, many = bench.alternate(
        {
            f"{size:,}": partial(_query, store, store.near(store.tree(size)), size)
            for size in (_VERSIONS, 10 * _VERSIONS)
        }
    ).values()
    yield from tenfold_rows(few, many)


def tenfold_rows(few: Sample, many: Sample) -> Iterator[Row]:
    figures = [("time", "seconds", "s"), ("CPU", "cpu", "s"), ("peak resident", "memory", "MiB")]
    for title, figure, unit in figures:
        yield Row(title, many[figure], unit, at_most(12), peer="1,000", theirs=few[figure])


def _query(store: Catalogs, url: str, size: int, *more: str) -> Sample:
    root = f"{url}//{graphs.ROOT}:{graphs.VERSION}"
    flags = [f"--registry-ca-file={store.ca_file}", "--column=name=resource.name", "--output=csv"]
    return _walk([COMMAND, "query", root, *flags, *more], store, size, header="name")


def _walk(
    command: Sequence[str | Path], store: Catalogs, size: int, header: str = "", **env: str
) -> Sample:
    """Runs a command that has to print the name of each resource in the tree."""
    expected = _resource_names(size) + Counter(header.split())
    # A home of its own keeps the user's OCM and Docker configuration out.
    env = {"HOME": str(store.scratch), **CACHED_BYTECODE, **env}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        started = time.monotonic()
        with subprocess.Popen(command, stdout=output, stderr=errors, env=env) as child:
            memory = _watch_memory(child.pid)
            _, status, usage = os.wait4(child.pid, 0)
        seconds = time.monotonic() - started
        output.seek(0)
        errors.seek(0)
        if status != 0 or Counter(output.read().split()) != expected:
            raise BenchError(f"{command[0]} did not list the graph:\n{errors.read()[-2000:]}")
    return {"seconds": seconds, "cpu": usage.ru_utime + usage.ru_stime, "memory": memory}


def _watch_memory(pid: int) -> float:
    """The peak, read until the child ends. Its `ru_maxrss` would be at least our own size."""
    peak = 0.0
    while True:
        try:
            peak = peak_resident_mib(pid)
        except (IndexError, OSError):
            return peak
        time.sleep(0.01)


@cache
def _resource_names(size: int) -> Counter[str]:
    components = (each["component"] for each in graphs.tree(size))
    return Counter(resource["name"] for each in components for resource in each["resources"])
