"""Whole outputs on disk, for as long as their handles are good. Several processes may share the folder."""

import hashlib
import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from skillyard.skills import jsonvalue
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.disk import make_private_folder
from skillyard.skills.errors import SkillValidationError
from skillyard.skills.places import remove_tree

MAX_RESULTS = 2000
_LOCK = "lock"
_INPUT = "loan-"
"""Starts the name of a folder that holds a result as one call's input file."""
# A file's modification time is when it expires. One that is still being written has no such time yet.
_WRITING_SECONDS = 60


class ResultStore:
    def __init__(self, config: SkillsConfig) -> None:
        self._folder = config.cache_home() / "results"
        self._seconds = config.handle_ttl_seconds
        self._room = int(config.handle_limit_mb * MEGABYTE)
        self._sweep(time.time() - _WRITING_SECONDS)

    def put(self, content: bytes, user_id: str | None) -> str:
        """The token that opens the content again. Raises OSError if it cannot be kept."""
        if len(content) > self._room:
            raise OSError("it is larger than handle_limit_mb")
        token = os.urandom(16).hex()
        with self._locked():
            self._make_room(len(content))
            self._write(self._path(token, user_id), content, self._seconds)
        return token

    def open(self, token: str, user_id: str | None) -> BinaryIO:
        with suppress(OSError):
            path = self._path(token, user_id)
            if path.stat().st_mtime > time.time():
                return path.open("rb")
        raise SkillValidationError(
            f"There is no result://{token}. It has expired, or is mistyped. Call its skill again."
        )

    def write_input(self, content: bytes, name: str, seconds: float) -> str:
        """A file in a folder of its own, which the executor can open to one call."""
        folder = self._folder / f"{_INPUT}{os.urandom(8).hex()}"
        with self._locked():
            folder.mkdir(0o700)
            try:
                (folder / name).write_bytes(content)
                # A later sweep removes it if this process is killed.
                os.utime(folder, (time.time(), time.time() + max(seconds, self._seconds)))
            except OSError:
                self._remove(folder)
                raise
        return str(folder / name)

    def remove_input(self, path: str) -> None:
        self._remove(Path(path).parent)

    def _path(self, token: str, user_id: str | None) -> Path:
        # Hashed, so that a listing of the folder gives away no handle.
        owner, key = (hashlib.sha256(jsonvalue.encode(of)).hexdigest() for of in (user_id, [user_id, token]))
        return self._folder / f"{owner[:16]}-{key}"

    @contextmanager
    def _locked(self) -> Iterator[None]:
        from filelock import FileLock

        make_private_folder(self._folder)
        with FileLock(self._folder / _LOCK, timeout=30):
            yield

    def _write(self, path: Path, content: bytes, seconds: float) -> None:
        try:
            path.write_bytes(content)
            os.utime(path, (time.time(), time.time() + seconds))
        except OSError:
            path.unlink(missing_ok=True)
            raise

    def _sweep(self, before: float) -> list[tuple[float, int, str]]:
        """Remove what expired before then. Gives the expiry, size and name of each result that stays."""
        kept = []
        with suppress(OSError), os.scandir(self._folder) as entries:
            for entry in (entry for entry in entries if entry.name != _LOCK):
                with suppress(FileNotFoundError):
                    status = entry.stat()
                    if status.st_mtime <= before:
                        self._remove(Path(entry))
                    elif not entry.name.startswith(_INPUT):
                        kept.append((status.st_mtime, status.st_size, entry.name))
        return kept

    def _make_room(self, size: int) -> None:
        kept = sorted(self._sweep(time.time()), reverse=True)
        by_owner: dict[str, list[tuple[int, str]]] = defaultdict(list)
        used: dict[str, int] = defaultdict(int)
        for _, length, name in kept:
            by_owner[name[:16]].append((length, name))
            used[name[:16]] += length
        count = len(kept)
        while count >= MAX_RESULTS or sum(used.values()) + size > self._room:
            # The oldest of whoever holds most, so that one user's flood does not end the others' handles.
            owner = max(used, key=lambda each: len(by_owner[each]) if count >= MAX_RESULTS else used[each])
            length, name = by_owner[owner].pop()
            self._remove(self._folder / name)
            used[owner] -= length
            count -= 1

    def _remove(self, path: Path) -> None:
        with suppress(OSError):
            if path.name.startswith(_INPUT):
                remove_tree(str(path))
            else:
                path.unlink()
