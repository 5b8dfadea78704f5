"""Decides the system calls that the filter refers to the supervisor. See `seccomp_unotify(2)`.

A worker can rewrite a path in its memory after the broker has read it. So the broker never approves a call
that names a path. It makes the change itself, on what it has opened and checked, or it lets the call go on
to Landlock, which checks it afresh.
"""

import errno
import fcntl
import os
import stat
import struct
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import PurePath
from typing import NamedTuple

from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.seccomp import GROUP_CALLS, SIGNAL_CALLS
from skillyard.sandbox.linux.syscalls import AT_FDCWD, NUMBERS, syscall
from skillyard.sandbox.messages import Policy
from skillyard.sandbox.names import OBEYED_NAMES, SECRET_NAMES
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.places import is_within, within_any

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_CONTINUE, _AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR, _AT_SYMLINK_FOLLOW = 1, 0x100, 0x200, 0x400
_AT_EMPTY_PATH = 0x1000
_LIST_AND_ENTER = stat.S_IRUSR | stat.S_IXUSR
_NO_REPLACE_OR_EXCHANGE = 3
_MAX_PATH = 4096
_MAX_LINKS = 40
_MAX_NOTED = 100_000
_NAMES = {number: name for name, number in NUMBERS.items()}

# Older calls as the newer ones that they abbreviate: a number is the index of an argument, a list a constant.
_HERE = [AT_FDCWD]
_LONG_FORMS: dict[str, tuple[str, list[int | list[int]]]] = {
    "open": ("openat", [_HERE, 0, 1, 2]),
    "creat": ("openat", [_HERE, 0, [os.O_CREAT | os.O_WRONLY | os.O_TRUNC], 1]),
    "mkdir": ("mkdirat", [_HERE, 0, 1]),
    "rmdir": ("unlinkat", [_HERE, 0, [_AT_REMOVEDIR]]),
    "unlink": ("unlinkat", [_HERE, 0, [0]]),
    "rename": ("renameat2", [_HERE, 0, _HERE, 1, [0]]),
    "renameat": ("renameat2", [0, 1, 2, 3, [0]]),
    "link": ("linkat", [_HERE, 0, _HERE, 1, [0]]),
    "symlink": ("symlinkat", [0, _HERE, 1]),
    "chmod": ("fchmodat", [_HERE, 0, 1]),
    "chown": ("fchownat", [_HERE, 0, 1, 2, [0]]),
    "lchown": ("fchownat", [_HERE, 0, 1, 2, [_AT_SYMLINK_NOFOLLOW]]),
    "fchown": ("fchownat", [0, [0], 1, 2, [0]]),
    "fchmod": ("fchmodat", [0, [0], 1]),
}


class _LeaveToLandlock(Exception):
    pass


