"""Our command line beside OCM's own, which the environment variable OCM names."""

import os
import re
import subprocess
import time
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

from discovery_controller.ocm.storage.publish import write_ctf
from e2e.harness.controller import COMMAND
from hack.bench.discovery import graphs
from hack.bench.discovery.registry import catalogs
from hack.bench.harness import Bench, BenchError, Row, Sample, at_most, say
from hack.bench.peers import CACHED_BYTECODE

_VERSIONS, _FEW = 1_000, 20


def beside_go(bench: Bench) -> Iterator[Row]:
    if not (ocm := os.environ.get("OCM")):
        say("  skipped: name OCM's Go command line, as in `make bench OCM=/usr/local/bin/ocm`")
        return
    store = bench.shared(catalogs)
    path, archive = store.tree(_VERSIONS), store.scratch / "small.tgz"
    write_ctf(archive, graphs.tree(_FEW))
    environment = {
        "HOME": str(store.scratch),
        "SSL_CERT_FILE": str(store.ca_file),
        **CACHED_BYTECODE,
    }

    def timed(command: Sequence[str | Path], size: int) -> Sample:
        started = time.monotonic()
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        seconds = time.monotonic() - started
        if done.returncode or len(set(re.findall(r"acme\.test/service-\d+", done.stdout))) != size:
            raise BenchError(f"{command[0]} did not list the graph:\n{done.stderr[-2000:]}")
        return {"seconds": seconds}

    for label, repository, size, target, times in (
        ("1,000 versions, 20 ms a request", store.distant(path), _VERSIONS, 0.6, 1),
        ("1,000 versions, no delay", store.near(path), _VERSIONS, 0.5, 1),
        (f"An archive of {_FEW} versions", archive, _FEW, 4, 5),
    ):
        root = f"{repository}//{graphs.ROOT}:{graphs.VERSION}"
        ours = partial(timed, [COMMAND, "tree", root], size)
        theirs = partial(timed, [ocm, "get", "cv", root, "--recursive"], size)
        ours()  # Untimed, so that its bytecode is cached.
        mine, go = bench.alternate({"ours": ours, "ocm": theirs}, times=times).values()
        yield Row(label, mine["seconds"], "s", at_most(target), "`ocm get cv`", go["seconds"])
