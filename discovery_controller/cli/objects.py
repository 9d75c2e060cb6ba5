"""Reads Kubernetes objects from a file that a user names."""

from typing import BinaryIO

from discovery_controller.cli.terminal import InputError
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.json_types import Json
from discovery_controller.formats.sizes import MIB
from discovery_controller.formats.yaml.documents import load_documents

_LARGEST_FILE = 64 * MIB


def objects_in(file: BinaryIO, kind: str) -> list[Json]:
    """The objects of one kind, also those inside a List."""
    name, data = getattr(file, "name", "stdin"), file.read(_LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise InputError(f"{name} is larger than the limit of {_LARGEST_FILE // MIB} MiB")
    try:
        values = [each.value for each in load_documents(data) if isinstance(each.value, dict)]
    except FormatError as error:
        raise InputError(f"{name}: {error}") from None
    objects = [i for v in values for i in (v["items"] if isinstance(v.get("items"), list) else [v])]
    return [each for each in objects if isinstance(each, dict) and each.get("kind") == kind]
