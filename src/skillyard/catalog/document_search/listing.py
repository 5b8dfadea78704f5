"""Finds the files of a folder, and what tells whether each has changed."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from skillyard import SECRET_NAMES, SkillLimitError
from skillyard.toolkit.documents import IMAGES

MAX_FILES = 100_000

_NO_DOCUMENTS = ("node_modules", "__pycache__", "__MACOSX", "Thumbs.db", "desktop.ini")


class File(NamedTuple):
    path: Path
    stamp: str = ""
    changed: float = 0
    problem: str = ""


def is_picture(path: Path) -> bool:
    return path.suffix[1:].lower() in (*IMAGES, "jpeg", "tif")


def list_files(top: Path) -> list[File]:
    """In the order of their names, so that equal matches always come in the same order."""
    files = []
    for file in _walk(top):
        files.append(file)
        if len(files) > MAX_FILES:
            raise SkillLimitError(f"{top.name!r} holds more than {MAX_FILES:,} files. Search a subfolder.")
    return files


def _walk(top: Path) -> Iterator[File]:
    waiting = [top]
    while waiting:
        path = waiting.pop()
        try:
            status = path.lstat()
            # The sandbox's search for such names can be bounded, and a search must quote none of them.
            if SECRET_NAMES.match(path.name):
                yield File(path, problem="Its name says that it holds secrets.")
            elif stat.S_ISDIR(status.st_mode):
                names = (name for name in os.listdir(path) if not name.startswith((".", "~$")))
                waiting += [path / name for name in sorted(names, reverse=True) if name not in _NO_DOCUMENTS]
            elif stat.S_ISREG(status.st_mode):
                stamp = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                yield File(path, stamp, status.st_ctime)
            elif stat.S_ISLNK(status.st_mode):
                if not Path(os.path.realpath(path)).is_relative_to(top):
                    yield File(path, problem="It is a link that leads out of the folder.")
            else:
                yield File(path, problem="It is not a regular file, or it is closed to skills.")
        except OSError as error:
            yield File(path, problem=f"It cannot be opened: {error.strerror}.")
