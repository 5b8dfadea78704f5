"""Remembers what was slow to work out about a pack. It is a cache: what is missing is worked out again."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import msgspec

import skillyard
from skillyard.skills.disk import make_private_folder, write_whole

T = TypeVar("T")


class Memo:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def read(self, subject: str, version: str, kind: type[T]) -> T | None:
        try:
            head, _, body = self._file(subject).read_bytes().partition(b"\n")
            return msgspec.json.decode(body, type=kind) if head == _stamp(version) else None
        except (OSError, ValueError):
            return None

    def write(self, subject: str, version: str, value: object) -> None:
        """One file for each subject, so that edits do not pile up."""
        # YAML can hold what JSON cannot, and so can a file name.
        with suppress(OSError, TypeError, ValueError):
            make_private_folder(self._folder)
            content = _stamp(version) + b"\n" + msgspec.json.encode(value)
            write_whole(self._file(subject), content, durable=False)

    def _file(self, subject: str) -> Path:
        return self._folder / hashlib.sha256(os.fsencode(f"{sys.prefix}\0{subject}")).hexdigest()[:32]


def _stamp(version: str) -> bytes:
    return hashlib.sha256(f"{_own_version()} {version}".encode()).hexdigest().encode()


@cache
def _own_version() -> str:
    """Changes with Skillyard or any installed package, since either can change what a pack looks like."""
    own = Path(skillyard.__file__).parent
    sites = [
        entry for entry in sys.path if os.path.basename(entry) == "site-packages" and os.path.isdir(entry)
    ]
    readers = [
        *own.glob("skills/**/*.py"),
        *own.glob("loaders/**/*.py"),
        own / "sandbox/guest/modules.py",
        own / "sandbox/scripts.py",
    ]
    return f"{sys.version} {max(os.stat(path).st_mtime_ns for path in [*sites, *map(str, readers)])}"
