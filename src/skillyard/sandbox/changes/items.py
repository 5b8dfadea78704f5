"""What a change did to each path, worked out from its journal."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeAlias

from msgspec.structs import replace

from skillyard.sandbox.changes.disk import Disk
from skillyard.sandbox.changes.journal import After, Content, Journal, State, Touched
from skillyard.skills.paths import STAGING_NAME

Kind: TypeAlias = Literal["added", "changed", "removed"]
_UNKNOWN = State(0, 0, 0, 0, 0, 0, 0, 0)
"""Left by a call that died, at a path that has changed since. Nothing on a disk matches it."""


@dataclass(slots=True, eq=False)
class Item:
    path: str
    touched: Touched
    before: State | None
    after: State | None
    content: Content | None
    """The file's earlier bytes, if the call wrote or removed it."""
    kind: Kind | None
    """None if only its time differs, or nothing does."""
    source: "Item | None" = None
    """Where the earlier file itself lies now, which may be here."""

    @property
    def later_content(self) -> Content | None:
        """The bytes that the call left, for some small files."""
        return self.touched.after.content if self.touched.after else None


def state_left_at(journal: Journal, path: str, disk: Disk, alive_until: int | None = None) -> After:
    stored = os.fsencode(journal.relative(path))
    after = After(stored, alive_until or time.time_ns(), _UNKNOWN)
    with suppress(OSError):
        state = disk.state(path)
        if state and alive_until and not state.is_folder and os.lstat(path).st_ctime_ns > alive_until:
            # Its identity still tells an undo where a moved file went.
            after.state = replace(state, mtime=-1, size=-1)
            return after
        after.state = state
        touched = journal.paths.get(path)
        if touched and touched.before and state and state.is_file and state.size == touched.before.size:
            if content := journal.earlier_content(touched):
                # Writes through a mapping need not even change the time.
                after.same_bytes = disk.starts(path, journal.chunks(content))
            elif state.identity == touched.before.identity:
                after.same_bytes = touched.node not in journal.kept or state.mtime == touched.before.mtime
    return after


def unwatched_additions(journal: Journal, disk: Disk) -> list[str]:
    added = []
    for top in journal.unwatched:
        if (touched := journal.paths.get(top)) and not touched.after:
            with suppress(OSError):
                for path in disk.below(top):
                    if path not in journal.paths and not STAGING_NAME.search(path):
                        added.append(path)
    return added


def items_of(journal: Journal) -> list[Item]:
    """In order of path. Every touched path must have its `after`."""
    items = []
    for path, touched in sorted(journal.paths.items()):
        assert touched.after
        before, after = touched.before, touched.after.state
        if before or after:
            kind = kind_of(before, touched.after)
            items.append(Item(path, touched, before, after, journal.earlier_content(touched), kind))
    _find_sources(journal, items)
    return items


def listed(items: list[Item]) -> list[Item]:
    """Those to show. A folder that came or went with files in it goes without saying."""
    changed = [item for item in items if item.kind]
    parents = {item.path.rpartition(os.sep)[0] for item in changed}
    return [item for item in changed if item.kind == "changed" or item.path not in parents]


def kind_of(before: State | None, left: After) -> Kind | None:
    after, same_bytes = left.state, left.same_bytes
    if not (before and after):
        return "added" if after else "removed" if before else None
    is_same = (before.mode, before.target) == (after.mode, after.target) and (same_bytes or not after.is_file)
    return None if is_same else "changed"


def _find_sources(journal: Journal, items: list[Item]) -> None:
    # A copy does as well as the file itself, unless other names share that file.
    needy = [
        item
        for item in items
        if item.before and item.before.is_file
        if item.touched.node not in journal.kept or item.before.links > 1
    ]
    if not needy:
        return
    for item in needy:
        if item.before and item.after and item.after.is_file and item.after.identity == item.before.identity:
            item.source = item
    moved_here: dict[tuple[int, int], list[Item]] = defaultdict(list)
    for item in items:
        if item.after and item.after.is_file and not item.source:
            moved_here[item.after.identity].append(item)
    for item in needy:
        if item.before and not item.source and (places := moved_here[item.before.identity]):
            item.source = places.pop()
