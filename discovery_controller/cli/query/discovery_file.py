"""Reads the query from a file of manifests.

It is stricter than the API server, which drops what it does not know: here a field that is
misspelt, misplaced or written twice is refused, since it would silently widen the answer.
"""

import re
import sys
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from discovery_controller.api import Discovery, DiscoverySpec, Query
from discovery_controller.cli.terminal import InputError, note
from discovery_controller.formats.errors import FormatError
from discovery_controller.formats.sizes import MIB, format_size
from discovery_controller.formats.yaml.documents import Document, load_documents

MAX_FILE_BYTES = 16 * MIB

_KeyPath = tuple[str | int, ...]
_API_VERSION = Discovery.resource_type.api_version
_MANIFEST_FIELDS = ("apiVersion", "kind", "metadata", "spec", "status")
_STANDARD_TAG = re.compile("tag:yaml.org,2002:(str|bool|int|float|null|map|seq)")
_EXPECTED = {
    "string_type": "must be a string; put it in quotes",
    "bool_type": "must be true or false",
    "dict_type": "must be a mapping",
    "model_type": "must be a mapping",
    "string_too_short": "must not be empty",
}


@dataclass(frozen=True, slots=True)
class _Manifest:
    """A document, or an item of a list in one."""

    file: str
    document: Document
    path: _KeyPath
    value: dict[str, Any]

    @property
    def name(self) -> str:
        metadata = self.value.get("metadata")
        return str(metadata.get("name") or "") if isinstance(metadata, dict) else ""

    @property
    def namespace(self) -> str:
        metadata = self.value.get("metadata")
        return str(metadata.get("namespace") or "") if isinstance(metadata, dict) else ""

    def line(self, *path: str | int) -> int:
        return self.document.line_of((*self.path, *path))

    def error(self, path: _KeyPath, problem: str) -> InputError:
        return InputError(f"{self.file}:{self.line(*path)}: {problem}")


def read_query(file: str, name: str | None) -> Query:
    """The query of the Discovery in the file (`-` is stdin), or of the one with that name."""
    label = "<stdin>" if file == "-" else file
    try:
        documents = load_documents(_read(file))
    except OSError as error:
        raise InputError(f"{label}: {error.strerror}") from None
    except FormatError as error:
        line = "" if error.line is None else f":{error.line}"
        advice = '; quote text that has ": " in it' if "mapping values" in error.problem else ""
        raise InputError(f"{label}{line}: {error.problem}{advice}") from None
    manifests = list(_manifests(label, documents))
    return _query_of(_choose(_discoveries(label, manifests), name))


def _read(file: str) -> bytes:
    if file == "-":
        data = sys.stdin.buffer.read(MAX_FILE_BYTES + 1)
    else:
        with Path(file).open("rb") as stream:
            data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise FormatError(f"the file is larger than the limit of {format_size(MAX_FILE_BYTES)}")
    return data


def _manifests(file: str, documents: list[Document]) -> Iterator[_Manifest]:
    for document in documents:
        # Every document is checked: a lost `---` shows as a repeated `kind`.
        for path, line in document.repeated_keys():
            if _is_discovery_field(path) or path[-1:] == ("kind",):
                raise InputError(f"{file}:{line}: {_dotted(path)} is written twice")
        found: list[tuple[_KeyPath, Any]]
        match document.value:
            case list(items):
                found = [((index,), item) for index, item in enumerate(items)]
            case {"kind": "List" | "DiscoveryList", "items": list(items)}:
                found = [(("items", index), item) for index, item in enumerate(items)]
            case value:
                found = [((), value)]
        for path, value in found:
            if isinstance(value, dict):
                yield _Manifest(file, document, path, value)


def _is_discovery_field(path: _KeyPath) -> bool:
    return path[-1:] == ("spec",) or any(step in _fields(Query) for step in path)


def _discoveries(file: str, manifests: list[_Manifest]) -> list[_Manifest]:
    """A manifest may leave out `apiVersion`. If it is the only one, it may leave out `kind`."""
    if len(manifests) == 1 and "kind" not in manifests[0].value:
        return manifests
    for manifest in manifests:
        _refuse_near_miss(manifest)
    of_kind = [each for each in manifests if each.value.get("kind") == "Discovery"]
    ours = [each for each in of_kind if each.value.get("apiVersion", _API_VERSION) == _API_VERSION]
    if ours:
        return ours
    if of_kind:
        raise of_kind[0].error(("apiVersion",), f"a Discovery has apiVersion {_API_VERSION}")
    kinds = list(dict.fromkeys(str(each.value.get("kind", "no kind"))[:63] for each in manifests))
    found = f", only {', '.join(kinds[:10])}" if kinds else ""
    raise InputError(f"{file}: there is no document with kind: Discovery{found}")


