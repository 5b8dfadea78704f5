"""The files that a source holds, in one form for a folder and for a commit."""

import os
import posixpath
import stat
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Container
from typing import Literal, NamedTuple

from skillyard.loaders.scan import FOREIGN_FOLDERS
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.skills.errors import SkillLimitError, SkillUnavailableError

MAX_ENTRIES = 1_000_000
MAX_LINK_HOPS = 40
MAX_LINK_BYTES = 4096


class TreeFile(NamedTuple):
    kind: Literal["file", "program", "link", "submodule"]
    size: int
    key: str
    """By which its tree reads it."""


class Tree(ABC):
    """Files by their paths, which use `/`. Links are followed only here, so none can lead out of the tree."""

    def __init__(self, entries: dict[str, TreeFile], commit: str = "") -> None:
        self.entries = entries
        self.commit = commit
        self._paths = sorted(entries)

    @abstractmethod
    def read(self, entry: TreeFile) -> bytes:
        """A file's content, or a link's target."""

    def under(self, folder: str) -> list[str]:
        """The paths of all that a folder holds, at any depth."""
        if not folder:
            return self._paths
        # `0` is the character after `/`.
        return self._paths[bisect_left(self._paths, f"{folder}/") : bisect_left(self._paths, f"{folder}0")]

    def resolve(self, path: str) -> str | None:
        """The path with its links followed, or None if it leads out of the tree or to nothing."""
        done, waiting, hops = "", path.split("/")[::-1], 0
        while waiting:
            part = waiting.pop()
            if part == "..":
                if not done:
                    return None
                done = posixpath.dirname(done)
            elif part not in ("", "."):
                entry = self.entries.get(step := posixpath.join(done, part))
                if not entry or entry.kind != "link":
                    done = step
                    continue
                target = os.fsdecode(self.read(entry)) if entry.size <= MAX_LINK_BYTES else "/"
                if target.startswith("/") or (hops := hops + 1) > MAX_LINK_HOPS:
                    return None
                waiting += target.split("/")[::-1]
        return done if done in self.entries or self.under(done) else None


class FolderTree(Tree):
    """A folder as it is now. Its secrets are left out, unless they are `tracked` and so shared already."""

    def __init__(self, folder: str, tracked: Container[str] = ()) -> None:
        entries: dict[str, TreeFile] = {}
        folders = [(folder, "")]
        for parent, prefix in folders:
            for item in os.scandir(parent):
                path, status = prefix + item.name, item.stat(follow_symlinks=False)
                if item.name in FOREIGN_FOLDERS or (SECRET_NAMES.match(item.name) and path not in tracked):
                    continue
                if stat.S_ISDIR(status.st_mode):
                    folders.append((item.path, f"{path}/"))
                elif stat.S_ISLNK(status.st_mode):
                    entries[path] = TreeFile("link", status.st_size, item.path)
                elif stat.S_ISREG(status.st_mode):
                    entries[path] = TreeFile(
                        "program" if status.st_mode & 0o100 else "file", status.st_size, item.path
                    )
            if len(entries) + len(folders) > MAX_ENTRIES:
                raise SkillLimitError(
                    f"{folder} holds over {MAX_ENTRIES:,} files. Name the folder with the skills."
                )
        super().__init__(entries)

    def read(self, entry: TreeFile) -> bytes:
        try:
            if entry.kind == "link":
                return os.fsencode(os.readlink(entry.key))
            with open(entry.key, "rb", opener=_without_following) as file:
                return file.read()
        except OSError as error:
            raise SkillUnavailableError(f"{entry.key} cannot be read: {error.strerror}.") from error


def _without_following(path: str, flags: int) -> int:
    return os.open(path, flags | getattr(os, "O_NOFOLLOW", 0))
