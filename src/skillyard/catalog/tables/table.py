"""What the reader takes and gives."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from skillyard import SkillValidationError


@dataclass(frozen=True)
class Options:
    """See `READ_OPTIONS`."""

    sheet: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    decimal: str | None = None
    date_order: str | None = None
    missing_values: Sequence[str] = ()
    text_columns: Sequence[str] = ()


@dataclass(frozen=True)
class Table:
    frame: pl.LazyFrame
    rows: int
    metadata: dict[str, Any]

    @property
    def types(self) -> dict[str, str]:
        return {name: type_name(dtype) for name, dtype in self.frame.collect_schema().items()}

    def column(self, name: str, numeric: bool = False) -> str:
        types = self.types
        name = pick(name, types, "column")
        if numeric and types[name] not in ("integer", "number"):
            notes = [note for note in self.metadata.get("notes", []) if note.startswith(f"Column {name!r}")]
            raise SkillValidationError(notes[0] if notes else f"Column {name!r} is {types[name]}, not numeric.")
        return name


def type_name(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    if dtype.is_nested():
        return "nested"
    names: dict[Any, str] = {pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "datetime", pl.Time: "time"}
    return names.get(dtype.base_type(), "text")


def pick(name: str, names: Iterable[str], kind: str) -> str:
    """Find a name, in any case if that leaves no doubt."""
    names = list(names)
    if name in names:
        return name
    alike = [known for known in names if known.casefold() == name.strip().casefold()]
    if len(alike) == 1:
        return alike[0]
    near = difflib.get_close_matches(name, names, n=1)
    hint = f"Did you mean {near[0]!r}?" if near else f"Choose among {', '.join(map(repr, names[:40]))}."
    raise SkillValidationError(f"There is no {kind} {name!r}. {hint}")
