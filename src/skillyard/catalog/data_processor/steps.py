"""The steps of a transformation. Names and values become expressions, and are never parsed as code."""

import operator
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from typing import Any

import msgspec
import polars as pl

from skillyard import SkillValidationError
from skillyard.toolkit.tables import clocks
from skillyard.toolkit.tables.table import Table, col, pick, type_name

_ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
_SEARCHES: dict[str, Callable[[pl.Expr, str], pl.Expr]] = {
    "contains": lambda text, part: text.str.contains(part, literal=True),
    "starts_with": lambda text, part: text.str.starts_with(part),
    "ends_with": lambda text, part: text.str.ends_with(part),
}
_TYPES: dict[str, Any] = {
    "boolean": bool,
    "date": date,
    "datetime": datetime,
    "time": time,
    "duration": timedelta,
}


class Steps:
    """A table on its way through `transform`, which calls one method for each step that was asked for."""

    def __init__(self, table: Table) -> None:
        self.frame, self.doubts, self._table = table.frame, dict(table.doubts), table
        # The columns that rows were filtered or grouped by.
        self._selected: set[str] = set()

    def _name(self, name: str, ordered: bool = False) -> str:
        name = pick(name, self.frame.collect_schema(), "column")
        if ordered and name in self.doubts:
            raise SkillValidationError(self.doubts[name])
        return name

    def join(self, other: Table, on: list[str] | dict[str, str], how: Any) -> None:
        pairs = on.items() if isinstance(on, dict) else zip(on, on, strict=True)
        keys = {self._name(left): other.column(right) for left, right in pairs}
        frame, own, theirs = other.frame, self.frame.collect_schema(), other.frame.collect_schema()
        for left, right in keys.items():
            if own[left].is_numeric() and theirs[right].is_numeric():
                if own[left].is_integer() != theirs[right].is_integer():
                    self.frame = self.frame.with_columns(col(left).cast(pl.Float64))
                    frame = frame.with_columns(col(right).cast(pl.Float64))
            elif type_name(own[left]) != type_name(theirs[right]):
                raise SkillValidationError(
                    f"The key {left!r} is {type_name(own[left])}, but {type_name(theirs[right])} in the "
                    "second table. List it in text_columns of both read_options and join_read_options."
                )
        self.frame = self.frame.join(
            frame,
            how=how,
            left_on=list(map(col, keys)),
            right_on=list(map(col, keys.values())),
            coalesce=True,
            maintain_order="left_right",
        )
        self.doubts.update((name + "_right" * (name in own), doubt) for name, doubt in other.doubts.items())

    def filter(self, column: str, op: str, value: Any = None) -> None:
        name = self._name(column, ordered=op in _ORDERINGS)
        cell = col(name)
        self._selected.add(name)
        if op in ("=", "!=", "in", "not_in"):  # 2024-02-01 would equal no date that stayed 01/02/2024.
            self._table.refuse_doubts([name], "date")
        if op in ("is_missing", "is_present"):
            test = cell.is_null() == (op == "is_missing")
        elif value is None:
            raise SkillValidationError(f"The condition on {name!r} needs a value, or the op is_missing.")
        elif op in _SEARCHES:
            test = _SEARCHES[op](cell.cast(pl.String), str(value))
        else:
            values = value if isinstance(value, list) and op in ("in", "not_in") else [value]
            kind = type_name(dtype := self.frame.collect_schema()[name])
            if kind == "datetime" and all(isinstance(each, str) and len(each) == 10 for each in values):
                cell, kind = cell.dt.date(), "date"
            values = [_as_kind(each, kind, name, getattr(dtype, "time_zone", None)) for each in values]
            if op in _ORDERINGS:
                test = _ORDERINGS[op](cell, pl.lit(values[0]))
            else:
                if len(values) == 1:
                    equal = cell == pl.lit(values[0])
                elif kind in ("integer", "number") and (float in map(type, values) or kind == "number"):
                    equal = cell.cast(pl.Float64).is_in(list(map(float, values)))
                else:
                    equal = cell.is_in(values)
                test = equal.fill_null(False) == (op in ("=", "in"))
        self.frame = self.frame.filter(test)

    def deduplicate(self, columns: list[str] | None) -> None:
        keys = [col(self._name(name)) for name in columns or []]
        self.frame = self.frame.unique(keys or None, keep="first", maintain_order=True)

    def group(self, by: list[str], aggregates: list[dict[str, str]]) -> None:
        keys = [col(self._name(name)) for name in by]
        self._selected.update(map(self._name, by))
        values = [self._aggregate(**aggregate) for aggregate in aggregates]
        self.frame = (
            self.frame.group_by(keys, maintain_order=True).agg(values) if keys else self.frame.select(values)
        )

    def _aggregate(self, function: str, column: str | None = None, name: str | None = None) -> pl.Expr:
        if column is None:
            if function != "count":
                raise SkillValidationError(f"The aggregate {function} needs a column.")
            return pl.len().alias(name or "count")
        column = self._name(column, ordered=function not in ("count", "count_distinct", "first", "last"))
        cell, dtype = col(column), self.frame.collect_schema()[column]
        if function == "sum" and dtype == pl.Time:  # Hours worked, such as 7:30.
            cell = cell.cast(pl.Duration("ns"))
        if function in ("sum", "mean", "median", "std") and type_name(dtype) in ("text", "nested"):
            raise SkillValidationError(f"Column {column!r} is {type_name(dtype)}, so it has no {function}.")
        total = self._table.possible_total
        if total and function in ("sum", "mean", "median", "std") and self._selected.isdisjoint(total.labels):
            self._table.refuse_totals([column])
        if function == "count_distinct":
            value = cell.drop_nulls().n_unique()
        elif function == "sum":
            value = pl.when(cell.count() > 0).then(
                (cell.cast(pl.Int128) if dtype.is_integer() else cell).sum()
            )
        else:
            value = getattr(cell, function)()
        return value.alias(name or f"{function}_{column}")

    def sort(self, columns: list[str]) -> None:
        schema = self.frame.collect_schema()
        falling = [name.startswith("-") and name not in schema for name in columns]
        keys = [
            col(self._name(name[falls:], ordered=True)) for name, falls in zip(columns, falling, strict=True)
        ]
        self.frame = self.frame.sort(keys, descending=falling, nulls_last=True, maintain_order=True)

    def select(self, columns: list[str] | dict[str, str]) -> None:
        names = columns if isinstance(columns, dict) else dict.fromkeys(columns, "")
        self.frame = self.frame.select(
            col(self._name(old)).alias(new or self._name(old)) for old, new in names.items()
        )


def _as_kind(value: Any, kind: str, column: str, zone: str | None) -> Any:
    if kind == "text" and isinstance(value, str | int | float) and not isinstance(value, bool):
        return str(value)
    if kind in ("time", "duration") and isinstance(value, str):
        lengths = pl.coalesce(
            clocks.nanoseconds(pl.lit(value), form) for form in (clocks.CLOCK, clocks.SPELT)
        )
        if (length := pl.select(lengths).item()) is not None:
            span = timedelta(microseconds=length // 1000)
            return span if kind == "duration" or span.days else (datetime.min + span).time()
    try:
        value = msgspec.convert(value, _TYPES.get(kind, int | float), strict=False)
    except msgspec.ValidationError:
        example = {"date": " such as 2024-01-31", "datetime": " such as 2024-01-31T09:30:00"}.get(kind, "")
        raise SkillValidationError(
            f"Column {column!r} is {kind}, and {value!r} is not. Give a value of that type{example}."
        ) from None
    if isinstance(value, datetime) and zone:
        return value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
    return value
