"""Run SQL on files."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

from skillyard import Context, SkillLimitError, SkillValidationError
from skillyard.toolkit.tables.reader import read_table, table_names
from skillyard.toolkit.tables.table import Table, col, pick, unique_names

from . import statements, syntax
from .engine import Engine

_NO_FILES = "A query cannot open files. Name them in file_path or tables."


@dataclass
class Sources:
    """The files of one call to `query`. It reads those that the query names, and runs the query on them."""

    file_path: Path | None
    tables: dict[str, Path]
    read_options: dict[str, Any]
    table_options: dict[str, Any]
    _doubts: list[str] = field(default_factory=list)

    def run(
        self, sql: str, params: list[Any] | dict[str, Any] | None, limit: int | None, context: Context
    ) -> pl.LazyFrame:
        """Give at most `limit` rows of the result."""
        asked = sql
        if isinstance(params, dict):
            # DuckDB writes :name as $name, and refuses a value that the query does not use.
            marks = {f":{name}": f"${name}" for name in params}
            sql = statements.rewrite(sql, "parameter", lambda mark: marks.get(mark, mark))
            bound = {text[1:] for kind, text in statements.tokens(sql) if kind == "parameter"}
            params = {name: value for name, value in params.items() if name in bound}
        with self._explained(), Engine() as engine:
            tree = engine.parse(sql)
            needed = syntax.needed_columns(tree)
            used = self._read(tree, needed)
            context.metadata["tables"] = {
                name: table.metadata | {"rows": table.rows} for name, table in used.items()
            }
            if len(used) == 1:
                context.metadata.update(next(iter(used.values())).metadata)
            for name, table in used.items():
                columns = [column for column in table.types if needed is None or column.lower() in needed]
                self._refuse_doubts(tree, table, columns)
                engine.add_table(name, table.frame.select(map(col, columns or list(table.types)[:1])))
            engine.add_functions(map(syntax.function_of, syntax.nodes(tree)))
            try:
                given, frame = engine.run(sql, params, limit)
            except duckdb.BinderException:
                # The error suggests names, which it can do only if it sees every column.
                for name, table in used.items():
                    engine.add_table(name, table.frame)
                engine.run(sql, params, 0)
                raise
        names = unique_names(_column_names(asked, tree, given))
        return frame.rename({str(place): name for place, name in enumerate(names, 1)})

    def _read(self, tree: syntax.Node, needed: set[str] | None) -> dict[str, Table]:
        known, defined, used = self._readers(needed), syntax.defined_tables(tree), dict[str, Table]()
        for name in syntax.table_names(tree):
            if name.casefold() not in known and name.lower() not in defined:
                raise SkillValidationError(f"There is no table {name!r}. The tables are: {', '.join(known)}.")
            if name.casefold() in known and name.casefold() not in map(str.casefold, used):
                used[name] = known[name.casefold()](name)
        return used

    def _refuse_doubts(self, tree: syntax.Node, table: Table, columns: list[str]) -> None:
        """Refuse what would give a wrong answer, and not an error, on a column that the reader doubts."""
        for column in filter(table.doubts.__contains__, columns):
            self._doubts.append(table.doubts[column])
            uses = syntax.Uses(tree, column)
            resembles = table.resembles[column]
            # A date as the query spells it would equal none of those in the file.
            if resembles == "formula" or uses.is_ordered() or (resembles == "date" and uses.is_matched()):
                raise SkillValidationError(table.doubts[column])
        if total := table.possible_total:
            is_summed = any(syntax.Uses(tree, column).is_summed() for column in total.columns)
            if is_summed and not any(syntax.Uses(tree, label).selects_rows() for label in total.labels):
                raise SkillValidationError(total.message)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn the engine's complaint into one that a caller can act on."""
        try:
            yield
        except (duckdb.Error, pl.exceptions.PolarsError) as error:
            message = str(error).split("\n\nLINE")[0].split("\n\tCandidate functions")[0]
            message = " ".join(message[:1500].split())
            if "Out of Memory" in message:
                raise SkillLimitError(f"{message} Select fewer rows or columns.") from None
            if isinstance(error, duckdb.PermissionException) or "extension" in message:
                message = f"{_NO_FILES} {message.split('.')[0]}."
            elif "sum(TIME" in message or "sum(INTERVAL)" in message:
                message += " To add up durations in hours, write sum(epoch(column)) / 3600."
            elif "INTERVAL and type INTEGER" in message:
                message += ". Compare with INTERVAL 30 DAY, or count days with date_diff('day', start, end)."
            raise SkillValidationError(" ".join([message, *self._doubts[:3]])) from None
        except RecursionError:
            raise SkillLimitError("The query nests too deeply. Split it with WITH.") from None

    def _readers(self, needed: set[str] | None) -> dict[str, Callable[[str], Table]]:
        """Give a reader for each name that the query may use. The caller's own names outrank the others."""
        files = ({"data": self.file_path} if self.file_path else {}) | self.tables
        found: dict[str, tuple[str, str | None]] = {}
        for name, path in files.items():
            found[path.stem] = (name, None)
        for name, path in files.items():
            for sheet in table_names(path):
                found[sheet] = found[f"{name}_{sheet}"] = (name, sheet)
        found |= {name: (name, None) for name in self.tables}
        if self.file_path:
            found.setdefault("data", ("data", None))
        own = {pick(name, found, "table").casefold(): value for name, value in self.table_options.items()}

        def read(file: str, sheet: str | None, name: str) -> Table:
            options = self.read_options | own.get(file.casefold(), {}) | own.get(name.casefold(), {})
            return read_table(files[file], options | {"needed": needed} | ({"sheet": sheet} if sheet else {}))

        return {name.casefold(): partial(read, *source) for name, source in found.items()}


def _column_names(sql: str, tree: syntax.Node, given: list[str]) -> list[str]:
    """Name a computed column by its text, as SQLite does. DuckDB calls `count(*)` count_star()."""
    items, texts, names = syntax.select_list(tree), statements.select_list(sql), list(given)
    stars = [place for place, item in enumerate(items) if item["class"] == "STAR"]
    if len(texts) == len(items) and (stars or len(items) == len(given)):
        # A star stands for any number of columns, so those after it are counted from the end.
        for place in (
            [*range(stars[0]), *range(stars[-1] + 1 - len(items), 0)] if stars else range(len(items))
        ):
            if "alias" not in items[place] and items[place]["class"] != "COLUMN_REF":
                names[place] = texts[place]
    return names
