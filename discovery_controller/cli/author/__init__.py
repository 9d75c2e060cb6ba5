"""Commands for the authors of operators."""

import re
from importlib import resources
from importlib.metadata import version
from pathlib import Path
from string import Template
from typing import BinaryIO

import click

from discovery_controller.cli.terminal import InputError, note, print_data

_SUFFIX = ".template"


@click.command(
    epilog="""\b
Example:
  discovery-controller init site-operator"""
)
@click.argument("directory", type=click.Path(file_okay=False, path_type=Path))
def init(directory: Path) -> None:
    """Write a working operator project, named after DIRECTORY. No file is overwritten."""
    # The suffix also keeps the module from hiding one of Python's, such as `site`.
    words = re.findall("[a-z][a-z0-9]*", directory.resolve().name.lower())
    stem = "-".join(word for word in words if word != "operator")[:40].rstrip("-")
    name = f"{stem or 'site'}-operator"
    values = {
        "name": name,
        "module": name.replace("-", "_"),
        "version": version("discovery-controller"),
    }
    files = {
        directory / each.name.removesuffix(_SUFFIX).replace("MODULE", values["module"]): each
        for each in (resources.files(__name__) / "project").iterdir()
        if each.name.endswith(_SUFFIX)
    }
    if taken := sorted(path for path in files if path.exists() or path.is_symlink()):
        raise InputError(f"{taken[0]} exists already: name a new directory")
    try:
        directory.mkdir(parents=True, exist_ok=True)
        for path, template in files.items():
            path.write_text(Template(template.read_text("utf-8")).substitute(values), "utf-8")
    except OSError as error:
        raise InputError(f"cannot write {error.filename or directory}: {error.strerror}") from None
    note(f"Wrote {name} to {directory}. Run `pytest` there, and read its README.md.")


@click.command(
    "import-crd",
    epilog="""\b
Example:
  kubectl get crd certificates.cert-manager.io -o yaml | discovery-controller import-crd -""",
)
@click.argument("files", type=click.File("rb"), nargs=-1, required=True)
def import_crd(files: tuple[BinaryIO, ...]) -> None:
    """Print typed models for the CRDs in FILES. Other objects are passed over; - is stdin."""
    from discovery_controller.cli.objects import objects_in
    from discovery_controller.runtime.crd.importing import models_for
    from discovery_controller.runtime.errors import ControllerError

    crds = []
    for file in files:
        if not (found := objects_in(file, "CustomResourceDefinition")):
            raise InputError(f"{getattr(file, 'name', 'stdin')} holds no CustomResourceDefinition")
        crds += found
    try:
        print_data(models_for(crds))
    except ControllerError as error:
        raise InputError(str(error)) from None
