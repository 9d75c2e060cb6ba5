"""`discovery-controller run`: its flags. What they start is in `assembly`."""

import re
import signal
import sys
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from discovery_controller.formats.duration import parse_duration
from discovery_controller.runtime.operator.flags import (
    FILE,
    address,
    flag_of,
    names,
    namespace_name,
    object_name,
    standard_flags,
)
from discovery_controller.services import DEFAULT_CONTROLLERS

if TYPE_CHECKING:
    from discovery_controller.cli.run.assembly import Flags

_PROGRAM = "discovery-controller"
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}

_flag = flag_of(_PROGRAM)


def _hosts(text: str) -> tuple[str, ...]:
    patterns = names(text)
    # An unset shell variable must not turn the guard off.
    if not patterns:
        raise ValueError("name at least one host, or leave the flag out to allow all")
    if wrong := [pattern for pattern in patterns if "/" in pattern]:
        raise ValueError(f"{wrong[0]!r} is not host[:port]: leave out the scheme and the path")
    return patterns


def _account(text: str) -> str:
    namespace, _, name = text.partition("/")
    if not (namespace and name):
        raise ValueError(f"{text!r} is not NAMESPACE/NAME")
    return f"{namespace_name(namespace)}/{object_name(name)}"


def _size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmg]i?|)b?", text.strip().lower())
    if found is None:
        raise ValueError(f"{text!r} is not a size in bytes, such as 128Mi or 1Gi")
    return int(float(found[1]) * _UNITS[found[2]])


def _duration(text: str) -> timedelta:
    if (duration := parse_duration(text)) < timedelta(0):
        raise ValueError(f"{text!r} is negative")
    return duration


_OWN_FLAGS = [
    _flag(
        "--controllers",
        "Reconcilers to run, or `all`, which adds `installation`, those of other packages and, "
        "if it has an account, `deployer`.",
        type=names,
        default=",".join(DEFAULT_CONTROLLERS),
        metavar="LIST",
    ),
    _flag("--workers", "Reconciles at a time, for each kind.", type=click.IntRange(1), default=8),
    _flag("--pipeline", "Replaces stages of the Discovery pipeline.", metavar="MODULE:FUNCTION"),
    _flag(
        "--subresource-bind-address",
        "Serves the aggregated API; 0 is off.",
        type=address,
        default="0",
        metavar="[HOST]:PORT",
    ),
    _flag(
        "--memory-limit",
        "What the process may use. Default: its cgroup's limit, or 1Gi if that has none.",
        type=_size,
        metavar="BYTES",
    ),
    _flag(
        "--resolver-cache-ttl",
        "How long a tag that was checked is trusted.",
        type=_duration,
        default="30m",
        metavar="DURATION",
    ),
    _flag(
        "--resolver-cache-size",
        "Memory for cached descriptors.",
        type=_size,
        default="128Mi",
        metavar="BYTES",
    ),
    _flag(
        "--registry-concurrency",
        "Requests at a time, for each registry host. Default: 16 to 64, as it keeps up.",
        type=click.IntRange(1),
    ),
    _flag("--registry-ca-file", "PEM certificates to trust beside the system's.", type=FILE),
    _flag(
        "--allowed-registries",
        "Globs over host[:port] for every host that may be contacted, token services and redirect "
        "targets included. Default: all.",
        type=_hosts,
        metavar="LIST",
    ),
    _flag("--deny-loopback", "Refuse registries on this host's loopback addresses.", type=bool),
    _flag("--allow-cross-namespace-refs", "Let ocmConfig name other namespaces.", type=bool),
    _flag("--allow-local-paths", "Let objects name files of this process's host.", type=bool),
    _flag(
        "--default-service-account",
        "The account of its own namespace that an Installation acts as, if it names none.",
        type=object_name,
        default="default",
        metavar="NAME",
    ),
    _flag(
        "--render-timeout",
        "The longest that one run of helm or kustomize may take.",
        type=_duration,
        default="1m",
        metavar="DURATION",
    ),
    _flag(
        "--allow-unsandboxed-rendering",
        "Where the kernel has no sandbox, let helm and kustomize reach files and the network.",
        type=bool,
    ),
    _flag(
        "--deployer-service-account",
        "The account that every Deployer acts as.",
        type=_account,
        metavar="NAMESPACE/NAME",
    ),
]


@click.command(
    params=[*standard_flags(_PROGRAM), *_OWN_FLAGS],
    epilog="""Each flag is also an environment variable: --log-level is
DISCOVERY_CONTROLLER_LOG_LEVEL.

\b
Examples:
  discovery-controller run --context staging --log-format console
  discovery-controller run --leader-elect --deny-loopback --allowed-registries 'ghcr.io,*.acme.org'
""",
)
def run(**flags: Any) -> None:
    """Run the controllers against a cluster."""
    # A container's first process ignores a signal that it has no handler for, and the manager's
    # own handler comes only after the imports.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    from discovery_controller.cli.run.assembly import Flags, run_manager

    sys.exit(run_manager(Flags(**flags)))


def parse_flags(*arguments: str) -> "Flags":
    """The flags that `run` would get from these arguments and the environment."""
    from discovery_controller.cli.run.assembly import Flags

    return Flags(**run.make_context("run", list(arguments)).params)
