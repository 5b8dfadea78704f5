"""Read any table file."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import polars as pl

from .formats import SPREADSHEETS, detect_format
from .sheets import read_sheets
from .table import Table


def read_table(path: Path, options: Mapping[str, Any] | None = None, *, typed: bool = True) -> Table:
    kind = detect_format(path)
    metadata = {"format": kind}
    if kind == "parquet":
        frame = pl.read_parquet(path)
    elif kind == "json":
        frame = pl.read_json(path)
    elif kind == "jsonl":
        frame = pl.read_ndjson(path)
    elif kind == "xml":
        from skillyard.catalog.archives import parse_xml

        frame = pl.DataFrame([{cell.tag: cell.text for cell in row} for row in parse_xml(path)])
    elif kind in SPREADSHEETS:
        rows = next(read_sheets(path)).rows
        frame = pl.DataFrame(rows[1:], schema=rows[0], orient="row")
    else:
        frame = pl.read_csv(path, try_parse_dates=typed, infer_schema=typed)
        metadata["delimiter"] = ","
    return Table(frame.lazy(), frame.height, metadata)


def table_names(path: Path) -> list[str]:
    return [sheet.name for sheet in read_sheets(path)] if detect_format(path) in SPREADSHEETS else []


def table_from_records(rows: Sequence[Mapping[str, Any]]) -> Table:
    return Table(pl.DataFrame(rows, infer_schema_length=None).lazy(), len(rows), {})
