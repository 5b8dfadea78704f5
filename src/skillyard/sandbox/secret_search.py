"""Finds the secrets below a granted folder. The kernel's rules know files, and no patterns of names."""

import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from skillyard.sandbox.git.credentials import configs_with_credentials
from skillyard.sandbox.linux.folder_watch import FolderWatch
from skillyard.sandbox.names import SECRET_NAMES, is_secret_name

_NOT_THE_USERS = frozenset(["node_modules", "site-packages", "__pycache__", ".git", ".hg"])
_SETTLED_NS = 3 * 10**9
"""A folder can change again without getting a new time, for up to two seconds on FAT."""
_SPARE_LISTINGS = 10_000
_QUICK_SECONDS = 0.002
_WORTH_WATCHING = 20


class _Listing(NamedTuple):
    stamp: tuple[int, int, int, int]
    """The folder's device, inode and times. Times of zero say that it must be listed again."""
    folders: tuple[str, ...]
    secrets: tuple[str, ...]
    """With the git folders, each of which ends in a slash. Their configs can change with no notice."""
    is_watched: bool


class SecretSearch:
    """Lists again only the folders that have changed. Each `Workspace` has one.

    From the second search of a tree with many folders, the kernel reports which those are. A folder that it
    cannot watch costs one `stat` each time.
    """

    def __init__(self, depth: int | None, closed: Iterable[str]) -> None:
        self._depth = depth
        # One that is closed may be our own mount, which cannot answer while we wait for it.
        self._skipped = {*closed, "/proc", "/sys", "/dev"}
        self._listings: dict[str, _Listing] = {}
        self._found: dict[str, list[str]] = {}
        """By top, the last result, while every folder below is watched and none has changed."""
        self._quick: set[str] = set()
        self._most_folders = 0
        self._watch: FolderWatch | None = None
        self._searching = threading.Lock()

    def is_quick(self, top: str) -> bool:
        """Whether the last search there took next to no time, and no other is in the way."""
        return top in self._quick and not self._searching.locked()

    def below(self, top: str) -> list[str]:
        """Real paths."""
        with self._searching:
            began = time.monotonic()
            self._forget_what_has_changed(top)
            found: list[str] = []
            for path in self._found[top] if top in self._found else self._search(top):
                found += configs_with_credentials(path[:-1]) if path.endswith("/") else [path]
            (self._quick.add if time.monotonic() - began < _QUICK_SECONDS else self._quick.discard)(top)
        return list(map(os.path.realpath, found))

    def _forget_what_has_changed(self, top: str) -> None:
        events = self._watch.events() if self._watch else []
        if (
            events is None
            or len(self._listings) + len(self._quick) > 2 * self._most_folders + _SPARE_LISTINGS
        ):
            if self._watch:
                self._watch.close()
            self._listings, self._found, self._quick, self._watch = {}, {}, set(), None
        for folder, name, is_folder in set(events or ()):
            if is_folder or not name or SECRET_NAMES.match(name):
                self._found.clear()
                # A folder may have been swapped for another, with other folders in it.
                self._forget_tree(os.path.join(folder, name) if name else folder)
                if known := self._listings.get(folder):
                    self._listings[folder] = known._replace(stamp=(*known.stamp[:2], 0, 0), is_watched=False)
        # No watch tells that a folder above the top has been moved.
        if known := self._listings.get(top):
            with suppress(OSError):
                if _stamp(os.stat(f"{top}/."))[:2] == known.stamp[:2]:
                    return
            self._forget_tree(top)

    def _forget_tree(self, folder: str) -> None:
        waiting = [folder]
        while waiting:
            if listing := self._listings.pop(waiting.pop(), None):
                waiting += listing.folders
                self._found.clear()

    def _search(self, top: str) -> list[str]:
        if not self._watch and self._most_folders >= _WORTH_WATCHING and sys.platform == "linux":
            with suppress(OSError):
                self._watch = FolderWatch()
        found: list[str] = []
        level: list[tuple[tuple[str, ...], bool]]
        level, depth, count, is_all_watched = [((top,), True)], 0, 0, True
        while level and (self._depth is None or depth <= self._depth):
            folders = [(folder, may_watch) for siblings, may_watch in level for folder in siblings]
            level, depth, count = [], depth + 1, count + len(folders)
            self._most_folders = max(self._most_folders, count)
            for folder, may_watch in folders:
                try:
                    _, inner, secrets, is_watched = self._listing(folder, may_watch)
                except PermissionError:
                    found.append(folder)  # It could hold anything, and a skill could change its mode.
                    is_watched = False
                except OSError:
                    is_watched = False  # It is gone.
                else:
                    # Only a watch on its parent tells that a folder has been moved.
                    level += [(inner, is_watched)] if inner else []
                    found += secrets
                is_all_watched = is_all_watched and is_watched
        if is_all_watched:
            self._found[top] = found
        return found

    def _listing(self, folder: str, may_watch: bool) -> _Listing:
        if (known := self._listings.get(folder)) and known.is_watched and may_watch:
            return known
        status = os.stat(f"{folder}/.")  # The dot fails for a folder that can be listed but not entered.
        # Before the listing, so that no change falls between the two.
        is_watched = bool(may_watch and self._watch and self._watch.add(folder, status.st_dev))
        if known and known.stamp == _stamp(status) and not (is_watched or known.is_watched):
            return known
        if known and known.stamp[:2] != _stamp(status)[:2]:
            self._forget_tree(folder)
        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        folders, secrets = [], [f"{folder}/"] if folder.endswith(".git") else []
        # Most folders are listed only once, and their names are not worth remembering.
        is_secret = is_secret_name if known else SECRET_NAMES.match
        with os.scandir(folder) as entries:
            for entry in entries:
                if is_secret(entry.name):
                    secrets.append(entry.path)
                elif entry.name == ".git" and entry.is_dir(follow_symlinks=False):
                    secrets.append(f"{entry.path}/")
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_THE_USERS:
                    folders.append(entry.path)
                    # It may have been the top of another search, and been swapped with no watch above it.
                    if (inside := self._listings.get(entry.path)) and inside.stamp[1] != _inode_of(entry):
                        self._forget_tree(entry.path)
        inner = tuple(path for path in folders if path not in self._skipped)
        stamp = _stamp(status) if is_settled else (status.st_dev, status.st_ino, 0, 0)
        listing = self._listings[folder] = _Listing(stamp, inner, tuple(secrets), is_watched)
        return listing


def _inode_of(entry: os.DirEntry[str]) -> int | None:
    """Not `entry.inode`, which differs from that of `stat` at a mount point and on some file systems."""
    with suppress(OSError):
        return os.lstat(entry.path).st_ino
    return None


def _stamp(status: os.stat_result) -> tuple[int, int, int, int]:
    return status.st_dev, status.st_ino, status.st_ctime_ns, status.st_mtime_ns
