"""What the reader takes and gives."""

import difflib
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from skillyard import SkillLimitError, SkillValidationError

MAX_COLUMNS = 16_384
# Cells that a table has and its file leaves out. Without a limit, a small file could fill the memory.
MAX_ABSENT_CELLS = 50_000_000
NUMERIC = ("integer", "number")
# The column that holds each row's number in the file while it is read.
ROW = "\0row"
_MAX_LISTED_ROWS = 20


@dataclass(frozen=True)
class Options:
    """See `READ_OPTIONS`."""

    sheet: str | None = None
    delimiter: str | None = None
    encoding: str | None = None
    header_row: int | None = None
    footer_rows: int | None = None
    total_rows: Sequence[int] | None = None
    decimal: str | None = None
    date_order: str | None = None
    latest_year: int | None = None
    missing_values: Sequence[str] = ()
    text_columns: Sequence[str] = ()
    needed: Collection[str] | None = None
    """The only columns that the caller will use, in lower case. Others may be unchecked or empty."""

    @classmethod
    def of(cls, given: Mapping[str, Any] | None) -> "Options":
        return cls(**{key: value for key, value in (given or {}).items() if value is not None})


@dataclass(frozen=True)
class PossibleTotal:
    """A row that was kept although it may be a total, in which case a sum would count everything twice."""

    message: str
    columns: list[str]
    """Those in which it may hold a total."""
    labels: list[str]
    """Those by which a query can tell it from the other rows."""


@dataclass(frozen=True)
class Table:
    """What `read_table` gives: rows that are all checked, and what the reader did and doubts."""

    frame: pl.LazyFrame
    rows: int
    metadata: dict[str, Any]
    doubts: dict[str, str] = field(default_factory=dict)
    resembles: dict[str, str] = field(default_factory=dict)
    """For each column in doubt: number, date, time, identifier, quantity or formula."""
    possible_total: PossibleTotal | None = None

    @cached_property
    def types(self) -> dict[str, str]:
        return {name: type_name(dtype) for name, dtype in self.frame.collect_schema().items()}

    def column(self, name: str, numeric: bool = False) -> str:
        types = self.types
        name = pick(name, types, "column")
        if numeric and types[name] not in NUMERIC:
            raise SkillValidationError(
                self.doubts.get(name, f"Column {name!r} is {types[name]}, not numeric.")
            )
        return name

    def refuse_doubts(self, names: Iterable[str], *kinds: str) -> None:
        """A column with one stray word must not just vanish from those that a call takes by default."""
        for name in names:
            if self.resembles.get(name) in (*kinds, "formula"):
                raise SkillValidationError(self.doubts[name])

    def refuse_totals(self, names: Iterable[str]) -> None:
        """Call this before adding up or averaging whole columns."""
        if self.possible_total and not set(names).isdisjoint(self.possible_total.columns):
            raise SkillValidationError(self.possible_total.message)

    def distinct(self, *names: str) -> int:
        rows = self.frame.select(map(col, names)).unique().select(pl.len())
        return int(rows.collect(engine="streaming").item())


@dataclass
class Report:
    """Collects what the reader did."""

    metadata: dict[str, Any] = field(default_factory=dict)
    doubts: dict[str, str] = field(default_factory=dict)
    resembles: dict[str, str] = field(default_factory=dict)
    possible_total: PossibleTotal | None = None

    def note(self, text: str) -> None:
        self.metadata.setdefault("notes", []).append(text)

    def doubt(self, column: str, resembles: str, text: str) -> None:
        self.resembles[column] = resembles
        self.doubts[column] = f"Column {column!r} stays text: {text}"
        self.note(self.doubts[column])

    def leave_out(self, reason: str, rows: Sequence[int] | pl.Series, cells: Iterable[Any] = ()) -> None:
        if len(rows):
            entry = {"reason": reason, "count": len(rows), "rows": list(rows[:_MAX_LISTED_ROWS])}
            if text := " | ".join(str(cell).strip() for cell in cells if cell):
                entry["text"] = text[:300]
            self.metadata.setdefault("rows_left_out", []).append(entry)

    def table(self, frame: pl.LazyFrame, rows: int) -> Table:
        return Table(frame, rows, self.metadata, self.doubts, self.resembles, self.possible_total)


def type_name(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "integer" if dtype.is_integer() else "number"
    if dtype.is_nested():
        return "nested"
    names: dict[Any, str] = {
        pl.Boolean: "boolean",
        pl.Date: "date",
        pl.Datetime: "datetime",
        pl.Time: "time",
        pl.Duration: "duration",
    }
    return names.get(dtype.base_type(), "text")


def col(name: str) -> pl.Expr:
    """Select a column by its exact name, where `pl.col` takes `*` and `^...$` as patterns."""
    if name == "*" or (name.startswith("^") and name.endswith("$")):
        return pl.col(f"^{pl.escape_regex(name)}$")
    return pl.col(name)


def cell_text(name: str) -> pl.Expr:
    return col(name).cast(pl.String).str.strip_chars().fill_null("")


def gather(frame: pl.LazyFrame, **facts: pl.Expr) -> dict[str, Any]:
    return frame.select(**facts).collect(engine="streaming").row(0, named=True)


def first_value(values: pl.LazyFrame) -> tuple[int, str]:
    row, text = values.select(ROW, "text").head(1).collect(engine="streaming").row(0)
    return row, text[:60]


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


def unique_names(labels: Sequence[str]) -> list[str]:
    """Name the unnamed columns, and number those that repeat a name."""
    check_width(len(labels))
    given, uses = set(labels), dict[str, int]()
    names: dict[str, None] = {}
    for place, label in enumerate(labels, 1):
        name = base = label or f"column_{place}"
        while name in names or (name != label and name in given):
            uses[base] = uses.get(base, 1) + 1
            name = f"{base}_{uses[base]}"
        names[name] = None
    return list(names)


def check_width(columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise SkillLimitError(f"The table has more than {MAX_COLUMNS:,} columns. Split or transpose it.")
