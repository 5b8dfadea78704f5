"""What each column of a table holds."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl

from skillyard.catalog.shared.analysis import Result
from skillyard.catalog.shared.analysis.source import LARGEST, Array, batches, collect
from skillyard.catalog.shared.labels import lookalikes
from skillyard.catalog.shared.tables.table import NUMERIC, Table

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
    return summary | _categories(present)


def _numbers(column: pl.Series) -> Result:
    values = column.cast(pl.Float64).to_numpy(writable=True)
    summary: Result = {}
    if len(values) and max(-values.min(), values.max()) > LARGEST:
        usable = np.abs(values) <= LARGEST
        summary["too_large"], values = int((~usable).sum()), values[usable]
    if not len(values):
        return summary | {"mean": None}
    low, high = (column.min(), column.max()) if column.dtype.is_integer() else (values.min(), values.max())
    mean, quartiles = low if low == high else float(values.mean()), _quartiles(values)
    values -= mean
    std = float(np.sqrt(np.square(values, out=values).sum() / (len(values) - 1))) if len(values) > 1 else None
    plain = {"min": np.asarray(low).item(), "median": quartiles[1], "max": np.asarray(high).item()}
    return summary | {"mean": np.asarray(mean).item(), "std": std, **plain, "quartiles": quartiles}


def _quartiles(values: Array) -> list[float]:
    """Reorders the values. numpy selects one rank at a time several times faster than it does three."""
    quartiles, done = [], 0
    for share in (0.25, 0.5, 0.75):
        index, part = divmod(share * (len(values) - 1), 1)
        values[done:].partition(int(index) - done)
        done = int(index)
        below = values[done]
        quartiles.append(float(below + (values[done + 1 :].min() - below) * part if part else below))
    return quartiles


def _categories(column: pl.Series) -> Result:
    column = column.rename("value") if column.dtype == pl.Boolean else column.rename("value").cast(pl.String)
    # To count millions of identifiers one by one would take more memory than the table itself.
    estimate: Any = len(column) > _COUNTED_EXACTLY and column.approx_n_unique()
    if estimate > _COUNTED_EXACTLY:
        return {"distinct_estimate": min(estimate, len(column))}
    counts = column.to_frame().lazy().group_by("value").len().collect(engine="streaming")
    top = counts.sort("len", "value", descending=[True, False]).head(_TOP).rows()
    commonest = [{"value": _cut(value), "count": count} for value, count in top]
    summary: Result = {"distinct": len(counts), "top": commonest}
    is_category = column.dtype == pl.String and len(counts) <= _MOST_CATEGORIES
    if is_category and (alike := lookalikes(sorted(counts["value"]))):
        listed = ", ".join(repr(_cut(label)) for label in alike[:10])
        summary["note"] = f"These may be spellings of one value, and are counted apart: {listed}."
    return summary


def _cut(value: Any) -> Any:
    return value[:_LONGEST_TEXT] + "…" if isinstance(value, str) and len(value) > _LONGEST_TEXT else value
