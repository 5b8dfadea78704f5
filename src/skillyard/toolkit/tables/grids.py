"""Make a table of a sheet, or of any other list of rows."""

from collections.abc import Sequence
from datetime import timedelta
from itertools import zip_longest
from typing import Any

import polars as pl

from . import layout
from .clocks import as_clock
from .columns import Typist
from .table import ROW, Options, Report, Table, check_width


def as_text(value: Any) -> str | None:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        return as_clock(value.total_seconds())
    return None if value is None or value == "" else str(value)


def read_grid(rows: Sequence[Sequence[Any]], options: Options, report: Report, first_row: int = 1) -> Table:
    check_width(width := max(map(len, rows), default=0))
    top = rows[: layout.HEAD_ROWS + (options.header_row or 0)]
    head = [[None] * width] * (first_row - 1) + [
        [*map(as_text, row), *[None] * (width - len(row))] for row in top
    ]
    header = layout.find_header(head, options, report)
    body = rows[max(header.rows_above_data - first_row + 1, 0) :]
    columns, stored_as_numbers = [], set()
    for name, values in zip_longest(header.names, zip_longest(*body), fillvalue=()):
        texts = list(map(as_text, values)) or [None] * len(body)
        # The point in a stored fraction is certain. One in a typed "1.200" is not.
        if any(type(value) is float and not value.is_integer() for value in values):
            if options.decimal == ",":
                texts = [
                    str(text).replace(".", ",") if type(value) is float else text
                    for value, text in zip(values, texts, strict=True)
                ]
            else:
                stored_as_numbers.add(str(name))
        columns.append(pl.Series(str(name), texts, pl.String))
    cells = pl.DataFrame(columns).lazy().with_row_index(ROW, max(header.rows_above_data + 1, first_row))
    cells, count = layout.trim(cells, header, options, report)
    typist = Typist(cells, options, report, stored_as_numbers=stored_as_numbers)
    return report.table(typist.convert(cells.drop(ROW).collect_schema().names()), count)
