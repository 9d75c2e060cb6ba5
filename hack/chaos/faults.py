"""The faults. Each one has ended by the time that it returns."""

import random
import signal
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from discovery_controller.testing import ControlPlane
from hack.chaos.fleet import Fleet
from hack.chaos.proxy import FaultyProxy

_REGISTRY_ANSWERS = (
    b"HTTP/1.1 503 Unavailable\r\nContent-Length: 0\r\n\r\n",
    b"HTTP/1.1 429 Slow down\r\nRetry-After: 2\r\nContent-Length: 0\r\n\r\n",
    b"HTTP/1.1 404 Not found\r\nContent-Length: 0\r\n\r\n",
    b"HTTP/1.1 200 OK\r\nContent-Length: 7\r\n\r\ngarbage",
    b"",
)
_PAST_THE_LEASE_SECONDS = 22


@dataclass(frozen=True)
class Faults:
    plane: ControlPlane
    fleet: Fleet
    api: FaultyProxy
    registry: FaultyProxy
    chance: random.Random

    def round(self) -> Iterator[Callable[[], None]]:
        """Each fault once, in a random order."""
        faults = [
            self.kill_leader,
            self.terminate_leader,
            self.freeze_leader,
            self.restart_api_server,
            self.compact_etcd,
            self.cut_connections,
            self.silence_watches,
            self.fail_registry,
            self.fail_registry,
        ]
        yield from self.chance.sample(faults, len(faults))

    def kill_leader(self) -> None:
        self.fleet.signal_leader(signal.SIGKILL)

    def terminate_leader(self) -> None:
        self.fleet.signal_leader(signal.SIGTERM)

    def freeze_leader(self) -> None:
        frozen = self.fleet.signal_leader(signal.SIGSTOP)
        self.fleet.supervise(self.chance.choice([3, _PAST_THE_LEASE_SECONDS]))
        frozen.send_signal(signal.SIGCONT)

    def restart_api_server(self) -> None:
        self.plane.restart_api_server()

    def compact_etcd(self) -> None:
        self.plane.compact_etcd()
        self.api.cut(only_watches=True)

    def cut_connections(self) -> None:
        self.api.cut()

    def silence_watches(self) -> None:
        # Cut in the end: the controller's own deadline for a silent watch is up to ten minutes.
        self.api.silence_watches()
        self.fleet.supervise(self.chance.uniform(4, 10))
        self.api.cut(only_watches=True)

    def fail_registry(self) -> None:
        self.registry.canned_answer = self.chance.choice(_REGISTRY_ANSWERS)
        self.fleet.supervise(self.chance.uniform(2, 6))
        self.registry.canned_answer = None
        self.registry.cut()
