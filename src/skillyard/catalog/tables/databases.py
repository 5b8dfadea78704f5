"""Read the tables of a SQLite file."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from skillyard import SkillValidationError

from .records import read_columns
from .table import Options, Report, Table


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def sqlite_names(path: Path) -> list[str]:
    with _connect(path) as database:
        kinds = "type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
        return [name for (name,) in database.execute(f"SELECT name FROM sqlite_master WHERE {kinds}")]


def read_sqlite(path: Path, name: str, options: Options, report: Report, typed: bool) -> Table:
    with _connect(path) as database:
        cursor = database.execute(f"SELECT * FROM {quoted(name)}")
        columns: dict[str, list[Any]] = {about[0]: [] for about in cursor.description}
        while batch := cursor.fetchmany(10_000):
            for values, more in zip(columns.values(), zip(*batch, strict=True), strict=True):
                values.extend(more)
    if _log_is_out_of_reach(path):
        report.note(
            f"{path.name} keeps a write-ahead log. If a program has it open, its latest changes may be "
            "missing: close the program, or run PRAGMA wal_checkpoint."
        )
    return read_columns(columns, options, report, typed)


def _log_is_out_of_reach(path: Path) -> bool:
    with path.open("rb") as file:
        if file.read(19)[-1] != 2:
            return False
    try:
        Path(f"{path}-wal").open("rb").close()
    except OSError:
        return True
    return False


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    mode = "mode=ro"
    if _log_is_out_of_reach(path):
        if os.path.exists(log := f"{path}-wal") and os.path.getsize(log):
            raise SkillValidationError(
                f"The latest changes to {path.name} are in {path.name}-wal. Close the program that has it "
                "open, or run PRAGMA wal_checkpoint(TRUNCATE)."
            )
        mode = "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise SkillValidationError(f"{path.name} cannot be read as a SQLite database: {error}.") from None
