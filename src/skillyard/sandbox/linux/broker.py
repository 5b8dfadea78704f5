"""Answers the system calls that the filter refers to the supervisor. See `seccomp_unotify(2)`.

A worker can rewrite a path in its memory after the broker has read it. So the broker never approves a call
that names a path. It makes the change itself, on what it has opened and checked, or it lets the call go on
to Landlock, which checks it afresh.
"""

import _thread
import errno
import fcntl
import os
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from skillyard.sandbox.linux.file_calls import FileCalls
from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.own_resources import OwnResources
from skillyard.sandbox.linux.process_calls import ProcessCalls
from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.request import AnswerLater, Handler, LeaveToLandlock, Request, WouldBlock
from skillyard.sandbox.linux.syscalls import AT_FDCWD, AT_REMOVEDIR, AT_SYMLINK_NOFOLLOW, NUMBERS
from skillyard.sandbox.messages import Policy

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_MAX_WAITING_THREADS = 256
_RECEIVE = 0xC0502100
_SET_FLAGS, _SYNC_WAKE_UP = 0x40082104, 1
_CONTINUE = 1
_NAMES = {number: name for name, number in NUMBERS.items()}

# Older calls as the newer ones that they abbreviate: a number is the index of an argument, a list a constant.
_HERE = [AT_FDCWD]
_LONG_FORMS: dict[str, tuple[str, list[int | list[int]]]] = {
    "open": ("openat", [_HERE, 0, 1, 2]),
    "creat": ("openat", [_HERE, 0, [os.O_CREAT | os.O_WRONLY | os.O_TRUNC], 1]),
    "mkdir": ("mkdirat", [_HERE, 0, 1]),
    "mknod": ("mknodat", [_HERE, 0, 1]),
    "stat": ("newfstatat", [_HERE, 0, 1, [0]]),
    "lstat": ("newfstatat", [_HERE, 0, 1, [AT_SYMLINK_NOFOLLOW]]),
    "access": ("faccessat2", [_HERE, 0, 1, [0]]),
    "faccessat": ("faccessat2", [0, 1, 2, [0]]),
    "readlink": ("readlinkat", [_HERE, 0, 1, 2]),
    "inotify_init": ("inotify_init1", [[0]]),
    "rmdir": ("unlinkat", [_HERE, 0, [AT_REMOVEDIR]]),
    "unlink": ("unlinkat", [_HERE, 0, [0]]),
    "rename": ("renameat2", [_HERE, 0, _HERE, 1, [0]]),
    "renameat": ("renameat2", [0, 1, 2, 3, [0]]),
    "link": ("linkat", [_HERE, 0, _HERE, 1, [0]]),
    "symlink": ("symlinkat", [0, _HERE, 1]),
    "chmod": ("fchmodat", [_HERE, 0, 1]),
    "chown": ("fchownat", [_HERE, 0, 1, 2, [0]]),
    "lchown": ("fchownat", [_HERE, 0, 1, 2, [AT_SYMLINK_NOFOLLOW]]),
    "fchown": ("fchownat", [0, [0], 1, 2, [0]]),
    "fchmod": ("fchmodat", [0, [0], 1]),
}


class Broker:
    """Serves one worker and its descendants. The supervisor calls `serve` whenever the listener is ready."""

    def __init__(
        self, listener: int, groups: Groups, policy: Policy, protection: Protection, own: OwnResources
    ) -> None:
        self.listener, self.own = listener, own
        self.files = FileCalls(policy, protection)
        own.special_files.before_create = self.files.before_special_file
        self._waiting: set[Request] = set()
        self._handlers: dict[str, Handler] = {
            **own.handlers(self.files.handlers()),
            **ProcessCalls(groups).handlers(),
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
        request = Request(self.listener, cookie, pid, name, words, self.own.moved)
        if self._decide(request, partial(self._handlers[name], request)):
            self.files.unanswered.pop(pid, None)

    def close(self) -> None:
        os.close(self.listener)
        self.own.close()

    def _decide(self, request: Request, work: Callable[[], int | None]) -> bool:
        """Says whether the caller has its answer."""
        try:
            return request.answer(work() or 0)
        except LeaveToLandlock:
            return request.answer(flags=_CONTINUE)
        except OSError as refusal:
            return request.answer(error=refusal.errno or errno.EPERM)
        except WouldBlock as rest:
            self._start_thread(request, rest.work)
        except AnswerLater:
            pass
        except Exception:  # Whatever one worker sends, the others must go on being served.
            return request.answer(error=errno.EINVAL)
        return False

    def _start_thread(self, request: Request, work: Callable[[], int | None]) -> None:
        def finish() -> None:
            self._decide(request, work)
            self._waiting.discard(request)

        if len(self._waiting) < _MAX_WAITING_THREADS:
            self._waiting.add(request)
            with suppress(RuntimeError):
                # Not by `threading`, whose count tells the supervisor that a library has started a thread.
                _thread.start_new_thread(finish, ())
                return
            self._waiting.discard(request)
        request.answer(error=errno.EAGAIN)