class Broker:
    """Serves one worker and its descendants."""

    def __init__(
        self, listener: int, group: int, policy: Policy, scratch: list[str], device: int | None
    ) -> None:
        """`device` is that of the worker's own scratch file system, if it has one."""
        self._scratch, self._device = scratch, device
        self.listener, self.policy = listener, policy
        self.groups = Groups(group)
        self.afterwards: list[Callable[[], None]] = []
        self.writable = (*policy.write, *policy.staging, *scratch)
        self.protected = (*policy.hidden, *policy.read_only)
        self.written: dict[str, None] = {}
        self.unanswered: dict[int, tuple[str, ...]] = {}
        """By thread, a change that it has not heard of. Before Linux 5.19 a signal makes it ask again."""
        # The two take turns, so each wakes the other on its own core, not on one that must first wake up.
        with suppress(OSError):  # Before Linux 6.6
            fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)

    def serve(self) -> None:
        """Answer one waiting call."""
        notice = bytearray(80)
        with suppress(OSError):  # The caller was interrupted or killed while it waited.
            fcntl.ioctl(self.listener, _RECEIVE, notice)
            cookie, pid, _, number, _, _, *words = struct.unpack("QIIiIQ6q", notice)
            value = error = flags = 0
            request = _Request(self, cookie, pid)
            try:
                value = request.decide(_NAMES[number], words)
            except _LeaveToLandlock:
                flags = _CONTINUE
            except OSError as refusal:
                error = -(refusal.errno or errno.EPERM)
            except Exception:  # Whatever one worker sends, the others must go on being served.
                error = -errno.EINVAL
            request.close()
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", cookie, value, error, flags))
            self.unanswered.pop(pid, None)
        while self.afterwards:
            with suppress(OSError):
                self.afterwards.pop()()

    def may_change(self, place: str, opened: int) -> bool:
        # An absolute link leads into the supervisor's mounts, where the same names mean other folders.
        if self._device and within_any(place, self._scratch) and os.fstat(opened).st_dev != self._device:
            return False
        return within_any(place, self.writable) and not within_any(place, self.protected)

    def may_replace(self, place: str, opened_folder: int) -> bool:
        """Whether the entry may be made, opened, moved or removed."""
        folder, name = os.path.split(place)
        if folder in self.policy.guarded and (SECRET_NAMES.match(name) or OBEYED_NAMES.match(name)):
            return False
        return name not in (".", "..") and place not in self._fixed and self.may_change(place, opened_folder)

    @cached_property
    def _fixed(self) -> set[str]:
        """What is protected or granted, and every folder that holds such a thing."""
        paths = map(PurePath, (*self.protected, *self.writable))
        return {str(step) for path in paths for step in (path, *path.parents)}

    def holds_a_secret(self, place: str) -> bool:
        return any(is_within(path, place) for path in self.policy.hidden)

    def note_written(self, place: str) -> None:
        if len(self.written) < _MAX_NOTED and within_any(place, self.policy.guarded):
            self.written[place] = None


class _Entry(NamedTuple):
    folder: int
    name: bytes
    place: str


def _int32(word: int) -> int:
    return (word + 0x80000000) % (1 << 32) - 0x80000000


