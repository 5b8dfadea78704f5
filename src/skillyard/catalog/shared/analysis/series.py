"""A column of numbers in the order of time."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl
from scipy import ndimage

from skillyard import SkillValidationError
from skillyard.catalog.shared.results import counted
from skillyard.toolkit.tables.locales import ENGLISH_MONTHS
from skillyard.toolkit.tables.table import NUMERIC, Table, col

from . import Result, listed
from .source import Array, collect, floats, only_numeric_column

DAY = 86_400
_YEAR = re.compile("(?:1[6-9]|20)[0-9]{2}")
# By the first month of each.
_PERIODS = ENGLISH_MONTHS | {f"{month:02}": month for month in range(1, 13)}
_PERIODS |= {f"q{quarter}": 3 * quarter - 2 for quarter in range(1, 5)}
SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": DAY, "week": 7 * DAY}
SECONDS |= {"month": 2_629_746, "year": 31_556_952}
_TIME_NAMES = {
    "t",
    "time",
    "timestamp",
    "date",
    "datetime",
    "epoch",
    "period",
    "day",
    "week",
    "month",
    "year",
}


@dataclass
class Series:
    """The values that a detector works on: sorted by time, with none missing. `make_series` builds it."""

    name: str
    values: Array
    rows: Array
    """Where each value stands in the table, from 0."""
    clock: pl.Series | None
    """The time column, in the table's order."""
    times: Array
    """From the first: in seconds for dates, in the time column's own unit, or in rows."""
    step: float
    notes: list[str]

    @property
    def is_dated(self) -> bool:
        return self.clock is not None and self.clock.dtype.is_temporal()

    @property
    def slots(self) -> Array:
        """Each value's place on an even grid."""
        return np.asarray(np.rint(self.times / self.step))

    def time(self, index: int) -> Any:
        row = int(self.rows[index])
        if self.clock is None:
            return row + 1
        return self.clock[row].isoformat() if self.is_dated else self.clock[row]

    def place(self, index: int) -> Result:
        return {"time": self.time(index), "row": int(self.rows[index]) + 1}

    @cached_property
    def unit(self) -> tuple[str, float]:
        """The name and length of the time that a slope is given for."""
        if not self.is_dated:
            return "row" if self.clock is None else f"unit of {self.clock.name}", 1
        least = min(max(self.step * 0.9, self.times[-1] / 100), SECONDS["year"])
        return next((name, length) for name, length in SECONDS.items() if length >= least and name != "week")

    def duration(self, steps: float) -> str:
        length = steps * self.step
        if not self.is_dated:
            return f"{length:.4g} " + ("rows" if self.clock is None else f"units of {self.clock.name}")
        fitting = [(name, length / size) for name, size in SECONDS.items() if length >= size * 0.995]
        whole = [(name, round(count)) for name, count in fitting[-2:] if abs(count - round(count)) < 0.005]
        name, count = (whole or fitting or [("second", length)])[-1]
        return f"{count:.4g} {name}{'' if count == 1 else 's'}"

    def about(self, analysis: str) -> Result:
        return {
            "analysis": analysis,
            "column": self.name,
            "time_column": None if self.clock is None else self.clock.name,
            "n": len(self.values),
            "start": self.time(0),
            "end": self.time(-1),
            "notes": list(self.notes),
        }


def time_column(table: Table, name: str | None, besides: str | None = None) -> str | None:
    """The named column, else the only one of dates, else a numeric one whose name says that it is time."""
    types = table.types
    if name:
        name = table.column(name)
        if types[name] not in ("date", "datetime", "time", *NUMERIC) and not _names_periods(table, name):
            raise SkillValidationError(
                table.doubts.get(name)
                or f"Column {name!r} is {types[name]}, so it gives no order in time. Write dates as "
                "2024-01-31, or leave time_column out to take the rows in their order."
            )
        return name
    dated = [name for name, kind in types.items() if kind.startswith("date") or _names_periods(table, name)]
    found = dated or [
        name
        for name, kind in types.items()
        if kind in (*NUMERIC, "time") and name.casefold() in _TIME_NAMES and name != besides
    ]
    if not found:
        # Times that could not be read must not pass for none, with the rows then taken in any order.
        table.refuse_doubts(types, "date")
        table.refuse_doubts((name for name in types if name.casefold() in _TIME_NAMES), "number")
        _refuse_unsorted_years(table)
    if len(found) > 1:
        raise SkillValidationError(
            f"Say which column is the time: set time_column to one of {listed(found)}."
        )
    return found[0] if found and len(types) > 1 else None


