"""From a chart to the bytes of a file."""

import html
import io
import warnings
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.text import Text

from skillyard import SkillUnavailableError
from skillyard.catalog.shared.analysis import listed

from .axes import HEIGHT, WIDTH
from .chart import Chart
from .fonts import fonts_for
from .labels import fit, one_line
from .marks import DRAW

_DPI = 150
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.color": "#222222",
    "axes.labelcolor": "#222222",
    "axes.labelpad": 7,
    "axes.edgecolor": "#888888",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "grid.color": "#E3E3E3",
    "xtick.color": "#444444",
    "ytick.color": "#444444",
    "legend.frameon": False,
    "figure.constrained_layout.h_pad": 0.12,
    "figure.constrained_layout.w_pad": 0.12,
    "agg.path.chunksize": 2000,
    "pdf.fonttype": 42,  # Journals refuse Type 3 fonts.
    "svg.hashsalt": "chart",  # The same data then gives the same bytes, as it does without a date.
}
_NO_DATE: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
_PAGE = """<!doctype html>
<html>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
  content="default-src 'none'; style-src 'unsafe-inline'; img-src data:">
<title>{title}</title>
<style>figure {{ margin: 2rem auto; max-width: 60rem }} svg {{ width: 100%; height: auto }}</style>
<figure role="img" aria-label="{description}">
{svg}</figure>
</html>
"""


def render(chart: Chart, file_format: str) -> bytes:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        figure = draw(chart)
        texts = figure.findobj(Text)
        families, missing = fonts_for(text.get_text() for text in texts)
        for text in texts:
            text.set_fontfamily([*families, *["sans-serif"] * bool(missing)])
        # Every visible character has just been checked.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if missing:
            _leave_to_the_viewer(chart, missing, file_format)
        saved_as = "svg" if file_format == "html" else file_format
        figure.savefig(content := io.BytesIO(), format=saved_as, dpi=_DPI, metadata=_NO_DATE.get(saved_as))
    return _page(chart, content.getvalue().decode()) if file_format == "html" else content.getvalue()


def draw(chart: Chart) -> Figure:
    figure = Figure((WIDTH, HEIGHT), _DPI, layout="compressed" if chart.kind == "pie" else "constrained")
    axes = figure.add_subplot()
    DRAW[chart.kind](figure, axes, chart)
    axes.set_xlabel(fit(chart, chart.x_label, 56, 2))
    axes.set_ylabel(fit(chart, chart.y_label, 44, 2))
    if chart.title:
        figure.suptitle(fit(chart, chart.title, int(7.5 * figure.get_figwidth())), size=14)
    if chart.caption:
        axes.set_title(chart.caption, size=10, color="#666666")
    return figure


def _leave_to_the_viewer(chart: Chart, missing: list[str], file_format: str) -> None:
    problem = f"No font on this machine has {listed(missing)}"
    if file_format not in ("svg", "html"):
        raise SkillUnavailableError(
            f"{problem}. Ask for svg or html, where the viewer's fonts draw them, or remove them, or install "
            "a font for all users (on Debian: apt install fonts-noto-core fonts-noto-cjk)."
        )
    matplotlib.rcParams["svg.fonttype"] = "none"
    chart.note(f"{problem}, so the viewer's fonts draw the labels.")


def _page(chart: Chart, svg: str) -> bytes:
    title = one_line(chart.title)[:300] or f"{chart.kind.capitalize()} chart"
    description = one_line(f"{title}: {listed(series.name for series in chart.series)}")
    page = _PAGE.format(
        title=html.escape(title), description=html.escape(description), svg=svg[svg.index("<svg") :]
    )
    return page.encode()
