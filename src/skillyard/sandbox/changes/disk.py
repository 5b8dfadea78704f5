"""Reads a workspace whose modes a script may have closed, and in which another may be planting links."""

import errno
import os
import signal
import stat
import sys
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import BinaryIO, TypeVar

from skillyard.sandbox.changes.journal import State
from skillyard.skills.disk import BINARY, NO_LINK_OR_PIPE
from skillyard.skills.places import open_exactly, pinned

if sys.platform == "linux":
    import fcntl

T = TypeVar("T")


class Disk:
    """Works as the files' owner could: it unlocks a closed folder when it must, until `relock`."""

    def __init__(self) -> None:
        self.modes: dict[str, int] = {}
        """By folder, the mode that `relock` will give it."""

    def state(self, path: str) -> State | None:
        """None if nothing is there, also where a link now stands in place of one of its folders."""
        try:
            try:
                status = os.lstat(path)
            except PermissionError:
                self._unlock(os.path.dirname(path))
                status = os.lstat(path)
            _refuse_links_in(os.path.dirname(path))
            target = os.readlink(os.fsencode(path)) if stat.S_ISLNK(status.st_mode) else b""
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG):
                return None
            raise
        return State(
            self.modes.get(path, status.st_mode),
            status.st_size,
            max(-(2**63), min(status.st_mtime_ns, 2**63 - 1)),
            status.st_dev,
            status.st_ino,
            status.st_nlink,
            status.st_uid,
            status.st_gid,
            target,
        )

    def inside(self, folder: str, action: Callable[[str], T]) -> T:
        """Run `action` on a name for the folder that no link can redirect."""
        try:
            with pinned(folder) as held:
                return action(held)
        except PermissionError:
            self._unlock(folder)
        with pinned(folder) as held:
            return action(held)

    def at(self, path: str, action: Callable[[str], T]) -> T:
        """As `inside`, for an entry of a folder."""
        folder, name = os.path.split(path)
        return self.inside(folder, lambda held: action(os.path.join(held, name)))

    def below(self, path: str) -> Iterator[str]:
        """The path and, if it is a folder, all that it holds. Links are not followed."""
        waiting = [path]
        while waiting:
            yield (path := waiting.pop())
            if (state := self.state(path)) and state.is_folder:
                waiting += [os.path.join(path, name) for name in self.inside(path, os.listdir)]

    def open(self, path: str, flags: int = os.O_RDONLY) -> BinaryIO:
        """An existing regular file, whatever its mode."""
        try:
            descriptor = _open_file(path, flags)
        except PermissionError:
            self._unlock(os.path.dirname(path))
            with pinned(path) as held:
                mode = os.stat(held).st_mode
                os.chmod(held, mode | stat.S_IRUSR | stat.S_IWUSR)
                try:
                    descriptor = _open_file(path, flags)
                finally:
                    os.chmod(held, mode)
        return open(descriptor, "wb" if flags else "rb", buffering=-1 if flags else 0)

    def starts(self, path: str, chunks: Iterable[bytes]) -> bool:
        """Whether the file holds these bytes, or the first of them and no more."""
        with self.open(path) as file:
            for chunk in chunks:
                if not chunk.startswith(read := file.read(len(chunk))):
                    return False
                if len(read) < len(chunk):
                    break
            return not file.read(1)

    def has_writer(self, path: str, *, if_unknown: bool = True) -> bool:
        """Whether any process has the file open or mapped for writing."""
        try:
            with self.open(path) as file:
                return is_being_written(file, if_unknown=if_unknown)
        except BlockingIOError:
            return True
        except OSError:
            return if_unknown

    def relock(self) -> None:
        for folder in sorted(self.modes, reverse=True):
            with suppress(OSError), pinned(folder) as held:
                if os.path.isdir(held):
                    os.chmod(held, stat.S_IMODE(self.modes[folder]))
        self.modes.clear()

    def _unlock(self, folder: str) -> None:
        for step in map(str, (*reversed(PurePath(folder).parents), folder)):
            needed = stat.S_IRWXU if step == folder else stat.S_IXUSR
            with suppress(OSError), pinned(step) as held:
                if stat.S_ISDIR(mode := os.stat(held).st_mode) and ~mode & needed:
                    os.chmod(held, mode | needed)
                    self.modes.setdefault(step, mode)


def files_with_inodes(top: str, inodes: Container[int]) -> Iterator[str]:
    """A search of the whole tree, since a file does not know its names."""
    waiting = [top]
    while waiting:
        with suppress(OSError), os.scandir(waiting.pop()) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)
                elif entry.inode() in inodes:
                    yield entry.path


def is_being_written(file: BinaryIO, *, if_unknown: bool = True) -> bool:
    """The kernel grants a read lease only if the file has no writer."""
    if sys.platform == "linux":
        with suppress(OSError):  # It is another user's file, or on a file system without leases.
            # Should one come in this instant, the holder is signalled, and SIGURG does nothing by default.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
            return False
    return if_unknown


def _refuse_links_in(folder: str) -> None:
    if sys.platform == "linux":
        os.close(open_exactly(folder))
    elif os.path.realpath(folder) != folder:
        raise OSError(errno.ELOOP, "A link stands in the path", folder)


def _open_file(path: str, flags: int) -> int:
    descriptor = os.open(path, flags | NO_LINK_OR_PIPE | BINARY)
    is_elsewhere = sys.platform == "linux" and os.readlink(f"/proc/self/fd/{descriptor}") != path
    if is_elsewhere or not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.ELOOP, "The path changed after it was checked", path)
    return descriptor
