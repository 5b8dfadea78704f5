"""Questions about absolute paths whose links are already resolved."""

import errno
import os
import sys
from collections.abc import Container, Iterable, Iterator
from contextlib import contextmanager, suppress

_SMALLEST_FILE = 4096


def is_within(path: str, folder: str) -> bool:
    return within_any(path, (folder,))


def within_any(path: str, folders: Iterable[str]) -> bool:
    # A plain loop, since the broker asks this many times for each system call.
    for folder in folders:
        if path.startswith(folder) and (path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)):
            return True
    return False


def with_parents(paths: Iterable[str]) -> set[str]:
    """The paths and every folder above them. Each call asks this, and `PurePath.parents` is slow."""
    steps: set[str] = set()
    for path in paths:
        while path not in steps:
            steps.add(path)
            path = os.path.dirname(path)
    return steps


def around(path: str, excluded: Iterable[str]) -> list[str]:
    """The largest parts of `path` that hold nothing excluded, since a Landlock rule has no exceptions."""
    inside = [entry for entry in excluded if is_within(entry, path)]
    if not inside:
        return [path]
    if path in inside:
        return []
    with suppress(FileNotFoundError), os.scandir(path) as entries:
        # A link needs no rule: what it leads to is granted by its own name, or not at all.
        return [part for entry in entries if not entry.is_symlink() for part in around(entry.path, inside)]
    return []


def open_exactly(path: str) -> int:
    """An O_PATH descriptor, unless a link has been put into the path since it was checked."""
    if sys.platform != "linux":
        raise OSError(errno.ENOSYS, "Only Linux can hold a path", path)
    descriptor = os.open(path, os.O_PATH)
    if os.readlink(f"/proc/self/fd/{descriptor}") != path:
        os.close(descriptor)
        raise OSError(errno.ELOOP, "The path changed after it was checked", path)
    return descriptor


@contextmanager
def pinned(folder: str) -> Iterator[str]:
    """A name for the folder that a running skill cannot redirect by swapping a link into the path."""
    if sys.platform != "linux":
        yield folder
        return
    descriptor = open_exactly(folder)
    try:
        yield f"/proc/{os.getpid()}/fd/{descriptor}"
    finally:
        os.close(descriptor)


def sizes_under(root: str, strict: bool = True, left_out: Container[str] = ()) -> Iterator[int]:
    """Unless `strict`, a folder that may not be listed counts as empty."""
    passed_over = (FileNotFoundError, NotADirectoryError) if strict else (OSError,)
    folders = [root]
    while folders:
        with suppress(*passed_over), os.scandir(folders.pop()) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    status = entry.stat(follow_symlinks=False)
                    if sys.platform == "win32":
                        yield max(status.st_size, _SMALLEST_FILE)
                    else:
                        yield max(status.st_blocks * 512, _SMALLEST_FILE)
                    if entry.is_dir(follow_symlinks=False) and entry.path not in left_out:
                        folders.append(entry.path)


def remove_tree(folder: str) -> None:
    """Remove what a skill left, however it set the modes."""
    if not os.path.lexists(folder):
        return
    try:
        # chmod, below, would follow a link to whatever it names.
        (os.unlink if os.path.islink(folder) else os.rmdir)(folder)
    except OSError:
        import shutil
        import subprocess

        try:
            shutil.rmtree(folder)
        except (OSError, RecursionError):
            for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
                subprocess.run([*command, "--", folder], stderr=subprocess.DEVNULL, check=False)
