"""Edits 200 Discoveries and their roots under faults, then checks that nothing was lost or leaked.

The seed fixes the edits and the faults; how they interleave is up to the scheduler.
"""

import argparse
import random
import ssl
import sys
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from discovery_controller.testing import ControlPlane, Registry
from e2e.harness.cluster import install
from hack.chaos.checks import Footprint, differences, name_of, stored
from hack.chaos.faults import Faults
from hack.chaos.fleet import Fleet
from hack.chaos.proxy import FaultyProxy
from hack.chaos.workload import KINDS, Workload

_SECONDS_BETWEEN_EDITS = 0.1
# A watch may be in a backoff of a minute, and a failed key in one about as long as its outage.
_SETTLE_SECONDS = 240
# Longer than idle connections are kept.
_IDLE_SECONDS = 35


class Run:
    def __init__(self, stack: ExitStack, seed: int) -> None:
        self.plane = plane = stack.enter_context(ControlPlane())
        self.registry = stack.enter_context(Registry())
        install(plane)
        tls = ssl.create_default_context(cafile=plane.ca_file)
        own_tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        own_tls.load_cert_chain(*plane._authority.server())
        api = stack.enter_context(FaultyProxy(plane.port, tls, own_tls))
        faulty_registry = stack.enter_context(FaultyProxy(self.registry.port))
        self.workload = Workload(plane, self.registry.url, faulty_registry.url, seed)
        self.workload.create()
        self.fleet = stack.enter_context(Fleet(plane, api.url))
        self.faults = Faults(plane, self.fleet, api, faulty_registry, random.Random(seed))
        self.problems = self.fleet.problems
        self._started = time.monotonic()

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self._started:5.0f} s  {text}", flush=True)

    def storm(self, seconds: float) -> None:
        """Whole rounds of faults, until that long has passed."""
        deadline, calm = time.monotonic() + seconds, threading.Event()

        def edit() -> None:
            while not calm.wait(_SECONDS_BETWEEN_EDITS):
                self.workload.edit()

        with ThreadPoolExecutor(1) as pool:
            editing = pool.submit(edit)
            try:
                while time.monotonic() < deadline:
                    for fault in self.faults.round():
                        self.say(fault.__name__.replace("_", " "))
                        fault()
                        self.fleet.supervise(self.faults.chance.uniform(1, 5))
            finally:
                calm.set()
            editing.result()
        self.workload.finish()
        self.settle(
            "every status equals what `query` computes",
            lambda: differences(self.plane, self.workload, self.registry.url),
        )

    def settle(self, claim: str, objections: Callable[[], Iterable[str]]) -> None:
        deadline = time.monotonic() + _SETTLE_SECONDS
        while (found := list(objections())) and time.monotonic() < deadline:
            self.fleet.supervise(2)
        self.problems += found
        self.say(f"NOT SO: {claim}" if found else claim)

    def footprint_at_rest(self) -> Footprint:
        least = Footprint.of(self.fleet.survivor)
        for _ in range(_IDLE_SECONDS):
            self.fleet.supervise(1)
            least = least.least(Footprint.of(self.fleet.survivor))
        self.say(f"the process that is never restarted rests at {least}")
        return least

    def delete_everything(self) -> None:
        # Referrers last, so that every finalizer has to hold and then let go.
        for kind in reversed(KINDS):
            for item in stored(self.plane, kind):
                self.plane.delete(item)
        self.settle(
            "everything was deleted, with no finalizer stuck",
            lambda: (f"{name_of(i)} stays" for kind in KINDS for i in stored(self.plane, kind)),
        )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--minutes", type=float, default=10, help="of faults")
    parser.add_argument("--short", action="store_true", help="each fault once; no growth check")
    options = parser.parse_args()
    with ExitStack() as stack:
        run = Run(stack, options.seed)
        if options.short:
            run.storm(1)
        else:
            # The first part fills the caches and pools that are meant to fill.
            run.storm(options.minutes * 60 * 0.25)
            before = run.footprint_at_rest()
            run.storm(options.minutes * 60 * 0.75)
            run.problems += run.footprint_at_rest().growth_since(before)
        run.delete_everything()
        run.problems += run.fleet.tracebacks()
        if not run.faults.api.has_seen_a_watch:
            run.problems.append("the proxy recognised no watch, so none was cut or silenced")
        run.say(f"seed {options.seed}: {run.workload.edits} edits, {run.fleet.restarts} restarts")
    for problem in run.problems[:30]:
        print(f"FAILED: {problem}", file=sys.stderr)
    return 1 if run.problems else 0


if __name__ == "__main__":
    sys.exit(main())
