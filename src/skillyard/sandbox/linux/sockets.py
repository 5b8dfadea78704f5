"""The broker's handlers for sockets. A worker reaches those that it has made itself, and no others.

A filter cannot see an address, and a worker could swap one, or the socket, after the broker has looked. So
the broker never lets `bind`, `listen` or `connect` go on. It makes the call itself, on the worker's socket.
"""

import errno
import os
import socket
import struct
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from socket import AF_INET, AF_INET6, SOCK_STREAM

from skillyard.sandbox.linux.descriptors import Descriptors, inode_of
from skillyard.sandbox.linux.loopback import Address, Loopback, as_socket, family_of
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, WouldBlock, int32
from skillyard.sandbox.linux.syscalls import syscall
from skillyard.sandbox.linux.unix_sockets import UnixSockets

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_DNS_PORT = 53
_MAX_ADDRESS = 128
_MAX_REMEMBERED = 20_000
"""More sockets than a process may have open."""


class Sockets:
    """Serves one worker. `Loopback` and `UnixSockets` say where its addresses really lead."""

    def __init__(
        self,
        descriptors: Descriptors,
        loopback: Loopback,
        unix: UnixSockets,
        connect_outward: Callable[[Request, Address, bool], None],
    ) -> None:
        """`connect_outward` takes over a TCP connection to anything but the worker's own servers, and a
        lookup over UDP."""
        self._descriptors, self._loopback, self._unix = descriptors, loopback, unix
        self._connect_outward = connect_outward
        self._unused: dict[int, bytes] = {}
        """The TCP sockets made here that have yet to connect or listen. No other may do either."""
        self._names: dict[str, dict[int, bytes]] = {"getsockname": {}, "getpeername": {}}
        """By socket, the address that the worker gave, where the kernel got another."""

    def handlers(self) -> dict[str, Handler]:
        return {
            "socket": self._make,
            "bind": self._bind,
            "listen": self._listen,
            "connect": self._connect,
            **dict.fromkeys(self._names, self._tell_name),
        }

    def close(self) -> None:
        self._loopback.close()
        self._unix.close()

    def _make(self, request: Request) -> int:
        family, kind, protocol = map(int32, request.words[:3])
        if family == socket.AF_UNIX:
            made = request.keep(syscall("socket", family, kind, protocol))
        else:
            made = request.keep(self._loopback.new_socket(family, kind, protocol))
            _remember(self._unused, os.fstat(made).st_ino, b"")
        return self._descriptors.hand_over(request, made, kind)

    def _bind(self, request: Request) -> None:
        raw = _address_of(request)
        if (own := self._take(request)) is None:
            raise OSError(errno.EINVAL, "bind")
        self._descriptors.sweep()  # A copy of a socket that the worker has closed may still hold the name.
        name = (
            self._unix.bind(request, own, raw)
            if _family(own) == socket.AF_UNIX
            else self._loopback.bind(own, raw)
        )
        if name:
            _remember(self._names["getsockname"], os.fstat(own).st_ino, name)

    def _listen(self, request: Request) -> None:
        if (own := self._take(request)) is None:
            return  # It listens already, and only asks for another length of queue.
        syscall("listen", own, int32(request.words[1]))
        if _is_tcp(own):
            self._loopback.listens(own)
        self._retire(own)

    def _connect(self, request: Request) -> int | None:
        raw = _address_of(request)
        if (own := self._take(request)) is None:
            raise OSError(errno.EISCONN, "connect")
        if family_of(raw) in (AF_INET, AF_INET6) and not _is_tcp(own):
            if (address := Address.parse(raw)).port == _DNS_PORT and address.is_local():
                return self._connect_outward(request, address, True)
            if _family(own) == socket.AF_UNIX:
                raise PermissionError(errno.EACCES, "connect")
        if _family(own) == socket.AF_UNIX:
            target, name = self._unix.route(request, raw)
        elif not _is_tcp(own):  # It lies in a network of the worker's own.
            target, name = raw, raw
        elif routed := self._loopback.route(raw):
            target, name = routed, raw
        else:
            return self._connect_outward(request, Address.parse(raw), False)
        if name != target:
            _remember(self._names["getpeername"], os.fstat(own).st_ino, name)
        self._retire(own)
        raise WouldBlock(partial(syscall, "connect", own, target, len(target)))

    def _tell_name(self, request: Request) -> None:
        names = self._names[request.name]
        if not names or (name := names.get(inode_of(request))) is None:
            raise LeaveToLandlock
        buffer, size = request.words[1:3]
        request.write(buffer, name[: max(0, struct.unpack("i", request.memory(size, 4))[0])])
        request.write(size, struct.pack("i", len(name)))

    def _take(self, request: Request) -> int | None:
        """The socket that a call names, unless it is past being bound or connected."""
        own = self._descriptors.take(request)
        if own is None or not _is_tcp(own) or os.fstat(own).st_ino in self._unused:
            return own
        if request.name == "connect":  # Some programs ask again to learn how the first attempt went.
            with as_socket(own) as used:
                if failure := used.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
                    raise OSError(failure, "connect")
                with suppress(OSError):
                    used.getpeername()
                    return None
            raise OSError(errno.EALREADY, "connect")
        return None

    def _retire(self, own: int) -> None:
        self._unused.pop(inode := os.fstat(own).st_ino, None)
        self._descriptors.release(inode)


def _address_of(request: Request) -> bytes:
    if not 2 <= (size := int32(request.words[2])) <= _MAX_ADDRESS:
        raise OSError(errno.EINVAL, request.name)
    return request.memory(request.words[1], size)


def _family(descriptor: int) -> int:
    with as_socket(descriptor) as own:
        return own.family


def _is_tcp(descriptor: int) -> bool:
    with as_socket(descriptor) as own:
        return own.family in (AF_INET, AF_INET6) and own.type == SOCK_STREAM


def _remember(table: dict[int, bytes], inode: int, value: bytes) -> None:
    table[inode] = value
    if len(table) > _MAX_REMEMBERED:
        del table[next(iter(table))]
