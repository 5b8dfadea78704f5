"""Writes down what a path holds, just before it changes."""

import errno
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice

from msgspec.structs import replace

from skillyard.sandbox.changes import store
from skillyard.sandbox.changes.attributes import attributes_of
from skillyard.sandbox.changes.disk import Disk, is_being_written
from skillyard.sandbox.changes.items import Item, items_of, kind_of, state_left_at, unwatched_additions
from skillyard.sandbox.changes.journal import (
    After,
    Again,
    Before,
    Journal,
    Kept,
    Note,
    Record,
    State,
    Unwatched,
    framed,
    relative,
)
from skillyard.sandbox.changes.writer import LARGE_BYTES, JournalWriter
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.paths import Recording
from skillyard.skills.places import is_within, remove_tree, within_any

_MAX_SNAPSHOTS = 100
"""Of so many small files the new content is kept too, so that their diff outlasts later edits."""
_SETTLED_NS = 10_000_000
_SETTLED_AT_ONCE, _SETTLED_WHILE_BUSY = 50, 2
_LONGEST_CALL_SECONDS = 86_400
_MAX_PATH_BYTES = 4050
"""The kernel takes no path over 4,095 bytes, and an undo needs some for the names that it uses meanwhile."""


class Refused(OSError):
    """A change could not be recorded, so it must not be made. `strerror` tells the user what to do."""


