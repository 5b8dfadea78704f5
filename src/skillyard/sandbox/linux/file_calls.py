"""The broker's handlers for calls that open or change files."""

import errno
import os
import stat
import sys
import time
from collections.abc import Callable
from typing import NamedTuple

from skillyard.sandbox.changes.recorder import Recorder
from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.recording import WorkerChanges
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, int32
from skillyard.sandbox.linux.syscalls import (
    AT_EMPTY_PATH,
    AT_FDCWD,
    AT_SYMLINK_FOLLOW,
    AT_SYMLINK_NOFOLLOW,
    CHANGING,
    MAX_LINKS,
    syscall,
)
from skillyard.sandbox.messages import Policy
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.places import within_any

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_LIST_AND_ENTER = stat.S_IRUSR | stat.S_IXUSR
_NO_REPLACE, _EXCHANGE = 1, 2
_LEASE_MILLISECONDS = 200
_MAX_NOTED = 100_000


class Entry(NamedTuple):
    """A name in a folder that the broker holds open. `place` is its real path."""

    folder: int
    name: bytes
    place: str


class FileCalls:
    """Makes one worker's changes to files for it, where `Protection` allows them, and records each first."""

    def __init__(self, policy: Policy, protection: Protection) -> None:
        self._policy, self._protection = policy, protection
        self.changes: WorkerChanges | None = None
        """Set by the supervisor if the worker may change the user's files."""
        self.written: dict[str, None] = {}
        self.unanswered: dict[int, tuple[str, ...]] = {}
        """By thread, a change that it has not heard of. Before Linux 5.19 a signal makes it ask again."""

    def handlers(self) -> dict[str, Handler]:
        return {
            "openat": self._open,
            "truncate": self._truncate,
            "fchmodat": self._set_mode,
            "utimensat": self._set_times,
            "fchownat": self._set_owner,
            "mkdirat": self._make_folder,
            "symlinkat": self._make_symlink,
            "unlinkat": self._remove,
            "renameat2": self._move_or_link,
            "linkat": self._move_or_link,
        }

    def before_special_file(self, place: str) -> None:
        """For a pipe or a socket, which `SpecialFiles` makes."""
        if (recorder := self._recorder(place)) and not os.path.lexists(place):
            recorder.before_create(place)

    def _open(self, request: Request) -> int:
        words = request.words
        entry, flags, mode = self._entry(request, words[0], words[1]), int32(words[2]), words[3]
        if flags & (os.O_PATH | os.O_DIRECTORY):
            raise LeaveToLandlock
        kind = _kind_of(entry)
        if kind == stat.S_IFLNK and not flags & (os.O_NOFOLLOW | os.O_EXCL):
            kind = _kind_of(entry := self._followed(request, entry))
        if flags & os.O_CREAT:
            request.adopt_umask()
        if self.unanswered.get(request.pid) == ("openat", entry.place):
            flags &= ~os.O_EXCL
        changes_it, exists = flags & (os.O_ACCMODE | os.O_TRUNC), kind is not None
        if exists:
            if kind != stat.S_IFREG:
                raise LeaveToLandlock
            if flags & os.O_CREAT and flags & os.O_EXCL:
                raise FileExistsError(errno.EEXIST, entry.place)
            # In its user namespace the supervisor could write a file that the user has made read-only.
            if changes_it and not os.access(entry.name, os.W_OK, dir_fd=entry.folder):
                raise PermissionError(errno.EACCES, entry.place)
        dictated = None if exists else self._protection.dictated_content(entry.place)
        if (changes_it if exists else flags & os.O_CREAT) and (recorder := self._recorder(entry.place)):
            recorder.before_write(entry.place)
        descriptor = request.keep(_open_without_blocking(entry, flags, mode))
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise LeaveToLandlock
        if flags & os.O_EXCL:
            self.unanswered[request.pid] = "openat", entry.place
        if dictated is not None:
            os.write(descriptor, dictated)
            descriptor = request.keep(os.open(os.devnull, os.O_WRONLY))
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        if flags & (os.O_ACCMODE | os.O_CREAT):
            self._note_written(entry.place)
        return request.hand_over(descriptor, flags & os.O_CLOEXEC)

    def _truncate(self, request: Request) -> None:
        path, size = request.words[:2]
        if size > self._policy.file_limit_mb * MEGABYTE:
            raise OSError(errno.EFBIG, request.name)
        os.truncate(self._file(request, AT_FDCWD, path, before=Recorder.before_write), size)

    def _set_mode(self, request: Request) -> None:
        folder, path, mode = request.words[:3]
        file = self._file(request, folder, path)
        # Another call must still find the secret when it starts.
        if ~mode & _LIST_AND_ENTER and self._protection.holds_a_secret(os.readlink(file)):
            raise PermissionError
        # On a folder, the group's bit only passes the group on to new files.
        gives_rights = stat.S_ISUID | (0 if not mode & stat.S_ISGID or os.path.isdir(file) else stat.S_ISGID)
        os.chmod(file, mode & 0o7777 & ~gives_rights)

    def _set_times(self, request: Request) -> None:
        folder, path, address, flags = request.words[:4]
        times = request.memory(address, 32).ljust(32, b"\0") if address else None
        syscall(request.name, AT_FDCWD, self._file(request, folder, path, flags).encode(), times, 0)

    def _set_owner(self, request: Request) -> None:
        folder, path, user, group, flags = request.words[:5]
        # `cp -a` and its like give a new file the owner that it already has.
        status = os.stat(self._file(request, folder, path, flags, before=None))
        if int32(user) not in (-1, status.st_uid) or int32(group) not in (-1, status.st_gid):
            raise PermissionError

    def _make_folder(self, request: Request) -> None:
        folder, path, mode = request.words[:3]
        request.adopt_umask()
        made = self._entry(request, folder, path)
        self._before_create(made)
        self._change_once(request, made.place, made.folder, made.name, mode)

    def _make_symlink(self, request: Request) -> None:
        target, folder, path = request.words[:3]
        made = self._entry(request, folder, path)
        self._before_create(made)
        self._change_once(request, made.place, request.text(target), made.folder, made.name)

    def _remove(self, request: Request) -> None:
        folder, path, flags = request.words[:3]
        removed = self._entry(request, folder, path)
        if (recorder := self._recorder(removed.place)) and _exists(removed):
            recorder.before_remove(removed.place)
        self._change_once(request, removed.place, removed.folder, removed.name, flags)
        self.written.pop(removed.place, None)

    def _move_or_link(self, request: Request) -> None:
        words = request.words
        old, new = self._entry(request, words[0], words[1]), self._entry(request, words[2], words[3])
        flags = int32(words[4])
        if request.name == "linkat" and flags == AT_SYMLINK_FOLLOW:
            old, flags = self._followed(request, old), 0
        if flags & ~(_NO_REPLACE | _EXCHANGE):
            raise OSError(errno.EINVAL, request.name)
        is_link, exchange = request.name == "linkat", bool(flags & _EXCHANGE)
        # git's rules swap such a file for a copy, which the record must not take for somebody else's work.
        if old.name.endswith(b".lock") and (recorder := self._recorder(old.place)):
            recorder.before_metadata(old.place)
        with self._protection.moving(old.place, new.place, new.folder, not (is_link or exchange)):
            if _exists(old) and not (flags & _NO_REPLACE and _exists(new)):
                self._before_move_or_link(old, new, is_link, exchange)
            self._change_once(request, f"{old.place}\0{new.place}", *old[:2], *new[:2], flags)
        self._note_written(new.place)

    def _before_move_or_link(self, old: Entry, new: Entry, is_link: bool, exchange: bool) -> None:
        leaving, arriving = self._recorder(old.place), self._recorder(new.place)
        if leaving is not arriving and (exchange or is_link or not _is_only_name_of_a_file(old)):
            # It could then be written under a name that is not recorded. This makes programs copy it.
            raise OSError(errno.EXDEV, old.place)
        if is_link:
            if leaving:
                leaving.before_metadata(old.place)
            self._before_create(new)
        elif leaving and arriving:
            leaving.before_move(old.place, new.place, exchange=exchange)
        elif leaving:
            leaving.before_write(old.place)  # Which copies it, since it can be written where it goes.
        elif arriving:
            arriving.before_arrival(old.place, new.place)

    def _recorder(self, place: str) -> Recorder | None:
        return self.changes.recorder_for(place) if self.changes else None

    def _before_create(self, entry: Entry) -> None:
        if (recorder := self._recorder(entry.place)) and not _exists(entry):
            recorder.before_create(entry.place)

    def _change_once(self, request: Request, place: str, *arguments: int | bytes) -> None:
        if self.unanswered.get(request.pid) != (request.name, place):
            syscall(request.name, *arguments)
            self.unanswered[request.pid] = request.name, place

    def _note_written(self, place: str) -> None:
        if len(self.written) < _MAX_NOTED and within_any(place, self._policy.guarded):
            self.written[place] = None

    def _followed(self, request: Request, entry: Entry) -> Entry:
        for _ in range(MAX_LINKS):
            if entry.name.endswith(b"/"):
                raise LeaveToLandlock
            try:
                target = os.readlink(entry.name, dir_fd=entry.folder)
            except OSError:
                return entry
            beside = b"/proc/self/fd/%d/%b" % (entry.folder, target)
            is_absolute = target.startswith(b"/")
            entry = self._entry_at(request, request.path(AT_FDCWD, target) if is_absolute else beside)
        raise OSError(errno.ELOOP, entry.place)

    def _file(
        self,
        request: Request,
        folder: int,
        address: int,
        flags: int = 0,
        before: Callable[[Recorder, str], None] | None = Recorder.before_metadata,
    ) -> str:
        """A lasting name for an existing file that the worker may change. `before` records the change."""
        is_named = address and not (flags & AT_EMPTY_PATH and request.memory(address, 1) == b"\0")
        follow = not (is_named and flags & AT_SYMLINK_NOFOLLOW)
        path = request.path(folder, request.text(address) if is_named else b"", follow)
        descriptor = request.keep(os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW)))
        place = os.readlink(held := f"/proc/self/fd/{descriptor}")
        if not self._protection.may_change(place, descriptor):
            raise PermissionError
        if before and (recorder := self._recorder(place)):
            if not _has_lost_its_name(place, descriptor):
                before(recorder, place)
            elif os.fstat(descriptor).st_nlink:  # It lives on under another, which may be the record's own.
                raise PermissionError
        return held

    def _entry(self, request: Request, folder: int, address: int) -> Entry:
        return self._entry_at(request, request.path(folder, request.text(address)))

    def _entry_at(self, request: Request, path: bytes) -> Entry:
        """An entry that the worker may make, open or remove, with its folder held open."""
        parent, _, name = path.rstrip(b"/").rpartition(b"/")
        try:
            folder = request.keep(os.open(parent, os.O_PATH | os.O_DIRECTORY))
        except OSError:
            raise LeaveToLandlock from None
        place = os.readlink(f"/proc/self/fd/{folder}").rstrip("/") + "/" + os.fsdecode(name)
        only_reads = request.name == "openat" and not request.words[2] & CHANGING
        call = "read" if only_reads else request.name
        if not self._protection.may_replace(place, folder, call):
            raise LeaveToLandlock
        # A final slash demands a folder, which the kernel checks only if it sees the slash.
        return Entry(folder, name + b"/" * path.endswith(b"/"), place)


