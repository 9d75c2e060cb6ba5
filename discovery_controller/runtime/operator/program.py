"""`main`: the command line of an operator."""

import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from discovery_controller.formats.duration import parse_duration
from discovery_controller.formats.json_types import Json
from discovery_controller.runtime.address import is_off
from discovery_controller.runtime.controller.builder import Controller
from discovery_controller.runtime.crd.generate import crd_for
from discovery_controller.runtime.errors import ControllerError
from discovery_controller.runtime.manager.manager import Manager
from discovery_controller.runtime.operator.flags import (
    StandardFlags,
    address,
    flag_of,
    namespace_name,
    operator_name,
    standard_flags,
    variable_of,
)
from discovery_controller.runtime.operator.manifests import WEBHOOK_PORT, Workload
from discovery_controller.runtime.operator.process import manager_for, run_process
from discovery_controller.runtime.server import CERTIFICATE_LIFETIME

if TYPE_CHECKING:
    from discovery_controller.runtime.webhook.webhooks import Webhooks


def main(
    *controllers: Controller,
    name: str,
    webhooks: "Webhooks | None" = None,
    crds: Sequence[Json] | None = None,
    setup: Callable[[Manager], None] | None = None,
) -> NoReturn:
    """Be an operator's command line, with the commands `run`, `manifests` and `crds`.

    `name` is the field manager, the Lease and the prefix of the environment variables. `crds`
    replaces the default, which is a CRD for each kind that is reconciled or converted and not
    foreign. `setup` may add services to the manager; `manifests` calls it too, for their rights.
    """
    try:
        program = Program(controllers, operator_name(name), webhooks, crds, setup)
        program.command()()
    except ControllerError as error:
        sys.exit(f"Error: {error}")
    sys.exit(0)


def own_crds(controllers: Iterable[Controller], webhooks: "Webhooks | None") -> list[Json]:
    kinds = [each._primary.kind for each in controllers]
    versions = {str(kind.resource_type): [kind] for kind in kinds if not kind._foreign}
    for each in webhooks._versions.values() if webhooks else ():
        versions[str(each.hub.resource_type)] = each.kinds
    return [crd_for(*each) for each in versions.values()]


@dataclass(frozen=True, slots=True)
class Program:
    controllers: Sequence[Controller]
    name: str
    webhooks: "Webhooks | None"
    crds: Sequence[Json] | None
    setup: Callable[[Manager], None] | None

    def command(self) -> click.Group:
        namespace = click.Option(
            ["--namespace"],
            type=namespace_name,
            metavar="NAME",
            help=f"An existing namespace to run in. Default: a new one, {self.name}-system.",
        )
        manifests: list[click.Parameter] = [
            click.Option(["--image"], required=True, help="Its entry point is this program."),
            namespace,
        ]
        crds: list[click.Parameter] = [namespace]
        if self.webhooks is not None:
            help = "Have cert-manager issue the webhooks' certificate."
            manifests.append(click.Option(["--cert-manager"], is_flag=True, help=help))
        example = variable_of(self.name, "--log-level")
        commands = [
            click.Command(
                "run",
                callback=self._run,
                params=[*standard_flags(self.name), *self._webhook_flags()],
                help="Run the operator against a cluster.",
                epilog=f"Each flag is also an environment variable: --log-level is {example}.",
            ),
            click.Command(
                "manifests",
                callback=lambda **options: _print(self._manifests(**options)),
                params=manifests,
                help="Print all that runs the operator in a cluster.",
            ),
            click.Command(
                "crds",
                callback=lambda namespace: _print(self._crds(self._workload(namespace))),
                params=crds,
                help="Print the CustomResourceDefinitions alone.",
            ),
        ]
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        return click.Group(self.name, commands, context_settings=settings)

    def _webhook_flags(self) -> list[click.Option]:
        if self.webhooks is None:
            return []
        flag = flag_of(self.name)
        return [
            flag(
                "--webhook-bind-address",
                "Serves the webhooks; 0 is off.",
                type=address,
                default=f":{WEBHOOK_PORT}",
                metavar="[HOST]:PORT",
            ),
            flag(
                "--webhook-cert-dir",
                "Holds tls.crt and tls.key. Default: the operator issues its own.",
                type=click.Path(exists=True, file_okay=False, path_type=Path),
            ),
            flag(
                "--webhook-cert-lifetime",
                "Of a certificate that the operator issues.",
                type=parse_duration,
                default=f"{CERTIFICATE_LIFETIME // timedelta(hours=1)}h",
                metavar="DURATION",
            ),
        ]

    def _assemble(
        self,
        manager: Manager,
        webhook_bind_address: str = f":{WEBHOOK_PORT}",
        webhook_cert_dir: Path | None = None,
        webhook_cert_lifetime: timedelta = CERTIFICATE_LIFETIME,
    ) -> Manager:
        for controller in self.controllers:
            manager.add(controller)
        if self.webhooks is not None and not is_off(webhook_bind_address):
            self.webhooks.serve(
                manager,
                webhook_bind_address,
                cert_dir=webhook_cert_dir,
                certificate_lifetime=webhook_cert_lifetime,
            )
        if self.setup is not None:
            self.setup(manager)
        return manager

    def _run(self, **values: Any) -> None:
        serving = {name: values.pop(name) for name in list(values) if name.startswith("webhook_")}
        flags = StandardFlags(**values)
        sys.exit(
            run_process(flags, lambda config: self._assemble(manager_for(flags, config), **serving))
        )

    def _workload(self, namespace: str | None) -> Workload:
        return Workload(self.name, namespace or f"{self.name}-system")

    def _crds(self, workload: Workload) -> list[Json]:
        crds = own_crds(self.controllers, self.webhooks) if self.crds is None else list(self.crds)
        if self.webhooks is None:
            return crds
        return [self.webhooks.with_conversion(crd, workload.webhook_service) for crd in crds]

    def _manifests(
        self, image: str, namespace: str | None, cert_manager: bool = False
    ) -> list[Json]:
        workload, hooks = self._workload(namespace), self.webhooks
        service, crds = workload.webhook_service, self._crds(workload)
        serving: list[Json] = []
        configurations = hooks.configurations(self.name, service) if hooks else []
        if hooks is not None and cert_manager:
            serving = [workload.service_for_webhooks(), *workload.certificate()]
            for each in (*configurations, *(crd for crd in crds if "conversion" in crd["spec"])):
                annotations = each["metadata"].setdefault("annotations", {})
                annotations["cert-manager.io/inject-ca-from"] = str(service)
        elif hooks is not None:
            rotating = hooks.grants(self.name, service, account=workload.account)
            serving = [workload.service_for_webhooks(), *rotating]
        objects = [
            *([] if namespace else [workload.own_namespace()]),
            workload.service_account(),
            *workload.grants(self._assemble(Manager(name=self.name)).permissions()),
            workload.metrics_service(),
            *serving,
            workload.deployment(image, webhooks=bool(hooks), mounted_certificate=cert_manager),
            workload.disruption_budget(),
            # Last, since from here on writes of their kinds wait for the operator.
            *configurations,
        ]
        return [*crds, *map(workload.labelled, objects)]


def _print(documents: Iterable[Json]) -> None:
    from discovery_controller.formats.yaml.documents import dump_yaml

    click.echo("---\n".join(map(dump_yaml, documents)).encode(), nl=False)
