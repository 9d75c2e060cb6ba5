"""`discovery-controller run`: its flags. What they start is in `assembly`."""

import re
import signal
import sys
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from discovery_controller.formats.duration import parse_duration
from discovery_controller.runtime.address import is_off, parse_address
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.objects.labels import LabelSelector
from discovery_controller.services import DEFAULT_CONTROLLERS

if TYPE_CHECKING:
    from discovery_controller.cli.run.assembly import Flags

_Command = TypeVar("_Command", bound=Callable[..., None])

_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?"
_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _Flag(click.Option):
    def type_cast_value(self, ctx: click.Context, value: Any) -> Any:
        try:
            return super().type_cast_value(ctx, value)
        except ConfigurationError as error:
            raise click.BadParameter(str(error), ctx, self) from None


def _flag(name: str, help: str, **options: Any) -> Callable[[_Command], _Command]:
    variable = "DISCOVERY_CONTROLLER_" + name.removeprefix("--").replace("-", "_").upper()
    if options.get("type") is bool:
        # Manifests written for Go controllers say `--flag` as often as `--flag=false`.
        options |= {"is_flag": False, "flag_value": True, "default": False, "metavar": "[BOOL]"}
    else:
        options["show_default"] = "default" in options
    return click.option(name, cls=_Flag, envvar=variable, help=help, **options)


def _names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.replace(",", " ").split()))


def _hosts(text: str) -> tuple[str, ...]:
    patterns = _names(text)
    # An unset shell variable must not turn the guard off.
    if not patterns:
        raise ValueError("name at least one host, or leave the flag out to allow all")
    if wrong := [pattern for pattern in patterns if "/" in pattern]:
        raise ValueError(f"{wrong[0]!r} is not host[:port]: leave out the scheme and the path")
    return patterns


def _namespace(text: str) -> str:
    if text and not re.fullmatch(_DNS_LABEL, text):
        raise ValueError(f"{text!r} is not the name of one namespace")
    return text


def _object_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not an object name: use a-z, 0-9, '-' and '.'")
    return text


def _account(text: str) -> str:
    namespace, _, name = text.partition("/")
    if not (namespace and name):
        raise ValueError(f"{text!r} is not NAMESPACE/NAME")
    return f"{_namespace(namespace)}/{_object_name(name)}"


def _size(text: str) -> int:
    found = re.fullmatch(r"([0-9]{1,15}(?:\.[0-9]+)?) ?([kmg]i?|)b?", text.strip().lower())
    if found is None:
        raise ValueError(f"{text!r} is not a size in bytes, such as 128Mi or 1Gi")
    return int(float(found[1]) * _UNITS[found[2]])


def _duration(text: str) -> timedelta:
    if (duration := parse_duration(text)) < timedelta(0):
        raise ValueError(f"{text!r} is negative")
    return duration


def _address(text: str) -> str:
    if not is_off(text):
        parse_address(text)
    return text


def _selector(text: str) -> str:
    LabelSelector(text)
    return text


@click.command(
    epilog="""Each flag is also an environment variable: --log-level is
DISCOVERY_CONTROLLER_LOG_LEVEL.

\b
Examples:
  discovery-controller run --context staging --log-format console
  discovery-controller run --leader-elect --deny-loopback --allowed-registries 'ghcr.io,*.acme.org'
"""
)
@_flag(
    "--kubeconfig",
    "Default: $KUBECONFIG, then the Pod's service account, then ~/.kube/config.",
    type=_FILE,
)
@_flag("--context", "The kubeconfig's context. Default: its current one.", metavar="NAME")
@_flag(
    "--controllers",
    "Reconcilers to run, or `all`, which adds `installation`, those of other packages and, if it "
    "has an account, `deployer`.",
    type=_names,
    default=",".join(DEFAULT_CONTROLLERS),
    metavar="LIST",
)
@_flag("--namespace", "Watch only this namespace.", type=_namespace, metavar="NAME")
@_flag(
    "--watch-label-selector",
    "Reconcile only the objects that match, such as shard=a.",
    type=_selector,
    metavar="SELECTOR",
)
@_flag("--workers", "Reconciles at a time, for each kind.", type=click.IntRange(1), default=8)
@_flag("--pipeline", "Replaces stages of the Discovery pipeline.", metavar="MODULE:FUNCTION")
@_flag("--leader-elect", "Reconcile only while holding a Lease.", type=bool)
@_flag(
    "--leader-election-id",
    "Name of the Lease. Default: discovery-controller, plus a hash of --namespace and "
    "--watch-label-selector if either is set.",
    type=_object_name,
    metavar="NAME",
)
@_flag(
    "--leader-election-namespace",
    "Namespace of the Lease. Default: the Pod's, or the context's.",
    type=_namespace,
    metavar="NAME",
)
@_flag(
    "--metrics-bind-address",
    "Serves /metrics; 0 is off.",
    type=_address,
    default=":8080",
    metavar="[HOST]:PORT",
)
@_flag(
    "--health-probe-bind-address",
    "Serves /healthz and /readyz; 0 is off.",
    type=_address,
    default=":8081",
    metavar="[HOST]:PORT",
)
@_flag(
    "--subresource-bind-address",
    "Serves the aggregated API; 0 is off.",
    type=_address,
    default="0",
    metavar="[HOST]:PORT",
)
@_flag(
    "--memory-limit",
    "What the process may use. Default: its cgroup's limit, or 1Gi if that has none.",
    type=_size,
    metavar="BYTES",
)
@_flag(
    "--resolver-cache-ttl",
    "How long a tag that was checked is trusted.",
    type=_duration,
    default="30m",
    metavar="DURATION",
)
@_flag(
    "--resolver-cache-size",
    "Memory for cached descriptors.",
    type=_size,
    default="128Mi",
    metavar="BYTES",
)
@_flag(
    "--registry-concurrency",
    "Requests at a time, for each registry host.",
    type=click.IntRange(1),
    default=16,
)
@_flag("--registry-ca-file", "PEM certificates to trust beside the system's.", type=_FILE)
@_flag(
    "--allowed-registries",
    "Globs over host[:port] for every host that may be contacted, token services and redirect "
    "targets included. Default: all.",
    type=_hosts,
    metavar="LIST",
)
@_flag("--deny-loopback", "Refuse registries on this host's loopback addresses.", type=bool)
@_flag("--allow-cross-namespace-refs", "Let ocmConfig name other namespaces.", type=bool)
@_flag("--allow-local-paths", "Let objects name files of this process's host.", type=bool)
@_flag(
    "--default-service-account",
    "The account of its own namespace that an Installation acts as, if it names none.",
    type=_object_name,
    default="default",
    metavar="NAME",
)
@_flag(
    "--render-timeout",
    "The longest that one run of helm or kustomize may take.",
    type=_duration,
    default="1m",
    metavar="DURATION",
)
@_flag(
    "--allow-unsandboxed-rendering",
    "Where the kernel has no sandbox, let charts and kustomizations reach files and the network.",
    type=bool,
)
@_flag(
    "--deployer-service-account",
    "The account that every Deployer acts as.",
    type=_account,
    metavar="NAMESPACE/NAME",
)
@_flag(
    "--log-level",
    "The least severe level to log.",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
@_flag(
    "--log-format",
    "One JSON object a line, or text for people.",
    type=click.Choice(["json", "console"], case_sensitive=False),
    default="json",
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
