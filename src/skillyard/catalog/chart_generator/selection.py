"""From a table to the series of a chart, with a note of all that changes on the way."""

import re
from typing import Any

import numpy as np
import polars as pl

from skillyard import SkillLimitError, SkillValidationError
from skillyard.catalog.shared.analysis import listed
from skillyard.catalog.shared.labels import lookalikes
from skillyard.toolkit.tables.table import col

from .chart import DISTRIBUTIONS, MAX_CATEGORIES, MAX_SERIES, Chart, Request, Series
from .columns import settle
from .source import Source, wrong_shape

MAX_VALUES = 20_000_000
MAX_SLICES = 10
MAX_BARS = 5000
_MAX_LABELLED_POSITIONS = 31
_LARGEST = 1e150
_PLACEHOLDERS = {"labels", "label", "categories", "values", "value", "data", "series", "x", "y"}
_RANGE = re.compile(r"\s*[\[(]?-?[\d.]+\s*(-|\N{EN DASH}|to|,)\s*-?[\d.]+[\])]?\s*")


def select(source: Source, request: Request) -> Chart:
    _check_options(request)
    if not source.table.rows:
        raise SkillValidationError("The table has a header but no rows to draw.")
    settle(source.table, request)
    # Typed labels such as 2023, 2024, 2025E are meant as they stand. A file's dates are meant as a scale.
    needs_scale = request.kind == "scatter" or (request.kind == "line" and not source.written)
    if needs_scale and (doubt := source.table.doubts.get(request.x or "")):
        raise SkillValidationError(doubt)
    chart = Chart(request.kind, bins=request.bins)
    for note in (*source.notes, *source.table.metadata.get("notes", ())):
        chart.note(note)
    for rows in source.table.metadata.get("rows_left_out", ()):
        chart.note(f"Rows of the file that are not data ({rows['reason']}): {rows['count']:,}.")
    names = request.y or ["count"]
    frame = _collect(source, request, chart)
    if request.kind in ("bar", "line", "pie"):
        frame = _one_row_each(frame, request, chart)
    if request.kind == "pie" and (len(names) > 1 or request.group):
        raise SkillValidationError(f"A pie shows one series. Set y to one of {listed(names)}, with no group.")
    if request.kind not in DISTRIBUTIONS:
        frame = _place(frame, request, chart)
    chart.series = _split(frame, names, request, chart)
    if not chart.points:
        raise wrong_shape("Every value is missing.", request.kind)
    if request.kind == "pie":
        _make_slices(chart)
    _name_axes(chart, request, names)
    _note_lookalikes(chart, [series.name for series in chart.series])
    _note_lookalikes(chart, chart.categories[:MAX_CATEGORIES])
    return chart


def _note_lookalikes(chart: Chart, labels: list[str]) -> None:
    if alike := lookalikes(labels):
        chart.note(f"These may be spellings of one label, and are drawn apart: {listed(alike)}.")


def _check_options(request: Request) -> None:
    if request.bins is not None and not (request.kind == "histogram" and 1 <= request.bins <= 1000):
        raise SkillValidationError("bins is for a histogram, and goes from 1 to 1,000.")
    if request.aggregate and request.kind not in ("bar", "line", "pie"):
        raise SkillValidationError(f"A {request.kind} shows every row. Leave aggregate out.")
    if request.kind == "pie" and (request.x_label or request.y_label):
        raise SkillValidationError("A pie has no axes. Leave x_label and y_label out, and give a title.")