def _names_periods(table: Table, name: str) -> bool:
    if table.frame.collect_schema()[name] != pl.String:
        return False
    first = table.frame.select(col(name).alias("text")).head(20).collect().to_series().drop_nulls()
    return bool(len(first)) and bool(_YEAR.search(first[0])) and not _first_days(first).has_nulls()


def _first_days(periods: pl.Series) -> pl.Series:
    """Null where the text is no month or quarter."""
    text = pl.col("text")
    year = text.str.extract(rf"^(?:.*[-/ ])?({_YEAR.pattern})(?:[-/ Q].*)?$")
    rest = text.str.replace(_YEAR.pattern, "").str.strip_chars("-/ .").str.to_lowercase()
    month = rest.replace_strict(_PERIODS, default=None)
    days = periods.to_frame("text").select(pl.date(year.cast(pl.Int32), month, 1))
    return days.to_series().alias(periods.name)


def _refuse_unsorted_years(table: Table) -> None:
    """Times such as `2019-20` or `2024-W05` are taken in the rows' order, which their years must bear out."""
    for name, kind in table.types.items():
        if kind == "text" and name.casefold() in _TIME_NAMES:
            years = col(name).str.extract(rf"\b({_YEAR.pattern})\b").drop_nulls()
            if table.frame.select((years < years.shift()).any()).collect().item():
                raise SkillValidationError(
                    f"The rows are not in the order of {name!r}, which holds no dates that can be read. "
                    "Write them as 2024-01-31, or sort the rows from the earliest."
                )


def read_clock(table: Table, time: str) -> pl.Series:
    """The time column. Series that are stacked in one table would mix into one that means nothing."""
    clock = collect(table, [time]).to_series()
    if not (clock.is_sorted() and (clock[1:] != clock[:-1]).all()) and clock.n_unique() < 0.75 * table.rows:
        for name in [
            name for name, kind in table.types.items() if kind in ("text", "boolean") and name != time
        ]:
            if (count := table.distinct(name)) * 4 <= table.rows == table.distinct(time, name):
                raise SkillValidationError(
                    f"The table holds {count:,} series, one for each {name!r}. Filter it to one, or group "
                    f"it by {time!r}, as data-processor.transform does."
                )
    if clock.dtype != pl.String:
        return clock
    days = _first_days(clock)
    if len(unread := clock.filter(days.is_null()).drop_nulls()):
        raise SkillValidationError(f"Column {time!r} holds {unread[0]!r}, which is no month or quarter.")
    return days


def read_series(table: Table, column: str | None, time: str | None, least: int) -> Series:
    column = column and table.column(column, numeric=True)
    time = time_column(table, time, besides=column)
    column = column or only_numeric_column(table, "column", besides=time)
    return make_series(collect(table, [column]).to_series(), read_clock(table, time) if time else None, least)


