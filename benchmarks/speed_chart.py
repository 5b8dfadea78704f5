"""Draws each ratio that has a target as a bar from 1x, on a log scale."""

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

INK, FAINT, RULE = "#1f2328", "#59636e", "#d8dee4"
STYLES = {True: {"facecolor": "#1f6feb"}, False: {"facecolor": "#d1570a", "hatch": "////"}}
OWN_TARGET = {"marker": "D", "markersize": 4.5, "color": INK, "markerfacecolor": "white", "linestyle": ""}
TWICE = {"color": INK, "linestyle": (0, (3, 2)), "linewidth": 1}
ROW_INCHES, HEAD_INCHES, FOOT_INCHES = 0.215, 1.05, 0.35
LEFT, RIGHT = 0.49, 0.985


def draw(groups, path):
    """The page is opaque, so that it reads the same on light and dark backgrounds."""
    lines = [line for group, results in groups.items() for line in (group, *results)]
    height = len(lines) * ROW_INCHES + HEAD_INCHES + FOOT_INCHES
    with rc_context({"font.size": 9, "svg.hashsalt": "speed", "hatch.linewidth": 0.6}):
        figure = Figure(figsize=(9.6, height), facecolor="white")
        axes = figure.add_axes((LEFT, FOOT_INCHES / height, RIGHT - LEFT, len(lines) * ROW_INCHES / height))
        _scale(axes, [line["ratio"] for line in lines if isinstance(line, dict)], len(lines))
        for row, line in enumerate(lines):
            place = {"y": 1 - (HEAD_INCHES + (row + 0.5) * ROW_INCHES) / height, "va": "center", "color": INK}
            if isinstance(line, str):
                figure.text(0.015, s=line, weight="bold", **place)
            else:
                above = lines[row - 1]
                if isinstance(above, str) or above["title"] != line["title"]:  # Or it is one more peer.
                    figure.text(0.027, s=line["title"], **place)
                figure.text(LEFT - 0.008, s=line["peer"], ha="right", **place | {"color": FAINT})
                _bar(axes, row, line)
        title = "How many times as fast as the peer Skillyard is, on the same work"
        figure.text(0.015, 1 - 0.33 / height, title, size=13, weight="bold", color=INK)
        keys = [
            Patch(label="Target met", edgecolor="white", **STYLES[True]),
            Patch(label="Target missed", edgecolor="white", **STYLES[False]),
            Line2D([], [], label="The usual target, twice as fast", **TWICE),
            Line2D([], [], label="A row's own target", **OWN_TARGET),
        ]
        corner = (0.007, 1 - 0.42 / height)
        figure.legend(handles=keys, loc="upper left", bbox_to_anchor=corner, ncols=4, frameon=False)
        figure.savefig(path, dpi=130, metadata={"Date": None} if path.suffix == ".svg" else None)


def _scale(axes, ratios, rows):
    low, high = min(0.5, *ratios) / 1.3, max(10, *ratios) * 6
    ticks = [tick for tick in (0.01, 0.1, 1, 2, 10, 100, 1000, 10_000) if low <= tick <= high]
    axes.set(xscale="log", xlim=(low, high), ylim=(rows - 0.5, -0.5), yticks=[], axisbelow=True)
    axes.set_xticks(ticks, [f"{tick:,}\N{MULTIPLICATION SIGN}" for tick in ticks])
    axes.minorticks_off()
    axes.tick_params(length=0, labeltop=True, labelcolor=FAINT)
    axes.spines[:].set_visible(False)
    axes.grid(axis="x", color=RULE)
    axes.axvline(1, color=FAINT, linewidth=1)
    axes.axvline(2, **TWICE)


def _bar(axes, row, result):
    ratio, met, target = result["ratio"], result["met"], result["target"]
    axes.barh(row, ratio - 1, left=1, height=0.68, edgecolor="white", linewidth=0, **STYLES[met])
    if target != 2:
        axes.plot(target, row, **OWN_TARGET)
    digits = 0 if ratio >= 10 else 2 if ratio < 1 or round(ratio, 1) == target else 1
    label = f"{ratio:,.{digits}f}\N{MULTIPLICATION SIGN}{'' if met else ', missed'}"
    axes.text(max(ratio, target, 2) * 1.18, row, label, va="center", color=INK if met else "#b04705")
