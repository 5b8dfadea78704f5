"""Make a table of records whose values have types, as those of JSON and databases do."""

import json
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl

from skillyard import SkillLimitError

from .columns import Typist
from .grids import as_text
from .table import MAX_ABSENT_CELLS, ROW, Options, Report, Table, check_width, pick, unique_names

# Polars would take these members of an object for patterns.
_ODD_KEY = re.compile(r"\*|\^.*\$|.*\x00.*|", re.DOTALL)


def by_column(records: Iterable[Any]) -> dict[str, list[Any]]:
    columns: dict[str, list[Any]] = {}
    count = cells = 0
    for record in records:
        for name, value in record.items() if isinstance(record, Mapping) else [("value", record)]:
            if (values := columns.get(name)) is None:
                values = columns[name] = []
                check_width(len(columns))
            if len(values) < count:
                values.extend([None] * (count - len(values)))
            values.append(value)
            cells += 1
        count += 1
        if count * len(columns) - cells > MAX_ABSENT_CELLS:
            raise SkillLimitError("The records share too few keys to form a table. Give them the same keys.")
    for values in columns.values():
        values.extend([None] * (count - len(values)))
    return columns


def read_columns(
    columns: dict[str, list[Any]], options: Options, report: Report, typed: bool, all_text: bool = False
) -> Table:
    """Keep the values' own types. Text may turn out to hold dates, or with `all_text` anything."""
    if any(name[:1] in ("", "\0") for name in columns):  # The reader's own columns start with a NUL.
        columns = dict(
            zip(unique_names([name.lstrip("\0") for name in columns]), columns.values(), strict=True)
        )
    kept = {pick(name, columns, "column") for name in options.text_columns}
    series, untyped, text = [], list[str](), list[str]()
    for name, values in columns.items():
        if options.missing_values:
            values = [None if value in options.missing_values else value for value in values]
        kinds = set(map(type, values)) - {type(None)}
        if name in kept or (exact := exact_series(name, values, kinds)) is None:
            if nested := bool(kinds & {dict, list}):
                report.note(f"Column {name!r} holds values of several shapes, so it is given as JSON text.")
            elif name not in kept:
                untyped.append(name)
            write = _as_json if nested else as_text
            exact = pl.Series(name, [None if value is None else write(value) for value in values], pl.String)
        elif kinds == {str}:
            (untyped if all_text else text).append(name)
        series.append(exact)
    frame = pl.DataFrame(series)
    if not (typed and (untyped or text)):
        return report.table(frame.lazy(), frame.height)
    typist = Typist(frame.lazy().with_row_index(ROW, 1), options, report, usual_decimal=".")
    return report.table(typist.convert(untyped + text, only_dates=text), frame.height)


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def exact_series(name: str, values: list[Any], kinds: set[type]) -> pl.Series | None:
    """Give a series if one type holds all the values unchanged."""
    if not kinds:
        return pl.Series(name, values, pl.String)
    if kinds == {int}:
        fits = all(value is None or -(2**63) <= value < 2**63 for value in values)
        return pl.Series(name, values, pl.Int64) if fits else None
    if kinds <= {int, float}:
        fits = int not in kinds or all(type(value) is not int or abs(value) <= 2**53 for value in values)
        return pl.Series(values, dtype=pl.Float64, strict=False).fill_nan(None).alias(name) if fits else None
    if len(kinds) > 1:
        return None
    if not kinds & {dict, list}:
        return pl.Series(name, values)
    # Polars drops or converts the nested values that do not fit the type that it infers.
    with suppress(pl.exceptions.PolarsError, TypeError, ValueError, OverflowError):
        series = pl.from_dicts([{"v": value} for value in values], infer_schema_length=None).to_series()
        if "Struct({})" not in str(series.dtype) and _same(series.to_list(), values):
            return series.alias(name)
    return None


def _same(made: Any, given: Any) -> bool:
    if isinstance(made, dict) and isinstance(given, dict):
        return (
            given.keys() <= made.keys()
            and not any(map(_ODD_KEY.fullmatch, made))
            and all(_same(value, given.get(key)) for key, value in made.items())
        )
    if isinstance(made, list) and isinstance(given, list):
        return len(made) == len(given) and all(map(_same, made, given))
    return bool(made == given) and isinstance(made, bool) == isinstance(given, bool)
