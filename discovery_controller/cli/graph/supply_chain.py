"""The commands for releases and mirrors: `verify`, `images`, `sbom` and `versions`."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from discovery_controller.cli.options import (
    FILE,
    REF_HELP,
    ReadOptions,
    output_option,
    read_options,
)
from discovery_controller.cli.terminal import (
    Failure,
    InputError,
    count,
    note,
    print_json,
    print_lines,
    printable,
)

if TYPE_CHECKING:
    from discovery_controller.cli.session import Session


@click.command(
    help=f"""Check the root's signature, and every digest below it.

    Exits with 0 if all hold. Without a key, from --key or from the configuration, only digests
    are checked.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller verify ./catalog.tgz//acme.org/shop:1.1.0""",
)
@click.argument("ref")
@click.option("--signature", metavar="NAME", help="The signature.  [default: any that --key made]")
@click.option(
    "--key",
    type=FILE,
    help="A PEM public key or certificate, or the CA of a signature that has certificates.",
)
@click.option("--resources", is_flag=True, help="Also check local blobs, and resolve images.")
@output_option("text", "json")
@read_options
def verify(
    ref: str,
    signature: str | None,
    key: Path | None,
    resources: bool,
    output: str,
    options: ReadOptions,
) -> None:
    from discovery_controller.cli.graph.verify import Report, check
    from discovery_controller.cli.session import in_session, parse_references

    (reference,) = parse_references([ref])

    async def run(session: "Session") -> Report:
        return await check(session, reference, signature, key, resources=resources)

    report = in_session(options, run)
    if output == "json":
        print_json(report.to_json())
    else:
        print_lines(map(printable, report.lines()))
    if report.verdict.faults:
        raise Failure(
            f"{report.root} is not verified: {count(len(report.verdict.faults), 'fault')}"
        )


@click.command(
    help=f"""List every image, as an address that is pinned by its digest.

    Exits with 1 if an image has no address from which it can be pulled.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller images ./catalog.tgz//acme.org/shop:1.1.0 --mirror mirror.example/shop""",
)
@click.argument("refs", metavar="REF...", nargs=-1, required=True)
@click.option("--mirror", metavar="PREFIX", help="Also give each image's place below PREFIX.")
@read_options
def images(refs: tuple[str, ...], mirror: str | None, options: ReadOptions) -> None:
    from discovery_controller.cli.graph.images import check_prefix, images_in, mirrored
    from discovery_controller.cli.session import load_graphs

    if mirror is not None:
        mirror = check_prefix(mirror)
    found, failures = images_in(load_graphs(refs, options))
    if mirror is None:
        print_lines(map(str, found))
    else:
        print_lines(f"{source}\t{target}" for source, target in mirrored(found, mirror))
    for image in found:
        if not image.digest:
            note(f"{image} has no digest, so it is given by its tag")
    if failures:
        raise Failure(*failures)


@click.command(
    help=f"""Write the whole graph as a CycloneDX document.

    {REF_HELP}""",
    epilog="""\b
Example:
  discovery-controller sbom ./catalog.tgz//acme.org/shop:1.1.0""",
)
@click.argument("ref")
@click.option("--sboms", is_flag=True, help="Nest the packages of the SBOMs that components carry.")
@read_options
def sbom(ref: str, sboms: bool, options: ReadOptions) -> None:
    from discovery_controller.cli.session import load_with_sboms
    from discovery_controller.ocm.graph.sbom import sbom_of

    graph, attached = load_with_sboms(ref, options, sboms=sboms)
    print_json(sbom_of(graph, attached))
    if unread := sum(bool(each.problem) for each in attached):
        raise Failure(f"the document lacks the packages of {count(unread, 'SBOM')}")


@click.command(
    help="""List a component's versions in SemVer order, the newest last.

    A constraint after the component, as in acme.org/shop:1.x, keeps those that fit.""",
    epilog="""\b
Example:
  discovery-controller versions ./catalog.tgz//acme.org/shop""",
)
@click.argument("ref", metavar="REPOSITORY//COMPONENT")
@read_options
def versions(ref: str, options: ReadOptions) -> None:
    from discovery_controller.cli.session import in_session, parse_references
    from discovery_controller.ocm.semver import Constraint, SemverError, Version

    ((repository, name, wanted),) = parse_references([ref])
    try:
        fits = Constraint.parse(wanted).matches if wanted else lambda version: True
    except SemverError as error:
        raise InputError(f"REF: {error}") from None
    found = in_session(options, lambda session: session.catalog(repository).versions(name))
    if not found:
        raise Failure(f"{repository} has no version of {name}")
    print_lines(text for text in reversed(found) if fits(Version.parse(text)))
