"""Has the kernel say which folders have changed. See `inotify(7)`."""

import ctypes
import os
import select
import struct
import sys
import weakref
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any, NamedTuple

from skillyard.sandbox.linux.syscalls import close_all

_ATTRIB, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x4, 0x40, 0x80, 0x100, 0x200
_OVERFLOW, _IGNORED, _ONLY_FOLDERS, _DONT_FOLLOW, _IS_FOLDER = 0x4000, 0x8000, 1 << 24, 1 << 25, 1 << 30
_WANTED = _ATTRIB | _MOVED_FROM | _MOVED_TO | _CREATE | _DELETE | _ONLY_FOLDERS | _DONT_FOLLOW
_EVENT = struct.Struct("iIII")
_LOCAL_FILE_SYSTEMS = {0xEF53, 0x58465342, 0x9123683E, 0x01021994, 0x794C7630, 0xF2F52010, 0x2FC12FC1}
"""ext4, XFS, Btrfs, tmpfs, overlay, F2FS and ZFS. Another machine may change others without notice."""
_MAX_WATCHERS = 8
_SHARE_OF_WATCHES = 4
"""All of a user's programs share one limit, and editors need theirs."""


_watchers: "weakref.WeakSet[FolderWatch]" = weakref.WeakSet()


class Event(NamedTuple):
    folder: str
    name: str
    """Empty if it concerns the folder itself."""
    is_folder: bool


class FolderWatch:
    """Watches single folders. The kernel queues an event before the call that caused it returns."""

    close: Callable[[], object]
    _pid: int
    _mounts: Any

    def __init__(self) -> None:
        """Raises OSError if the system has no more to give."""
        if sys.platform != "linux":
            raise OSError("Only Linux has inotify.")
        if len(_watchers) >= _MAX_WATCHERS:
            raise OSError("Too many folders are watched.")
        self._pid = os.getpid()
        self._opened = [os.open("/proc/self/mountinfo", os.O_RDONLY)]
        self.close = weakref.finalize(self, close_all, self._opened)
        self._mounts = select.poll()
        self._mounts.register(self._opened[0], select.POLLPRI)
        self._queue: int = _libc().inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._queue < 0:
            raise OSError(ctypes.get_errno(), "inotify_init1")
        self._opened.append(self._queue)
        self._folders: dict[int, set[str]] = {}
        self._is_local: dict[int, bool] = {}
        _watchers.add(self)

    def add(self, folder: str, device: int) -> bool:
        """Says whether every later change of its entries will be reported."""
        if device not in self._is_local:
            self._is_local[device] = _file_system_of(folder) in _LOCAL_FILE_SYSTEMS
        if not self._is_local[device] or sum(len(watch._folders) for watch in _watchers) >= _most_watches():
            return False
        number: int = _libc().inotify_add_watch(self._queue, os.fsencode(folder), _WANTED)
        if number >= 0:
            self._folders.setdefault(number, set()).add(folder)
        return number >= 0

    def events(self) -> list[Event] | None:
        """Those since the last time. None if some are unknown, and the watch is then of no more use."""
        if os.getpid() != self._pid or self._mounts.poll(0):
            return None
        events = []
        for number, mask, name in self._read():
            if mask & _OVERFLOW:
                return None
            is_folder = bool(mask & _IS_FOLDER)
            # A file's new mode or time changes no listing.
            if is_folder or not (name and mask & _ATTRIB):
                events += [Event(folder, name, is_folder) for folder in self._folders.get(number, ())]
            if mask & _IGNORED:
                self._folders.pop(number, None)
        return events

    def _read(self) -> Iterator[tuple[int, int, str]]:
        with suppress(BlockingIOError):
            while data := os.read(self._queue, 1 << 16):
                end = 0
                while end < len(data):
                    number, mask, _, size = _EVENT.unpack_from(data, end)
                    end += _EVENT.size + size
                    yield number, mask, os.fsdecode(data[end - size : end].rstrip(b"\0"))


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


@cache
def _most_watches() -> int:
    with suppress(OSError), open("/proc/sys/fs/inotify/max_user_watches") as limit:
        return int(limit.read()) // _SHARE_OF_WATCHES
    return 0


def _file_system_of(folder: str) -> int:
    facts = ctypes.create_string_buffer(256)
    return 0 if _libc().statfs(os.fsencode(folder), facts) else int(struct.unpack_from("I", facts)[0])
