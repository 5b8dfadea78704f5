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
from contextlib import ExitStack, suppress

from skillyard.sandbox.messages import Policy
from skillyard.sandbox.seccomp import SIGNAL_CALLS
from skillyard.sandbox.syscalls import AT_FDCWD, NUMBERS, syscall
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.places import is_within, within_any

_RECEIVE, _SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0502100, 0xC0182101, 0x40082102, 0x40182103
_CONTINUE, _AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR = 1, 0x100, 0x200
_MAX_PATH = 4096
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
    "link": ("linkat", [_HERE, 0, _HERE, 1]),
    "symlink": ("symlinkat", [0, _HERE, 1]),
    "chmod": ("fchmodat", [_HERE, 0, 1]),
    "fchmod": ("fchmodat", [0, [0], 1]),
}


class _LeaveToLandlock(Exception):
    pass


def serve(listener: int, group: int, policy: Policy, scratch: list[str]) -> None:
    """Answer one waiting call."""
    notice = bytearray(80)
    with suppress(OSError):  # The caller was interrupted or killed while it waited.
        fcntl.ioctl(listener, _RECEIVE, notice)
        cookie, pid, _, number, _, _, *arguments = struct.unpack("QIIiIQ6q", notice)
        value = error = flags = 0
        with ExitStack() as opened:
            try:
                value = _Request(listener, cookie, pid, policy, scratch, opened).decide(
                    number, arguments, group
                )
            except _LeaveToLandlock:
                flags = _CONTINUE
            except OSError as refusal:
                error = -(refusal.errno or errno.EPERM)
            except (OverflowError, ValueError):
                error = -errno.EINVAL
        fcntl.ioctl(listener, _SEND, struct.pack("QqiI", cookie, value, error, flags))


def _int32(word: int) -> int:
    return (word + 0x80000000) % (1 << 32) - 0x80000000


class _Request:
    def __init__(
        self, listener: int, cookie: int, pid: int, policy: Policy, scratch: list[str], opened: ExitStack
    ):
        self.listener, self.cookie, self.pid = listener, cookie, pid
        self.policy, self.opened = policy, opened
        self.writable = (*policy.write, *policy.staging, *scratch)
        self.protected = (*policy.hidden, *policy.read_only)

    def decide(self, number: int, words: list[int], group: int) -> int:
        name = _NAMES[number]
        if name in SIGNAL_CALLS:
            # Safe to let through, since the target is in a register, which the worker cannot change now.
            target = _int32(words[0])
            if target in (0, -group) or (target > 0 and os.getpgid(target) == group):
                raise _LeaveToLandlock
            raise PermissionError
        if name in _LONG_FORMS:
            name, form = _LONG_FORMS[name]
            words = [words[part] if isinstance(part, int) else part[0] for part in form]
        match name:
            case "fchmodat":
                os.chmod(self.file(*words[:2]), words[2] & 0o7777 & ~stat.S_ISUID)
            case "utimensat":
                times = self.memory(words[2], 32).ljust(32, b"\0") if words[2] else None
                target_file = self.file(*words[:2], follow=not words[3] & _AT_SYMLINK_NOFOLLOW)
                syscall(name, AT_FDCWD, target_file.encode(), times, 0)
            case "truncate":
                if words[1] > self.policy.file_limit_mb * MEGABYTE:
                    raise OSError(errno.EFBIG, name)
                os.truncate(self.file(AT_FDCWD, words[0]), words[1])
            case "openat":
                return self.open_for_worker(*words[:4])
            case "mkdirat" | "unlinkat":
                syscall(name, *self.entry(*words[:2]), words[2])
            case "symlinkat":
                syscall(name, self.text(words[0]), *self.entry(*words[1:3]))
            case _:
                flags = words[4] if name == "renameat2" else 0
                syscall(name, *self.entry(*words[:2]), *self.entry(*words[2:4]), flags & 0b11)
        return 0

    def open_for_worker(self, folder: int, address: int, flags: int, mode: int) -> int:
        parent, name = self.entry(folder, address)
        if flags & os.O_PATH:
            raise _LeaveToLandlock
        with suppress(FileNotFoundError):
            if not stat.S_ISREG(os.stat(name, dir_fd=parent, follow_symlinks=False).st_mode):
                raise _LeaveToLandlock
        # Never blocking, in case the file has just become a pipe. A regular file ignores the flag.
        descriptor = self.keep(
            os.open(name, _int32(flags) | os.O_NOFOLLOW | os.O_NONBLOCK, mode & 0o777, dir_fd=parent)
        )
        if not stat.S_ISREG(os.fstat(descriptor).st_mode):
            raise _LeaveToLandlock
        os.set_blocking(descriptor, not flags & os.O_NONBLOCK)
        request = bytearray(struct.pack("QIIII", self.cookie, 0, descriptor, 0, flags & os.O_CLOEXEC))
        return fcntl.ioctl(self.listener, _ADD_DESCRIPTOR, request)

    def file(self, folder: int, address: int, follow: bool = True) -> str:
        """A lasting name for an existing file that the worker may change."""
        path = self.path(folder, self.text(address) if address else b"")
        held = f"/proc/self/fd/{self.keep(os.open(path, os.O_PATH | (0 if follow else os.O_NOFOLLOW)))}"
        if not self.may_change(os.readlink(held)):
            raise PermissionError
        return held

    def entry(self, folder: int, address: int) -> tuple[int, bytes]:
        """The opened folder and the name of an entry that the worker may make, open or remove."""
        try:
            parent, name = os.path.split(self.path(folder, self.text(address)).rstrip(b"/"))
            descriptor = self.keep(os.open(parent, os.O_PATH | os.O_DIRECTORY))
        except OSError:
            raise _LeaveToLandlock from None
        place = os.path.join(os.readlink(f"/proc/self/fd/{descriptor}"), os.fsdecode(name))
        holds_protected = any(is_within(path, place) for path in self.protected)
        if name in (b".", b"..") or holds_protected or place in self.writable or not self.may_change(place):
            raise _LeaveToLandlock
        return descriptor, name

    def may_change(self, place: str) -> bool:
        return within_any(place, self.writable) and not within_any(place, self.protected)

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
        descriptor = self.keep(os.open(f"/proc/{self.pid}/mem", os.O_RDONLY))
        # Proves that the pid still belongs to the caller.
        fcntl.ioctl(self.listener, _IS_VALID, struct.pack("Q", self.cookie))
        return os.pread(descriptor, size, address)

    def keep(self, descriptor: int) -> int:
        self.opened.callback(os.close, descriptor)
        return descriptor
