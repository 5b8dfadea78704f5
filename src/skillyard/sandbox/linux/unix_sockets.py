"""The names of one worker's Unix sockets."""

import errno
import os
import socket
import stat
import struct
import sys
from collections.abc import Callable

from skillyard.sandbox.linux.descriptors import OpenSockets
from skillyard.sandbox.linux.loopback import family_of
from skillyard.sandbox.linux.request import Request
from skillyard.sandbox.linux.special_files import MAX_SPECIAL_FILES, SpecialFiles
from skillyard.sandbox.linux.syscalls import AT_FDCWD, syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_FAMILY = struct.pack("H", socket.AF_UNIX)


class UnixSockets:
    """Binds a worker's sockets, and leads its connections only to those.

    An abstract name would be seen by every process of the network, so it exists only in a table here.
    """

    def __init__(self, files: SpecialFiles, private_folder: str, note: Callable[[str, str], None]) -> None:
        self._files, self._private_folder, self._note = files, private_folder, note
        self._open = OpenSockets()
        self._abstract: dict[bytes, tuple[int, int]] = {}
        """By name, the socket's inode and a descriptor of the nameless file that stands for it."""

    def bind(self, request: Request, descriptor: int, raw: bytes) -> bytes:
        """Gives the address as `getsockname` should."""
        name = _name_in(raw) or b"\0" + os.urandom(3).hex()[:5].encode()
        if name.startswith(b"\0"):
            self._bind_abstract(request, descriptor, name)
            return _FAMILY + name

        def bind_in(folder: int, entry: bytes) -> None:
            # The folder's path may not fit an address, so the entry is named from inside it.
            os.fchdir(folder)
            try:
                syscall("bind", descriptor, _FAMILY + entry, 2 + len(entry))
            finally:
                os.chdir("/")

        self._files.make(request, AT_FDCWD, name, bind_in)
        return _FAMILY + name + b"\0"

    def route(self, request: Request, raw: bytes) -> tuple[bytes, bytes]:
        """The address to connect to while the request lasts, and the one that the worker should see."""
        name = _name_in(raw)
        if name.startswith(b"\0"):
            if name not in self._abstract:
                raise ConnectionRefusedError(errno.ECONNREFUSED, "connect")
            file = request.keep(os.dup(self._abstract[name][1]))
        else:
            file = request.keep(os.open(request.path(AT_FDCWD, name or b".", follow=True), os.O_PATH))
            if not stat.S_ISSOCK(os.fstat(file).st_mode):
                raise ConnectionRefusedError(errno.ECONNREFUSED, "connect")
            if not self._files.is_own(file):
                self._note("socket", os.fsdecode(name))
                raise PermissionError(errno.EACCES, "connect")
            name += b"\0"
        return _FAMILY + b"/proc/self/fd/%d" % file, _FAMILY + name

    def close(self) -> None:
        self._open.close()
        for _, file in self._abstract.values():
            os.close(file)

    def _bind_abstract(self, request: Request, descriptor: int, name: bytes) -> None:
        still_open = self._open.inodes()
        for ended in [known for known, (inode, _) in self._abstract.items() if inode not in still_open]:
            os.close(self._abstract.pop(ended)[1])
        if name in self._abstract:
            raise OSError(errno.EADDRINUSE, "bind")
        if len(self._abstract) >= MAX_SPECIAL_FILES:
            raise OSError(errno.EMFILE, "bind")
        folder = request.keep(os.open(self._private_folder, os.O_PATH))
        path = b"/proc/self/fd/%d/socket" % folder
        syscall("bind", descriptor, _FAMILY + path, 2 + len(path))
        try:
            self._abstract[name] = os.fstat(descriptor).st_ino, os.open(path, os.O_PATH)
        finally:
            os.unlink(path)
        self._open.add(descriptor)


def _name_in(raw: bytes) -> bytes:
    if family_of(raw) != socket.AF_UNIX:
        raise OSError(errno.EINVAL, "address")
    return raw[2:] if raw[2:3] == b"\0" else raw[2:].partition(b"\0")[0]
