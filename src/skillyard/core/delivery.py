"""Moves a call's outputs from their private folder into place, all of them or none."""

import errno
import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from skillyard.sandbox.changes.recorder import Recorder
from skillyard.skills.disk import missing_folders
from skillyard.skills.errors import SkillValidationError
from skillyard.skills.places import pinned

_MAX_SINGLE_SYNCS = 200


class Move(NamedTuple):
    staged: str
    path: str
    may_replace: bool


def flush(staged: str) -> None:
    """Or a power cut just after the move could leave an empty file in place of the old one."""
    is_large = next(islice(_files_in(staged), _MAX_SINGLE_SYNCS, None), None)
    if is_large and sys.platform == "linux":
        _sync_file_system(os.path.dirname(staged))
        return
    for file in _files_in(staged):
        with suppress(FileNotFoundError, PermissionError):
            if stat.S_ISREG(os.lstat(file).st_mode):
                with open(file, "rb+" if os.name == "nt" else "rb") as opened:
                    os.fsync(opened.fileno())


def record(move: Move, recorder: Recorder) -> None:
    if recorder.recording.covers(move.path):
        for folder in missing_folders(move.path):
            recorder.before_create(folder)
        recorder.before_arrival(move.staged, move.path)


def deliver(move: Move) -> None:
    for folder in missing_folders(move.path):
        with pinned(os.path.dirname(folder)) as parent, suppress(FileExistsError):
            os.mkdir(os.path.join(parent, os.path.basename(folder)))
    with pinned(os.path.dirname(move.staged)) as here, pinned(os.path.dirname(move.path)) as there:
        source = os.path.join(here, os.path.basename(move.staged))
        target = os.path.join(there, os.path.basename(move.path))
        if move.may_replace or os.path.isdir(source):
            _replace(source, target)
            return
        try:
            os.link(source, target)  # Unlike a rename, it fails if another call has just made the file.
        except OSError as error:
            if error.errno == errno.EEXIST or os.path.lexists(target):
                raise already_exists(move.path) from None
            os.rename(source, target)  # This file system has no hard links.
        else:
            with suppress(OSError):  # The output has arrived, and this name goes with the private folder.
                os.unlink(source)


def already_exists(path: str) -> SkillValidationError:
    return SkillValidationError(f"{path} already exists. Pass overwrite=true to replace it, or name another.")


def _replace(source: str, target: str) -> None:
    with suppress(FileNotFoundError):
        os.chmod(source, os.stat(target).st_mode & 0o777)  # A private file stays private.
    mode = os.stat(source).st_mode
    # A folder cannot move to another parent unless its own `..` may be written.
    if is_closed := stat.S_ISDIR(mode) and not mode & stat.S_IWUSR:
        os.chmod(source, mode | stat.S_IWUSR)
    os.replace(source, target)
    if is_closed:
        os.chmod(target, mode)


def _files_in(path: str) -> Iterator[str]:
    if os.path.islink(path) or not os.path.isdir(path):
        yield path
        return
    for folder, _, names in os.walk(path):
        yield from (os.path.join(folder, name) for name in names)


def _sync_file_system(folder: str) -> None:
    """One wait for the disk, where a large tree would otherwise take one for each file."""
    import ctypes

    with pinned(folder) as held:
        descriptor = os.open(held, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), folder)
    finally:
        os.close(descriptor)