class Recorder:
    """Records one change. Call a `before_` method with the real path, then change it, and `finish` at last.

    Nothing is stored until the first such call. Each raises `Refused` if there is no room.
    """

    def __init__(self, recording: Recording, disk: Disk | None = None) -> None:
        """Whoever passes a `disk` also relocks it."""
        self.recording = recording
        self.store = store.Store(recording.store, recording.workspace)
        self.journal: Journal | None = None
        self.id = ""
        self.refusal = ""
        self.on_begin: Callable[[str], None] = lambda _: None
        """Gets the id before the first change, and again at the first refusal."""
        self.disk, self._relocks = disk or Disk(), disk is None
        self._writer: JournalWriter | None = None
        self._room = int(recording.limit_mb * MEGABYTE)
        self._originals: dict[tuple[int, int], tuple[int, State]] = {}
        """By device and inode, the node and first state of each file that was there before."""
        self._names_seen: Counter[int] = Counter()
        """By node. Once a file's names have all been seen, its number at a new path is another file's."""
        self._nodes = 0
        self._linked: set[int] = set()
        self._unsettled: dict[str, int] = {}
        self._snapshots = 0

    def before_create(self, path: str) -> None:
        self._touch(path)
        self._relock()

    def before_metadata(self, path: str) -> None:
        """For a new mode or time, or another name for the file."""
        if path not in self._unsettled:
            self.before_create(path)

    def before_write(self, path: str) -> None:
        self._keep(path, self._touch(path))
        self._relock()

    def before_remove(self, path: str) -> None:
        """Also before a rename replaces it."""
        self._keep(path, self._touch(path), goes=True)
        self._relock()

    def before_move(self, old: str, new: str, *, exchange: bool = False) -> None:
        """What moves is not copied: an undo moves it back."""
        if not exchange:
            self.before_remove(new)
        try:
            for source, target in [(old, new), (new, old)] if exchange else [(old, new)]:
                state = self._touch(source)
                for path in self._inside(source) if state and state.is_folder else ():
                    self._touch(path)
                    self._touch(target + path.removeprefix(source))
        finally:
            self._relock()

    def before_arrival(self, staged: str, path: str) -> None:
        """For a file or folder that moves in from a place that is not recorded."""
        self.before_remove(path)
        for inner in islice(self.disk.below(staged), 1, None):
            self._touch(path + inner.removeprefix(staged))
        self._relock()

    def before_unwatched_changes(self, top: str) -> None:
        """For a file or folder that will change without notice. All of it is copied."""
        for path in filter(self.recording.covers, self.disk.below(top)):
            self._keep(path, self._touch(path))
        self._append(Unwatched(self._stored(top)), top)
        self._relock()

    def not_changed(self, path: str) -> None:
        """The change failed, so whatever lies there now is another's work."""
        if journal := self.journal:
            for inner, touched in journal.paths.items():
                if is_within(inner, path):
                    self._put(
                        journal, inner, After(self._stored(inner), time.time_ns(), touched.before, None, True)
                    )

    def note(self, title: str = "", staging: tuple[str, ...] = ()) -> None:
        self._append(Note(title.encode(errors="replace").decode(), list(map(os.fsencode, staging))))

    def resume(self, journal: Journal, locked: int) -> None:
        """Go on with a change in `open/`, whose journal the caller has locked."""
        self.journal, self.id = journal, os.path.basename(journal.folder)
        self._writer = JournalWriter(journal, locked)
        self._room -= journal.length + sum(
            kept.content.size for kept in journal.kept.values() if kept.content
        )
        for touched in journal.paths.values():
            if touched.node and touched.before:
                self._originals[touched.before.identity] = touched.node, touched.before
                self._names_seen[touched.node] += 1
        self._nodes = max((touched.node for touched in journal.paths.values()), default=0)
        os.truncate(locked, journal.length)

    def settle(self) -> None:
        """Note what the call has left in files that it has closed, so that others' edits can be told apart.

        The supervisor calls this at short intervals. The journal's time then also tells when it died.
        """
        if not (journal := self.journal):
            return
        now = time.time_ns()
        with suppress(OSError):
            self._begun().show_life()
            is_busy = now - next(reversed(self._unsettled.values()), 0) < _SETTLED_NS
            for path, at in list(
                islice(self._unsettled.items(), _SETTLED_WHILE_BUSY if is_busy else _SETTLED_AT_ONCE)
            ):
                if now - at < _SETTLED_NS:
                    break
                self._unsettled[path] = self._unsettled.pop(path)
                state = self.disk.state(path)
                # A file with several names can still change under another.
                is_shared = state and not state.is_folder and state.links > 1
                is_open = is_shared or (state and state.is_file and self.disk.has_writer(path))
                if not is_open and not within_any(path, journal.unwatched):
                    self._leave(journal, path)
        self._relock()

    def stays_alive_for(self, seconds: float) -> None:
        """In place of `settle`: until then, what changes is the call's doing."""
        if self._writer:
            self._writer.show_life(min(seconds, _LONGEST_CALL_SECONDS))

    def finish(self, *, keep_open: bool = False, alive_until: int | None = None) -> list[Item]:
        """End the change, and say what it did. With `keep_open` it stays for a rollback."""
        if not (journal := self.journal):
            return []
        try:
            items = self.leave_all(alive_until)
            if not any(item.kind for item in items):
                self.close()
                remove_tree(journal.folder)
                self.id = ""
            elif not keep_open:
                self.file_away(alive_until)
            return items
        finally:
            self.close()

    def leave_all(self, alive_until: int | None = None) -> list[Item]:
        """Note what lies at every touched path. What changed after `alive_until` is not this call's."""
        assert self.journal
        journal = self.journal
        unsettled = [path for path, touched in journal.paths.items() if not touched.after]
        for path in (*unsettled, *unwatched_additions(journal, self.disk)):
            self._leave(journal, path, alive_until)
        self.disk.relock()
        return items_of(journal)

    def file_away(self, ended: int | None = None) -> None:
        assert self.journal
        if sys.platform == "win32":  # It moves no folder with an open file in it.
            self.close()
        header = self.journal.header
        self.journal.folder = self.store.finish(
            self.journal.folder, header.user, header.started, ended or time.time_ns()
        )

    def open_files(self, *, certainly: bool = False) -> list[str]:
        """The files that it wrote and that can still change without another call to the broker."""
        found = []
        for path in self._unsettled:
            with suppress(OSError):
                state = self.disk.state(path)
                if state and state.is_file and self.disk.has_writer(path, if_unknown=not certainly):
                    found.append(path)
        self._relock()
        return found

    def has_changed(self) -> bool:
        """Whether anything differs so far."""
        if not (journal := self.journal):
            return False
        changed = any(
            kind_of(touched.before, touched.after or state_left_at(journal, path, self.disk))
            for path, touched in journal.paths.items()
        )
        self._relock()
        return changed

    def carry_over(self, path: str) -> None:
        """Record a file that is open already. Nothing can refuse its next write, even with no room."""
        with suppress(OSError):
            state = self._touch(path)
            try:
                self._keep(path, state)
            except Refused:
                self.refusal = ""
                if state and state.identity in self._originals:
                    self._append(Kept(self._originals[state.identity][0], None))
        self._relock()

    def _inside(self, top: str) -> Iterator[str]:
        for path in islice(self.disk.below(top), 1, None):
            if not self.recording.covers(path):
                self._relock()
                raise OSError(errno.EBUSY, "It holds another call's unfinished output", top)
            yield path

    def _touch(self, path: str) -> State | None:
        if len(os.fsencode(path)) > _MAX_PATH_BYTES:
            self._relock()
            raise OSError(errno.ENAMETOOLONG, "The path is too long for its change to be undone", path)
        state, now, stored = self.disk.state(path), time.time_ns(), self._stored(path)
        touched = self.journal.paths.get(path) if self.journal else None
        # If another has changed it since this call did, an undo must go back only to the other's work.
        if touched and (not touched.after or _alike(touched.after.state, state)):
            self._append(Again(stored, now), path)
        elif state and state.is_file:
            known = self._originals.get(state.identity)
            if touched or not known or self._names_seen[known[0]] >= known[1].links:
                self._nodes += 1
                known = self._originals[state.identity] = self._nodes, state
            self._append(Before(stored, now, known[1], known[0]), path)
            self._names_seen[known[0]] += 1
        else:
            self._append(Before(stored, now, state), path)
        self._unsettled.pop(path, None)
        self._unsettled[path] = now
        return state

    def _keep(self, path: str, state: State | None, *, goes: bool = False) -> None:
        if not (state and state.is_file and self.journal and state.identity in self._originals):
            return
        node = self._originals[state.identity][0]
        # A file that was linked and is still there could not be removed. Its link is no safe copy.
        if node in self.journal.kept and node not in self._linked:
            return
        try:
            self._spend(state.size, path)
            with self.disk.open(path) as file:
                was_open, attributes = is_being_written(file), attributes_of(file.fileno())
                is_idle = goes and state.size >= LARGE_BYTES and state.links == 1 and not was_open
                if content := self._begun().link(path, state.inode, state.size) if is_idle else None:
                    self._linked.add(node)
                else:
                    content = self._begun().copy(file, state.size)
                    self._linked.discard(node)
        except (Refused, FileNotFoundError):
            raise
        except PermissionError:
            raise self._refuse(f"{path} cannot be read, so a change to it could not be undone.") from None
        except OSError as error:
            raise self._unwritable(error) from error
        self._append(Kept(node, content, was_open, attributes))

    def _leave(self, journal: Journal, path: str, alive_until: int | None = None) -> None:
        after = state_left_at(journal, path, self.disk, alive_until)
        state = after.state
        is_small = state and state.is_file and state.size < min(LARGE_BYTES, self._room)
        if state and is_small and not after.same_bytes and self._snapshots < _MAX_SNAPSHOTS:
            self._snapshots += 1
            with suppress(OSError), self.disk.open(path) as file:
                after.content = self._begun().copy(file, state.size)
                self._room -= state.size
        self._put(journal, path, after)

    def _put(self, journal: Journal, path: str, after: After) -> None:
        # With no room this is known only in memory, and a later reader works it out again.
        with suppress(OSError):
            self._begun().append(framed(after))
        journal.apply(after, path)
        self._unsettled.pop(path, None)

    def _append(self, record: Record, path: str = "") -> None:
        data = framed(record)
        self._spend(len(data), path)
        try:
            (writer := self._begun()).append(data)
        except OSError as error:
            raise self._unwritable(error) from error
        writer.journal.apply(record, path)

    def _begun(self) -> JournalWriter:
        if not self._writer:
            self._writer = JournalWriter.begin(self.store, self.recording)
            self.journal, self.id = self._writer.journal, os.path.basename(self._writer.journal.folder)
            self.on_begin(self.id)
        return self._writer

    def _stored(self, path: str) -> bytes:
        return os.fsencode(relative(self.recording.workspace, path))

    def _spend(self, size: int, path: str) -> None:
        if size > self._room:
            raise self._refuse(
                f"The change to {path} was refused, because undoing the call would take more than "
                f"{self.recording.limit_mb:g} MB. Raise undo_limit_mb in the config, or change less at once."
            )
        self._room -= size

    def _unwritable(self, error: OSError) -> Refused:
        return self._refuse(
            f"A change was refused, because what undoes it cannot be kept in {self.store.root}: "
            f"{error.strerror}. Make room there, or name another folder in state_dir."
        )

    def _refuse(self, why: str) -> Refused:
        if not self.refusal:
            self.refusal = why.encode(errors="replace").decode()
            self.on_begin(self.id)
        self._relock()
        return Refused(errno.EDQUOT, self.refusal)

    def _relock(self) -> None:
        if self._relocks and self.disk.modes:
            self.disk.relock()

    def close(self) -> None:
        if self._writer:
            self._writer.close()


def _alike(first: State | None, second: State | None) -> bool:
    if first and second and first.is_folder:  # Its size and time follow its entries.
        return first.mode == second.mode
    return first == second or bool(first and second and replace(first, links=second.links) == second)
