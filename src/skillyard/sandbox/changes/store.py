"""Where one workspace's changes lie, who may work on each, and which go when there are too many.

A change is made in `open/ID`, and its writer holds a lock on the journal. One rename to `done/` finishes it.
So a change in `open/` that nobody has locked was cut short.
"""

import os
import sys
import time
from collections import defaultdict
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

from skillyard.sandbox.changes.journal import JOURNAL
from skillyard.skills.disk import BINARY
from skillyard.skills.places import remove_tree

if sys.platform != "win32":
    import fcntl

ROLLED_BACK, UNDONE = "rolled-back", "undone"
"""Empty files in a change's folder."""
STEPS = "steps"
"""In the folder of the last change that a call's nested calls made, the ids of the others, in order."""
STEP_UNDONE = "undid-"
"""With a step's id, an empty file in the folder of an undo that has gone on to the step before."""
MAX_CHANGES = 1000
"""For one user in one workspace."""
_BLOCK_BYTES = 4096
_ABANDONED_SECONDS = 3600


class Stored(NamedTuple):
    """A finished change. Its folder's name holds all this, so choosing among many reads none of them."""

    ended: int
    started: int
    size: int
    owner: str
    id: str
    folder: str


def short_hash(text: str | None) -> str:
    return "none" if text is None else sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


class Store:
    def __init__(self, root: str, workspace: str) -> None:
        self.root, self.workspace = root, workspace
        own = os.path.join(root, short_hash(workspace))
        self._open, self._done = os.path.join(own, "open"), os.path.join(own, "done")

    def begin(self) -> tuple[str, int]:
        """A new change's folder, and its journal, open and locked."""
        folder = self.open_folder(os.urandom(6).hex())
        try:
            os.mkdir(folder, 0o700)
        except FileNotFoundError:
            os.makedirs(self.root, 0o700, exist_ok=True)
            os.makedirs(self._done, 0o700, exist_ok=True)  # Now, in case the call fills the disk.
            os.makedirs(folder, 0o700)
        journal = os.open(os.path.join(folder, JOURNAL), os.O_RDWR | os.O_CREAT | BINARY, 0o600)
        if sys.platform != "win32":
            fcntl.flock(journal, fcntl.LOCK_EX)
        return folder, journal

    def finish(self, folder: str, user: str | None, started: int, ended: int) -> str:
        with os.scandir(folder) as entries:
            size = _BLOCK_BYTES + sum(max(entry.stat().st_size, _BLOCK_BYTES) for entry in entries)
        name = f"{ended}.{started}.{size}.{short_hash(user)}.{os.path.basename(folder)}"
        if not os.path.isdir(self._done):
            os.makedirs(self._done, 0o700, exist_ok=True)
        os.rename(folder, finished := os.path.join(self._done, name))
        return finished

    def open_folder(self, change_id: str) -> str:
        return os.path.join(self._open, change_id)

    def unfinished(self) -> list[str]:
        """The folders of the changes that are being made, or were cut short."""
        return [os.path.join(self._open, name) for name in _names_in(self._open)]

    def finished(self) -> list[Stored]:
        """The newest first."""
        return sorted(_stored_in(self._done), reverse=True)

    def find(self, change_id: str) -> Stored | None:
        return next(iter(_stored_in(self._done, f".{change_id}")), None)

    def with_steps(self, last: Stored) -> list[Stored]:
        """The changes that make up one with it, as far as they are still kept. It comes last."""
        try:
            with open(os.path.join(last.folder, STEPS)) as file:
                ids = file.read().split()
        except FileNotFoundError:
            return [last]
        owned = {stored.id: stored for stored in _stored_in(self._done) if stored.owner == last.owner}
        return [*(owned[one] for one in ids if one in owned), last]

    def prune(self, limit_bytes: int, days: float) -> None:
        """Bound the changes of all workspaces together. Whoever holds the most loses their oldest first."""
        oldest = time.time_ns() - days * 86_400e9
        held: dict[tuple[str, str], list[Stored]] = defaultdict(list)
        for workspace in _names_in(self.root):
            finished = sorted(_stored_in(os.path.join(self.root, workspace, "done")), reverse=True)
            is_empty = not finished and workspace != short_hash(self.workspace)
            for stored in finished:
                if stored.ended < oldest or len(held[workspace, stored.owner]) >= MAX_CHANGES:
                    remove_tree(stored.folder)
                else:
                    held[workspace, stored.owner].append(stored)
            with suppress(OSError):  # All three go only if the workspace has nothing left.
                for part in ("open", "done", "") if is_empty else ():
                    os.rmdir(os.path.join(self.root, workspace, part))
        sizes = {holder: sum(stored.size for stored in changes) for holder, changes in held.items()}
        # The newest change always stays: it fitted the limit, and its caller has just been told its id.
        newest = max((changes[0] for changes in held.values() if changes), default=None)
        while sum(sizes.values()) > limit_bytes:
            holder = max(sizes, key=lambda holder: (held[holder][-1:] not in ([], [newest]), sizes[holder]))
            if held[holder][-1:] in ([], [newest]):
                return
            sizes[holder] -= (stored := held[holder].pop()).size
            remove_tree(stored.folder)


def lock(folder: str, *, wait: bool) -> int | None:
    """The change's journal, open and locked. None if another holds it, or it is no longer there."""
    path = os.path.join(folder, JOURNAL)
    try:
        journal = os.open(path, os.O_RDWR | BINARY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    with suppress(BlockingIOError, FileNotFoundError):
        if sys.platform != "win32":
            fcntl.flock(journal, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        if os.path.exists(path) and (sys.platform != "win32" or wait or is_abandoned(path)):
            return journal
    os.close(journal)
    return None


def unlock(journal: int) -> None:
    if sys.platform != "win32":
        fcntl.flock(journal, fcntl.LOCK_UN)  # Closing is not enough while a forked child shares it.
    os.close(journal)


def is_abandoned(path: str) -> bool:
    return time.time() - os.stat(path).st_mtime > _ABANDONED_SECONDS


def is_marked(folder: str, mark: str) -> bool:
    return os.path.exists(os.path.join(folder, mark))


def set_mark(folder: str, mark: str, present: bool = True) -> None:
    with suppress(OSError):  # A mark only labels the change, and the files are already as they should be.
        if present:
            os.close(os.open(os.path.join(folder, mark), os.O_CREAT | os.O_WRONLY, 0o600))
        else:
            os.unlink(os.path.join(folder, mark))


def _names_in(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _stored_in(folder: str, ending: str = "") -> list[Stored]:
    found = (stored_at(folder + os.sep + name) for name in _names_in(folder) if name.endswith(ending))
    return [stored for stored in found if stored]


def stored_at(folder: str) -> Stored | None:
    try:
        ended, started, size, owner, change_id = folder.rpartition(os.sep)[2].split(".")
        return Stored(int(ended), int(started), int(size), owner, change_id, folder)
    except ValueError:
        return None
