"""Counts the records that could not be written, where a later process finds the count."""

import os
import re
from contextlib import suppress
from pathlib import Path

_MARK = re.compile(r"lost-[0-9a-f]+-([0-9]+)")


class Losses:
    """The count is in the name of an empty file, which even a full disk usually has room for."""

    def __init__(self, folder: Path, run: str) -> None:
        self._folder, self._run = folder, run
        self._marked = self._unmarked = 0
        self.may_have_any = True

    def add(self, number: int) -> None:
        self.may_have_any = True
        self._unmarked += number
        with suppress(OSError):  # Then only this process knows.
            try:
                self._mark(self._marked).rename(self._mark(self._marked + self._unmarked))
            except FileNotFoundError:  # There was none, or another process has reported it.
                self._marked = 0
                self._mark(self._unmarked).touch(0o600)
            self._marked, self._unmarked = self._marked + self._unmarked, 0

    def take(self) -> int:
        """Those of every process. Whoever removes a mark reports it, or adds it again."""
        number, self._marked, self._unmarked, self.may_have_any = self._unmarked, 0, 0, False
        with suppress(OSError):
            for mark in filter(None, map(_MARK.fullmatch, os.listdir(self._folder))):
                with suppress(FileNotFoundError):
                    os.unlink(self._folder / mark[0])
                    number += int(mark[1])
        return number

    def _mark(self, number: int) -> Path:
        return self._folder / f"lost-{self._run}-{number}"
