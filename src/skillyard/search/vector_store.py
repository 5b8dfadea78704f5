"""Vectors kept on disk between runs. It is only a cache: no fault in it may fail a search."""

import logging
import sqlite3
import threading
import weakref
import zlib
from contextlib import suppress
from pathlib import Path

from skillyard.skills.disk import make_private_folder

_log = logging.getLogger("skillyard.search")
# The number covers the table and the way in which a document becomes a vector.
FILE_NAME = "vectors-v1.sqlite"
_MAX_VECTORS = 500_000
_SCHEMA = f"""
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS vectors (key BLOB NOT NULL UNIQUE, vector BLOB NOT NULL, checksum INT);
    CREATE TRIGGER IF NOT EXISTS drop_oldest AFTER INSERT ON vectors
    BEGIN DELETE FROM vectors WHERE rowid <= new.rowid - {_MAX_VECTORS}; END;
"""
_DAMAGE = {sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR}
_ATTEMPTS = 3


class VectorStore:
    """Bytes by key, shared by threads and processes."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / FILE_NAME
        self._lock = threading.Lock()
        self._database: sqlite3.Connection | None = None

    def get(self, key: bytes) -> bytes | None:
        found = self._run("SELECT CAST(vector AS BLOB), checksum FROM vectors WHERE key = ?", key)
        match found:
            case [(bytes(vector), checksum)] if zlib.crc32(key + vector) == checksum:
                return vector
        return None

    def put(self, key: bytes, vector: bytes) -> None:
        self._run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", key, vector, zlib.crc32(key + vector))

    def _run(self, statement: str, *values: bytes | int) -> list[tuple[object, ...]]:
        with self._lock:
            for _ in range(_ATTEMPTS):
                try:
                    if not self._database:
                        make_private_folder(self._path.parent)
                    return (self._database or self._open(self._path)).execute(statement, values).fetchall()
                except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
                    cause = str(error)
                    self._close(discard=getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE)
            _log.warning("Search vectors will not be saved, since %s cannot be used: %s", self._path, cause)
            return self._open(":memory:").execute(statement, values).fetchall()

    def _open(self, path: Path | str) -> sqlite3.Connection:
        self._database = sqlite3.connect(path, timeout=5, isolation_level=None, check_same_thread=False)
        weakref.finalize(self, self._database.close)
        self._database.executescript(_SCHEMA)
        return self._database

    def _close(self, *, discard: bool) -> None:
        if self._database:
            self._database.close()
            self._database = None
        if discard:
            for suffix in ("", "-wal", "-shm"):
                with suppress(OSError):
                    Path(f"{self._path}{suffix}").unlink()
