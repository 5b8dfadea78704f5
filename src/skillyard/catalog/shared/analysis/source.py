"""From a call's data or file to columns of numbers."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from skillyard import Context, SkillValidationError
from skillyard.toolkit.tables.reader import read_table
from skillyard.toolkit.tables.records import by_column, read_columns
from skillyard.toolkit.tables.table import NUMERIC, Options, Report, Table, col

from . import Data, ReadOptions, listed

Array = NDArray[Any]

LARGEST = 1e70
"""Fourth powers of the values, which a variance's standard error needs, must still be floats."""
_CELLS_AT_ONCE = 20_000_000


def load(data: Data, file_path: Path | None, read_options: ReadOptions, context: Context) -> Table:
    if (data is None) == (file_path is None):
        raise SkillValidationError("Give exactly one of data and file_path.")
    if file_path is None and read_options:
        raise SkillValidationError("read_options applies to file_path only. Leave it out with data.")
    if file_path:
        table = read_table(file_path, read_options)
    else:
        table = read_columns(_columns(data), Options(), Report(), typed=True)
    context.metadata.update(table.metadata)
    return table


def _columns(data: Any) -> dict[str, list[Any]]:
    if not data:
        raise SkillValidationError("data is empty. Give some values.")
    if isinstance(data, dict):
        for name, values in data.items():
            if not isinstance(values, list):
                raise SkillValidationError(f"data[{name!r}] must be a list: the values of that column.")
        longest = max(map(len, data.values()))
        return {name: values + [None] * (longest - len(values)) for name, values in data.items()}
    if all(isinstance(row, dict) for row in data):
        return by_column(data)
    if any(isinstance(row, dict | list) for row in data):
        raise SkillValidationError(
            'data must be numbers [3, 5], rows [{"x": 1, "y": 3}], or named columns {"x": [1], "y": [3]}.'
        )
    return {"value": list(map(_unquoted, data))}


def _unquoted(value: Any) -> Any:
    """A command line, and many a model, gives each number as text."""
    with suppress(msgspec.DecodeError):
        return msgspec.json.decode(value, type=int | float) if isinstance(value, str) else value
    return value


def numeric_columns(table: Table, names: Sequence[str] | None = None) -> list[str]:
    """The named columns, which must be numeric, or else all that are."""
    if names:
        return list(dict.fromkeys(table.column(name, numeric=True) for name in names))
    return [name for name, kind in table.types.items() if kind in NUMERIC]


def passed_over(table: Table, names: Iterable[str]) -> list[str]:
    """Why those of the columns that look like numbers are not analysed."""
    return [table.doubts[name] for name in names if table.resembles.get(name) == "number"]


def only_numeric_column(table: Table, parameter: str, besides: str | None = None) -> str:
    table.refuse_doubts((name for name in table.types if name != besides), "number")
    names = [name for name in numeric_columns(table) if name != besides]
    if len(names) == 1:
        return names[0]
    if names:
        raise SkillValidationError(f"Say which column to use: set {parameter} to one of {listed(names)}.")
    others = [name for name in table.types if name != besides]
    if len(others) == 1:
        table.column(others[0], numeric=True)  # Its error names the value that is in the way.
    raise SkillValidationError(f"No column holds numbers to analyse. The columns are {listed(table.types)}.")


def collect(table: Table, names: Sequence[str]) -> pl.DataFrame:
    return table.frame.select(map(col, dict.fromkeys(names))).collect(engine="streaming")


def batches(table: Table, names: Sequence[str], cells: int = _CELLS_AT_ONCE) -> Iterator[Sequence[str]]:
    """As many columns at a time as fit in memory."""
    width = max(1, cells // max(1, table.rows))
    return (names[start : start + width] for start in range(0, len(names), width))


def floats(column: pl.Series, first_row: int = 1) -> Array:
    """The values, with NaN where one is missing."""
    values = column.cast(pl.Float64).to_numpy()
    if len(values) and max(np.fmax.reduce(values), -np.fmin.reduce(values)) > LARGEST:
        row = int(np.argmax(np.abs(values) > LARGEST))
        raise SkillValidationError(
            f"Column {column.name!r} holds {values[row]} in row {row + first_row}, which is too large. "
            "Remove it, or list it in read_options.missing_values."
        )
    return values
