"""The pattern detectors as skills."""

from typing import Literal

from skillyard import Context, InputPath, skill_param
from skillyard.catalog.shared.analysis import (
    Data,
    ReadOptions,
    Result,
    analysis_skill,
    fields,
    output,
    takes_table,
)

_COLUMN = skill_param("column", description="The numeric column. Leave it out if there is only one.")
_TIME = skill_param(
    "time_column",
    description="The column of dates or numbers that orders the values. By default the only column of "
    "dates, or one named like year or time, or else the order of the rows.",
)


def _about_series(**kinds: str | Result) -> Result:
    return output(column="string", time_column="string?", n="integer", **kinds)


@analysis_skill(
    ["time series", "trend"],
    _about_series(
        direction="string",
        slope="number",
        per="string",
        confidence_interval={"type": "number"},
        p_value="number",
        fitted_start="number",
        fitted_end="number",
        percent_change="number?",
    ),
    [
        "Are sales going up or down over time?",
        "How fast is our traffic growing per month?",
        "Is the rise in temperature a real trend or just noise?",
        "Find the long-term trend in this time series",
    ],
)
@takes_table
@_COLUMN
@_TIME
def detect_trend(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    column: str | None = None,
    time_column: str | None = None,
    read_options: ReadOptions = None,
) -> Result:
    """Find whether a time series rises or falls, and how fast, allowing for seasons and outliers."""
    from skillyard.catalog.shared.analysis import series, source, trend

    table = source.load(data, file_path, read_options, context)
    return trend.find_trend(series.read_series(table, column, time_column, trend.LEAST))


@analysis_skill(
    ["time series", "seasonality"],
    _about_series(
        seasonal="boolean",
        step="string",
        seasons=fields(
            period="number",
            duration="string",
            strength="number",
            peak_to_trough="number",
            profile={"type": ["number", "null"]},
        ),
    ),
    [
        "Does demand follow a weekly pattern?",
        "Find the seasonality in monthly sales",
        "What is the period of this repeating signal?",
        "At what time of day does the load usually peak?",
    ],
)
@takes_table
@_COLUMN
@_TIME
def detect_seasonality(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    column: str | None = None,
    time_column: str | None = None,
    read_options: ReadOptions = None,
) -> Result:
    """Find the cycles of a time series, such as daily, weekly or yearly, with their strength and peaks."""
    from skillyard.catalog.shared.analysis import seasons, series, source

    table = source.load(data, file_path, read_options, context)
    return seasons.find_seasonality(series.read_series(table, column, time_column, seasons.LEAST))


@analysis_skill(
    ["time series", "change points"],
    _about_series(
        change_points=fields(row="integer", kind="string", before="number", after="number"),
        segments=fields(n="integer", mean="number", std="number"),
    ),
    [
        "When did the conversion rate shift?",
        "Find the structural breaks in this series",
        "On which day did latency jump to a new level?",
        "When did growth start to slow down?",
    ],
)
@takes_table
@_COLUMN
@_TIME
def detect_change_points(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    column: str | None = None,
    time_column: str | None = None,
    read_options: ReadOptions = None,
) -> Result:
    """Find the moments when a time series lastingly changed its level, its slope or its spread."""
    from skillyard.catalog.shared.analysis import changes, series, source

    table = source.load(data, file_path, read_options, context)
    return changes.find_change_points(series.read_series(table, column, time_column, changes.LEAST))


@analysis_skill(
    ["time series", "anomalies", "outliers"],
    _about_series(
        count="integer",
        flagged_points="integer",
        anomalies=fields(
            row="integer",
            value="number",
            expected="number",
            direction="string",
            score="number",
            points="integer",
        ),
    ),
    [
        "Find the anomalies in this server's CPU metrics",
        "Were there any unusual spikes or dips last month?",
        "Spot outliers in these sensor readings",
        "Which days had abnormal order volume?",
    ],
)
@takes_table
@_COLUMN
@_TIME
@skill_param("limit", minimum=1, maximum=10_000)
def detect_anomalies(
    context: Context,
    data: Data = None,
    file_path: InputPath | None = None,
    column: str | None = None,
    time_column: str | None = None,
    sensitivity: Literal["low", "medium", "high"] = "medium",
    limit: int = 100,
    read_options: ReadOptions = None,
) -> Result:
    """Find spikes, dips and unusual stretches in a time series, allowing for its trend and seasons.

    Args:
        sensitivity: high finds smaller anomalies, and raises more false alarms.
        limit: The most to list. The strongest are kept.
    """
    from skillyard.catalog.shared.analysis import anomalies, series, source

    table = source.load(data, file_path, read_options, context)
    values = series.read_series(table, column, time_column, anomalies.LEAST)
    return anomalies.find_anomalies(values, sensitivity, limit)
