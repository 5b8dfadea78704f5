"""Read the tables of a SQLite file."""

import os
import sqlite3
import struct
import sys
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
            f"{path.name} keeps a write-ahead log. If a program crashed with it open, its last changes are "
            "missing until a program opens it again."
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


def _is_open_elsewhere(path: Path) -> bool:
    """The sandbox can hide that a log exists, but a program that uses one holds a lock on the database."""
    if sys.platform != "linux":
        return False
    import fcntl

    with path.open("rb") as file:
        lock = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    return bool(struct.unpack_from("h", lock)[0] != fcntl.F_UNLCK)


@contextmanager
def _connect(path: Path) -> Iterator[sqlite3.Connection]:
    mode = "mode=ro"
    if _log_is_out_of_reach(path):
        log = f"{path}-wal"
        if os.path.getsize(log) if os.path.exists(log) else _is_open_elsewhere(path):
            raise SkillValidationError(
                f"The latest changes to {path.name} may be in {path.name}-wal, which a skill cannot read. "
                "Close the program that has it open, or read a copy made with VACUUM INTO."
            )
        mode = "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.Error as error:
        raise SkillValidationError(f"{path.name} cannot be read as a SQLite database: {error}.") from None
