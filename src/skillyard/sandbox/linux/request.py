"""One system call that waits for the broker: its arguments, and the memory of the process that made it."""

import errno
import fcntl
import os
import struct
import sys
from collections.abc import Callable
from typing import TypeAlias

from skillyard.sandbox.linux.syscalls import AT_FDCWD

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_SEND, _IS_VALID, _ADD_DESCRIPTOR = 0xC0182101, 0x40082102, 0x40182103
_SET_DESCRIPTOR = 1
_MAX_PATH = 4096

Moved: TypeAlias = Callable[[int, int, bytes, bool], bytes | None]
"""Takes a thread and the arguments of `Request.path`. Gives the path to use, unless the usual one will do."""


class LeaveToLandlock(Exception):
    """Raised by a handler to let the kernel run the call, under Landlock's rules."""


class WouldBlock(Exception):
    """Raised by a handler with the rest of its work, which a thread then does, and answers for."""

    def __init__(self, work: Callable[[], int | None]) -> None:
        self.work = work


class AnswerLater(Exception):
    """Raised by a handler that keeps the request, and calls its `answer` itself."""


def int32(word: int) -> int:
    return (word + 0x80000000) % (1 << 32) - 0x80000000


class Request:
    """The broker makes one for each notification, passes it to a handler, and closes it before it answers."""

    def __init__(
        self, listener: int, cookie: int, pid: int, name: str, words: list[int], moved: Moved
    ) -> None:
        self._moved = moved
        self._listener, self._cookie = listener, cookie
        self.pid = pid
        """The calling thread."""
        self.name, self.words = name, words
        """The system call and its arguments."""
        self._opened: list[int] = []
        self._memory: int | None = None
        self._own_umask: int | None = None

    def close(self) -> None:
        if self._own_umask is not None:
            os.umask(self._own_umask)
        for descriptor in self._opened:
            os.closerange(descriptor, descriptor + 1)  # It raises nothing: the caller must have its answer.

    def answer(self, value: int = 0, error: int = 0, flags: int = 0) -> bool:
        """End the request with a result or an errno. Says whether the caller was still there to hear it."""
        self.close()
        try:
            fcntl.ioctl(self._listener, _SEND, struct.pack("QqiI", self._cookie, value, -error, flags))
        except OSError:
            return False
        return True

    def keep(self, descriptor: int) -> int:
        """Close the descriptor when the request ends."""
        self._opened.append(descriptor)
        return descriptor

    def memory(self, address: int, size: int) -> bytes:
        if self._memory is None:
            self._memory = self.keep(os.open(f"/proc/{self.pid}/mem", os.O_RDONLY))
        data = os.pread(self._memory, size, address)
        self.check_waiting()
        return data

    def write(self, address: int, data: bytes) -> None:
        """Put a result into the caller's memory."""
        memory = self.keep(os.open(f"/proc/{self.pid}/mem", os.O_WRONLY))
        self.check_waiting()
        os.pwrite(memory, data, address)

    def check_waiting(self) -> None:
        """Proves that the pid is still the caller's, and that it has not moved on and reused its memory."""
        fcntl.ioctl(self._listener, _IS_VALID, struct.pack("Q", self._cookie))

    def process(self) -> int:
        """The process of the calling thread."""
        return int(self._status(b"Tgid"))

    def text(self, address: int) -> bytes:
        text, end, _ = self.memory(address, _MAX_PATH).partition(b"\0")
        if not text or not end:
            raise OSError(errno.ENAMETOOLONG if text else errno.ENOENT, "path")
        return text

    def moved(self, folder: int, text: bytes, follow: bool) -> bytes | None:
        return self._moved(self.pid, folder, text, follow)

    def path(self, folder: int, text: bytes, follow: bool = False) -> bytes:
        """The caller's path as this process can open it. `follow` says whether a link at its end counts."""
        if stand_in := self.moved(folder, text, follow):
            return stand_in
        process = b"/proc/%d" % self.pid
        if text.startswith(b"/dev/fd/"):
            return process + text.removeprefix(b"/dev")
        if text.startswith(b"/proc/self/"):
            return process + text.removeprefix(b"/proc/self")
        if text.startswith(b"/"):
            return process + b"/root" + text
        start = b"/cwd" if int32(folder) == AT_FDCWD else b"/fd/%d" % int32(folder)
        return process + start + (b"/" + text if text else b"")

    def adopt_umask(self) -> None:
        """Make files with the caller's umask until the request ends."""
        self._own_umask = os.umask(int(self._status(b"Umask"), 8))

    def _status(self, field: bytes) -> bytes:
        first_lines = os.read(self.keep(os.open(f"/proc/{self.pid}/status", os.O_RDONLY)), 512)
        return first_lines.partition(b"\n%b:" % field)[2].split(maxsplit=1)[0]

    def hand_over(self, descriptor: int, flags: int, in_place_of: int | None = None) -> int:
        """Copy a descriptor into the caller, and give its number there. `flags` is 0 or O_CLOEXEC."""
        # Without SECCOMP_ADDFD_FLAG_SEND, which Linux 5.13 lacks.
        replaces = _SET_DESCRIPTOR if in_place_of is not None else 0
        order = struct.pack("QIIII", self._cookie, replaces, descriptor, in_place_of or 0, flags)
        number: int = fcntl.ioctl(self._listener, _ADD_DESCRIPTOR, bytearray(order))
        return number


Handler: TypeAlias = Callable[[Request], int | None]
"""Gives the call's result, where None is 0. It refuses with an OSError, or raises `LeaveToLandlock`."""
