"""Finds pack folders, and stamps each so that a change to it shows."""

import hashlib
import os
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from skillyard.loaders.manifest import MANIFEST
from skillyard.skills.paths import USERS_FOLDER
from skillyard.skills.places import is_within

DOCUMENTS = ("SKILL.md", "skill.md", "Skill.md", "SKILL.MD")
USUAL_FOLDERS = (os.path.join(".agents", "skills"), os.path.join(".claude", "skills"))
LANGUAGES = {".py": "python", ".sh": "shell", ".bash": "shell"}
LANGUAGES |= dict.fromkeys((".js", ".mjs", ".cjs"), "javascript")
FOREIGN_FOLDERS = frozenset(
    ".git .hg .svn .venv .tox .nox .cache .mypy_cache .pytest_cache .ruff_cache __pycache__ __MACOSX "  # noqa: SIM905
    "node_modules site-packages".split()
) | {USERS_FOLDER}
"""Nothing in these is a skill. What one user uploads must never become a skill of everyone's."""
MAX_DEPTH = 12
MAX_FOLDERS = 1_000_000
_CODE_SUFFIXES = tuple(LANGUAGES)
_CLOCK_TICK_SECONDS = 0.012


@dataclass(slots=True, eq=False)
class PackFolder:
    path: str
    """Its real path."""
    root: str
    """The skills folder in which it was found."""
    document: str
    """The name of its SKILL.md, or nothing."""
    has_manifest: bool
    code: dict[str, bytes] = field(default_factory=dict)
    """The stamp of each file that may be code, by relative path. A nested pack keeps its own."""
    files: list[str] = field(default_factory=list)
    """The relative paths of all that its stamp covers."""
    stamp: str = ""


def is_code(name: str) -> bool:
    """With no suffix, a file may still have a `#!` line. LICENSE and Makefile do not."""
    return name.endswith(_CODE_SUFFIXES) or ("." not in name and name[0].islower())


def find_packs(roots: Iterable[str], on_folder: Callable[[str], None] | None = None) -> list[PackFolder]:
    """Each pack once, by root, then shallowest first, then by name. `on_folder` is told before a listing."""
    scan = _Scan(on_folder)
    for root in roots:
        scan.walk(root)
    # File times are coarse. Once the clock has moved on, a write that reading misses changes a stamp.
    if 0 <= time.time() - scan.newest / 1e9 < _CLOCK_TICK_SECONDS:
        time.sleep(_CLOCK_TICK_SECONDS)
    for pack, stamps in scan.stamps.items():
        pack.stamp = hashlib.sha256(b"\0".join(stamps)).hexdigest()
    return list(scan.stamps)


def pack_at(folder: str) -> PackFolder | None:
    """The pack whose own real folder this is."""
    return next((pack for pack in find_packs([folder])[:1] if pack.path == folder), None)


def is_usual_folder(path: str) -> bool:
    """`add` makes such a folder, so it need not exist when a runtime starts."""
    return os.path.normpath(path).endswith(tuple(os.sep + name for name in USUAL_FOLDERS))


class _Scan:
    def __init__(self, on_folder: Callable[[str], None] | None) -> None:
        self.stamps: dict[PackFolder, list[bytes]] = {}
        self.newest = 0
        self._seen: set[str] = set()
        self._on_folder = on_folder

    def walk(self, root: str) -> None:
        waiting: deque[tuple[str, int, PackFolder | None]] = deque([(os.path.realpath(root), 0, None)])
        while waiting:
            folder, depth, pack = waiting.popleft()
            if folder in self._seen:
                continue
            self._seen.add(folder)
            if len(self._seen) > MAX_FOLDERS:
                raise ValueError(f"{root} holds over {MAX_FOLDERS:,} folders. Name the one with the skills.")
            folders, files = self._list(folder)
            document = next(filter(files.__contains__, DOCUMENTS), "")
            if document and (home := _home_of(files[document])):
                waiting.append((home, depth, None))
            elif document or MANIFEST in files:
                pack = PackFolder(folder, root, document, MANIFEST in files)
                self.stamps[pack] = []
            if pack:
                self._stamp(pack, folder, files)
            for entry in folders if depth < MAX_DEPTH else ():
                if not entry.is_symlink():
                    waiting.append((entry.path, depth + 1, None if entry.name[0] == "." else pack))
                # A link installs a skill. Inside a pack, or leading upwards, it would only widen the search.
                elif not pack and not is_within(root, target := os.path.realpath(entry.path)):
                    waiting.append((target, depth + 1, None))

    def _list(self, folder: str) -> tuple[list[os.DirEntry[str]], dict[str, os.DirEntry[str]]]:
        if self._on_folder:
            self._on_folder(folder)
        try:
            entries = {entry.name: entry for entry in os.scandir(folder)}
        except OSError:
            return [], {}
        folders, files = [], {}
        for name in sorted(entries):
            entry = entries[name]
            if not (os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()):
                files[name] = entry
            elif name not in FOREIGN_FOLDERS:
                folders.append(entry)
        return folders, files

    def _stamp(self, pack: PackFolder, folder: str, files: dict[str, os.DirEntry[str]]) -> None:
        for name, entry in files.items():
            code = is_code(name)
            # A function's schema can come from any file. Scripts read theirs afresh in each call.
            if name[0] == "." or not (code or pack.has_manifest or name == pack.document):
                continue
            try:
                status = entry.stat()
            except OSError:
                continue
            self.newest = max(self.newest, status.st_ctime_ns)
            times = status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
            self.stamps[pack].append(stamp := b"%b %d %d %d %d" % (os.fsencode(entry.path), *times))
            pack.files.append(path := entry.path[len(pack.path) + 1 :].replace(os.sep, "/"))
            if code:
                pack.code[path] = stamp


def _home_of(document: os.DirEntry[str]) -> str:
    """A link to another folder's SKILL.md stands for that folder, where the bundled files are."""
    if not document.is_symlink():
        return ""
    home, name = os.path.split(target := os.path.realpath(document.path))
    is_elsewhere = home != os.path.dirname(document.path)
    return home if name in DOCUMENTS and is_elsewhere and os.path.isfile(target) else ""
