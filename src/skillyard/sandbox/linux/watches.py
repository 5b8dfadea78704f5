"""The broker's handlers for inotify. Landlock does not govern a watch, which tells the names in a folder."""

import errno
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from skillyard.sandbox.linux.descriptors import borrow, open_files
from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.request import Handler, Request, int32
from skillyard.sandbox.linux.syscalls import AT_FDCWD, close_all, syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_IN_DELETE_SELF, _IN_DONT_FOLLOW = 0x400, 0x02000000
_MARKER = re.compile(rb"inotify wd:1 ino:([0-9a-f]+)")


class Watches:
    """Adds one worker's watches for it, on what it may read."""

    def __init__(self, groups: Groups, may_read: Callable[[int], bool], borrows: bool) -> None:
        self._groups, self._may_read, self._borrows = groups, may_read, borrows
        self._copies: dict[int, tuple[int, int]] = {}
        """Where the broker cannot borrow an instance, it has made it. Instances have no inode of their own,
        so each first watches a marker, which /proc shows. By the marker's inode: the instance and the marker.
        """

    def handlers(self) -> dict[str, Handler]:
        return {"inotify_init1": self._make, "inotify_add_watch": self._add}

    def close(self) -> None:
        self._release(set(self._copies))

    def _make(self, request: Request) -> int:
        in_use = [path for path, target in open_files(self._groups).items() if target == "anon_inode:inotify"]
        self._release(set(self._copies).difference(map(_marker_of, in_use)))
        flags = int32(request.words[0])
        instance = request.keep(syscall("inotify_init1", flags))
        marker = request.keep(syscall("memfd_create", b"marker", 0))
        syscall("inotify_add_watch", instance, b"/proc/self/fd/%d" % marker, _IN_DELETE_SELF)
        self._copies[os.fstat(marker).st_ino] = os.dup(instance), os.dup(marker)
        return request.hand_over(instance, flags & os.O_CLOEXEC)

    def _add(self, request: Request) -> int:
        number, address, events = request.words[:3]
        if self._borrows:
            instance = borrow(request)
        elif (marker := _marker_of(f"/proc/{request.pid}/fd/{int32(number)}")) in self._copies:
            instance = self._copies[marker][0]
        else:
            raise OSError(errno.EINVAL, request.name)
        flags = os.O_PATH | (os.O_NOFOLLOW if events & _IN_DONT_FOLLOW else 0)
        watched = request.keep(
            os.open(request.path(AT_FDCWD, request.text(address), flags == os.O_PATH), flags)
        )
        if not self._may_read(watched):
            raise PermissionError(errno.EACCES, request.name)
        return syscall(request.name, instance, b"/proc/self/fd/%d" % watched, events & ~_IN_DONT_FOLLOW)

    def _release(self, markers: set[int]) -> None:
        for marker in markers:
            close_all(self._copies.pop(marker))


def _marker_of(descriptor_path: str) -> int:
    with suppress(OSError):
        if found := _MARKER.search(Path(descriptor_path.replace("/fd/", "/fdinfo/")).read_bytes()):
            return int(found[1], 16)
    return 0
