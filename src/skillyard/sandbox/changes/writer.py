"""Appends to the files of one open change."""

import os
import sys
import time
from contextlib import suppress
from typing import BinaryIO

from skillyard.sandbox.changes import store
from skillyard.sandbox.changes.journal import (
    CONTENTS,
    JOURNAL,
    VERSION,
    Content,
    Header,
    Journal,
    framed,
)
from skillyard.sandbox.changes.store import Store
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import BINARY
from skillyard.skills.paths import Recording

LARGE_BYTES = MEGABYTE


class JournalWriter:
    """Holds the journal's lock until `close`. A write that fails leaves nothing of itself behind."""

    def __init__(self, journal: Journal, locked: int) -> None:
        self.journal, self._file = journal, locked

    @classmethod
    def begin(cls, changes: Store, asked: Recording) -> "JournalWriter":
        now = time.time_ns()
        header = Header(VERSION, asked.user, asked.skill, now, asked.rolls_back, asked.undoes, asked.forced)
        folder, locked = changes.begin()
        writer = cls(Journal(folder, asked.workspace, header), locked)
        try:
            writer.append(framed(header))
        except OSError:
            writer.close()
            os.unlink(os.path.join(folder, JOURNAL))
            os.rmdir(folder)
            raise
        return writer

    def append(self, record: bytes) -> None:
        length = self.journal.length
        try:
            if sys.platform == "win32" or os.pwrite(self._file, record, length) < len(record):
                os.lseek(self._file, length, os.SEEK_SET)
                _write_all(self._file, record)
        except OSError:
            os.truncate(self._file, length)
            raise
        self.journal.length += len(record)

    def copy(self, source: BinaryIO, size: int) -> Content:
        name = CONTENTS if size < LARGE_BYTES else os.urandom(6).hex()
        kept = os.open(os.path.join(self.journal.folder, name), os.O_WRONLY | os.O_CREAT | BINARY, 0o600)
        offset, copied = os.lseek(kept, 0, os.SEEK_END), 0
        try:
            if sys.platform == "linux" and hasattr(os, "copy_file_range"):  # conda's Python lacks it.
                with suppress(OSError):  # It shares the blocks where the file system can.
                    while copied < size and (
                        more := os.copy_file_range(source.fileno(), kept, size - copied)
                    ):
                        copied += more
            while copied < size and (chunk := source.read(min(size - copied, LARGE_BYTES))):
                _write_all(kept, chunk)
                copied += len(chunk)
        except OSError:
            os.truncate(kept, offset)
            raise
        finally:
            os.close(kept)
        return Content(name, offset, copied)

    def link(self, path: str, inode: int, size: int) -> Content | None:
        """Keep a file that is about to be removed, without copying it. None where that cannot be done."""
        kept = os.path.join(self.journal.folder, name := os.urandom(6).hex())
        try:
            os.link(path, kept, follow_symlinks=False)
        except (OSError, NotImplementedError):  # The state folder is on another file system.
            return None
        if os.lstat(kept).st_ino != inode or not os.access(kept, os.R_OK):
            os.unlink(kept)
            return None
        return Content(name, 0, size)

    def show_life(self, seconds_ahead: float = 0) -> None:
        """The journal's time tells a later recovery until when the call can have been writing."""
        until = time.time() + seconds_ahead
        os.utime(os.path.join(self.journal.folder, JOURNAL), (until, until))

    def close(self) -> None:
        file, self._file = self._file, -1
        if file >= 0:
            store.unlock(file)


def _write_all(descriptor: int, data: bytes) -> None:
    while data:
        data = data[os.write(descriptor, data) :]
