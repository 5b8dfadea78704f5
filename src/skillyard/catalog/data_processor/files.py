"""Run SQL on files."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import polars as pl

from skillyard import Context, SkillValidationError
from skillyard.catalog.tables.reader import read_table, table_names
from skillyard.catalog.tables.table import Table, pick

from . import statements
from .steps import without_overflow

# With these, numbers or dates that stayed text would give a wrong answer where others give an error.
_ORDERING = {"<", ">", "order", "between", "min", "max", "greatest", "least", "sum", "avg", "median"}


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
        if any(
            re.fullmatch(r"(?i)read_(csv|json|parquet|ipc)\(", a + b) for (_, a), (_, b) in pairwise(tokens)
        ):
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
        for table in used.values():
            self.doubts.update(
                (name, doubt) for name, doubt in table.doubts.items() if name in meant.values()
            )
        if self.doubts and any(
            text.lower() in _ORDERING for kind, text in tokens if kind in ("word", "sign")
        ):
            raise SkillValidationError(" ".join(self.doubts.values()))

        frames = {name: without_overflow(table.frame, meant.values()) for name, table in used.items()}
        engine = pl.SQLContext(frames)
        respelled: set[str] = set()
        while True:
            try:
                frame = engine.execute(sql, params=params or None, eager=False)
                frame.collect_schema()
                return frame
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


def _respell(wrong: str, right: str, word: str) -> str:
    return f'"{right}"' if word == wrong else word