class _Request:
    def __init__(self, broker: Broker, cookie: int, pid: int) -> None:
        self.broker, self.cookie, self.pid = broker, cookie, pid
        self._opened: list[int] = []
        self._memory: int | None = None
        self._own_umask: int | None = None

    def close(self) -> None:
        if self._own_umask is not None:
            os.umask(self._own_umask)
        for descriptor in self._opened:
            with suppress(OSError):  # It is closed all the same, and the caller must have its answer.
                os.close(descriptor)

    def decide(self, name: str, words: list[int]) -> int:
        if name in SIGNAL_CALLS or name == "sched_setaffinity":
            return self.aim_at(name, _int32(words[0]), _int32(words[1]))
        if name in GROUP_CALLS:
            return self.group(name, _int32(words[0]), _int32(words[1]))
        if name in _LONG_FORMS:
            name, form = _LONG_FORMS[name]
            words = [words[part] if isinstance(part, int) else part[0] for part in form]
        match name:
            case "fchmodat":
                file = self.file(words[0], words[1])
                # Another call must still find the secret when it starts.
                if ~words[2] & _LIST_AND_ENTER and self.broker.holds_a_secret(os.readlink(file)):
                    raise PermissionError
                os.chmod(file, words[2] & 0o7777 & ~stat.S_ISUID)
            case "utimensat":
                times = self.memory(words[2], 32).ljust(32, b"\0") if words[2] else None
                syscall(name, AT_FDCWD, self.file(words[0], words[1], words[3]).encode(), times, 0)
            case "truncate":
                if words[1] > self.broker.policy.file_limit_mb * MEGABYTE:
                    raise OSError(errno.EFBIG, name)
                os.truncate(self.file(AT_FDCWD, words[0]), words[1])
            case "openat":
                return self.open_for_worker(self.entry(words[0], words[1]), _int32(words[2]), words[3])
            case "fchownat":
                # `cp -a` and its like give a new file the owner that it already has.
                status = os.stat(self.file(words[0], words[1], words[4]))
                if _int32(words[2]) not in (-1, status.st_uid) or _int32(words[3]) not in (-1, status.st_gid):
                    raise PermissionError
            case "mkdirat":
                self.adopt_umask()
                made = self.entry(words[0], words[1])
                self.change_once(name, made.place, made.folder, made.name, words[2])
            case "unlinkat":
                removed = self.entry(words[0], words[1])
                self.change_once(name, removed.place, removed.folder, removed.name, words[2])
                self.broker.written.pop(removed.place, None)
            case "symlinkat":
                made = self.entry(words[1], words[2])
                self.change_once(name, made.place, self.text(words[0]), made.folder, made.name)
            case _:
                old, new = self.entry(words[0], words[1]), self.entry(words[2], words[3])
                flags = _int32(words[4])
                if name == "linkat" and flags == _AT_SYMLINK_FOLLOW:
                    old, flags = self.followed(old), 0
                if flags & ~_NO_REPLACE_OR_EXCHANGE:
                    raise OSError(errno.EINVAL, name)
                self.change_once(name, f"{old.place}\0{new.place}", *old[:2], *new[:2], flags)
                self.broker.note_written(new.place)
        return 0

    def change_once(self, name: str, place: str, *arguments: int | bytes) -> None:
        if self.broker.unanswered.get(self.pid) != (name, place):
            syscall(name, *arguments)
            self.broker.unanswered[self.pid] = name, place

    def aim_at(self, name: str, target: int, number: int) -> int:
        groups = self.broker.groups
        group = groups.group_of(self.pid) if target == 0 else -target
        if groups.holds(target) or group == groups.real:
            # Safe to let through, since the target is in a register, which the worker cannot change now.
            raise _LeaveToLandlock
        if name != "kill" or target > 0:
            raise PermissionError
        if not (members := groups.members(group)):
            raise ProcessLookupError(errno.ESRCH, name)
        for pid in members:
            # After the answer, or a caller that signals itself would be interrupted and ask again.
            self.broker.afterwards.append(partial(os.kill, pid, number))
        return 0

    def group(self, name: str, target: int, wanted: int) -> int:
        groups = self.broker.groups
        pid = self.pid if name == "setsid" else target or self.pid
        if not groups.holds(pid):
            raise PermissionError
        if name != "getpgid":
            groups.move(pid, wanted if name == "setpgid" and wanted > 0 else pid)
        return 0 if name == "setpgid" else groups.group_of(pid)

    def open_for_worker(self, entry: _Entry, flags: int, mode: int) -> int:
        if not flags & (os.O_NOFOLLOW | os.O_EXCL):
            entry = self.followed(entry)
        if flags & os.O_CREAT:
            self.adopt_umask()
        if flags & (os.O_PATH | os.O_DIRECTORY) or entry.name.endswith(b"/"):
            raise _LeaveToLandlock
        if self.broker.unanswered.get(self.pid) == ("openat", entry.place):
            flags &= ~os.O_EXCL
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(entry.name, dir_fd=entry.folder, follow_symlinks=False).st_mode):
                raise _LeaveToLandlock
            if flags & os.O_CREAT and flags & os.O_EXCL:
                raise FileExistsError(errno.EEXIST, entry.place)
            # In its user namespace the supervisor could write a file that the user has made read-only.
            changes_it = flags & (os.O_ACCMODE | os.O_TRUNC)
            if changes_it and not os.access(entry.name, os.W_OK, dir_fd=entry.folder):
                raise PermissionError(errno.EACCES, entry.place)
        # Never blocking, in case the file has just become a pipe.
        careful = flags | os.O_NOFOLLOW | os.O_NONBLOCK
        descriptor = self.keep(os.open(entry.name, careful, mode & 0o777, dir_fd=entry.folder))
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise _LeaveToLandlock
        if flags & os.O_EXCL:
            self.broker.unanswered[self.pid] = "openat", entry.place
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        if flags & (os.O_ACCMODE | os.O_CREAT):
            self.broker.note_written(entry.place)
        # Without SECCOMP_ADDFD_FLAG_SEND, which Linux 5.13 lacks.
        request = struct.pack("QIIII", self.cookie, 0, descriptor, 0, flags & os.O_CLOEXEC)
        number: int = fcntl.ioctl(self.broker.listener, _ADD_DESCRIPTOR, bytearray(request))
        return number

    def followed(self, entry: _Entry) -> _Entry:
        for _ in range(_MAX_LINKS):
            if entry.name.endswith(b"/"):
                raise _LeaveToLandlock
            try:
                target = os.readlink(entry.name, dir_fd=entry.folder)
            except OSError:
                return entry
            beside = b"/proc/self/fd/%d/%b" % (entry.folder, target)
            entry = self.entry_at(self.path(AT_FDCWD, target) if target.startswith(b"/") else beside)
        raise OSError(errno.ELOOP, entry.place)

    def adopt_umask(self) -> None:
        first_lines = os.read(self.keep(os.open(f"/proc/{self.pid}/status", os.O_RDONLY)), 512)
        self._own_umask = os.umask(int(first_lines.partition(b"\nUmask:")[2].split(maxsplit=1)[0], 8))

    def file(self, folder: int, address: int, flags: int = 0) -> str:
        """A lasting name for an existing file that the worker may change."""
        is_named = address and not (flags & _AT_EMPTY_PATH and self.memory(address, 1) == b"\0")
        path = self.path(folder, self.text(address) if is_named else b"")
        follow = not (is_named and flags & _AT_SYMLINK_NOFOLLOW)
        descriptor = self.keep(os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW)))
        if not self.broker.may_change(os.readlink(held := f"/proc/self/fd/{descriptor}"), descriptor):
            raise PermissionError
        return held

    def entry(self, folder: int, address: int) -> _Entry:
        return self.entry_at(self.path(folder, self.text(address)))

    def entry_at(self, path: bytes) -> _Entry:
        """An entry that the worker may make, open or remove, with its folder held open."""
        parent, name = os.path.split(path.rstrip(b"/"))
        try:
            folder = self.keep(os.open(parent, os.O_PATH | os.O_DIRECTORY))
        except OSError:
            raise _LeaveToLandlock from None
        place = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(name))
        if not self.broker.may_replace(place, folder):
            raise _LeaveToLandlock
        # A final slash demands a folder, which the kernel checks only if it sees the slash.
        return _Entry(folder, name + b"/" * path.endswith(b"/"), place)

    def path(self, folder: int, text: bytes) -> bytes:
        """The worker's path as this process can open it."""
        process = b"/proc/%d" % self.pid
        if text.startswith(b"/proc/self/"):
            return process + text.removeprefix(b"/proc/self")
        if text.startswith(b"/"):
            return process + b"/root" + text
        start = b"/cwd" if _int32(folder) == AT_FDCWD else b"/fd/%d" % _int32(folder)
        return process + start + (b"/" + text if text else b"")

    def text(self, address: int) -> bytes:
        text, end, _ = self.memory(address, _MAX_PATH).partition(b"\0")
        if not text or not end:
            raise OSError(errno.ENAMETOOLONG if text else errno.ENOENT, "path")
        return text

    def memory(self, address: int, size: int) -> bytes:
        if self._memory is None:
            self._memory = self.keep(os.open(f"/proc/{self.pid}/mem", os.O_RDONLY))
        data = os.pread(self._memory, size, address)
        # Proves that the pid is still the caller's, and that it has not moved on and reused this memory.
        fcntl.ioctl(self.broker.listener, _IS_VALID, struct.pack("Q", self.cookie))
        return data

    def keep(self, descriptor: int) -> int:
        self._opened.append(descriptor)
        return descriptor
