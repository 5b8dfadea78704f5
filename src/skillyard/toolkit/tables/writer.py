"""Write a table in any format, and say what had to change."""

import json
import math
import re
import sqlite3
from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import closing
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from skillyard import SkillValidationError

from .databases import quoted
from .number_formats import as_clock
from .table import Report, col, unique_names

_BATCH_ROWS = 20_000
# A sign before bare digits makes a number, and never a formula.
_FORMULA, _SIGNED = r"^(?:\s*[=+\-@\uFF1D\uFF0B\uFF0D\uFF20]|[\t\r])", r"^[+-][0-9.,]*(?:[eE][+-]?[0-9]+)?$"
_XML_NAME = re.compile(r"(?!field$)[A-Za-z_][A-Za-z0-9_.-]*")
_NOT_XML = re.compile("[\0-\10\13\14\16-\37\ufffe\uffff]")
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "\r": "&#13;"})


def write_table(frame: pl.LazyFrame | pl.DataFrame, path: Path, format: str | None = None) -> dict[str, Any]:
    kind = output_format(path, format)
    report = Report({"format": kind})
    report.metadata["rows"] = _WRITERS[kind](frame.lazy(), path, report)
    return report.metadata


def output_format(path: Path, format: str | None = None) -> str:
    kind = (format or path.suffix[1:]).lower()
    kind = {"ndjson": "jsonl", "db": "sqlite", "sqlite3": "sqlite"}.get(kind, kind)
    if kind not in _WRITERS:
        raise SkillValidationError(
            f"Cannot write {path.name}. End its name in one of .{', .'.join(_WRITERS)}."
        )
    return kind


def to_records(frame: pl.DataFrame) -> list[dict[str, Any]]:
    """Give the rows as JSON holds them: dates in ISO 8601, and as text what a float would change."""
    fine = [name for name, dtype in frame.schema.items() if getattr(dtype, "time_unit", None) == "ns"]
    frame = frame.with_columns(
        col(name).dt.to_string("iso:strict")
        for name in fine
        if (frame[name].cast(pl.Int64) % 1000 != 0).any()
    )
    columns = [
        series.to_list() if _is_json(series) else list(map(_plain, series.to_list())) for series in frame
    ]
    return [dict(zip(frame.columns, row, strict=True)) for row in zip(*columns, strict=True)]


def _is_json(series: pl.Series) -> bool:
    if series.dtype.is_float():
        return series.alias("").is_finite().all()
    return series.dtype.is_integer() or series.dtype in (pl.String, pl.Boolean)


def _plain(value: Any) -> Any:
    match value:
        case float() if not math.isfinite(value):
            return None if math.isnan(value) else json.dumps(value)
        case date() | time():
            return value.isoformat()
        case timedelta():
            return as_clock(value.total_seconds())
        case Decimal():
            return float(value) if Decimal(repr(float(value))) == value else str(value)
        case bytes():
            return b64encode(value).decode()
        case list():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(member) for key, member in value.items()}
    return value


