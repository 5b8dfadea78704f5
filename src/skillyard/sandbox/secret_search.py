"""Finds the secrets below a granted folder. The kernel's rules know files, and no patterns of names."""

import os
import time
from collections.abc import Iterable
from typing import NamedTuple

from skillyard.sandbox.names import SECRET_NAMES

_NOT_THE_USERS = frozenset(["node_modules", "site-packages", "__pycache__", ".git", ".hg"])
_SETTLED_NS = 3 * 10**9
"""A folder can change again without getting a new time, for up to two seconds on FAT."""
_SPARE_LISTINGS = 10_000
_QUICK_SECONDS = 0.002


class _Listing(NamedTuple):
    stamp: tuple[int, int, int]
    folders: tuple[str, ...]
    secrets: tuple[str, ...]


class SecretSearch:
    """Lists again only the folders that have changed, so a repeated search costs one `stat` a folder."""

    def __init__(self, depth: int | None, closed: Iterable[str]) -> None:
        self._depth = depth
        # One that is closed may be our own mount, which cannot answer while we wait for it.
        self._skipped = {*closed, "/proc", "/sys", "/dev"}
        self._listings: dict[str, _Listing] = {}
        self._most_folders = 0
        self.quick: set[str] = set()
        """The tops whose last search took next to no time."""

    def below(self, top: str) -> list[str]:
        """Real paths."""
        began = time.monotonic()
        if len(self._listings) + len(self.quick) > 2 * self._most_folders + _SPARE_LISTINGS:
            self._listings, self.quick = {}, set()
        found: list[str] = []
        level, depth, count = [top], 0, 0
        while level and (self._depth is None or depth <= self._depth):
            folders, level, depth, count = level, [], depth + 1, count + len(level)
            self._most_folders = max(self._most_folders, count)
            for folder in folders:
                try:
                    _, inner, secrets = self._listing(folder)
                except PermissionError:
                    found.append(folder)  # It could hold anything, and a skill could change its mode.
                except OSError:
                    pass  # It is gone.
                else:
                    level += inner
                    found += secrets
        (self.quick.add if time.monotonic() - began < _QUICK_SECONDS else self.quick.discard)(top)
        return list(map(os.path.realpath, found))

    def _listing(self, folder: str) -> _Listing:
        status = os.stat(f"{folder}/.")  # The dot fails for a folder that can be listed but not entered.
        stamp = status.st_ino, status.st_ctime_ns, status.st_mtime_ns
        if (known := self._listings.get(folder)) and known.stamp == stamp:
            return known
        is_settled = time.time_ns() - status.st_ctime_ns > _SETTLED_NS
        folders, secrets = [], []
        with os.scandir(folder) as entries:
            for entry in entries:
                if SECRET_NAMES.match(entry.name):
                    secrets.append(entry.path)
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _NOT_THE_USERS:
                    folders.append(entry.path)
        inner = tuple(path for path in folders if path not in self._skipped)
        listing = _Listing(stamp, inner, tuple(secrets))
        if is_settled:
            self._listings[folder] = listing
        return listing