def _collect(source: Source, request: Request, chart: Chart) -> pl.DataFrame:
    """The columns `x`, `group`, and one for each y, named by its place."""
    table, names = source.table, request.y or []
    if table.rows * max(1, len(names)) > MAX_VALUES:
        raise SkillLimitError(f"A chart takes {MAX_VALUES:,} values. Choose fewer y, or summarise the rows.")
    if unused := [name for name in table.types if name not in (request.x, request.group, *names)]:
        chart.note(f"Columns that are not drawn: {listed(unused)}.")
    if request.kind == "histogram":
        _refuse_counted_ranges(source, unused)
    values = [col(name) if request.aggregate == "count" else col(name).cast(pl.Float64) for name in names]
    frame = table.frame.select(
        x=col(request.x) if request.x else pl.int_range(1, pl.len() + 1),
        group=col(request.group) if request.group else pl.lit(None),
        **{str(place): value for place, value in enumerate(values or [pl.lit(1)])},
    ).collect()
    for role, name in (("x", request.x), ("group", request.group)):
        if frame[role].dtype.is_nested():
            raise wrong_shape(f"{name!r} holds lists or objects.", request.kind)
        written = source.written.get(name or "", [None])
        # "1.10" and "05/2024" are labels as they stand, unless the axis needs their value.
        if all(isinstance(label, str) for label in written) and not (
            role == "x" and _is_scale(frame, request)
        ):
            frame = frame.with_columns(pl.Series(role, written))
    for place, name in enumerate(names):
        if request.aggregate != "count" and (frame[str(place)].abs() > _LARGEST).any():
            raise SkillValidationError(f"{name!r} holds an infinite or too large value. Make it missing.")
        if missing := frame[str(place)].null_count():
            chart.note(f"Missing values in {name!r}, which are not drawn: {missing:,} of {frame.height:,}.")
    return frame


def _refuse_counted_ranges(source: Source, unused: list[str]) -> None:
    for name in unused:
        labels = source.table.frame.select(col(name).head(200)).collect().to_series()
        ranges = {label for label in labels if isinstance(label, str) and _RANGE.fullmatch(label)}
        if len(ranges) * 2 > len(labels):
            raise wrong_shape(
                f"{name!r} holds ranges that are already counted: draw those as a bar chart. "
                "A histogram takes raw values.",
                "histogram",
            )


def _is_scale(frame: pl.DataFrame, request: Request) -> bool:
    """Whether x is measured along its axis, as against naming categories."""
    x = frame["x"]
    if not (x.dtype.is_numeric() or x.dtype in (pl.Date, pl.Datetime)) or request.kind == "pie":
        return False
    return request.kind != "bar" or (x.n_unique() > _MAX_LABELLED_POSITIONS and _is_dense(x))


def _is_dense(x: pl.Series) -> bool:
    """Scattered numbers, such as product codes, would give bars too thin to see."""
    steps = np.diff(x.drop_nulls().unique().sort().to_physical().cast(pl.Float64).to_numpy())
    return bool(steps.sum() <= 5 * len(steps) * steps.min())


def _one_row_each(frame: pl.DataFrame, request: Request, chart: Chart) -> pl.DataFrame:
    if request.aggregate:
        values = pl.exclude("x", "group")
        combined = getattr(values, request.aggregate)()
        if request.aggregate == "sum":
            combined = pl.when(values.count() > 0).then(combined)
        merged = frame.group_by("x", "group", maintain_order=True).agg(combined.cast(pl.Float64))
        chart.note(f"{frame.height:,} rows are combined into {merged.height:,} by their {request.aggregate}.")
        return merged if merged["x"].dtype == pl.String else merged.sort("x", maintain_order=True)
    keys = frame.select("x", "group")
    keys = keys.drop_nulls("x") if _is_scale(frame, request) else keys
    if (repeated := keys.filter(keys.is_duplicated())["x"]).len():
        raise SkillValidationError(
            f"{_label(repeated[0])[:60]!r} is in several rows of {request.x!r}. Set aggregate (such as sum "
            "or mean) to combine them, or group to the column that tells them apart."
        )
    return frame


def _label(value: Any) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "(missing)" if value is None else str(value)


def _place(frame: pl.DataFrame, request: Request, chart: Chart) -> pl.DataFrame:
    """Give each row its position along x."""
    if not request.x:
        chart.note("There is no x, so the values are numbered from 1.")
    if not _is_scale(frame, request):
        return _place_categories(frame, request, chart)
    if missing := frame["x"].null_count():
        chart.note(f"Rows with no {request.x!r}, which are not drawn: {missing:,} of {frame.height:,}.")
        frame = frame.drop_nulls("x")
    if frame["x"].dtype.is_numeric():
        frame = frame.cast({"x": pl.Float64})
        if (frame["x"].abs() > _LARGEST).any():
            raise SkillValidationError(
                f"{request.x!r} holds an infinite or too large value. Make it missing."
            )
    if request.kind == "bar" and frame.height * len(request.y or [""]) > MAX_BARS:
        raise SkillLimitError(f"That would be more than {MAX_BARS:,} bars. Draw a line chart.")
    goes_back = pl.col("x") < pl.col("x").shift()
    if (
        request.kind == "line"
        and frame.select((goes_back.over("group") if request.group else goes_back).any()).item()
    ):
        chart.note(f"The points are joined in the order of {request.x!r}.")
        return frame.sort("x")
    return frame


