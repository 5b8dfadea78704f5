"""Copies of packs' code. Each fresh worker reads it from disk, so only a copy outlives a broken edit."""

import os
import shutil
import tempfile
import weakref
from contextlib import suppress
from itertools import count
from pathlib import Path

from skillyard.loaders.scan import DOCUMENTS, FOREIGN_FOLDERS, is_code
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.skills.disk import make_private_folder, open_file, release_lock, take_lock
from skillyard.skills.places import is_within, remove_tree


class Snapshot:
    """Its folder goes when nothing holds it: no skill, no running call and no idle worker."""

    def __init__(self, holder: str, name: str) -> None:
        self.path = f"{holder}/{name}"  # A script may look at the name of its folder.
        weakref.finalize(self, shutil.rmtree, holder, ignore_errors=True).atexit = False

    def keep_for(self, holder: object) -> None:
        weakref.finalize(holder, id, self)


class Snapshots:
    """One runtime's copies, in a folder of their own. It removes those that dead runtimes have left."""

    def __init__(self, cache_home: Path) -> None:
        self._cache_home = cache_home
        self._numbers = count()
        self._open()

    def are_lost(self) -> bool:
        return not os.path.isdir(self._folder)

    def start_again(self) -> None:
        lost = self._held
        self._open()
        release_lock(lost)

    def _open(self) -> None:
        make_private_folder(home := self._cache_home / "snapshots")
        # One runtime at a time, or it could clear a folder that another has made and not yet locked.
        turn = take_lock(home, wait=True)
        try:
            for other in home.iterdir() if turn is not None else ():
                with suppress(OSError):
                    release_lock(take_lock(other))  # Only a runtime that has died holds none.
                    remove_tree(str(other))
            self._folder = tempfile.mkdtemp(dir=home)
            self._held = take_lock(self._folder)
        finally:
            release_lock(turn)

    def take(self, folder: str, whole: bool = False) -> Snapshot:
        """Code is copied and all else is linked, except in a `whole` one, for guests that follow no link."""
        os.mkdir(holder := f"{self._folder}/{next(self._numbers)}")
        snapshot = Snapshot(holder, os.path.basename(folder))
        _mirror(folder, snapshot.path, folder, whole)
        return snapshot

    def close(self) -> None:
        remove_tree(self._folder)
        release_lock(self._held)


def _mirror(source: str, target: str, pack: str, whole: bool) -> None:
    os.mkdir(target)
    for entry in list(os.scandir(source)):
        copy = f"{target}/{entry.name}"
        is_own = not (entry.name[0] == "." or entry.name in FOREIGN_FOLDERS or SECRET_NAMES.match(entry.name))
        if entry.is_symlink():
            real = os.path.realpath(entry.path)
            os.symlink(os.path.relpath(real, source) if is_within(real, pack) else real, copy)
        elif is_own and entry.is_dir():
            _mirror(entry.path, copy, pack, whole)
        elif is_own and entry.is_file() and (whole or is_code(entry.name) or entry.name in DOCUMENTS):
            _copy(entry.path, copy)
        else:
            os.symlink(entry.path, copy)


def _copy(path: str, copy: str) -> None:
    try:
        source = open_file(path)
    except ValueError:
        os.symlink(path, copy)
        return
    with source, open(copy, "wb") as target:
        shutil.copyfileobj(source, target)
        os.chmod(copy, os.fstat(source.fileno()).st_mode & 0o777)
