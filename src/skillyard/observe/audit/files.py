"""A series of numbered files, to which any number of processes append.

There is no lock, which a suspended process could hold for ever. The kernel keeps appended lines apart, and no
file is ever renamed: a writer that finds its file full goes on to the next number.
"""

import errno
import os
import re
from contextlib import suppress
from pathlib import Path

KEPT_FILES = 10
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_CREAT | getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_BINARY", 0)


def files_of(folder: Path, series: str) -> dict[int, Path]:
    """By number, oldest first."""
    found = (re.fullmatch(rf"{series}-([0-9]+)\.jsonl", name) for name in os.listdir(folder))
    return dict(sorted((int(name[1]), folder / name[0]) for name in found if name))


class Series:
    def __init__(self, folder: Path, name: str, limit_bytes: float) -> None:
        self._folder, self._name, self.file_bytes = folder, name, limit_bytes / KEPT_FILES
        self._file = -1
        self._end = 0

    def append(self, lines: bytes) -> None:
        """Raises OSError unless each line then stands whole in a file."""
        while lines:
            if self._file < 0 or (now := os.fstat(self._file)).st_size >= self.file_bytes or not now.st_nlink:
                self._open_newest()
            written = os.write(self._file, lines)
            own_end, self._end = self._end, os.lseek(self._file, 0, os.SEEK_CUR)
            is_joined = (start := self._end - written) != own_end and not self._starts_line(start)
            if written < len(lines):
                self._end = 0
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            # If a writer died just before, the first line has joined its fragment, and is written once more.
            lines = lines[: lines.index(b"\n") + 1] if is_joined else b""

    def close(self) -> None:
        file, self._file = self._file, -1
        if file >= 0:
            os.close(file)

    def _open_newest(self) -> None:
        self.close()
        self._folder.mkdir(0o700, parents=True, exist_ok=True)
        files = files_of(self._folder, self._name)
        number = max(files, default=1)
        while True:
            self._file = os.open(self._folder / f"{self._name}-{number:06}.jsonl", _FLAGS, 0o600)
            if (size := os.fstat(self._file).st_size) < self.file_bytes:
                break
            self.close()
            number += 1
        self._end = 0
        for old in (path for age, path in files.items() if age <= number - KEPT_FILES):
            with suppress(OSError):  # Another process was quicker.
                old.unlink()
        if not self._starts_line(size):
            os.write(self._file, b"\n")

    def _starts_line(self, offset: int) -> bool:
        if not offset:
            return True
        os.lseek(self._file, offset - 1, os.SEEK_SET)
        return os.read(self._file, 1) == b"\n"
