"""Keeps what was read of each file, so that only new and changed files are read again."""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from pathlib import Path

import msgspec

from skillyard import Context, SkillError, SkillLimitError
from skillyard.toolkit import documents
from skillyard.toolkit.documents.forks import allowed_forks, in_forks, within_limits

from .listing import File, is_picture
from .passages import OCR_SECONDS, Reading, read_passages

MAX_CHARACTERS = 200_000_000
READING_SECONDS = 200
FILE_SECONDS = 60 + OCR_SECONDS
FILE_MEMORY_BYTES = 1280 << 20

_CLOCK_TICK = 0.02
_READERS = (
    "pypdfium2",
    "numpy",
    "skillyard.toolkit.decoding",
    *(f"{documents.__name__}.{name}" for name in ("docx", "pptx", "html")),
)


def current_readings(files: list[File], context: Context) -> dict[Path, Reading]:
    place = context.cache_folder / "passages.sqlite" if context.cache_folder else None
    try:
        return _refresh(place, files, context)
    except (sqlite3.DatabaseError, msgspec.DecodeError):
        # A damaged store is only work to do again, and a full disk need not stop a search.
        if place:
            place.unlink(missing_ok=True)
        return _refresh(None, files, context)


def _refresh(place: Path | None, files: list[File], context: Context) -> dict[Path, Reading]:
    readings = {
        file.path: Reading([], file.problem or "Time ran out. Search again to go on.") for file in files
    }
    version = _version_of_readers()
    unread = {(os.fsencode(file.path), f"{version} {file.stamp}"): file for file in files if not file.problem}
    size = 0

    def take(file: File, reading: Reading) -> None:
        nonlocal size
        readings[file.path] = reading
        size += sum(len(text) for _, text in reading.passages)
        if size > MAX_CHARACTERS:
            raise SkillLimitError(
                f"The folder has over {MAX_CHARACTERS:,} characters of text. Search a subfolder."
            )

    with closing(sqlite3.connect(place or ":memory:", timeout=30, isolation_level=None)) as store:
        store.executescript(
            "PRAGMA auto_vacuum=FULL; PRAGMA synchronous=OFF; PRAGMA journal_mode=TRUNCATE;"
            "CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, reading BLOB)"
        )
        outdated = []
        for path, stamp, encoded in store.execute("SELECT * FROM files"):
            if file := unread.pop((path, stamp), None):
                take(file, msgspec.json.decode(encoded, type=Reading))
            else:
                outdated.append((path, stamp))
        store.executemany("DELETE FROM files WHERE path = ? AND stamp = ?", outdated)
        keys = {file: key for key, file in unread.items()}
        done = 0
        for done, (file, outcome) in enumerate(_read_all(list(keys), allowed_forks(context)), 1):
            if isinstance(outcome, ImportError):
                raise outcome
            take(file, reading := outcome if isinstance(outcome, Reading) else Reading([], _reason(outcome)))
            # Each is stored at once, so that a search which is stopped has not worked in vain.
            if not isinstance(outcome, OSError):
                store.execute(
                    "REPLACE INTO files VALUES (?, ?, ?)", (*keys[file], msgspec.json.encode(reading))
                )
            context.progress(done, len(keys), "files")
    context.metadata.update(files_read=done, index_kept=place is not None)
    return readings


def _version_of_readers() -> int:
    folders = (Path(documents.__file__).parent, Path(__file__).parent)
    return max(source.stat().st_mtime_ns for folder in folders for source in folder.glob("*.py"))


def _read_all(files: list[File], forks: int) -> Iterator[tuple[File, Reading | Exception]]:
    if not files:
        return
    for name in _READERS:  # Once, rather than in each fork
        import_module(name)
    deadline = time.monotonic() + READING_SECONDS
    # Pictures are slow to read and seldom hold text, so they wait until the documents are done.
    files = sorted(files, key=lambda file: is_picture(file.path))
    outcomes = (
        in_forks(within_limits(_read, FILE_SECONDS, FILE_MEMORY_BYTES), files, forks)
        if forks
        else ((file, _read(file)) for file in files)
    )
    for outcome in outcomes:
        yield outcome
        if time.monotonic() > deadline:
            return


def _read(file: File) -> Reading | Exception:
    # A second change within the same tick of the clock would leave the file's stamp as it is.
    if 0 <= time.time() - file.changed < _CLOCK_TICK:
        time.sleep(_CLOCK_TICK)
    try:
        return read_passages(file.path)
    except (OSError, ImportError, MemoryError) as error:
        return error
    except Exception as error:
        return Reading([], f"It cannot be read: {type(error).__name__}: {str(error)[:200]}")


def _reason(error: Exception) -> str:
    if isinstance(error, SkillError):
        return error.message
    if isinstance(error, OSError):
        return f"It cannot be opened: {error.strerror}."
    return f"Reading it takes more than {FILE_MEMORY_BYTES >> 20} MB of memory. Split it."
