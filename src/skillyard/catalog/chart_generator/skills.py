"""The chart generator as a skill."""

from pathlib import Path
from typing import Any, Literal

from skillyard import Context, InputPath, OutputPath, SkillValidationError, skill, skill_param
from skillyard.toolkit.tables import takes_read_options

_MIME_TYPES = {"png": "image/png", "svg": "image/svg+xml", "pdf": "application/pdf", "html": "text/html"}
_TEXTS = {"type": "array", "items": {"type": "string"}}
_CHART = {
    "type": "object",
    "properties": {
        "mime_type": {"type": "string", "enum": list(_MIME_TYPES.values())},
        "data": {"type": "string", "description": "The chart in base64, unless it went to output_path."},
        "path": {"type": "string", "description": "The file that was written."},
        "x": {"type": ["string", "null"], "description": "The column of categories or positions."},
        "series": _TEXTS,
        "points": {"type": "integer", "description": "How many values the chart stands for."},
        "notes": {**_TEXTS, "description": "What was left out, merged, reordered or shortened."},
    },
    "required": ["mime_type", "x", "series", "points", "notes"],
}


@skill(
    category="data_analysis",
    aliases=["chart_generator"],
    tags=["data", "chart", "graph", "plot", "visualization"],
    capabilities=["data_analysis", "visualization"],
    supported_formats=list(_MIME_TYPES),
    examples=[
        "Make a bar chart of sales by region",
        "Plot the monthly revenue in this spreadsheet as a line graph",
        "Draw a pie chart of market share and save it as SVG",
        "Show the distribution of response times as a histogram or box plot",
        "Visualize height against weight in a scatter plot",
    ],
    output_schema=_CHART,
)
@skill_param("bins", minimum=1, maximum=1000)
@takes_read_options
def generate_chart(
    *,
    context: Context,
    data: dict[str, Any] | list[Any] | None = None,
    chart_type: Literal["bar", "line", "pie", "scatter", "histogram", "boxplot"],
    output_format: Literal["png", "svg", "pdf", "html"] = "png",
    file_path: InputPath | None = None,
    output_path: OutputPath | None = None,
    x: str | None = None,
    y: list[str] | None = None,
    group: str | None = None,
    aggregate: Literal["sum", "mean", "median", "min", "max", "count"] | None = None,
    bins: int | None = None,
    title: str | None = None,
    x_label: str | None = None,
    y_label: str | None = None,
    read_options: dict[str, Any] | None = None,
) -> dict[str, Any]:
    """Generate charts and visualizations from data, or from a table file.

    Args:
        data: Data to visualize, unless file_path is given: {"labels": ["A", "B"], "values": [3, 5]},
            {"A": 3, "B": 5}, columns such as {"month": [...], "sales": [...], "costs": [...]}, or
            {"records": [{"month": "Jan", "sales": 3}]}. A histogram or boxplot takes raw values:
            {"before": [...], "after": [...]}.
        chart_type: Type of chart to generate.
        output_format: Output format for the chart. Use png to look at it.
        file_path: A CSV, JSON, XML, spreadsheet, Parquet or SQLite file to draw in place of data.
        output_path: A .png, .svg, .pdf or .html file to write. Without it, the chart is returned.
        x: The column of categories, dates or positions.
        y: The columns of values, one series each. By default, all the numeric ones.
        group: A column whose values split the rows into series.
        aggregate: How a bar, line or pie combines the rows that have the same x.
        bins: How many bins a histogram has.
        title: The heading.
        x_label: The title of the axis of x. By default, the column's name.
        y_label: The title of the axis of y.
    """
    from .chart import Request
    from .render import render
    from .selection import select
    from .source import load

    file_format = _format_of(output_path, output_format)
    request = Request(chart_type, x, y, group, aggregate, bins, title, x_label, y_label)
    source = load(data, file_path, read_options, request)
    context.metadata.update(source.table.metadata)
    chart = select(source, request)
    content = render(chart, file_format)
    if output_path:
        output_path.write_bytes(content)
    return {
        "mime_type": _MIME_TYPES[file_format],
        **({"path": str(output_path)} if output_path else {"data": content}),
        "x": request.x,
        "series": [series.name for series in chart.series],
        "points": chart.points,
        "notes": chart.notes,
    }


def _format_of(path: Path | None, asked: str) -> str:
    if not (path and path.suffix):
        return asked
    suffix = path.suffix[1:].lower()
    if suffix not in _MIME_TYPES:
        raise SkillValidationError(f"output_path ends in {path.suffix}. End it in .png, .svg, .pdf or .html.")
    if asked not in (suffix, "png"):
        raise SkillValidationError(
            f"output_format is {asked}, but output_path ends in .{suffix}. Change one."
        )
    return suffix