def _open_without_blocking(entry: Entry, flags: int, mode: int) -> int:
    """In case the file has just become a pipe."""
    careful = flags | os.O_NOFOLLOW | os.O_NONBLOCK
    for _ in range(_LEASE_MILLISECONDS):
        try:
            return os.open(entry.name, careful, mode & 0o777, dir_fd=entry.folder)
        except BlockingIOError:  # Another call's recorder holds a lease on it for an instant.
            time.sleep(0.001)
    raise BlockingIOError(errno.EAGAIN, entry.place)


def _has_lost_its_name(place: str, descriptor: int) -> bool:
    """The kernel then adds these words to the name, but a real name may end in them too."""
    if not place.endswith(" (deleted)"):
        return False
    return not (os.path.lexists(place) and os.path.samestat(os.lstat(place), os.fstat(descriptor)))


def _is_only_name_of_a_file(entry: Entry) -> bool:
    status = os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False)
    return status.st_nlink == 1 and not stat.S_ISDIR(status.st_mode)


def _kind_of(entry: Entry) -> int | None:
    """The type bits of its mode, or None if nothing is there."""
    if entry.name.endswith(b"/"):  # The slash would follow a link, to a place that has not been checked.
        raise LeaveToLandlock
    try:
        return stat.S_IFMT(os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False).st_mode)
    except FileNotFoundError:
        return None


def _exists(entry: Entry) -> bool:
    return os.access(entry.name.rstrip(b"/"), os.F_OK, dir_fd=entry.folder, follow_symlinks=False)
