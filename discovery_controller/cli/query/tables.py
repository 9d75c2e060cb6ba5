"""Records as aligned columns or as CSV. No cell is ever cut or wrapped, so both can be searched."""

import csv
import io
from collections.abc import Mapping, Sequence
from typing import Any

import orjson
from rich.cells import cell_len

from discovery_controller.cli.terminal import Paint, print_data, print_lines, printable

# A longer cell does not widen its column: it shifts only the rest of its own row.
_WIDEST_COLUMN = 200
# A spreadsheet runs a cell that starts with one of these, the full-width forms included.
_FORMULA_STARTS = ("=", "+", "-", "@", "\uff1d", "\uff0b", "\uff0d", "\uff20")


def print_table(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    if not rows or not columns:
        return
    header = [printable(name.upper()) for name in columns]
    body = [[printable(_text(row.get(name, "-"))) for name in columns] for row in rows]
    widths = [
        max((width for width in map(cell_len, cells) if width <= _WIDEST_COLUMN), default=0)
        for cells in zip(header, *body, strict=True)
    ]

    def line(cells: Sequence[str]) -> str:
        padded = (
            cell + " " * (width - cell_len(cell)) for cell, width in zip(cells, widths, strict=True)
        )
        return "  ".join(padded).rstrip()

    print_lines([Paint()(line(header), bold=True), *map(line, body)])


def print_csv(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    if not columns:
        return
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(_csv_cell, columns))
    writer.writerows([_csv_cell(row.get(name)) for name in columns] for row in rows)
    print_data(text.getvalue())


def print_fields(columns: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    """One record a line, with tabs between its fields and no header."""
    lines = ("\t".join(printable(_text(row.get(name, ""))) for name in columns) for row in rows)
    print_data("".join(f"{line}\n" for line in lines))


def _text(value: Any) -> str:
    return value if isinstance(value, str) else orjson.dumps(value).decode()


def _csv_cell(value: Any) -> str:
    if value is None:
        return ""
    cell = "\n".join(map(printable, _text(value).split("\n")))
    is_formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{cell}" if is_formula else cell
