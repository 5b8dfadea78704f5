"""The host's own ways to make, open, lock and replace files."""

import hashlib
import os
import stat
import sys
from io import FileIO
from pathlib import Path

from skillyard.skills.places import pinned

BINARY = getattr(os, "O_BINARY", 0)
NO_LINK_OR_PIPE = getattr(os, "O_NOFOLLOW", 0) | getattr(os, "O_NONBLOCK", 0)
"""For `os.open`, since a running skill could put either in a file's place."""


def missing_folders(path: str) -> list[str]:
    """Those above an absolute path, the outermost first."""
    missing: list[str] = []
    while (parent := os.path.dirname(path)) != path and not os.path.lexists(parent):
        missing.insert(0, path := parent)
    return missing


def nearest_folder(path: str) -> str:
    """The nearest above an absolute path that exists."""
    return os.path.dirname([*missing_folders(path), path][0])


def folder_name_for(key: object) -> str:
    """The same for equal keys, whatever they hold, and it tells nothing of them."""
    return hashlib.sha256(ascii(key).encode()).hexdigest()[:32]


def make_private_folder(folder: Path) -> None:
    """Unlike `os.makedirs`, it also keeps other users out of the folders that it makes on the way."""
    for each in (*map(Path, missing_folders(os.path.abspath(folder))), folder):
        each.mkdir(0o700, exist_ok=True)


def open_file(path: str) -> FileIO:
    """The regular file at a real path, unless a link has been put into the path since it was resolved."""
    folder, name = os.path.split(path)
    try:
        with pinned(folder) as held:
            file = FileIO(
                f"{held}/{name}", opener=lambda path, _: os.open(path, os.O_RDONLY | NO_LINK_OR_PIPE | BINARY)
            )
    except OSError as error:
        raise ValueError(f"it cannot be read: {error.strerror}.") from error
    if not stat.S_ISREG(os.fstat(file.fileno()).st_mode):
        file.close()
        raise ValueError("it is not a regular file.")
    return file


def write_whole(file: Path, content: bytes, *, durable: bool = True) -> None:
    """A reader sees the old content or the new. If `durable`, that also holds after a power cut."""
    partial = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    try:
        with partial.open("xb") as opened:
            if file.exists():
                partial.chmod(file.stat().st_mode & 0o777)
            opened.write(content)
            if durable:
                opened.flush()
                os.fsync(opened.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)


def take_lock(path: str | Path, *, wait: bool = False, shared: bool = False) -> int | None:
    """Lock a file or folder until `release_lock`, or until this process ends. Windows gets no lock.

    Unless it is to `wait`, it raises BlockingIOError if another holds the lock.
    """
    if sys.platform == "win32":
        return None
    import fcntl

    descriptor = os.open(path, os.O_RDONLY if os.path.isdir(path) else os.O_RDWR)  # NFS insists on writing.
    try:
        fcntl.flock(descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def release_lock(lock: int | None) -> None:
    if lock is not None:
        os.close(lock)
