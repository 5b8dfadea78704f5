"""Puts back what a change replaced. Run again after a kill, it goes on where it stopped."""

import os
import stat
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import partial

from skillyard.sandbox.changes.attributes import set_attributes
from skillyard.sandbox.changes.disk import Disk, files_with_inodes
from skillyard.sandbox.changes.items import Item
from skillyard.sandbox.changes.journal import CONTENTS, Content, Journal, State
from skillyard.sandbox.changes.recorder import Recorder, Refused
from skillyard.sandbox.changes.store import short_hash
from skillyard.skills.disk import BINARY
from skillyard.skills.places import pinned

CHANGED_SINCE = "it has changed since"
_CLOCK_TICK_NS = 10_000_000
"""A file's time can be so much behind the clock."""


class Restoration:
    """One undo or rollback. It decides what to leave before it changes anything.

    Moved files first step aside under private names, since they may have swapped places. Then what the call
    added goes, which makes room on a full disk, and then folders and files come back.
    """

    def __init__(
        self, journal: Journal, items: list[Item], disk: Disk, recorder: Recorder | None = None
    ) -> None:
        self.journal, self._disk, self._recorder = journal, disk, recorder
        self._items = {item.path: item for item in items}
        self._id = os.path.basename(journal.folder).rpartition(".")[2]
        self._to_do: dict[str, Item] = {}
        self._holders: dict[Item, str] = {}
        """For a file that comes back itself, not as a copy, where it lies."""
        self._names: dict[int, str] = {}
        """By node, a name of the file that is back in place."""
        self.left: dict[str, str] = {}
        """By path, why it was not restored."""
        self.restored: list[Item] = []
        self.found_later: Callable[[], Iterable[tuple[str, State]]] = tuple
        """Gives the paths that later changes touched, each with what lay there first."""
        self.uses_up_contents = False
        """Large files are moved out of the record, which takes no room, and not copied."""

    def plan(self, to_leave: Mapping[str, str], *, force: bool = False, resuming: bool = False) -> None:
        """`to_leave` gives, by path, the caller's own reasons. `force` overrides them too."""
        as_left = set()
        for path, item in self._items.items():
            now = self._disk.state(path)
            is_untouched = not item.kind and item.before == item.after
            if resuming and now and self._has_moved_back(item, now):
                self._to_do[path], self._holders[item] = item, path
            elif path in to_leave and not force:
                self._leave(item, to_leave[path])
            elif self._matches(path, now, item.after, item.later_content):
                as_left.add(item)
                if item.kind or (item.before and item.before.is_file and not is_untouched):
                    self._to_do[path] = item
                elif item.source:
                    self._names[item.touched.node] = path
            elif self._matches(path, now, item.before, item.content) and not (resuming and now):
                self._names[item.touched.node] = path
            elif force or (resuming and self._is_half_restored(item, now)):
                self._to_do[path] = item
            else:
                self._leave(item, CHANGED_SINCE)
        moving_away = {item.source for item in self._to_do.values() if item.source is not item} & as_left
        for item in list(self._to_do.values()):
            if item.before and item.before.is_file and item not in self._holders:
                self._find_holder(item, as_left, force, may_stay=item not in moving_away)
        while self._leave_what_depends_on_the_left():
            pass
        self._find_other_names()

    def run(self) -> None:
        for item, holder in list(self._holders.items()):
            if holder not in (item.path, self._parking_place(item)):
                self._try(item, self._step_aside)
        for item in reversed(list(self._to_do.values())):
            self._try(item, self._clear)
        # Folders in order, then first the files that others may be linked to and those that free room.
        for item in sorted(self._to_do.values(), key=self._order):
            if item.before:
                self._try(item, self._put_back)
        self.restored = [item for item in self._to_do.values() if item.kind]
        self._disk.relock()

    def _order(self, item: Item) -> tuple[bool, bool, int]:
        if not (item.before and item.before.is_file):
            return False, False, 0
        return True, item not in self._holders, item.before.size - (item.after.size if item.after else 0)

    def _matches(self, path: str, now: State | None, wanted: State | None, content: Content | None) -> bool:
        if not (now and wanted):
            return now is wanted
        if (now.mode, now.target) != (wanted.mode, wanted.target):
            return False
        if not now.is_file:
            return True
        if now.size == wanted.size and content and self.journal.holds(content):
            return self._starts(path, content)
        return (now.size, now.mtime) == (wanted.size, wanted.mtime)

    def _starts(self, path: str, content: Content) -> bool:
        try:
            return self._disk.starts(path, self.journal.chunks(content))
        except OSError:
            return False

    def _has_moved_back(self, item: Item, now: State) -> bool:
        source = item.source
        if not source or source is item:
            return False
        if _is_original(item, now):
            return True
        # The undo of a later change may have brought it back as a copy, which has another number.
        return (
            _looks_like_original(item, now)
            and not self._matches(item.path, now, item.after, item.later_content)
            and not self._matches(
                source.path, self._disk.state(source.path), source.after, source.later_content
            )
        )

    def _is_half_restored(self, item: Item, now: State | None) -> bool:
        if not now or not item.before:
            return not now
        if now.is_file and item.before.is_file:
            if item.content and self.journal.holds(item.content):
                return self._starts(item.path, item.content)
            return _is_original(item, now) and now.size == item.before.size
        return (stat.S_IFMT(now.mode), now.target) == (stat.S_IFMT(item.before.mode), item.before.target)

    def _find_holder(self, item: Item, as_left: set[Item], force: bool, may_stay: bool) -> None:
        source, now = item.source, self._disk.state(item.path)
        if source and source is not item and self._disk.state(parked := self._parking_place(item)):
            self._holders[item] = parked
        elif (source and source in as_left) or (
            source and force and (state := self._disk.state(source.path)) and state.is_file
        ):
            self._holders[item] = source.path
        elif may_stay and now and _is_original(item, now) and (not item.content or now.links == 1):
            self._holders[item] = item.path
        elif not (item.content and self.journal.holds(item.content)):
            if self._matches(item.path, now, item.before, None):
                self._holders[item] = item.path
            elif source and source is not item:
                self._leave(item, f"it was moved to {self.journal.relative(source.path)}, which has changed")
            else:
                self._leave(item, "its earlier content was not kept")

    def _find_other_names(self) -> None:
        """A file that lost one name may live on under a hard link that the call never named."""
        placed = {item.touched.node for item in self._holders} | self._names.keys()
        names_known = Counter(item.touched.node for item in self._items.values())
        wanted = {
            item.before.inode: item
            for item in self._to_do.values()
            if item.before
            and item.before.is_file
            and item.before.links > names_known[item.touched.node]
            and item.touched.node not in placed
        }
        if not wanted:
            return
        # A later call may have removed that name, and its undo has then brought back a copy.
        for path, found in self.found_later():
            if path in self._items or not (item := wanted.get(found.inode)) or not item.before:
                continue
            if found.identity == item.before.identity and self._is_copy_of_other_name(path, found, item):
                self._names[item.touched.node] = path
        for path in files_with_inodes(self.journal.workspace, wanted.keys()):
            now = self._disk.state(path)
            if (
                not now
                or path in self._items
                or not (item := wanted.get(now.inode))
                or not item.touched.after
            ):
                continue
            # Otherwise it is now another's work, or another file that has been given the same number.
            is_as_left = os.lstat(path).st_ctime_ns <= item.touched.after.at
            if _is_original(item, now) and (
                is_as_left or self._matches(path, now, item.before, item.content)
            ):
                self._names[item.touched.node] = path

    def _is_copy_of_other_name(self, path: str, found: State, item: Item) -> bool:
        """`found` is what a later change found there. Its time must show that it was this call's file."""
        now, touched = self._disk.state(path), item.touched
        if item.before and found.mtime == item.before.mtime:
            return self._matches(path, now, item.before, item.content)
        was_written = touched.after and touched.first_at - _CLOCK_TICK_NS <= found.mtime <= touched.after.at
        return bool(was_written and item.content) and self._matches(path, now, found, None)

    def _leave_what_depends_on_the_left(self) -> bool:
        """Says whether it left any more."""
        count = len(self._to_do)
        for item in self._items.values():
            source = item.source
            if not source or source is item:
                continue
            if item.path in self.left and source.path in self._to_do and not item.content:
                self._leave(source, f"it cannot move back to {self.journal.relative(item.path)}")
            elif source.path in self.left and self._holders.get(item) == source.path:
                self._leave(item, f"it was moved to {self.journal.relative(source.path)}, which stays")
        for item in reversed(list(self._to_do.values())):
            now = self._disk.state(item.path)
            if now and now.is_folder and not (item.before and item.before.is_folder):
                inside = (os.path.join(item.path, name) for name in self._disk.inside(item.path, os.listdir))
                if not all(path in self._to_do for path in inside):
                    self._leave(item, "it holds files that stay")
        for item in list(self._to_do.values()):
            if item.before and not self._will_be_a_folder(os.path.dirname(item.path)):
                self._leave(item, "its folder has been replaced")
        return len(self._to_do) < count

    def _will_be_a_folder(self, path: str) -> bool:
        if (item := self._to_do.get(path)) and item.before:
            return item.before.is_folder
        now = self._disk.state(path)
        return now.is_folder if now else self._will_be_a_folder(os.path.dirname(path))

    def _leave(self, item: Item, why: str) -> None:
        self._to_do.pop(item.path, None)
        self._holders.pop(item, None)
        if item.kind:
            self.left[item.path] = why

    def _try(self, item: Item, step: Callable[[Item], None]) -> None:
        if item.path not in self._to_do:
            return
        try:
            step(item)
        except Refused:
            raise
        except OSError as error:
            holder = self._holders.get(item, item.path)
            whereabouts = "" if holder == item.path else f", and it lies at {self.journal.relative(holder)}"
            self._leave(item, f"{error.strerror or error}{whereabouts}")
            if holder != item.path and holder in self._to_do:
                self._leave(self._to_do[holder], "it could not be moved back")

    def _parking_place(self, item: Item) -> str:
        """In the nearest folder that the call found and left, so that a second try looks in the same one."""
        folder = os.path.dirname(item.source.path if item.source else item.path)
        while (known := self._items.get(folder)) and not all(
            state and state.is_folder for state in (known.before, known.after)
        ):
            folder = os.path.dirname(folder)
        return os.path.join(folder, f".skillyard-{short_hash(self._id + item.path)}")

    def _step_aside(self, item: Item) -> None:
        self._move(self._holders[item], parked := self._parking_place(item))
        self._holders[item] = parked

    def _move(self, old: str, new: str) -> None:
        if self._recorder:
            self._recorder.before_move(old, new)
        self._disk.at(old, lambda source: self._disk.at(new, partial(os.rename, source)))

    def _clear(self, item: Item) -> None:
        now = self._disk.state(item.path)
        if not now or self._holders.get(item) == item.path:
            return
        if now.is_folder and item.before and item.before.is_folder:
            return
        self._remove(item.path, os.rmdir if now.is_folder else os.unlink)

    def _remove(self, path: str, remove: Callable[[str], None] = os.unlink) -> None:
        if self._recorder:
            self._recorder.before_remove(path)
        self._disk.at(path, remove)
        self._disk.modes.pop(path, None)

    def _put_back(self, item: Item) -> None:
        path, before, disk = item.path, item.before, self._disk
        assert before
        self._make_folder(os.path.dirname(path))
        if self._recorder:
            self._recorder.before_create(path)
        if before.is_file:
            self._put_file_back(item, before)
        elif before.is_folder:
            self._make_folder(path, 0o700)
            disk.modes[path] = before.mode  # Last of all, since it may close the folder.
        elif before.target:
            disk.at(path, partial(os.symlink, os.fsdecode(before.target)))
        elif sys.platform == "linux":
            disk.at(path, lambda held: os.mknod(held, before.mode))
        now = disk.state(path)
        if sys.platform != "win32" and now and (now.user, now.group) != (before.user, before.group):
            with suppress(OSError):  # Only root can give a file away.
                disk.at(path, lambda held: os.lchown(held, before.user, before.group))
        if not (before.is_folder or before.target):
            with pinned(path) as held:
                if kept := self.journal.kept.get(item.touched.node):
                    set_attributes(held, kept.attributes)
                if now and (now.mode != before.mode or before.mode & (stat.S_ISUID | stat.S_ISGID)):
                    os.chmod(held, stat.S_IMODE(before.mode))
                with suppress(PermissionError):  # One may write another's file, but not set its time.
                    os.utime(held, ns=(os.stat(held).st_atime_ns, before.mtime))

    def _put_file_back(self, item: Item, before: State) -> None:
        path, content, disk = item.path, item.content, self._disk
        holder, other_name = self._holders.get(item), self._names.get(item.touched.node)
        if holder and other_name and self._are_two_files(holder, other_name):
            # They were names of one file, and a later undo has brought one of them back as a copy.
            self._remove(holder)
            del self._holders[item]
            holder = None
        if holder:
            if holder != path:
                self._move(holder, path)
                self._holders[item] = path
        elif other_name:
            if self._recorder:
                self._recorder.before_metadata(other_name)
            # Newer versions of Python would follow a link that a running script has swapped in.
            link = partial(os.link, follow_symlinks=False)
            disk.at(other_name, lambda source: disk.at(path, partial(link, source)))
        elif content and not self._move_out_of_record(path, content):
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL | BINARY
            os.close(disk.at(path, lambda held: os.open(held, flags, 0o600)))
        now = disk.state(path)
        is_intact = now and content and now.size == content.size and self._starts(path, content)
        if content and not is_intact and self.journal.holds(content):
            self._write(path, content)
        self._names[item.touched.node] = path

    def _are_two_files(self, path: str, other_path: str) -> bool:
        first, second = self._disk.state(path), self._disk.state(other_path)
        return bool(first and second and first.identity != second.identity)

    def _move_out_of_record(self, path: str, content: Content) -> bool:
        if self.uses_up_contents and content.file != CONTENTS:
            with suppress(OSError):  # It lies on another file system.
                self._disk.at(path, partial(os.rename, os.path.join(self.journal.folder, content.file)))
                return True
        return False

    def _write(self, path: str, content: Content) -> None:
        """In place, which keeps the file's other names, its attributes and whoever has it open."""
        if self._recorder:
            self._recorder.before_write(path)
        with self._disk.open(path, os.O_WRONLY) as file:
            file.truncate(0)
            file.writelines(self.journal.chunks(content))

    def _make_folder(self, path: str, mode: int = 0o777) -> None:
        if not self._disk.state(path):
            self._make_folder(os.path.dirname(path))
            if self._recorder:
                self._recorder.before_create(path)
            self._disk.at(path, lambda held: os.mkdir(held, mode))


def _is_original(item: Item, now: State) -> bool:
    """Whether this is the earlier file itself, or may stand in for it because its bytes were kept.

    The number alone proves nothing, since the system gives a removed file's number to the next new one.
    """
    if not (item.before and now.is_file and now.identity == item.before.identity):
        return False
    return bool(item.content) or _looks_like_original(item, now)


def _looks_like_original(item: Item, now: State) -> bool:
    """By its size, and by the time that it had before the call or where the call moved it."""
    if not (item.before and now.is_file and now.size == item.before.size):
        return False
    left = item.source.after if item.source else None
    return now.mtime == item.before.mtime or bool(left and now.mtime == left.mtime)