def batches(frame: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    return frame.collect_batches(chunk_size=_BATCH_ROWS, engine="streaming")


def _flat(frame: pl.LazyFrame, report: Report, keep_bytes: bool = False) -> pl.LazyFrame:
    """Spread objects over dotted columns, and write as text what a cell cannot hold."""

    def cells(name: str, value: pl.Expr, dtype: Any) -> Iterator[tuple[str, pl.Expr]]:
        if isinstance(dtype, pl.Struct):
            for member in dtype.fields:
                yield from cells(f"{name}.{member.name}", value.struct.field(member.name), member.dtype)
        elif dtype.is_nested():
            report.note(f"Column {name!r} holds lists, which are written as JSON text.")
            text = pl.struct(value.alias("v")).struct.json_encode().str.slice(5).str.strip_suffix("}")
            yield name, pl.when(value.is_not_null()).then(text)
        elif dtype == pl.Binary and not keep_bytes:
            report.note(f"Column {name!r} holds bytes, which are written as base64.")
            yield name, value.bin.encode("base64")
        elif dtype == pl.Duration:
            yield name, value.dt.total_seconds(fractional=True).map_elements(as_clock, pl.String)
        else:
            yield name, value.cast(pl.String) if dtype in (pl.Categorical, pl.Enum, pl.Null) else value

    flat = [cell for name, dtype in frame.collect_schema().items() for cell in cells(name, col(name), dtype)]
    names = unique_names([name for name, _ in flat])
    return frame.select(value.alias(name) for name, (_, value) in zip(names, flat, strict=True))


def _write_csv(frame: pl.LazyFrame, path: Path, report: Report, separator: str = ",") -> int:
    frame = _flat(frame, report)
    schema, rows = frame.collect_schema(), 0
    texts = [name for name, dtype in schema.items() if dtype == pl.String]
    risky = {name: col(name).str.contains(_FORMULA) & ~col(name).str.contains(_SIGNED) for name in texts}
    names = [
        f"'{name}" if re.match(_FORMULA, name) and not re.match(_SIGNED, name) else name for name in schema
    ]
    guarded = sum(name not in schema for name in names)
    with path.open("wb") as file:
        pl.DataFrame(schema=unique_names(names)).write_csv(file, separator=separator)
        for batch in batches(frame):
            if count := texts and batch.select(pl.sum_horizontal(risky.values()).sum()).item():
                guarded += count
                batch = batch.with_columns(
                    pl.when(risky[name]).then("'" + col(name)).otherwise(col(name)).alias(name)
                    for name in texts
                )
            stamps = pl.selectors.datetime().dt.to_string("iso:strict").str.replace(r"\.0+($|[+-])", "$1")
            batch.with_columns(stamps).write_csv(
                file, include_header=False, separator=separator, time_format="%H:%M:%S%.f"
            )
            rows += batch.height
    if guarded:
        report.note(f"Texts that a spreadsheet would run as formulas have a ' before them: {guarded:,}.")
    return rows


def _records(frame: pl.LazyFrame) -> Iterator[dict[str, Any]]:
    return (record for batch in batches(frame) for record in to_records(batch))


def _write_json(frame: pl.LazyFrame, path: Path, report: Report, lines: bool = False) -> int:
    rows, encode = 0, json.JSONEncoder(ensure_ascii=False).encode
    with path.open("w", encoding="utf-8") as file:
        for rows, record in enumerate(_records(frame), 1):
            file.write(f"{encode(record)}\n" if lines else f"{',' if rows > 1 else '['}\n{encode(record)}")
        file.write("" if lines else "\n]\n" if rows else "[]\n")
    return rows


def _write_xml(frame: pl.LazyFrame, path: Path, report: Report) -> int:
    frame, rows = _flat(frame, report), 0
    tags = {
        name: (name, name)
        if _XML_NAME.fullmatch(name)
        else (f'field name="{name.translate(_XML_ESCAPES)}"', "field")
        for name in frame.collect_schema()
    }
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n<rows>\n')
        for rows, record in enumerate(_records(frame), 1):
            line = "".join(_element(*tags[name], value) for name, value in record.items())
            if found := _NOT_XML.search(line):
                raise SkillValidationError(
                    f"Row {rows} holds the character U+{ord(found[0]):04X}, which XML forbids. Choose "
                    "another format."
                )
            file.write(f"  <row>{line}</row>\n")
        file.write("</rows>\n")
    return rows


def _element(start: str, end: str, value: Any) -> str:
    if value is None:
        return f"<{start}/>"
    text = value.translate(_XML_ESCAPES) if isinstance(value, str) else str(value).lower()
    return f"<{start}>{text}</{end}>"


def _write_parquet(frame: pl.LazyFrame, path: Path, report: Report) -> int:
    frame.sink_parquet(path, credential_provider=None)
    return int(pl.scan_parquet(path, glob=False, credential_provider=None).select(pl.len()).collect().item())


def _write_sqlite(frame: pl.LazyFrame, path: Path, report: Report) -> int:
    frame, rows = _flat(frame, report, keep_bytes=True), 0
    schema = frame.collect_schema()
    kinds = {
        name: "INTEGER"
        if dtype.is_integer() or dtype == pl.Boolean
        else "REAL"
        if dtype.is_float()
        else "TEXT"
        for name, dtype in schema.items()
    } | {name: "BLOB" for name, dtype in schema.items() if dtype == pl.Binary}
    frame = frame.with_columns(col(name).cast(pl.String) for name in schema if kinds[name] == "TEXT")
    try:
        with closing(sqlite3.connect(path)) as database, database:
            database.execute("PRAGMA journal_mode = OFF")
            database.execute(
                f"CREATE TABLE data ({', '.join(f'{quoted(name)} {kinds[name]}' for name in schema)})"
            )
            for batch in batches(frame):
                database.executemany(
                    f"INSERT INTO data VALUES ({', '.join('?' * len(schema))})", batch.iter_rows()
                )
                rows += batch.height
    except (sqlite3.OperationalError, OverflowError) as error:
        raise SkillValidationError(
            f"SQLite cannot hold this table: {error}. Choose another format."
        ) from None
    return rows


def _write_xlsx(frame: pl.LazyFrame, path: Path, report: Report) -> int:
    from .workbook import write_workbook

    frame = _flat(frame, report)
    return write_workbook(frame.collect_schema().names(), batches(frame), path, report)


_WRITERS: dict[str, Callable[[pl.LazyFrame, Path, Report], int]] = {
    "csv": _write_csv,
    "tsv": partial(_write_csv, separator="\t"),
    "json": _write_json,
    "jsonl": partial(_write_json, lines=True),
    "xml": _write_xml,
    "xlsx": _write_xlsx,
    "parquet": _write_parquet,
    "sqlite": _write_sqlite,
}
