"""DuckDB, shut off from files and the network, with tables that our reader hands it."""

import json
import re
from collections.abc import Iterable
from typing import Any, Self

import duckdb
import polars as pl

from skillyard import SkillValidationError

from .results import packed
from .syntax import Node

_CONFIG: dict[str, Any] = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "temp_directory": "",
    "async_threads": 0,
    "threads": 1,
}
# As in SQLite, a division by zero gives NULL, so that one odd row does not fail the whole query.
_SETTINGS = "SET TimeZone = 'UTC'; SET error_on_division_by_zero = false; SET ieee_floating_point_ops = false"
# Functions of SQLite that DuckDB lacks.
_FUNCTIONS = {
    "julianday": "(moment) AS epoch(moment::TIMESTAMP) / 86400 + 2440587.5",
    "datetime": "(moment) AS moment::TIMESTAMP",
    "iif": "(test, yes, no) AS CASE WHEN test THEN yes ELSE no END",
}
_WANTS_TEXT = re.compile(
    r"argument types '(!?~~\*?|substr|substring|left|right|instr|replace|starts_with)\((?:DATE|TIME|BIGINT)"
)
_WIDE_ARITHMETIC = """
CREATE MACRO "*"(a BIGINT, b BIGINT) AS multiply(a::HUGEINT, b), (a, b) AS multiply(a, b);
CREATE MACRO "+"(a) AS a, (a BIGINT, b BIGINT) AS add(a::HUGEINT, b), (a, b) AS add(a, b);
CREATE MACRO "-"(a) AS subtract(a), (a BIGINT, b BIGINT) AS subtract(a::HUGEINT, b), (a, b) AS subtract(a, b);
"""
# Polars has no type for these, or gets them as bytes.
_AS_TEXT = {"INTERVAL", "UHUGEINT", "BIGNUM", "BIT", "TIME WITH TIME ZONE", "ENUM", "UNION"}


def _macros_for(error: str) -> str | None:
    """Give what lets a query run that failed so. Only a query that needs them gets them."""
    # 128 bits are slower, and some functions do not take them.
    if "Overflow in" in error:
        return _WIDE_ARITHMETIC
    if not (found := _WANTS_TEXT.search(error)):
        return None
    # Those who see 2024-03-15 in a file take it for text, as SQLite does.
    others = {"substr": ["b", "b, c"], "substring": ["b", "b, c"], "replace": ["b, c"]}.get(found[1], ["b"])
    forms = (f'(a, {more}) AS system.main."{found[1]}"(a::VARCHAR, {more})' for more in others)
    return f'CREATE MACRO "{found[1]}"{", ".join(forms)}'


class _Stream:
    """A table in Arrow's protocol, which DuckDB reads anew for each scan. It spares us pyarrow."""

    def __init__(self, frame: pl.LazyFrame) -> None:
        self._frame, self._schema = frame, frame.collect_schema()

    def __arrow_c_schema__(self) -> object:
        return self._schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        batches: Any = self._frame.collect_batches(engine="streaming")
        return batches.__arrow_c_stream__()


def _new_database() -> duckdb.DuckDBPyConnection:
    """Give an empty database that has no threads yet, and so survives a fork."""
    database = duckdb.connect(config=_CONFIG)
    database.execute(_SETTINGS).fetchall()
    return database


# To start one takes 30 ms. Made at import, it is made once, and each fresh worker inherits a copy of its own.
_unused_databases = [_new_database()]
_last_used: list[duckdb.DuckDBPyConnection] = []


class Engine:
    """One connection, for the one query of a call. `files.Sources` gives it the tables."""

    def __init__(self) -> None:
        try:
            self._database = _unused_databases.pop()
        except IndexError:
            self._database = _new_database()
        # A connection made here has its own seed for random() and uuid().
        self._connection = self._database.cursor()
        self._connection.execute(f"RESET threads; {_SETTINGS}").fetchall()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._connection.close()
        # To end a database takes 10 ms, which a process that serves only this call need not spend.
        _last_used[:] = [self._database]

    def parse(self, sql: str) -> Node:
        """Give the syntax tree of a statement, which must be a single SELECT."""
        asked = "SELECT json_serialize_sql(?, skip_null := true, skip_empty := true)"
        parsed = json.loads(self._connection.execute(asked, [sql]).fetchall()[0][0])
        if parsed.get("error_type") == "parser":
            raise SkillValidationError(
                f"The query has a {parsed['error_message']}. It is read as DuckDB's SQL, with double quotes "
                "around names that have spaces or are keywords."
            )
        if parsed["error"] or len(parsed["statements"]) != 1:
            raise SkillValidationError("The query is read-only: it must be one SELECT.")
        tree: Node = parsed["statements"][0]["node"]
        return tree

    def add_table(self, name: str, frame: pl.LazyFrame) -> None:
        self._connection.register(name, _Stream(frame))

    def add_functions(self, called: Iterable[str]) -> None:
        for name in _FUNCTIONS.keys() & called:
            self._connection.execute(f"CREATE MACRO {name}{_FUNCTIONS[name]}").fetchall()

    def run(self, sql: str, params: Any, limit: int | None) -> tuple[list[str], pl.LazyFrame]:
        """Give the names of the result's columns, which may repeat, and its rows under numbered columns."""
        added = set[str]()
        while True:
            try:
                return self._run(sql, params, limit)
            except (duckdb.Error, pl.exceptions.PolarsError) as error:
                if (macros := _macros_for(str(error))) is None or macros in added:
                    raise
            added.add(macros)
            self._connection.execute(macros).fetchall()

    def _run(self, sql: str, params: Any, limit: int | None) -> tuple[list[str], pl.LazyFrame]:
        result = self._connection.sql(sql, params=params or None)
        names, types = result.columns, list(map(str, result.types))
        values = (
            f'#{place}{"::VARCHAR" * (kind.partition("(")[0].rstrip("[]") in _AS_TEXT)} AS "{place}"'
            for place, kind in enumerate(types, 1)
        )
        result = result.project(", ".join(values))
        if limit is None:
            frame = pl.scan_parquet(packed(pl.scan_arrow_c_stream(result)))
        else:
            frame = pl.DataFrame(result.limit(limit)).lazy()
        # A sum of integers arrives as a decimal.
        sums = [str(place) for place, kind in enumerate(types, 1) if kind == "HUGEINT"]
        return names, frame.with_columns(pl.col(sums).cast(pl.Int128))
