"""Make a table of a sheet, or of any other list of rows."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from itertools import zip_longest
from typing import Any

import polars as pl

from . import headers, layout
from .columns import Typist, kind_of
from .lookalikes import CODE_NAME
from .number_formats import as_clock, shown
from .sheet_details import Place, name_of
from .sheets import Sheet
from .table import ROW, Options, Report, Table, check_width, col, gather

_COLUMN_SUM = re.compile(r"(?i)=(?:SUM\(|SUBTOTAL\(\d+,)\$?([A-Z]+)\$?\d+:\$?\1\$?\d+\)")
_YEAR = re.compile("(19|20)[0-9]{2}")


def as_text(value: Any) -> str | None:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() and abs(value) < 1e16 else repr(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, timedelta):
        return as_clock(value.total_seconds())
    return None if value is None or value == "" else str(value)


def read_sheet(sheet: Sheet, options: Options, report: Report) -> Table:
    details, (top, left) = sheet.details, sheet.corner
    rows = sheet.rows
    for (down, across), code in details.formats.items():
        if 0 <= down - top < len(rows) and 0 <= across - left < sheet.width:
            value = rows[down - top][across - left]
            if type(value) in (int, float) and value == int(value):
                rows[down - top][across - left] = shown(value, code)
    hidden = sorted(row + 1 for row in details.hidden_rows if 0 <= row - top < len(rows))
    if hidden:
        report.note(
            f"Hidden rows are included, as in a spreadsheet's sums: {len(hidden):,}, from row {hidden[0]} on."
        )
    if details.struck:
        report.note(
            f"Cells that are struck out are included, as in a spreadsheet's sums: {len(details.struck):,}, "
            f"from {name_of(min(details.struck))} on."
        )
    # A row that adds up a column is a total, which needs no value to be left out.
    sums = {place[0] for place, formula in details.unsaved.items() if _COLUMN_SUM.fullmatch(formula)}
    if sums and options.total_rows is None and options.footer_rows != 0:
        options = replace(options, total_rows=[row + 1 for row in sums])
    unsaved = {
        place[1] - left: place for place in sorted(details.unsaved, reverse=True) if place[0] not in sums
    }
    merged = [(first[0] - top, last[0] - top, first[1] - left) for first, last in details.merged]
    return read_grid(rows, options, report, top + 1, merged, unsaved)


def _fill_merged(
    rows: Sequence[Any], merged: Iterable[tuple[int, int, int]], first_record: int, names: Sequence[str]
) -> None:
    """A label that is merged down holds for each of its rows. An amount would then count twice."""
    for first, last, column in merged:
        if first_record <= first < len(rows) and 0 <= column < len(rows[first]):
            value = rows[first][column]
            is_amount = kind_of(text := as_text(value) or "") == "number" and not _YEAR.fullmatch(text)
            if column == 0 or not is_amount or CODE_NAME.search(names[column]):
                for row in rows[first + 1 : last + 1]:
                    row[column] = value


def read_grid(
    rows: Sequence[Sequence[Any]],
    options: Options,
    report: Report,
    first_row: int = 1,
    merged: Iterable[tuple[int, int, int]] = (),
    unsaved: Mapping[int, Place] = {},
) -> Table:
    """`merged` has each range's first row, last row and column, and `unsaved` a formula by column."""
    check_width(width := max(map(len, rows), default=0))
    texts_by_row = ([*map(as_text, row), *[None] * (width - len(row))] for row in rows)
    head = [[None] * width] * (first_row - 1) + list(headers.head_of(texts_by_row, options))
    header = headers.find_header(head, options, report)
    first_record = max(header.rows_above_data - first_row + 1, 0)
    _fill_merged(rows, merged, first_record, header.names)
    body = rows[first_record:]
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
    names, kept = cells.drop(ROW).collect_schema().names(), set(map(str.casefold, options.text_columns))
    for column, place in unsaved.items():
        name = header.names[column]
        if (
            name in names
            and name.casefold() not in kept
            and gather(cells, left=col(name).str.starts_with("=").any())["left"]
        ):
            names.remove(name)
            report.doubt(
                name,
                "formula",
                f"it has formulas with no saved value, such as in {name_of(place)}. Open the file in a "
                "spreadsheet and save it, or compute the column in a query.",
            )
    return report.table(typist.convert(names), count)
