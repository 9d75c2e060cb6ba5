"""Loopback ports that stay free until the server that they are meant for binds them.

Binding port 0 and closing the socket is a race: another test process or any outgoing connection
can take the port in between, or while the server restarts. So ports come from below the
kernel's ephemeral range, and a UDP socket on the same number marks each as taken for every
process that uses this module. The kernel frees the mark when its process ends.
"""

import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

from discovery_controller.testing.errors import SetupError

LOOPBACK = "127.0.0.1"
_CANDIDATES = range(20_000, 32_768)
_held_for_good: list[socket.socket] = []


def _mark_a_port() -> socket.socket:
    # Test suites seed the global generator, which would send every process to the same ports.
    for port in random.SystemRandom().sample(_CANDIDATES, 200):
        mark = socket.socket(type=socket.SOCK_DGRAM)
        try:
            mark.bind((LOOPBACK, port))
            with socket.socket() as probe:
                probe.bind((LOOPBACK, port))
        except OSError:
            mark.close()
        else:
            return mark
    raise SetupError(f"no free port on {LOOPBACK} between {_CANDIDATES[0]} and {_CANDIDATES[-1]}")


@contextmanager
def reserved_port() -> Iterator[int]:
    """A TCP port on 127.0.0.1 that is the caller's until the block ends."""
    with _mark_a_port() as mark:
        yield mark.getsockname()[1]


def free_port() -> int:
    """A TCP port on 127.0.0.1 that is the caller's until this process ends."""
    _held_for_good.append(mark := _mark_a_port())
    return int(mark.getsockname()[1])
