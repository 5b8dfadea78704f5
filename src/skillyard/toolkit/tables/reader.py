"""Read any table file."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import polars as pl

from skillyard import SkillValidationError

from .databases import read_sqlite, sqlite_names
from .delimited import read_delimited
from .formats import SPREADSHEETS, detect_format
from .grids import read_grid
from .sheets import read_sheets, sheet_names
from .table import Options, Report, Table, col, pick
from .trees import read_json, read_xml


def read_table(path: Path, options: Mapping[str, Any] | None = None, *, typed: bool = True) -> Table:
    settings = Options.of(options)
    kind = detect_format(path)
    report = Report({"format": kind})
    if kind is None:
        raise SkillValidationError(
            f"{path.name} is not a table. Give CSV, JSON, XML, a spreadsheet, Parquet or SQLite, not "
            "compressed."
        )
    if kind == "csv":
        return read_delimited(path, settings, report, typed)
    if kind == "parquet":
        return _read_parquet(path, settings, report)
    if kind == "xml":
        return read_xml(path, settings, report, typed)
    if kind in ("json", "jsonl"):
        return read_json(path, settings, report, typed)
    names = table_names(path)
    if len(names) > 1:
        report.metadata["sheets"] = names
    if settings.sheet:
        names = [pick(settings.sheet, names, "table" if kind == "sqlite" else "sheet")]
    if kind == "sqlite" and names:
        report.metadata["sheet"] = names[0]
        return read_sqlite(path, names[0], settings, report, typed)
    chosen = None
    for sheet in (sheet for name in names for sheet in read_sheets(path, only=name) if sheet.rows):
        # A cover sheet has a few lines in one column.
        if len(sheet.rows) > 10 or (len(sheet.rows) > 1 and len(sheet.rows[0]) > 1):
            chosen = chosen if chosen and sheet.hidden else sheet
            break
        chosen = chosen or sheet
    if chosen is None:
        raise SkillValidationError(f"{settings.sheet or path.name} is empty: it has no header and no rows.")
    report.metadata["sheet"] = chosen.name
    return read_grid(chosen.rows, settings, report, chosen.first_row)


def table_names(path: Path) -> list[str]:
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