def _place_categories(frame: pl.DataFrame, request: Request, chart: Chart) -> pl.DataFrame:
    categories = frame.select("x").unique(maintain_order=True)
    most = min(MAX_CATEGORIES, 4 * MAX_CATEGORIES // (len(request.y or [""]) * frame["group"].n_unique()))
    if request.kind == "bar" and categories.height > most > 0:
        size = pl.sum_horizontal(pl.exclude("x", "group").abs()).sum().alias("size")
        sizes = frame.group_by("x", maintain_order=True).agg(size)
        chart.caption = f"The {most} largest of {categories.height:,} categories"
        chart.note(
            f"{chart.caption} are drawn, largest first. The other {categories.height - most:,} are not."
        )
        categories = sizes.sort("size", descending=True, maintain_order=True).head(most).select("x")
    chart.categories = list(map(_label, categories["x"]))
    placed = frame.join(categories.with_row_index("place"), on="x", nulls_equal=True)
    return placed.with_columns(x=pl.col("place").cast(pl.Int64)).sort("x", maintain_order=True)


def _split(frame: pl.DataFrame, names: list[str], request: Request, chart: Chart) -> list[Series]:
    most = MAX_CATEGORIES if request.kind == "boxplot" else MAX_SERIES
    if (count := frame["group"].n_unique() * len(names)) > most:
        raise SkillLimitError(
            f"That would be {count:,} series, and a {request.kind} can tell {most} apart. Choose fewer "
            "columns with y, or a group with fewer values."
        )
    parts = frame.partition_by("group") if request.group else [frame]
    if frame["group"].dtype.is_numeric() or frame["group"].dtype.is_temporal():
        parts.sort(key=lambda part: (part["group"][0] is None, part["group"][0]))
    series = []
    for part in parts:
        for place, name in enumerate(names):
            words = [_label(part["group"][0])] * bool(request.group)
            words += [name] * (len(names) > 1 or not request.group)
            series.append(Series(": ".join(words), part["x"].to_numpy(), part[str(place)].to_numpy()))
    return series


def _make_slices(chart: Chart) -> None:
    (series,) = chart.series
    if (series.y < 0).any():
        name = chart.categories[int(np.argmax(series.y < 0))]
        raise SkillValidationError(f"A pie cannot show the negative value of {name!r}. Draw a bar chart.")
    shown = np.flatnonzero(series.y > 0)
    if not len(shown):
        raise SkillValidationError("Every value is zero, so there is no slice to draw. Draw a bar chart.")
    if zeros := [chart.categories[place] for place in np.flatnonzero(series.y == 0)]:
        chart.note(f"These are zero, and have no slice: {listed(zeros)}.")
    rest = shown[:0]
    if len(shown) > MAX_SLICES:
        shown, rest = np.split(shown[np.argsort(-series.y[shown], kind="stable")], [MAX_SLICES - 1])
    labels, values = [chart.categories[place] for place in shown], series.y[shown]
    if len(rest):
        labels.append(f"{len(rest):,} others")
        values = np.append(values, series.y[rest].sum())
        merged = listed(chart.categories[place] for place in rest)
        chart.note(f"The {len(rest):,} smallest share one slice: {merged}.")
    chart.categories, series.x, series.y = labels, np.arange(len(labels)), values


def _name_axes(chart: Chart, request: Request, names: list[str]) -> None:
    def telling(name: str | None) -> str:
        return name if name and name not in _PLACEHOLDERS else ""

    x, y = telling(request.x), telling(names[0]) if len(names) == 1 else ""
    if request.aggregate and request.y:
        y = f"{y} ({request.aggregate})" if y else request.aggregate
    if request.kind == "histogram":
        x, y = y, "count"
    elif request.kind == "boxplot":
        x = telling(request.group)
    elif request.kind == "scatter":
        x, y = x or "x" * (request.x == "x"), y or "y" * (names == ["y"])
    chart.title, chart.legend_title = request.title or "", telling(request.group)
    chart.x_label = x if request.x_label is None else request.x_label
    chart.y_label = y if request.y_label is None else request.y_label
