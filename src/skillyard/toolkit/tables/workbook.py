"""Write a table as XLSX."""

import math
from collections.abc import Iterable, Mapping
from datetime import date, datetime, time
from decimal import Decimal
from pathlib import Path
from typing import Any

import polars as pl
import xlsxwriter  # type: ignore[import-untyped]

from skillyard import SkillLimitError

from .table import Report

_MAX_ROWS = 1_048_575
_MAX_CHARACTERS = 32_767
_FORMATS = {date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss", time: "hh:mm:ss"}


class _Exact(float):
    """XlsxWriter prints 16 digits, and some floats need 17."""

    def __format__(self, _: str) -> str:
        return repr(float(self))


def _fits(value: Any) -> bool:
    """Tell whether a cell holds the value exactly."""
    if isinstance(value, float):
        return math.isfinite(value)
    if isinstance(value, int):
        return abs(value) < 10**15
    if isinstance(value, Decimal):
        return Decimal(f"{value:.15g}") == value
    if getattr(value, "tzinfo", None) or getattr(value, "microsecond", 0) % 1000:
        return False
    return isinstance(value, time) or (value.year, value.month) >= (1900, 3)


def write_workbook(names: list[str], batches: Iterable[pl.DataFrame], path: Path, report: Report) -> int:
    return write_sheets({"Sheet1": (names, batches)}, path, report)


def write_sheets(
    sheets: Mapping[str, tuple[list[str], Iterable[pl.DataFrame]]], path: Path, report: Report
) -> int:
    """Write the column names and rows of each sheet under its title, and count the rows."""
    with xlsxwriter.Workbook(path, {"constant_memory": True, "use_zip64": True}) as book:
        return sum(_write_sheet(book, title, *table, report) for title, table in sheets.items())


def _write_sheet(
    book: Any, title: str, names: list[str], batches: Iterable[pl.DataFrame], report: Report
) -> int:
    count, as_text = 0, set()
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True})
    formats = {kind: book.add_format({"num_format": form}) for kind, form in _FORMATS.items()}

    def write_text(place: int, text: str, *style: Any) -> None:
        if len(text) > _MAX_CHARACTERS:
            raise SkillLimitError(
                f"Column {names[place][:60]!r} has {len(text):,} characters in row {count}, and a cell "
                f"of XLSX holds {_MAX_CHARACTERS:,}. Choose another format."
            )
        sheet.write_string(count, place, text, *style)

    sheet.freeze_panes(1, 0)
    for place, name in enumerate(names):
        sheet.set_column(place, place, min(max(len(name) + 2, 19), 60))
        write_text(place, name, bold)
    for batch in batches:
        if count + batch.height > _MAX_ROWS:
            raise SkillLimitError(f"A sheet holds {_MAX_ROWS:,} rows. Choose CSV or Parquet.")
        for row in batch.iter_rows():
            count += 1
            for place, value in enumerate(row):
                if value is None:
                    continue
                if isinstance(value, str):
                    write_text(place, value)
                elif isinstance(value, bool):
                    sheet.write_boolean(count, place, value)
                elif not _fits(value):
                    as_text.add(names[place])
                    write_text(place, value.isoformat() if type(value) in formats else str(value))
                elif type(value) in formats:
                    sheet.write_datetime(count, place, value, formats[type(value)])
                else:
                    sheet.write_number(count, place, value if isinstance(value, int) else _Exact(value))
    for name in sorted(as_text):
        report.note(f"Column {name!r} has values that XLSX cannot hold exactly, which are written as text.")
    return count
