"""How the broker gets at a worker's own sockets and watches, so that it can act on them itself."""

import errno
import os
import select
import sys
from contextlib import suppress
from functools import cache

from skillyard.sandbox.linux.groups import Groups, members_of
from skillyard.sandbox.linux.request import Request, int32
from skillyard.sandbox.linux.syscalls import syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_FEWEST_TO_SWEEP, _MOST_COPIES = 16, 1000


@cache
def can_borrow() -> bool:
    """Whether one process may copy another's descriptor. Docker's default profile refuses that."""
    try:
        own = syscall("pidfd_open", os.getpid(), 0)
        try:
            os.close(syscall("pidfd_getfd", own, own, 0))
        finally:
            os.close(own)
    except OSError:
        return False
    return True


def inode_of(request: Request) -> int:
    """The number of the socket that is the call's first argument."""
    try:
        name = os.readlink(f"/proc/{request.pid}/fd/{int32(request.words[0])}")
    except FileNotFoundError:
        raise OSError(errno.EBADF, request.name) from None
    if not name.startswith("socket:["):
        raise OSError(errno.ENOTSOCK, request.name)
    return int(name[8:-1])


class Descriptors:
    """Lends the broker the socket that a call names.

    Where the kernel will not copy it from the worker, the broker has made it and kept a copy. A copy keeps a
    socket open, so it goes as soon as the socket is connected or listens, or the worker has closed its own.
    """

    def __init__(self, groups: Groups, borrows: bool) -> None:
        self._groups, self._borrows = groups, borrows
        self._copies: dict[int, int] = {}
        self._sweep_at = _FEWEST_TO_SWEEP

    def hand_over(self, request: Request, descriptor: int, flags: int) -> int:
        if not self._borrows:
            if len(self._copies) >= self._sweep_at:
                self.sweep()
            if len(self._copies) >= _MOST_COPIES:  # The supervisor's descriptors serve other workers too.
                raise OSError(errno.EMFILE, request.name)
            self._copies[os.fstat(descriptor).st_ino] = os.dup(descriptor)
        return request.hand_over(descriptor, flags & os.O_CLOEXEC)

    def take(self, request: Request) -> int | None:
        """A descriptor that lasts as long as the request, or None if no copy is left."""
        if self._borrows:
            return borrow(request)
        copy = self._copies.get(inode_of(request))
        return None if copy is None else request.keep(os.dup(copy))

    def release(self, inode: int) -> None:
        if inode in self._copies:
            os.close(self._copies.pop(inode))

    def sweep(self) -> None:
        """Let go of what the worker has closed."""
        if self._copies:
            in_use = set(open_files(self._groups).values())
            for inode in [inode for inode in self._copies if f"socket:[{inode}]" not in in_use]:
                self.release(inode)
        self._sweep_at = min(max(_FEWEST_TO_SWEEP, 2 * len(self._copies)), _MOST_COPIES)

    def close(self) -> None:
        for inode in list(self._copies):
            self.release(inode)


def borrow(request: Request) -> int:
    """A copy of the descriptor that is the call's first argument."""
    process = request.keep(syscall("pidfd_open", request.process(), 0))
    request.check_waiting()
    return request.keep(syscall("pidfd_getfd", process, int32(request.words[0]), 0))


def open_files(groups: Groups) -> dict[str, str]:
    """What each descriptor of a worker's processes leads to, by its path in /proc."""
    found = {}
    for pid in members_of([groups])[groups]:
        with suppress(OSError):
            for number in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    found[f"/proc/{pid}/fd/{number}"] = os.readlink(f"/proc/{pid}/fd/{number}")
    return found


class OpenSockets:
    """Tells which of some sockets are still open anywhere, without keeping them open, as epoll does."""

    def __init__(self) -> None:
        self._watch: int | None = None

    def add(self, descriptor: int) -> None:
        if self._watch is None:
            self._watch = syscall("epoll_create1", os.O_CLOEXEC)
        with select.epoll.fromfd(os.dup(self._watch)) as watch, suppress(FileExistsError):
            watch.register(descriptor, 0)

    def inodes(self) -> set[int]:
        if self._watch is None:
            return set()
        with open(f"/proc/self/fdinfo/{self._watch}", "rb") as file:
            return {int(part.split()[0], 16) for part in file.read().split(b" ino:")[1:]}

    def close(self) -> None:
        if self._watch is not None:
            os.close(self._watch)
