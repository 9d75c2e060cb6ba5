"""The conformance rows of the CEL specification (google/cel-spec), with types compared."""

import base64
import json

import pytest

from discovery_controller.cel import DYN, CompileError, Environment, EvaluationError
from discovery_controller.cel.types import TYPES_BY_NAME
from discovery_controller.cel.values import Uint, stored_key
from tests.public_data import public_data

FILES = sorted(public_data("cel").glob("*.json"))

# Rows that we do not pass, as "file/section/name", each with its reason.
KNOWN_FAILURES = {}

READERS = {
    "int": int,
    "uint": Uint,
    "double": float,
    "bytes": base64.b64decode,
    "type": TYPES_BY_NAME.__getitem__,
    "map": lambda pairs: {stored_key(decode(key)): decode(value) for key, value in pairs},
}


def decode(tagged):
    if isinstance(tagged, list):
        return [decode(item) for item in tagged]
    if isinstance(tagged, dict):
        ((tag, content),) = tagged.items()
        return READERS[tag](content)
    return tagged


def typed(value):
    """Equal only for values of one type. NaN equals NaN, and the two zeros differ."""
    if type(value) is list:
        return [typed(item) for item in value]
    if type(value) is dict:
        return {key: typed(item) for key, item in value.items()}
    return type(value), repr(value)


def fault(row):
    bindings = {name: decode(value) for name, value in row["bindings"].items()}
    expects_error = "error" in row and "celgo" not in row
    try:
        environment = Environment(dict.fromkeys(bindings, DYN))
        program = environment.compile(row["expr"], checked=not row.get("unchecked"))
        result = program.evaluate(bindings)
    except (CompileError, EvaluationError) as error:
        return None if expects_error else f"{row['expr']} failed: {error}"
    if expects_error or typed(result) != typed(decode(row.get("celgo", row.get("value")))):
        return f"{row['expr']} gave {result!r}"
    return None


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_every_row_passes_but_the_listed_ones(path):
    faults = {
        f"{path.stem}/{row['section']}/{row['name']}": found
        for row in json.loads(path.read_text(encoding="utf-8"))
        if (found := fault(row))
    }
    listed = {name for name in KNOWN_FAILURES if name.startswith(f"{path.stem}/")}
    assert faults.keys() == listed, "\n".join(map(str, faults.items()))


def test_all_rows_are_there():
    assert sum(len(json.loads(path.read_bytes())) for path in FILES) == 1560
