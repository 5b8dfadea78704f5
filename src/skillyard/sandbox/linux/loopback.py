"""The loopback network of one worker. The broker makes each of its sockets, and binds and connects them."""

import errno
import fcntl
import os
import socket
import struct
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import IPv4Address, IPv6Address
from socket import AF_INET, AF_INET6, SOCK_DGRAM, SOCK_STREAM
from typing import NamedTuple, Self

from skillyard.sandbox.linux.descriptors import OpenSockets
from skillyard.sandbox.linux.syscalls import syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_NEW_NETWORK, _SET_INTERFACE_FLAGS, _UP = 0x40000000, 0x8914, 1
_TCP_MD5SIG_EXT, _FOR_A_PREFIX = 32, 1
_LOCALHOST = IPv4Address("127.0.0.1")


class Address(NamedTuple):
    host: IPv4Address | IPv6Address
    port: int

    @classmethod
    def parse(cls, raw: bytes) -> Self:
        """From a `struct sockaddr`."""
        family, port = family_of(raw), int.from_bytes(raw[2:4], "big")
        if family == AF_INET and len(raw) >= 16:
            return cls(IPv4Address(raw[4:8]), port)
        if family == AF_INET6 and len(raw) >= 24:
            host = IPv6Address(raw[8:24])
            return cls(host.ipv4_mapped or host, port)
        raise OSError(errno.EINVAL if family in (AF_INET, AF_INET6) else errno.EAFNOSUPPORT, "address")

    def is_local(self) -> bool:
        return self.host.is_loopback or self.host.is_unspecified

    def for_ipv4(self) -> bytes:
        return struct.pack("H2s4s8x", AF_INET, self.port.to_bytes(2, "big"), self.host.packed)

    def __str__(self) -> str:
        return f"{self.host}:{self.port}" if self.host.version == 4 else f"[{self.host}]:{self.port}"


def family_of(raw: bytes) -> int:
    return int.from_bytes(raw[:2], "little")


@contextmanager
def as_socket(descriptor: int) -> Iterator[socket.socket]:
    """The broker keeps only numbers. A forked worker would close an object's descriptor as it collects it."""
    wrapped = socket.socket(fileno=descriptor)
    try:
        yield wrapped
    finally:
        wrapped.detach()


class Loopback(ABC):
    """Knows the ports on which a worker listens. Subclasses keep everyone else from them."""

    def __init__(self) -> None:
        self._open = OpenSockets()
        self._listening: dict[int, int] = {}
        """By socket, the port as the worker knows it."""

    @abstractmethod
    def new_socket(self, family: int, kind: int, protocol: int) -> int: ...

    def bind(self, descriptor: int, raw: bytes) -> bytes | None:
        """Gives the name that the worker should see, if that is not the kernel's."""
        syscall("bind", descriptor, raw, len(raw))
        return None

    def listens(self, descriptor: int) -> None:
        with as_socket(descriptor) as listener:
            self._listening[os.fstat(descriptor).st_ino] = listener.getsockname()[1]
        self._open.add(descriptor)

    def route(self, raw: bytes) -> bytes | None:
        """Where a TCP connection to this address really goes, if it is to the worker's own server."""
        address = Address.parse(raw)
        return raw if address.is_local() and self._listener_on(address.port) else None

    def close(self) -> None:
        self._open.close()

    def _listener_on(self, port: int) -> int | None:
        still_open = self._open.inodes()
        self._listening = {inode: own for inode, own in self._listening.items() if inode in still_open}
        return next((inode for inode, own in self._listening.items() if own == port), None)


class PrivateLoopback(Loopback):
    """A network namespace, made when the first socket is, so that other workers pay nothing for it."""

    def __init__(self) -> None:
        super().__init__()
        self._namespace: int | None = None

    def new_socket(self, family: int, kind: int, protocol: int) -> int:
        usual = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        try:
            if self._namespace is None:
                syscall("unshare", _NEW_NETWORK)
                self._namespace = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
                with socket.socket() as any_socket:
                    fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            else:
                syscall("setns", self._namespace, _NEW_NETWORK)
            return syscall("socket", family, kind, protocol)
        finally:
            syscall("setns", usual, _NEW_NETWORK)
            os.close(usual)

    def close(self) -> None:
        super().close()
        if self._namespace is not None:
            os.close(self._namespace)


class SignedLoopback(Loopback):
    """TCP over IPv4 on the host's own loopback, for where there are no namespaces.

    Each socket signs its packets with a key that only the worker's sockets have (RFC 2385), so the kernel
    lets them talk to each other and to nothing else. A server gets a port of the kernel's choice in place of
    the one that it asks for, so it neither takes one from the host nor finds one taken.
    """

    def __init__(self, has_hosts: bool) -> None:
        super().__init__()
        self._has_hosts = has_hosts
        self._key = os.urandom(16)
        self._ports: dict[int, tuple[int, int]] = {}
        """By socket, the port that it asked for and the one that it has."""

    def new_socket(self, family: int, kind: int, protocol: int) -> int:
        if family == AF_INET6:
            raise OSError(errno.EAFNOSUPPORT, "socket")  # As on a machine without it, which programs expect.
        if family == AF_INET and kind & SOCK_DGRAM and self._has_hosts:
            # Go looks up names only over UDP. This socket can send nothing until the gateway replaces it.
            return syscall("socket", socket.AF_UNIX, socket.SOCK_SEQPACKET | kind & os.O_NONBLOCK, 0)
        if family != AF_INET or kind & SOCK_DGRAM:
            raise PermissionError(errno.EACCES, "socket")
        for_every_peer = struct.pack("H126xBBHi80s", AF_INET, _FOR_A_PREFIX, 0, len(self._key), 0, self._key)
        with socket.socket(family, SOCK_STREAM) as made:
            try:
                made.setsockopt(socket.IPPROTO_TCP, _TCP_MD5SIG_EXT, for_every_peer)
            except OSError:  # The kernel was built without CONFIG_TCP_MD5SIG.
                raise PermissionError(errno.EACCES, "socket") from None
            made.setblocking(not kind & os.O_NONBLOCK)
            return made.detach()

    def bind(self, descriptor: int, raw: bytes) -> bytes:
        wanted = Address.parse(raw)
        if not wanted.is_local() or family_of(raw) != AF_INET:
            raise OSError(errno.EADDRNOTAVAIL, "bind")
        with as_socket(descriptor) as bound:
            shares = bound.getsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT)
            if self._listener_on(wanted.port) and not shares:
                raise OSError(errno.EADDRINUSE, "bind")
            bound.bind((str(_LOCALHOST), 0))
            real = bound.getsockname()[1]
        still_open = self._open.inodes()
        self._ports = {inode: ports for inode, ports in self._ports.items() if inode in still_open}
        self._ports[os.fstat(descriptor).st_ino] = wanted.port or real, real
        self._open.add(descriptor)
        return wanted._replace(port=wanted.port or real).for_ipv4()

    def listens(self, descriptor: int) -> None:
        super().listens(descriptor)
        inode = os.fstat(descriptor).st_ino
        self._listening[inode] = self._ports.setdefault(inode, (self._listening[inode],) * 2)[0]

    def route(self, raw: bytes) -> bytes | None:
        address = Address.parse(raw)
        listener = self._listener_on(address.port) if address.is_local() else None
        return Address(_LOCALHOST, self._ports[listener][1]).for_ipv4() if listener else None
