"""The flags that every operator's `run` has. It imports little, so that `--help` is quick."""

import functools
import hashlib
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import click

from discovery_controller.runtime.address import is_off, parse_address
from discovery_controller.runtime.errors import ConfigurationError
from discovery_controller.runtime.objects.labels import DNS_LABEL, LabelSelector

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


@dataclass(frozen=True, slots=True, kw_only=True)
class StandardFlags:
    """The values of `standard_flags`."""

    name: str
    kubeconfig: Path | None
    context: str | None
    namespace: str | None
    watch_label_selector: str | None
    leader_elect: bool
    leader_election_id: str | None
    leader_election_namespace: str | None
    metrics_bind_address: str
    health_probe_bind_address: str
    log_level: str
    log_format: Literal["json", "console"]

    @property
    def lease_name(self) -> str:
        """Replicas with the same scope share a Lease; shards must not."""
        if self.leader_election_id:
            return self.leader_election_id
        if not (self.namespace or self.watch_label_selector):
            return self.name
        scope = f"{self.namespace or ''}\n{' '.join((self.watch_label_selector or '').split())}"
        return f"{self.name}-{hashlib.sha256(scope.encode()).hexdigest()[:10]}"


def _explaining(parse: Callable[[str], object]) -> Callable[[str], object]:
    """Some versions of click show the bad value in place of the cause."""

    @functools.wraps(parse)
    def explained(text: str) -> object:
        try:
            return parse(text)
        except (ValueError, ConfigurationError) as error:
            raise click.BadParameter(str(error)) from None

    return explained


def variable_of(program: str, flag: str) -> str:
    return f"{program}_{flag.removeprefix('--')}".replace("-", "_").upper()


def flag_of(program: str) -> Callable[..., click.Option]:
    """Makes flags that are also environment variables, named after the program."""

    def flag(name: str, help: str, **options: Any) -> click.Option:
        if options.get("type") is bool:
            # Manifests written for Go controllers say `--flag` as often as `--flag=false`.
            options |= {"is_flag": False, "flag_value": True, "default": False, "metavar": "[BOOL]"}
        else:
            options["show_default"] = "default" in options
        if inspect.isfunction(options.get("type")):
            options["type"] = _explaining(options["type"])
        return click.Option([name], envvar=variable_of(program, name), help=help, **options)

    return flag


def names(text: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys(text.replace(",", " ").split()))


def namespace_name(text: str) -> str:
    if text and not re.fullmatch(DNS_LABEL, text):
        raise ValueError(f"{text!r} is not the name of one namespace")
    return text


def object_name(text: str) -> str:
    if len(text) > 253 or not re.fullmatch(r"[a-z0-9]([-.a-z0-9]*[a-z0-9])?", text):
        raise ValueError(f"{text!r} is not an object name: use a-z, 0-9, '-' and '.'")
    return text


def operator_name(text: str) -> str:
    """Names of Services and Leases are made from it, and those have 63 characters."""
    if not re.fullmatch(r"[a-z]([-a-z0-9]{0,48}[a-z0-9])?", text):
        raise ConfigurationError(
            f"{text!r} cannot name an operator: use up to 50 of a-z, 0-9 and '-', first a letter"
        )
    return text


def address(text: str) -> str:
    if not is_off(text):
        parse_address(text)
    return text


def _namespaces(text: str) -> str:
    if text and not names(text):
        raise ValueError("name at least one namespace, or leave the flag out to watch all")
    return ",".join(sorted(map(namespace_name, names(text))))


def _selector(text: str) -> str:
    LabelSelector(text)
    return text


def standard_flags(program: str) -> list[click.Option]:
    flag = flag_of(program)
    return [
        flag(
            "--kubeconfig",
            "Default: $KUBECONFIG, then the Pod's service account, then ~/.kube/config.",
            type=FILE,
        ),
        flag("--context", "The kubeconfig's context. Default: its current one.", metavar="NAME"),
        flag(
            "--name",
            "The field manager, and the name of the Lease.",
            type=operator_name,
            default=program,
            metavar="NAME",
        ),
        flag("--namespace", "Watch only these namespaces.", type=_namespaces, metavar="LIST"),
        flag(
            "--watch-label-selector",
            "Reconcile only the objects that match, such as shard=a.",
            type=_selector,
            metavar="SELECTOR",
        ),
        flag("--leader-elect", "Reconcile only while holding a Lease.", type=bool),
        flag(
            "--leader-election-id",
            "Name of the Lease. Default: --name, plus a hash of --namespace and "
            "--watch-label-selector if either is set.",
            type=object_name,
            metavar="NAME",
        ),
        flag(
            "--leader-election-namespace",
            "Namespace of the Lease. Default: the Pod's, or the context's.",
            type=namespace_name,
            metavar="NAME",
        ),
        flag(
            "--metrics-bind-address",
            "Serves /metrics; 0 is off.",
            type=address,
            default=":8080",
            metavar="[HOST]:PORT",
        ),
        flag(
            "--health-probe-bind-address",
            "Serves /healthz and /readyz; 0 is off.",
            type=address,
            default=":8081",
            metavar="[HOST]:PORT",
        ),
        flag(
            "--log-level",
            "The least severe level to log.",
            type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
            default="info",
        ),
        flag(
            "--log-format",
            "One JSON object a line, or text for people.",
            type=click.Choice(["json", "console"], case_sensitive=False),
            default="json",
        ),
    ]