def _refuse_near_miss(manifest: _Manifest) -> None:
    """Refuses a damaged Discovery. Skipping it would run another one, or only a part of it."""
    kind = manifest.value.get("kind")
    if kind is None:
        for key in manifest.value:
            if key in _fields(Query):
                raise manifest.error((key,), f'"{key}" is in a document of its own; remove the ---')
    elif (
        kind != "Discovery"
        and manifest.value.get("apiVersion", _API_VERSION) == _API_VERSION
        and _nearest(str(kind), ["Discovery"])
    ):
        raise manifest.error(("kind",), f'unknown kind "{kind}"; did you mean "Discovery"?')


def _choose(discoveries: list[_Manifest], name: str | None) -> _Manifest:
    file = discoveries[0].file
    labels = [f"{each.namespace}/{each.name}".lstrip("/") for each in discoveries]
    listing = ", ".join(
        f"{label or 'one with no name'} (line {each.line()})"
        for label, each in zip(labels[:20], discoveries, strict=False)
    )
    chosen = [
        each
        for label, each in zip(labels, discoveries, strict=True)
        if name in (None, each.name, label)
    ]
    if not chosen:
        raise InputError(f'{file}: no Discovery is named "{name}"; there is {listing}')
    if len(chosen) > 1:
        raise InputError(f"{file}: there are several Discoveries; pick with --name from {listing}")
    return chosen[0]


def _query_of(manifest: _Manifest) -> Query:
    _refuse_unknown(manifest, (), manifest.value, _MANIFEST_FIELDS)
    _refuse_misplaced(manifest)
    _refuse_tags(manifest)
    if "spec" not in manifest.value:
        raise manifest.error((), "the Discovery has no spec")
    spec = manifest.value["spec"]
    _check_names(manifest, ("spec",), spec, DiscoverySpec)
    try:
        query = Query.model_validate({} if spec is None else spec, strict=True)
    except ValidationError as invalid:
        first = invalid.errors()[0]
        path = ("spec", *first["loc"])
        problem = _EXPECTED.get(first["type"]) or first["msg"].replace(
            "Value error, ", "is wrong: "
        )
        raise manifest.error(path, f"{_dotted(path)} {problem}") from None
    if spec and spec.get("ocmConfig"):
        note("spec.ocmConfig names objects in a cluster; here --config or ~/.ocmconfig applies")
    return query


def _refuse_misplaced(manifest: _Manifest) -> None:
    """Refuses a selector that wrong indentation has put under `metadata` or `status`."""
    for section in ("metadata", "status"):
        value = manifest.value.get(section)
        for key in value if isinstance(value, dict) else ():
            if key in _fields(Query):
                raise manifest.error((section, key), f'"{key}" belongs under spec')


def _refuse_tags(manifest: _Manifest) -> None:
    """YAML drops an unknown tag, which empties `!has(x)` and turns `! has(x)` into its opposite."""
    spec = (*manifest.path, "spec")
    for path, tag in manifest.document.tags():
        if path[: len(spec)] == spec and not _STANDARD_TAG.fullmatch(tag):
            path = path[len(manifest.path) :]
            problem = f'{_dotted(path)} begins with "!", which YAML takes for a tag'
            raise manifest.error(path, f"{problem}; put it in quotes")


def _check_names(manifest: _Manifest, path: _KeyPath, value: Any, model: type[BaseModel]) -> None:
    if isinstance(value, list):
        for index, item in enumerate(value):
            _check_names(manifest, (*path, index), item, model)
    elif isinstance(value, dict):
        fields = _fields(model)
        _refuse_unknown(manifest, path, value, fields)
        for key, member in value.items():
            if (inner := fields[key]) is not None:
                _check_names(manifest, (*path, key), member, inner)


def _refuse_unknown(
    manifest: _Manifest, path: _KeyPath, value: dict[str, Any], known: Collection[str]
) -> None:
    for key in value:
        if key in known:
            continue
        if key in _fields(Query):
            advice = "it belongs directly under spec"
        elif nearest := _nearest(key, known):
            advice = f'did you mean "{nearest}"?'
        else:
            advice = f"the fields there are {', '.join(known)}"
        place = _dotted(path) or "the Discovery"
        raise manifest.error((*path, key), f'unknown field "{key[:100]}" in {place}; {advice}')


def _fields(model: type[BaseModel]) -> dict[str, type[BaseModel] | None]:
    """The names on the wire, each with the model that it holds, if it holds one."""
    return {
        field.alias or name: _model_in(field.annotation)
        for name, field in model.model_fields.items()
    }


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)


def _nearest(word: str, known: Collection[str]) -> str | None:
    spellings = {name.lower(): name for name in known}
    close = get_close_matches(word[:100].lower(), spellings, n=1, cutoff=0.55)
    return spellings[close[0]] if close else None


def _dotted(path: _KeyPath) -> str:
    return ".".join(map(str, path))
