"""The frame around the marks: scales, category labels and the legend."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter, DayLocator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .chart import Array, Chart
from .labels import GroupedDigits, fit, one_line, width

WIDTH, HEIGHT = 8.0, 5.0
_LETTERS_ACROSS = 76
_INCHES_A_LINE = 0.17
# For ticks a year, a month, a day, an hour, a minute and a second apart.
_DATE_FORMATS = {
    "formats": ["%Y", "%b", "%d %b", "%H:%M", "%H:%M", "%S.%f"],
    "zero_formats": ["", "%Y", "%d %b", "%d %b", "%H:%M", "%H:%M"],
    "offset_formats": ["", "%Y", "%Y", "%d %b %Y", "%d %b %Y", "%d %b %Y %H:%M"],
}


def scale(axis: Axis, values: Sequence[Array]) -> None:
    """Tick an axis of numbers or dates. Whole values get whole ticks."""
    joined = np.concatenate(values)
    if joined.dtype.kind == "M":
        is_short = joined.max() - joined.min() < np.timedelta64(5, "D")
        whole_days = (joined == joined.astype("M8[D]")).all()
        if joined.max() == joined.min():
            day = np.timedelta64(1, "D")
            axis.axes.set_xlim(joined[0] - day, joined[0] + day)
        dates: Any = (
            DayLocator if is_short and whole_days else partial(AutoDateLocator, minticks=3, maxticks=8)
        )
        concise: Any = ConciseDateFormatter
        axis.set_major_locator(locator := dates())
        axis.set_major_formatter(concise(locator, **_DATE_FORMATS))
        return
    is_whole = not (np.nan_to_num(joined) % 1).any()
    most = 5 if axis is axis.axes.xaxis and np.nanmax(np.abs(joined)) >= 1e6 else 8
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1))
    axis.set_major_formatter(GroupedDigits())


def fits_across(labels: Sequence[str]) -> bool:
    """Whether the labels can stand level under the axis, on two lines with no word broken."""
    room = _LETTERS_ACROSS // len(labels) - 1
    texts = [one_line(label) for label in labels]
    return all(
        width(text) <= room * 1.6 and all(width(word) <= room for word in text.split()) for text in texts
    )


def label_across(axes: Axes, chart: Chart, labels: Sequence[str]) -> None:
    if fits_across(labels):
        room = _LETTERS_ACROSS // len(labels) - 1
        axes.set_xticks(range(len(labels)), [fit(chart, label, room) for label in labels])
    else:
        if (step := math.ceil(len(labels) / 24)) > 1:
            chart.note(f"One label in {step} is written along the axis.")
        lines = 2 if len(labels) <= 12 else 1
        texts = [fit(chart, label, 26, lines) for label in labels[::step]]
        axes.set_xticks(range(0, len(labels), step), texts, rotation=40, ha="right", rotation_mode="anchor")
    margin = _margin(labels)
    axes.set_xlim(-margin, len(labels) - 1 + margin)


def _margin(labels: Sequence[str]) -> float:
    """One or two bars would otherwise fill the plot."""
    return max(0.6, 2 - len(labels) / 2)


def label_categories(figure: Figure, axes: Axes, chart: Chart, labels: Sequence[str], marks: int = 1) -> bool:
    """Put the categories under the chart, or else down its side, which the result says."""
    if fits_across(labels):
        label_across(axes, chart, labels)
        return False
    texts = [fit(chart, label, 38, 3 if len(labels) <= 30 else 2) for label in labels]
    lines = max(text.count("\n") + 1 for text in texts)
    row = max(lines * _INCHES_A_LINE + 0.05, marks * 0.09)
    figure.set_figheight(max(HEIGHT, 1.2 + row * len(labels)))
    axes.set_yticks(range(len(labels)), texts)
    axes.set_ylim(len(labels) - 1 + _margin(labels), -_margin(labels))
    axes.grid(axis="y", visible=False)
    axes.grid(axis="x", visible=True)
    axes.tick_params(labeltop=len(labels) > 30)
    return True


def legend(figure: Figure, axes: Axes, chart: Chart, handles: Sequence[Any], texts: Sequence[str]) -> None:
    """Beside the plot, where it hides nothing. Texts are passed in, or those that start with _ are lost."""
    lines = sum(text.count("\n") + 1.8 for text in texts)
    figure.set_figheight(max(figure.get_figheight(), 1.6 + lines * _INCHES_A_LINE))
    figure.set_figwidth(WIDTH + 0.6 + 0.08 * max(map(width, texts)))
    title = fit(chart, chart.legend_title, 28)
    place = (
        {"loc": "center left", "bbox_to_anchor": (1, 0.5), "labelspacing": 0.9} if chart.kind == "pie" else {}
    )
    options: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), **place}
    for handle in axes.legend(handles, texts, title=title, alignment="left", **options).legend_handles:
        if handle and chart.kind == "scatter":
            handle.set(alpha=1, markersize=6)
