"""Finds files with the same content."""

import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from skillyard import SECRET_NAMES, Context, SkillLimitError
from skillyard.catalog.shared.results import counted, shown

from .entries import MAX_ENTRIES, SECRET, SPECIAL, require_folder
from .journal import FOLDER
from .reports import bounded, with_reasons

MAX_COPIES_LISTED = 20

_START_BYTES = 1 << 16


def duplicates_in(directory: Path, min_bytes: int, limit: int, context: Context) -> dict[str, Any]:
    require_folder(directory)
    top = str(directory)
    left_alone: dict[str, str] = {}
    by_size: dict[int, list[str]] = defaultdict(list)
    seen = set()
    for path, status in _files(top, left_alone):
        # The names of a hard link share their space, so to delete one frees none.
        if status.st_size >= min_bytes and (status.st_dev, status.st_ino) not in seen:
            by_size[status.st_size].append(path)
            if status.st_nlink > 1:
                seen.add((status.st_dev, status.st_ino))

    def alike(paths: Iterable[str], whole: bool) -> list[list[str]]:
        by_digest = defaultdict(list)
        for path in paths:
            try:
                by_digest[_digest(f"{top}/{path}", whole)].append(path)
            except OSError as error:
                left_alone[path] = f"It cannot be opened: {error.strerror}."
        return [same for same in by_digest.values() if len(same) > 1]

    groups: list[tuple[int, list[str]]] = []
    candidates = [(size, paths) for size, paths in by_size.items() if len(paths) > 1]
    for done, (size, paths) in enumerate(candidates, 1):
        for same in alike(paths, whole=False):
            groups += [
                (size, copies) for copies in (alike(same, whole=True) if size > _START_BYTES else [same])
            ]
        if done % 100 == 0:
            context.progress(done, len(candidates), "sizes compared")
    groups.sort(key=lambda group: (-group[0] * (len(group[1]) - 1), group[1]))
    extra = sum(len(copies) - 1 for _, copies in groups)
    wasted = sum(size * (len(copies) - 1) for size, copies in groups)
    listed = [
        {"bytes": size, "count": len(copies), "files": list(map(shown, copies[:MAX_COPIES_LISTED]))}
        for size, copies in groups
    ]
    result = bounded(limit, groups=listed, left_alone=with_reasons(left_alone))
    if copies_cut := sum(group["count"] - len(group["files"]) for group in result["groups"]):
        result["truncated"], result["not_listed"]["files"] = True, copies_cut
    return {
        "summary": f"Found {counted(extra, 'duplicate')}, taking {counted(wasted, 'byte')}.",
        "files_compared": sum(map(len, by_size.values())),
        "duplicates": extra,
        "wasted_bytes": wasted,
        **result,
    }


def _digest(path: str, whole: bool) -> bytes:
    with open(path, "rb") as file:
        digest = hashlib.file_digest(file, "sha256") if whole else hashlib.sha256(file.read(_START_BYTES))
    return digest.digest()


def _files(top: str, left_alone: dict[str, str]) -> Iterator[tuple[str, os.stat_result]]:
    """Of each folder the shortest names first, since a copy's name is mostly the original's and more."""
    waiting, entries = [""], 0
    while waiting:
        path = waiting.pop()
        name = os.path.basename(path)
        try:
            status = os.lstat(f"{top}/{path}")
            if SECRET_NAMES.match(name):
                left_alone[path] = SECRET
            elif name.startswith("."):
                left_alone.update({} if name == FOLDER else {path: "It is hidden."})
            elif stat.S_ISDIR(status.st_mode):
                with os.scandir(f"{top}/{path}") as listing:
                    inner = [
                        (each.is_dir(follow_symlinks=False), len(each.name), each.name) for each in listing
                    ]
                if (entries := entries + len(inner)) > 2 * MAX_ENTRIES:
                    raise SkillLimitError(f"There are over {2 * MAX_ENTRIES:,} entries. Choose a subfolder.")
                waiting += [f"{path}/{name}".removeprefix("/") for *_, name in sorted(inner, reverse=True)]
            elif stat.S_ISREG(status.st_mode):
                yield path, status
            elif not stat.S_ISLNK(status.st_mode):
                left_alone[path] = SPECIAL
        except OSError as error:
            if not path:
                raise
            left_alone[path] = f"It cannot be opened: {error.strerror}."
