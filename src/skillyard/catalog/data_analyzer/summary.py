"""What each column of a table holds."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import polars as pl

from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import LARGEST, batches, collect
from skillyard.catalog.shared.labels import lookalikes
from skillyard.toolkit.tables.number_formats import as_clock
from skillyard.toolkit.tables.table import NUMERIC, Table

_TOP = 5
_WORTH_THREADS = 20_000
_COUNTED_EXACTLY = 100_000
_MOST_CATEGORIES = 5000
_LONGEST_TEXT = 200


def summarize_columns(table: Table, names: Sequence[str]) -> list[Result]:
    types, summaries = table.types, list[Result]()
    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        each = pool.map if table.rows > _WORTH_THREADS else map
        for batch in batches(table, names):
            summaries += each(lambda column: _summarize(column, types[column.name]), collect(table, batch))
    return summaries


def _summarize(column: pl.Series, kind: str) -> Result:
    summary: Result = {"name": column.name, "type": kind, "missing": column.null_count()}
    present = column.drop_nulls()
    if kind in NUMERIC:
        return summary | _numbers(present)
    if kind == "nested" or not len(present):
        return summary
    if kind in ("date", "datetime", "time"):
        ends: list[Any] = [present.min(), present.max()]
        return summary | {"min": ends[0].isoformat(), "max": ends[1].isoformat()}
    if kind == "duration":
        seconds: Any = present.dt.total_seconds(fractional=True)
        return summary | {"min": as_clock(seconds.min()), "max": as_clock(seconds.max())}
    return summary | _categories(present)


def _numbers(column: pl.Series) -> Result:
    values: Any = column.cast(pl.Float64)
    summary: Result = {}
    if len(values) and max(-values.min(), values.max()) > LARGEST:
        values = values.filter(values.abs() <= LARGEST)
        summary["too_large"] = len(column) - len(values)
    if not len(values):
        return summary | {"mean": None}
    exact: Any = column if column.dtype.is_integer() else values
    low, high = exact.min(), exact.max()
    mean, quartiles = low if low == high else values.mean(), values.quantile([0.25, 0.5, 0.75], "linear")
    # Measured from the mean, values that are large and close together keep their digits.
    std = (values - float(mean)).std()
    plain = {"mean": mean, "std": std, "min": low, "median": quartiles[1], "max": high}
    return summary | plain | {"quartiles": quartiles}


def _categories(column: pl.Series) -> Result:
    column = column.rename("value") if column.dtype == pl.Boolean else column.rename("value").cast(pl.String)
    # To count millions of identifiers one by one would take more memory than the table itself.
    estimate: Any = len(column) > _COUNTED_EXACTLY and column.approx_n_unique()
    if estimate > _COUNTED_EXACTLY:
        return {"distinct_estimate": min(estimate, len(column))}
    counts = column.value_counts()
    top = counts.sort("count", "value", descending=[True, False]).head(_TOP).rows()
    commonest = [{"value": _cut(value), "count": count} for value, count in top]
    summary: Result = {"distinct": len(counts), "top": commonest}
    is_category = column.dtype == pl.String and len(counts) <= _MOST_CATEGORIES
    if is_category and (alike := lookalikes(sorted(counts["value"]))):
        summary["note"] = f"These may be spellings of one value, and are counted apart: {listed(alike, 10)}."
    return summary


def _cut(value: Any) -> Any:
    return value[:_LONGEST_TEXT] + "…" if isinstance(value, str) and len(value) > _LONGEST_TEXT else value
