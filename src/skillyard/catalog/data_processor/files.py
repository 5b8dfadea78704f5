"""Run SQL on files."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from skillyard import Context, SkillValidationError
from skillyard.toolkit.tables.reader import read_table, table_names
from skillyard.toolkit.tables.table import Table, col, pick, unique_names

from . import statements

# With these, numbers or dates that stayed text would give a wrong answer where others give an error.
_ORDERING = {"<", ">", "order", "between", "min", "max", "greatest", "least", "sum", "avg", "median"}
_READER = re.compile(r"(?i)read_(csv|json|parquet|ipc)\(")


@dataclass
class Sources:
    file_path: Path | None
    tables: dict[str, Path]
    read_options: dict[str, Any]
    table_options: dict[str, Any]
    doubts: dict[str, str] = field(default_factory=dict)

    def run(self, sql: str, params: list[Any] | dict[str, Any] | None, context: Context) -> pl.LazyFrame:
        tokens = statements.tokens(sql)
        names = {text for kind, text in tokens if kind in ("word", "quoted")}
        if any(_READER.fullmatch(a + b) for (_, a), (_, b) in pairwise(tokens)):
            raise SkillValidationError("A query cannot open files. Name them in file_path or tables.")
        known = self._readers()
        after = {
            text
            for (_, before), (_, text) in pairwise(tokens)
            if before.lower() in ("from", "join", "table", ",", "(")
        }
        used = {
            name: known[name.casefold()](name) for name in sorted(names & after) if name.casefold() in known
        }
        context.metadata["tables"] = {
            name: table.metadata | {"rows": table.rows} for name, table in used.items()
        }
        if len(used) == 1:
            context.metadata.update(next(iter(used.values())).metadata)

        columns = {column for table in used.values() for column in table.types}
        spellings = {column.casefold(): column for column in columns}
        meant = {name: name if name in columns else spellings.get(name.casefold()) for name in names}
        words = [text.lower() if kind in ("word", "sign") else kind for kind, text in tokens]
        for table in used.values():
            self._refuse_doubts(table, [meant.get(text) for _, text in tokens], words)
        multiplies = any(
            word in ("pow", "power", "^")
            or (word == "*" and before not in ("select", "distinct", ",", ".", "("))
            for before, word in pairwise(words)
        )
        largest = 1000 if multiplies else 10**9
        engine = pl.SQLContext(
            {name: _widened(table.frame, meant.values(), largest) for name, table in used.items()}
        )
        asked, sql = sql, statements.for_polars(sql)
        respelled: set[str] = set()
        while True:
            try:
                frame = engine.execute(sql, params=params or None, eager=False)
                given = frame.collect_schema().names()
                break
            except pl.exceptions.ColumnNotFoundError as error:
                # SQL ignores the case of bare names, and polars does not.
                missing = re.search(r"""["'](\w+)["']""", str(error))
                if not missing or (name := missing[1]) in respelled or meant.get(name) in (None, name):
                    raise
                respelled.add(name)
                sql = statements.rewrite(sql, "word", partial(_respell, name, str(meant[name])))
            except pl.exceptions.SQLInterfaceError as error:
                if "relation" in str(error):
                    raise SkillValidationError(f"{error}. The tables are: {', '.join(known)}.") from None
                raise
            except (TypeError, ValueError) as error:
                raise SkillValidationError(f"The params do not fit the query: {error}") from None
        return frame.rename(
            dict(zip(given, unique_names(statements.column_names(asked, given)), strict=True))
        )

    def _refuse_doubts(self, table: Table, columns: list[str | None], words: list[str]) -> None:
        """`columns` and `words` have an entry for each token. A column that is cast is in no doubt."""
        padded = ["", "", *words, ""]
        named = {
            column
            for place, column in enumerate(columns)
            if padded[place] not in ("cast", "try_cast") and padded[place + 3] != ":"
        }
        if "*" in words and ("by", "number") in pairwise(words):
            named |= table.doubts.keys()
        doubts = {name: doubt for name, doubt in table.doubts.items() if name in named}
        self.doubts |= doubts
        # A date as the query spells it would equal none of those in the file.
        compared = any(
            table.resembles.get(column or "") == "date" and after in ("=", "!", "in", "not")
            for column, after in zip(columns, words[1:], strict=False)
        )
        if doubts and (compared or not _ORDERING.isdisjoint(words)):
            raise SkillValidationError(" ".join(doubts.values()))

    def _readers(self) -> dict[str, Callable[[str], Table]]:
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
            return read_table(files[file], options | ({"sheet": sheet} if sheet else {}))

        return {name.casefold(): partial(read, *source) for name, source in found.items()}


def _widened(frame: pl.LazyFrame, names: Iterable[str | None], largest: int) -> pl.LazyFrame:
    """Give 128 bits to the integer columns that pass `largest`, since polars lets a result wrap around."""
    schema, wanted = frame.collect_schema(), set(names)
    whole = [name for name in schema if name in wanted and schema[name].is_integer()]
    if not whole:
        return frame
    ends = ((col(name).max().cast(pl.Float64), col(name).min().cast(pl.Float64)) for name in whole)
    row = (
        frame.select((high > largest) | (low < -largest) for high, low in ends)
        .collect(engine="streaming")
        .row(0)
    )
    return frame.with_columns(
        col(name).cast(pl.Int128 if is_large else pl.Int64) for name, is_large in zip(whole, row, strict=True)
    )


def _respell(wrong: str, right: str, word: str) -> str:
    return f'"{right}"' if word == wrong else word
