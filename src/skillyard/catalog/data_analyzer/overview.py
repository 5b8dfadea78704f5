"""The five analyses of a whole table."""

from collections.abc import Sequence

from skillyard import SkillValidationError
from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import batches, collect, numeric_columns, passed_over
from skillyard.toolkit.tables.table import Table

from .summary import summarize_columns

_ANOMALIES_A_COLUMN = 20
_CELLS_BESIDE_A_SERIES = 8_000_000


def analyze(table: Table, kind: str, columns: Sequence[str], time: str | None) -> Result:
    if list(columns) == ["all columns"] and "all columns" not in table.types:
        columns = []
    names = list(dict.fromkeys(map(table.column, columns))) or list(table.types)
    if time and kind in ("summary", "correlation"):
        raise SkillValidationError(f"time_column has no bearing on a {kind}. Leave it out.")
    time = time and table.column(time)
    result: Result = {"analysis": "table", "rows": table.rows, "notes": []}
    if kind in ("summary", "complete"):
        result["columns"] = summarize_columns(table, names)
    numeric = [name for name in numeric_columns(table) if name in names]
    if kind in ("correlation", "trends", "anomalies"):
        # A date among the columns is there to order them. Any other must be fit for the analysis.
        numeric_columns(table, [name for name in names if columns and "date" not in table.types[name]])
    if kind != "summary":
        result["notes"] += passed_over(table, names)
    for part in ("correlation", "trends", "anomalies"):
        if kind in (part, "complete"):
            try:
                result[part] = _part(table, part, numeric, time, result["notes"])
            except SkillValidationError as error:
                if kind == part:
                    raise
                result["notes"].append(f"No {part}: {error.message}")
    result["notes"] = list(dict.fromkeys(result["notes"]))
    return result


def _part(
    table: Table, part: str, names: list[str], time: str | None, notes: list[str]
) -> Result | list[Result]:
    if part == "correlation":
        from .correlation import correlate

        return correlate(table, names, "pearson")
    from skillyard.catalog.shared.analysis import anomalies, series, trend

    time = series.time_column(table, time)
    names = [name for name in names if name != time]
    if not names:
        raise SkillValidationError(
            f"No column holds numbers to analyse. The columns are {listed(table.types)}."
        )
    clock, found, faults = series.read_clock(table, time) if time else None, [], []
    for column in (
        column for batch in batches(table, names, _CELLS_BESIDE_A_SERIES) for column in collect(table, batch)
    ):
        try:
            if part == "trends":
                found.append(trend.find_trend(series.make_series(column, clock, trend.LEAST)))
            else:
                values = series.make_series(column, clock, anomalies.LEAST)
                found.append(anomalies.find_anomalies(values, limit=_ANOMALIES_A_COLUMN, ordered=bool(time)))
                del values  # Or it would still take up memory while the next is made.
        except SkillValidationError as error:
            faults.append(error.message)
    if not found:
        raise SkillValidationError(faults[0])
    notes += faults
    return found
