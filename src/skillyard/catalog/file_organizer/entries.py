"""Tells the loose files of a folder from what must stay where it is."""

import fnmatch
import os
import re
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from skillyard import CONFIG_NAMES, OBEYED_NAMES, SECRET_NAMES, SkillLimitError, SkillValidationError

MAX_ENTRIES = 500_000
SECRET = "Its name says that it holds secrets."
SPECIAL = "It is not a regular file, or it is closed to skills."

_SYSTEM_FILES = ("desktop.ini", "thumbs.db", "icon\r")
_REPOSITORIES = (".git", ".hg", ".svn")
_PROJECT_PATTERNS = """readme* licen[cs]e* copying* changelog* contributing* agents.md claude.md dockerfile*
    *compose.y*ml *.lock *-lock.* *.toml *.config.* requirements*.txt tsconfig*.json go.mod go.sum pom.xml
    *.gradle* cmakelists.txt gemfile"""
_PROJECT_FILES = re.compile("|".join(map(fnmatch.translate, _PROJECT_PATTERNS.split())), re.IGNORECASE)
_UNFINISHED = re.compile(
    r"(?is)(.+)\.(?:part|partial|crdownload|download|opdownload|filepart|aria2|ytdl|!qb|!ut|tmp)"
)
_EDITOR_LOCK = re.compile(r"(?s)~\$(.+)|\.~lock\.(.+)#|\.(.+)\.sw[op]")
_DATABASE_LOG = re.compile(r"(?s)(.+)(?:-wal|-shm|-journal|\.wal)")


class Stamp(NamedTuple):
    """What tells whether a file has changed. Unlike an inode's number, it survives a copy of the folder."""

    size: int
    modified_ns: int


class Survey(NamedTuple):
    loose: dict[str, Stamp]
    left_alone: dict[str, str]
    """The reason for each name."""
    entries: dict[str, os.stat_result]

    @property
    def is_project(self) -> bool:
        return any(name in self.entries for name in _REPOSITORIES)


def require_folder(directory: Path) -> None:
    if not directory.is_dir():
        raise SkillValidationError(f"{directory.name!r} is a file. Give the folder that holds it.")


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def stamp_of(status: os.stat_result | None) -> Stamp | None:
    """Only a regular file has one."""
    return Stamp(status.st_size, status.st_mtime_ns) if status and stat.S_ISREG(status.st_mode) else None


def is_folder(status: os.stat_result | None) -> bool:
    """A link to a folder is none."""
    return status is not None and stat.S_ISDIR(status.st_mode)


def is_repository(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{name}") for name in _REPOSITORIES)


def protection(name: str) -> str | None:
    if SECRET_NAMES.match(name):
        return SECRET
    if OBEYED_NAMES.match(name) or CONFIG_NAMES.match(name):
        return "Other programs look for it here."
    return "It is hidden." if name.startswith(".") or name.lower() in _SYSTEM_FILES else None


def survey(top: str) -> Survey:
    if len(names := os.listdir(top)) > MAX_ENTRIES:
        raise SkillLimitError(f"The folder has more than {MAX_ENTRIES:,} entries. Split it first.")
    entries = {name: status for name in sorted(names) if (status := status_of(f"{top}/{name}"))}
    found = Survey({}, {}, entries)
    tied, is_project = _tied_files(top, entries), found.is_project
    for name, status in entries.items():
        if reason := protection(name):
            found.left_alone[name] = reason
        elif stat.S_ISDIR(status.st_mode):
            continue
        elif stat.S_ISLNK(status.st_mode):
            found.left_alone[name] = "It is a link, which could break if it moved."
        elif not (stamp := stamp_of(status)) or _is_closed(f"{top}/{name}"):
            found.left_alone[name] = SPECIAL
        elif name in tied:
            found.left_alone[name] = tied[name]
        elif is_project and _PROJECT_FILES.match(name):
            found.left_alone[name] = "It belongs at the top of a project."
        else:
            found.loose[name] = stamp
    return found


def _is_closed(path: str) -> bool:
    """A file in `secret_paths` can look like any other until it is opened."""
    try:
        os.close(os.open(path, os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)))
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _tied_files(top: str, entries: dict[str, os.stat_result]) -> dict[str, str]:
    """The files that another entry of the folder depends on, or shows to be in use."""
    tied: dict[str, str] = {}

    def tie(names: Iterable[str], reason: str) -> None:
        tied.update(dict.fromkeys(names, reason))

    word_locks = set()
    for name, status in entries.items():
        if stat.S_ISLNK(status.st_mode):
            folder, target = os.path.split(os.path.realpath(f"{top}/{name}"))
            tie([target] if folder == top else [], "A link in this folder leads to it.")
        elif stat.S_ISDIR(status.st_mode):
            if name.endswith("_files"):
                pages = (name.removesuffix("_files") + suffix for suffix in (".html", ".htm"))
                tie(pages, "It is a saved page, which needs its _files folder beside it.")
        elif part := _UNFINISHED.fullmatch(name):
            # Firefox keeps an empty a.zip while it writes a.Xy12Zw34.zip.part.
            finished = re.sub(r"\.[\w-]{8}(?=\.)", "", part[1], count=1)
            tie([name, part[1], finished], "It is still being downloaded or written.")
        elif lock := _EDITOR_LOCK.fullmatch(name):
            tie([name, lock[lock.lastindex or 0]], "It is open in an editor.")
            word_locks.add(lock[1])
        elif (log := _DATABASE_LOG.fullmatch(name)) and log[1] in entries:
            tie([name, log[1]], "It is part of a database that is open or was not closed.")
    if word_locks:  # Word writes its ~$ over the start of a longer name.
        tie((name for name in entries if {name[1:], name[2:]} & word_locks), "It is open in an editor.")
    return tied
