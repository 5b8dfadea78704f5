"""Read the tables of a SQLite file."""

import shlex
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
    with _explained(path) as database:
        kinds = "type IN ('table', 'view') AND substr(name, 1, 7) != 'sqlite_'"
        return [name for (name,) in database.execute(f"SELECT name FROM sqlite_master WHERE {kinds}")]


def read_sqlite(path: Path, name: str, options: Options, report: Report, typed: bool) -> Table:
    with _explained(path) as database:
        cursor = database.execute(f"SELECT * FROM {quoted(name)}")
        columns: dict[str, list[Any]] = {about[0]: [] for about in cursor.description}
        while batch := cursor.fetchmany(10_000):
            for values, more in zip(columns.values(), zip(*batch, strict=True), strict=True):
                values.extend(more)
    if _uses_a_log(path):
        report.note(
            f"{path.name} keeps a write-ahead log. If it was copied or sent without its -wal file, its last "
            "changes are missing."
        )
    return read_columns(columns, options, report, typed)


@contextmanager
def connect(path: Path) -> Iterator[sqlite3.Connection]:
    """Open a database for reading, unless a part of it lies in a file that the sandbox does not grant."""
    mode, log = "mode=ro", Path(f"{path}-wal")
    if _uses_a_log(path) and not _is_readable(log):
        if log.stat().st_size if log.exists() else _is_open_elsewhere(path):
            raise _incomplete(path, log.name, "Close the program that has it open. If none has, read")
        # Otherwise SQLite would try to make a log.
        mode = "immutable=1"
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?{mode}", uri=True)) as database:
            yield database
    except sqlite3.OperationalError as error:
        # SQLite takes any journal that it cannot read, and that no writer holds, for that of a crash.
        if error.sqlite_errorcode == sqlite3.SQLITE_READONLY_ROLLBACK:
            raise _incomplete(path, f"{path.name}-journal", "Read") from None
        raise


def _incomplete(path: Path, companion: str, advice: str) -> SkillValidationError:
    command = f"sqlite3 {shlex.quote(path.name)} \"VACUUM INTO 'copy.db'\""
    return SkillValidationError(
        f"{path.name} may be out of date or half written without {companion}, which a skill cannot use. "
        f"{advice} a copy made with: {command}"
    )


def _uses_a_log(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(19)[-1] == 2


def _is_readable(path: Path) -> bool:
    try:
        path.open("rb").close()
    except OSError:
        return False
    return True


def _is_open_elsewhere(path: Path) -> bool:
    """A hard link, or a file mounted alone, has no log beside it. Its writer's lock still shows."""
    if sys.platform != "linux":
        return False
    import fcntl

    with path.open("rb") as file:
        lock = fcntl.fcntl(file, fcntl.F_GETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
    return bool(struct.unpack_from("h", lock)[0] != fcntl.F_UNLCK)


@contextmanager
def _explained(path: Path) -> Iterator[sqlite3.Connection]:
    try:
        with connect(path) as database:
            yield database
    except sqlite3.Error as error:
        raise SkillValidationError(f"{path.name} cannot be read as a SQLite database: {error}.") from None
