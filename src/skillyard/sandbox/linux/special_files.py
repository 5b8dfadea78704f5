"""The broker's handlers for named pipes, and for the files that stand for sockets."""

import ctypes
import errno
import os
import stat
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, WouldBlock, int32
from skillyard.sandbox.linux.syscalls import AT_EMPTY_PATH, syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

MAX_SPECIAL_FILES = 1000
_STATX_BIRTH_TIME = 0x800


class SpecialFiles:
    """Makes one worker's pipes and sockets wherever it may make a file, and knows them again.

    One that was there before, or that another call made, leads to a process outside, and stays closed.
    """

    def __init__(self, protection: Protection) -> None:
        self._protection = protection
        self.before_create: Callable[[str], None] = lambda _: None
        """Records the change. The broker sets it."""
        self._own: dict[tuple[int, int], int] = {}
        """Each is held open, so that no other file can come to have its device and inode."""

    def handlers(self) -> dict[str, Handler]:
        return {"mknodat": self._make_pipe}

    def make(self, request: Request, start: int, text: bytes, create: Callable[[int, bytes], None]) -> None:
        """Have `create` make the entry that a path names, given its folder and its name there."""
        parent, name = os.path.split(request.path(start, text))
        folder = request.keep(os.open(parent, os.O_PATH | os.O_DIRECTORY))
        place = os.path.join(os.readlink(f"/proc/self/fd/{folder}"), os.fsdecode(name))
        if not self._protection.may_replace(place, folder, request.name):
            raise PermissionError(errno.EACCES, place)
        for removed in [key for key, held in self._own.items() if not os.fstat(held).st_nlink]:
            os.close(self._own.pop(removed))
        if len(self._own) >= MAX_SPECIAL_FILES:
            raise OSError(errno.EMFILE, place)
        request.adopt_umask()
        self.before_create(place)
        create(folder, name)
        made = request.keep(os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=folder))
        if _is_new(made) and not self.is_own(made):
            self._own[_identity(made)] = os.dup(made)

    def is_own(self, descriptor: int) -> bool:
        return _identity(descriptor) in self._own

    def open_pipe(self, request: Request) -> int:
        """For an `openat` that names no regular file. Landlock would refuse a pipe in a guarded folder."""
        start, address, flags = request.words[0], request.words[1], int32(request.words[2])
        if not self._own or flags & (os.O_PATH | os.O_DIRECTORY | os.O_EXCL):
            raise LeaveToLandlock
        try:
            path = request.path(start, request.text(address), follow=not flags & os.O_NOFOLLOW)
            file = request.keep(os.open(path, os.O_PATH | flags & os.O_NOFOLLOW))
        except OSError:
            raise LeaveToLandlock from None
        if not (self.is_own(file) and stat.S_ISFIFO(os.fstat(file).st_mode)):
            raise LeaveToLandlock
        raise WouldBlock(partial(_open_for, request, file, flags))

    def close(self) -> None:
        for held in self._own.values():
            if stat.S_ISFIFO(os.fstat(held).st_mode):
                # Wakes a thread that still waits for the pipe's other end.
                with suppress(OSError):
                    os.close(os.open(f"/proc/self/fd/{held}", os.O_RDWR | os.O_NONBLOCK))
            os.close(held)

    def _make_pipe(self, request: Request) -> None:
        start, address, mode = request.words[:3]
        if not stat.S_ISFIFO(mode & 0xFFFF):
            raise LeaveToLandlock
        permissions = mode & 0o777
        self.make(
            request, start, request.text(address), lambda at, name: os.mkfifo(name, permissions, dir_fd=at)
        )


def _open_for(request: Request, pipe: int, flags: int) -> int:
    opened = request.keep(os.open(f"/proc/self/fd/{pipe}", flags & (os.O_ACCMODE | os.O_NONBLOCK)))
    return request.hand_over(opened, flags & os.O_CLOEXEC)


def _is_new(descriptor: int) -> bool:
    """Another call in the same folder could have moved the host's own socket there at that very moment."""
    status = ctypes.create_string_buffer(256)
    syscall("statx", descriptor, b"", AT_EMPTY_PATH, _STATX_BIRTH_TIME, status)
    known, born, changed = struct.unpack_from("=I76xq8xq", status.raw)
    return bool(changed - born <= 1 or not known & _STATX_BIRTH_TIME)


def _identity(descriptor: int) -> tuple[int, int]:
    status = os.fstat(descriptor)
    return status.st_dev, status.st_ino
