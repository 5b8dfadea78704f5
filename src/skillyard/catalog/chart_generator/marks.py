"""Draws each type of chart."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from skillyard.catalog.shared.analysis import listed

from .axes import label_across, label_categories, legend, scale
from .chart import Array, Chart
from .labels import fit, number

# The first seven are Okabe and Ito's, which people with colour blindness can tell apart.
_COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442"),
    *("#5B4B9A", "#8C564B", "#8A8A8A", "#003F5C", "#FFD08A", "#8FD9B6", "#F4B6D2"),
    *("#B8DFF5", "#8B1A1A", "#8A8A00", "#B9A9E0", "#D2B48C", "#222222"),
)
_MARKERS = "os^DvPX<>*"
_DASHES = ("-", "--")
_STRIPS = 2000
_MAX_VECTOR_MARKS = 5000
_MAX_DOTS = 50_000


def _legend(figure: Figure, axes: Axes, chart: Chart, handles: list[Any]) -> None:
    if len(handles) > 1 or chart.legend_title:
        legend(figure, axes, chart, handles, [fit(chart, series.name, 28) for series in chart.series])


def _positions(axes: Axes, chart: Chart) -> None:
    if chart.categories:
        label_across(axes, chart, chart.categories)
    else:
        scale(axes.xaxis, [series.x for series in chart.series])
    scale(axes.yaxis, [series.y for series in chart.series])


def _numeric(x: Array) -> Array:
    convert: Any = date2num
    return np.asarray(convert(x)) if x.dtype.kind == "M" else x


def _sideways(chart: Chart) -> None:
    chart.x_label, chart.y_label = chart.y_label, chart.x_label


def bar(figure: Figure, axes: Axes, chart: Chart) -> None:
    count = len(chart.series)
    sideways = bool(chart.categories) and label_categories(figure, axes, chart, chart.categories, count)
    places = np.unique(np.concatenate([_numeric(series.x) for series in chart.series]))
    thickness = 0.8 * (1 if chart.categories or len(places) < 2 else np.diff(places).min()) / count
    longest = max(len(number(value)) for series in chart.series for value in series.y)
    has_room = (count == 1 or len(places) * count <= 18) if sideways else len(places) * count * longest <= 70
    handles = []
    for index, series in enumerate(chart.series):
        middles = _numeric(series.x) + (index - (count - 1) / 2) * thickness
        # One collection draws many times faster than a patch for each bar.
        along = middles[:, None] + np.array([-0.5, -0.5, 0.5, 0.5]) * thickness
        across = np.nan_to_num(series.y)[:, None] * np.array([0, 1, 1, 0])
        corners = np.stack([across, along] if sideways else [along, across], axis=-1)
        bars = PolyCollection(list(corners), facecolors=_COLOURS[index], linewidths=0, snap=len(places) < 100)
        (bars.sticky_edges.x if sideways else bars.sticky_edges.y).append(0)
        handles.append(axes.add_collection(bars))
        for middle, value in zip(middles, series.y, strict=True) if has_room else ():
            _write_value(axes, middle, value, sideways)
    axes.margins(0.04 + 0.02 * longest * has_room if sideways else 0.01, 0.08)
    axes.autoscale_view()
    (axes.axvline if sideways else axes.axhline)(0, color="#444444", linewidth=0.8)
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)
    scale(axes.xaxis if sideways else axes.yaxis, [series.y for series in chart.series])
    if not chart.categories:
        if chart.series[0].x.dtype.kind == "M":
            axes.xaxis_date()
        scale(axes.xaxis, [series.x for series in chart.series])
    if sideways:
        _sideways(chart)
    _legend(figure, axes, chart, handles)


def _write_value(axes: Axes, middle: float, value: float, sideways: bool) -> None:
    text, end = ("n/a", 0.0) if np.isnan(value) else (number(value), value)
    gap = -3 if end < 0 else 3
    style: dict[str, Any] = {"textcoords": "offset points", "size": 8.5, "annotation_clip": False}
    if sideways:
        axes.annotate(text, (end, middle), (gap, 0), ha="right" if end < 0 else "left", va="center", **style)
    else:
        axes.annotate(text, (middle, end), (0, gap), ha="center", va="top" if end < 0 else "bottom", **style)


def line(figure: Figure, axes: Axes, chart: Chart) -> None:
    handles = []
    for index, series in enumerate(chart.series):
        x, y = series.x, series.y
        if len(x) > 10 * _STRIPS:
            kept = _outline(_numeric(x), y)
            x, y = x[kept], y[kept]
            chart.note(
                f"A long line is drawn through the first, last, lowest and highest point of each of "
                f"{_STRIPS:,} strips, which keeps every peak."
            )
        known = np.pad(np.isfinite(y), 1)
        alone = known[1:-1] & ~known[:-2] & ~known[2:]  # A line alone would not show these.
        handles += axes.plot(
            x,
            y,
            color=_COLOURS[index],
            linestyle=_DASHES[index // 10],
            linewidth=1.8 if len(x) <= 300 else 0.8,
            marker=_MARKERS[index % 10] if len(x) <= 40 or alone.any() else "",
            markersize=5 if len(x) <= 40 else 2,
            markevery=None if len(x) <= 40 else alone.tolist(),
        )
    _positions(axes, chart)
    _legend(figure, axes, chart, handles)


def _outline(x: Array, y: Array) -> Array:
    """The places of the points that decide which pixels a line covers, and of a gap in each strip."""
    edges = np.unique([*np.searchsorted(x, np.linspace(x[0], x[-1], _STRIPS + 1)), len(x)])
    gaps = np.isnan(y)
    lows, highs = np.where(gaps, np.inf, y), np.where(gaps, -np.inf, y)
    kept = []
    for start, end in pairwise(edges):
        inside = lows[start:end].argmin(), highs[start:end].argmax(), gaps[start:end].argmax()
        kept += [start, end - 1, *(start + place for place in inside)]
    return np.unique(kept)


def scatter(figure: Figure, axes: Axes, chart: Chart) -> None:
    points, handles = chart.points, []
    if points > _MAX_DOTS and len(chart.series) == 1 and not chart.categories:
        _density(figure, axes, chart)
    else:
        size, alpha = (
            (6, 0.85) if points <= 300 else (3.5, 0.55) if points <= _MAX_VECTOR_MARKS else (1.5, 0.4)
        )
        for index, series in enumerate(chart.series):
            style: dict[str, Any] = {"ms": size, "mew": 0, "alpha": alpha, "color": _COLOURS[index]}
            raster = points > _MAX_VECTOR_MARKS
            handles += axes.plot(series.x, series.y, _MARKERS[index % 10], rasterized=raster, **style)
    axes.grid(axis="x", visible=True)
    _positions(axes, chart)
    if handles:
        _legend(figure, axes, chart, handles)


def _density(figure: Figure, axes: Axes, chart: Chart) -> None:
    (series,) = chart.series
    known = np.isfinite(series.y)
    shades = ListedColormap(colormaps["viridis_r"](np.linspace(0.15, 1, 200)))
    if series.x.dtype.kind == "M":
        axes.xaxis_date()
    x, y = _numeric(series.x)[known], series.y[known]
    cells = axes.hexbin(
        x, y, gridsize=110, bins="log", mincnt=1, cmap=shades, linewidths=0.2, rasterized=True
    )
    figure.colorbar(cells, label="points in a cell", format=StrMethodFormatter("{x:,.0f}")).minorticks_off()
    chart.note(f"The {len(x):,} points would hide each other, so each cell's colour shows how many it holds.")


def pie(figure: Figure, axes: Axes, chart: Chart) -> None:
    values = chart.series[0].y
    shares = values / values.sum()
    border = {"edgecolor": "white", "linewidth": 1}
    wedges = axes.pie(shares, colors=_COLOURS, startangle=90, counterclock=False, wedgeprops=border)[0]
    percents = ["<0.1%" if share < 0.001 else f"{share:.1%}" for share in shares]
    for wedge, share, percent in zip(wedges, shares, percents, strict=True):
        if share >= 0.04:
            angle = np.deg2rad((wedge.theta1 + wedge.theta2) / 2)
            is_dark = np.dot(wedge.get_facecolor()[:3], (0.3, 0.59, 0.11)) < 0.5
            x, y = 0.72 * (share < 1) * np.array([np.cos(angle), np.sin(angle)])
            axes.text(x, y, percent, ha="center", va="center", color="white" if is_dark else "black")
    axes.set(xlim=(-1.05, 1.05), ylim=(-1.05, 1.05))
    rows = zip(chart.categories, values, percents, strict=True)
    texts = [f"{fit(chart, name, 34)}\n{number(value)} ({percent})" for name, value, percent in rows]
    chart.legend_title, chart.x_label, chart.y_label = chart.y_label, "", ""
    legend(figure, axes, chart, wedges, texts)
    figure.set_figwidth(figure.get_figheight() + figure.get_figwidth() - 7.6)


def _samples(chart: Chart) -> list[Array]:
    samples = [series.y[np.isfinite(series.y)] for series in chart.series]
    if empty := [
        series.name for series, values in zip(chart.series, samples, strict=True) if not len(values)
    ]:
        chart.note(f"These have no values: {listed(empty)}.")
    return samples


def histogram(figure: Figure, axes: Axes, chart: Chart) -> None:
    samples = _samples(chart)
    edges = _bin_edges(np.concatenate(samples), chart.bins)
    counts = [np.histogram(values, edges)[0] for values in samples]
    handles = []
    for colour, heights in zip(_COLOURS, counts, strict=False):
        alpha = 1 if len(samples) == 1 else 0.3 if len(samples) <= 4 else 0
        filled = axes.stairs(heights, edges, fill=True, facecolor=(colour, alpha), edgecolor=colour, lw=1.2)
        handles.append(filled)
    if len(samples) == 1 and len(edges) <= 101:
        axes.vlines(edges[1:-1], 0, np.minimum(counts[0][:-1], counts[0][1:]), color="white", linewidth=0.7)
    scale(axes.xaxis, samples)
    scale(axes.yaxis, counts)
    _legend(figure, axes, chart, handles)


def _bin_edges(values: Array, bins: int | None) -> Array:
    low, high = values.min(), values.max()
    if high - low <= 1e-12 * abs(high):
        half = max(0.5, abs(high) * 1e-3)
        return np.linspace(low - half, high + half, (bins or 1) + 1)
    if bins:
        return np.linspace(low, high, bins + 1)
    is_whole = not (values % 1).any()
    if is_whole and high - low <= min(30, 2 * len(values)):
        return np.arange(low - 0.5, high + 1)
    # Rice's rule, on round edges. A rule that uses the spread asks for endless bins when there are outliers.
    count = int(np.clip(2 * len(values) ** (1 / 3), 5, 100) * 1.3)
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10], integer=is_whole).tick_values(low, high)
    step = ticks[1] - ticks[0]
    # Rounded, so that 0.3 falls in the bin that starts there and not below 0.30000000000000004.
    edges = np.round([ticks[0] - step, *ticks, ticks[-1] + step], 1 - int(np.floor(np.log10(step))))
    return edges[np.searchsorted(edges, low, "right") - 1 : np.searchsorted(edges, high, "right") + 1]


def boxplot(figure: Figure, axes: Axes, chart: Chart) -> None:
    samples = _samples(chart)
    sideways = label_categories(figure, axes, chart, [series.name for series in chart.series])
    drawn = axes.boxplot(
        samples,
        positions=range(len(samples)),
        orientation="horizontal" if sideways else "vertical",
        widths=0.5,
        manage_ticks=False,
        patch_artist=True,
        boxprops={"facecolor": "#B8DFF5", "edgecolor": _COLOURS[0]},
        medianprops={"color": "#003F5C", "linewidth": 2, "solid_capstyle": "butt"},
        whiskerprops={"color": _COLOURS[0]},
        capprops={"color": _COLOURS[0]},
        flierprops={"markersize": 4, "markerfacecolor": _COLOURS[0], "markeredgewidth": 0, "alpha": 0.6},
    )
    many = sum(len(outliers.get_xydata()) for outliers in drawn["fliers"]) > _MAX_VECTOR_MARKS
    for outliers in drawn["fliers"]:
        outliers.set_rasterized(many)
    scale(axes.xaxis if sideways else axes.yaxis, samples)
    if sideways:
        _sideways(chart)


DRAW: dict[str, Callable[[Figure, Axes, Chart], None]] = {
    draw.__name__: draw for draw in (bar, line, pie, scatter, histogram, boxplot)
}
