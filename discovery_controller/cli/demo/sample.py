"""`discovery-controller sample`."""

import shlex
from pathlib import Path

import click

from discovery_controller.cli.terminal import InputError, count, note


@click.command(
    epilog="""\b
Example:
  discovery-controller sample catalog.tgz
  discovery-controller tree ./catalog.tgz//acme.org/shop:1.1.0"""
)
@click.argument("path", type=click.Path(path_type=Path))
def sample(path: Path) -> None:
    """Write a sample catalog to try the other commands on.

    PATH becomes a transport archive: a .tgz, a .tar, or else a directory. It must not exist.
    """
    from discovery_controller.cli.demo.catalog import ROOT, sample_catalog
    from discovery_controller.ocm.storage.publish import write_ctf

    if path.exists() or path.is_symlink():
        raise InputError(f"{path} exists already; choose another name, or remove it")
    catalog = sample_catalog()
    try:
        write_ctf(path, catalog)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    reference = f"{path if path.is_absolute() else f'./{path}'}//{ROOT}"
    note(f"Wrote {count(len(catalog), 'component version')} to {path}. Try:")
    note(f"  discovery-controller tree {shlex.quote(reference)}")
