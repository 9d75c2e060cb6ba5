"""A real control plane and registry on loopback, for tests of controllers.

The pytest plugin loads this package in every test run, so it imports only the standard library.
"""

from discovery_controller.testing.control_plane import ControlPlane
from discovery_controller.testing.errors import KubectlError, RequestError, SetupError
from discovery_controller.testing.offline import Event, Reconciled, Write, reconcile_once
from discovery_controller.testing.ports import free_port
from discovery_controller.testing.programs import find_program
from discovery_controller.testing.registry import Registry
from discovery_controller.testing.waiting import async_eventually, eventually

__all__ = [
    "ControlPlane",
    "Event",
    "KubectlError",
    "Reconciled",
    "Registry",
    "RequestError",
    "SetupError",
    "Write",
    "async_eventually",
    "eventually",
    "find_program",
    "free_port",
    "reconcile_once",
]
