"""Read any table file."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import polars as pl

from skillyard import SkillValidationError

from .databases import read_sqlite, sqlite_names
from .delimited import read_delimited
from .formats import SPREADSHEETS, detect_format
from .grids import read_sheet
from .markup import read_markup
from .sheets import Sheet, read_sheets, sheet_names
from .table import Options, Report, Table, col, pick
from .trees import read_json, read_xml


def read_table(path: Path, options: Mapping[str, Any] | None = None, *, typed: bool = True) -> Table:
    """Read a file by its content. Without `typed`, the cells of CSV and XML stay the text that they are."""
    settings = Options.of(options)
    kind = detect_format(path)
    report = Report({"format": kind})
    if kind is None:
        raise SkillValidationError(
            f"{path.name} is not a table. Give CSV, JSON, XML, a spreadsheet, Parquet or SQLite, not "
            "compressed."
        )
    if kind in ("csv", "xml") and (sheets := read_markup(path, settings, report)) is not None:
        by_name = {sheet.name: sheet for sheet in sheets}
        names = _wanted(list(by_name), settings, report, "sheet")
        return _read_first_table(path, map(by_name.__getitem__, names), settings, report)
    if kind == "csv":
        return read_delimited(path, settings, report, typed)
    if kind == "parquet":
        return _read_parquet(path, settings, report)
    if kind == "xml":
        return read_xml(path, settings, report, typed)
    if kind in ("json", "jsonl"):
        return read_json(path, settings, report, typed)
    names = _wanted(table_names(path), settings, report, "table" if kind == "sqlite" else "sheet")
    if kind == "sqlite" and names:
        report.metadata["sheet"] = names[0]
        return read_sqlite(path, names[0], settings, report, typed)
    return _read_first_table(
        path, (sheet for name in names for sheet in read_sheets(path, only=name)), settings, report
    )


def _wanted(names: list[str], settings: Options, report: Report, kind: str) -> list[str]:
    if len(names) > 1:
        report.metadata["sheets"] = names
    return [pick(settings.sheet, names, kind)] if settings.sheet else names


def _read_first_table(path: Path, sheets: Iterable[Sheet], settings: Options, report: Report) -> Table:
    chosen = None
    for sheet in (sheet for sheet in sheets if sheet.rows):
        # A cover sheet has a few lines in one column.
        if len(sheet.rows) > 10 or (len(sheet.rows) > 1 and len(sheet.rows[0]) > 1):
            chosen = chosen if chosen and sheet.hidden else sheet
            break
        chosen = chosen or sheet
    if chosen is None:
        raise SkillValidationError(f"{settings.sheet or path.name} is empty: it has no header and no rows.")
    report.metadata["sheet"] = chosen.name
    return read_sheet(chosen, settings, report)


def table_names(path: Path) -> list[str]:
    """List a workbook's sheets or a database's tables. Other files have none."""
    kind = detect_format(path)
    return sheet_names(path) if kind in SPREADSHEETS else sqlite_names(path) if kind == "sqlite" else []


def _read_parquet(path: Path, options: Options, report: Report) -> Table:
    try:
        frame = pl.scan_parquet(path, glob=False, hive_partitioning=False, credential_provider=None)
        rows = frame.select(pl.len()).collect().item()
    except pl.exceptions.PolarsError as error:
        raise SkillValidationError(f"{path.name} is a damaged Parquet file: {error}.") from None
    floats, labels = pl.selectors.float(), pl.selectors.categorical() | pl.selectors.enum()
    kept = [
        col(pick(name, frame.collect_schema(), "column")).cast(pl.String) for name in options.text_columns
    ]
    frame = frame.with_columns(floats.fill_nan(None), labels.cast(pl.String)).with_columns(kept)
    return report.table(frame, rows)
