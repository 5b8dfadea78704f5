"""Answers the system calls that the filter refers to the supervisor. See `seccomp_unotify(2)`.

A worker can rewrite a path in its memory after the broker has read it. So the broker never approves a call
that names a path. It makes the change itself, on what it has opened and checked, or it lets the call go on
to Landlock, which checks it afresh.
"""

import errno
import fcntl
import os
import struct
from contextlib import suppress

from skillyard.sandbox.linux.file_calls import FileCalls
from skillyard.sandbox.linux.process_calls import ProcessCalls
from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request
from skillyard.sandbox.linux.syscalls import AT_FDCWD, NUMBERS
from skillyard.sandbox.messages import Policy

_RECEIVE, _SEND = 0xC0502100, 0xC0182101
_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_CONTINUE, _AT_SYMLINK_NOFOLLOW, _AT_REMOVEDIR = 1, 0x100, 0x200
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


class Broker:
    """Serves one worker and its descendants. The supervisor calls `serve` whenever the listener is ready."""

    def __init__(
        self, listener: int, group: int, policy: Policy, scratch: list[str], device: int | None
    ) -> None:
        """`device` is that of the worker's own scratch file system, if it has one."""
        self.listener = listener
        self.files = FileCalls(policy, Protection(policy, scratch, device))
        self._handlers: dict[str, Handler] = {
            **self.files.handlers(),
            **ProcessCalls(group).handlers(),
        }
        # The two take turns, so each wakes the other on its own core, not on one that must first wake up.
        with suppress(OSError):  # Before Linux 6.6
            fcntl.ioctl(listener, _SET_FLAGS, _SYNC_WAKE_UP)

    def serve(self) -> None:
        """Answer one waiting call."""
        notice = bytearray(80)
        try:
            fcntl.ioctl(self.listener, _RECEIVE, notice)
        except OSError:  # The caller was interrupted or killed while it waited.
            return
        cookie, pid, _, number, _, _, *words = struct.unpack("QIIiIQ6q", notice)
        name = _NAMES[number]
        if name in _LONG_FORMS:
            name, form = _LONG_FORMS[name]
            words = [words[part] if isinstance(part, int) else part[0] for part in form]
        request = Request(self.listener, cookie, pid, name, words)
        value = error = flags = 0
        try:
            value = self._handlers[name](request) or 0
        except LeaveToLandlock:
            flags = _CONTINUE
        except OSError as refusal:
            error = -(refusal.errno or errno.EPERM)
        except Exception:  # Whatever one worker sends, the others must go on being served.
            error = -errno.EINVAL
        request.close()
        with suppress(OSError):
            fcntl.ioctl(self.listener, _SEND, struct.pack("QqiI", cookie, value, error, flags))
            self.files.unanswered.pop(pid, None)
        for step in request.afterwards:
            with suppress(OSError):
                step()
