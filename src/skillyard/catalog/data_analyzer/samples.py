"""The samples to compare, from a column split by groups or from one column each."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from skillyard import SkillLimitError, SkillValidationError
from skillyard.catalog.shared.analysis import Result, listed
from skillyard.catalog.shared.analysis.source import (
    Array,
    collect,
    floats,
    numeric_columns,
    only_numeric_column,
)
from skillyard.catalog.shared.results import counted
from skillyard.toolkit.tables.table import Table

from .inference import left_out

_MOST_GROUPS = 1000
MOST_COMPARED_IN_PAIRS = 15


@dataclass
class Samples:
    """The named groups of numbers that a test compares, without their missing values."""

    names: list[str]
    values: list[Array]
    paired: bool
    notes: list[str]

    def describe(self) -> list[Result]:
        return [
            {"name": name, "n": len(values), "mean": float(values.mean()), "median": float(np.median(values))}
            | {"std": float(values.std(ddof=1)) if len(values) > 1 else None}
            for name, values in zip(self.names, self.values, strict=True)
        ]

    def need(self, least: int) -> None:
        for name, values in zip(self.names, self.values, strict=True):
            if len(values) < least:
                raise SkillValidationError(
                    f"{name!r} has {counted(len(values), 'value')}. Each sample needs {least} or more."
                )

    def need_variation(self) -> None:
        if min(values.min() for values in self.values) == max(values.max() for values in self.values):
            raise SkillValidationError("All the values are the same, so there is nothing to test.")

    def differences(self, mu: float | None) -> Array:
        """Of one sample from `mu`, or within each pair."""
        if len(self.values) == 1 and mu is None:
            raise SkillValidationError(
                f"There is one sample, {self.names[0]!r}. Give mu, the value to test it against, or else a "
                "group or a second column."
            )
        differences: Array = self.values[0] - (self.values[1] if len(self.values) == 2 else 0) - (mu or 0)
        # 0.3 - 0.2 and 0.2 - 0.1 are a tie, though not as floats.
        largest = max(abs(mu or 0), *(np.abs(values).max() for values in self.values))
        return (
            np.round(differences, 14 - int(np.ceil(np.log10(largest)))) if largest > 1e-200 else differences
        )


def draw(table: Table, columns: list[str] | None, group: str | None, paired: bool) -> Samples:
    samples = (
        _by_group(table, columns, table.column(group), paired)
        if group
        else _by_column(table, columns, paired)
    )
    samples.need(1)
    return samples


def _by_column(table: Table, columns: list[str] | None, paired: bool) -> Samples:
    table.refuse_doubts(() if columns else table.types, "number")
    names = numeric_columns(table, columns) or [only_numeric_column(table, "columns")]
    _bound(len(names))
    frame = collect(table, names)
    if paired:
        if len(names) < 2:
            raise SkillValidationError(
                "paired needs a column for each measurement, such as before and after."
            )
        frame = frame.drop_nulls()
    values = [floats(column) for column in frame]
    return Samples(
        names, [each[~np.isnan(each)] for each in values], paired, left_out(table.rows - len(frame))
    )


def _by_group(table: Table, columns: list[str] | None, group: str, paired: bool) -> Samples:
    if paired:
        raise SkillValidationError(
            "With group, nothing says which rows form a pair. Give each measurement its own column, and name "
            "those in columns."
        )
    names = [name for name in map(table.column, columns or []) if name != group]
    if len(names) > 1:
        raise SkillValidationError(f"With group, name one column to compare, not {listed(names)}.")
    name = table.column(names[0], numeric=True) if names else only_numeric_column(table, "columns", group)
    frame = collect(table, [group, name]).drop_nulls()
    frame = pl.DataFrame({"group": frame[group], "value": floats(frame[name])})
    _bound(count := frame["group"].n_unique())
    if count < 2:
        raise SkillValidationError(
            f"Column {group!r} has {counted(count, 'group')} with values. It needs two."
        )
    # Sorted, so that the sign of a difference does not hang on the order of the rows.
    groups = frame.group_by("group").agg("value").sort("group")
    values = [each.to_numpy() for each in groups["value"]]
    return Samples(list(map(str, groups["group"])), values, False, left_out(table.rows - len(frame)))


def _bound(count: int) -> None:
    if count > _MOST_GROUPS:
        raise SkillLimitError(
            f"That makes {count:,} samples, over the limit of {_MOST_GROUPS:,}. Choose another group."
        )