def make_series(column: pl.Series, clock: pl.Series | None, least: int) -> Series:
    values = floats(column)
    times = np.arange(len(values), dtype=float) if clock is None else _as_numbers(clock)
    rows = np.flatnonzero(~(np.isnan(values) | np.isnan(times))).astype(np.uint32)
    notes = [] if clock is not None else ["There is no time column, so the rows are taken in their order."]
    if missing := len(values) - len(rows):
        notes.append(f"Left out {counted(missing, 'row')} with no value or no time.")
    times = times[rows]
    if (times[1:] < times[:-1]).any():
        order = np.argsort(times, kind="stable")
        rows, times = rows[order], times[order]
    gaps = np.diff(times)
    gaps = gaps[gaps > 0]
    if len(gaps) + 1 < least:
        raise SkillValidationError(
            f"Column {column.name!r} has values at {counted(len(gaps) + bool(len(rows)), 'time')}. "
            f"This analysis needs at least {least}."
        )
    if repeats := len(rows) - len(gaps) - 1:
        notes.append(
            f"The time repeats in {counted(repeats, 'row')}. If the table holds several series, analyse each "
            "alone, or add them up by time first."
        )
    times -= times[0]
    if clock is not None and clock.dtype.is_temporal() and gaps.min() >= 27.9 * DAY and _is_monthly(times):
        times = np.rint(times / SECONDS["month"]) * SECONDS["month"]
        gaps = np.diff(np.unique(times))
    step = float(np.quantile(gaps, 0.5, method="lower"))
    # Jitter makes the median a little off, and the error would add up along the grid.
    usual = gaps[np.abs(gaps - step) < step / 4]
    step = float(usual.mean()) if np.mean(usual == step) < 0.5 else step
    return Series(column.name, values[rows], rows, clock, times, step, notes)


def _as_numbers(clock: pl.Series) -> Array:
    if clock.dtype == pl.Time:
        return floats(clock.to_physical()) / 1e9
    if not clock.dtype.is_temporal():
        return floats(clock)
    # Daily life follows the clock on the wall, so its cycles keep their phase when summer time begins.
    local = clock.dt.replace_time_zone(None) if clock.dtype == pl.Datetime else clock
    return floats(local.dt.epoch("us")) / 1e6


def _is_monthly(times: Array) -> bool:
    months = times / SECONDS["month"]
    return bool(np.abs(months - np.rint(months)).max() < 0.2)


def moving_median(values: Array, window: float) -> Array:
    """Centred. Near each end it keeps the value of the last whole window."""
    half = min(int(window) // 2, (len(values) - 1) // 2)
    medians: Array = ndimage.median_filter(values, 2 * half + 1, mode="nearest")
    if half:
        medians[:half], medians[-half:] = medians[half], medians[-half - 1]
    return medians


def thinned(values: Array, most: int = 200_000) -> Array:
    """Enough values for a quantile. They are drawn at random, as a stride could keep step with a cycle."""
    return values if len(values) <= most else np.random.default_rng(0).choice(values, most)


def spread(residuals: Array) -> float:
    """A standard deviation that a fifth of wild values cannot inflate, and that ties do not bring to zero."""
    sizes = np.abs(thinned(residuals))
    return float(np.quantile(sizes, 0.75) / 1.1503 or (sizes.sum() - sizes.max()) / len(sizes) * 1.2533)


def resolution(values: Array) -> float:
    """Differences below this are the rounding of floats."""
    return float(np.quantile(np.abs(thinned(values)), 0.9, method="lower")) * 1e-12 or 1e-150


def block_means(values: Array, count: int) -> Array:
    edges = np.linspace(0, len(values), min(count, len(values)) + 1).astype(int)
    means: Array = np.add.reduceat(values, edges[:-1]) / np.diff(edges)
    return means


def robust_line(times: Array, values: Array) -> tuple[float, float]:
    """Theil and Sen's slope and intercept. A long series is first averaged in 200 blocks."""
    times, values = block_means(times, 200), block_means(values, 200)
    first, second = np.triu_indices(len(times), 1)
    runs, rises = times[second] - times[first], values[second] - values[first]
    slope = float(np.median(rises[runs > 0] / runs[runs > 0])) if (runs > 0).any() else 0.0
    return slope, float(np.median(values - slope * times))


def persistence(residuals: Array) -> float:
    """The correlation of each value with the next."""
    centred = residuals - residuals.mean()
    total = centred @ centred
    return float(centred[1:] @ centred[:-1] / total) if total else 0.0
