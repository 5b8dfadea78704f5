"""A worker's connections to anything but its own servers. The host's gateway decides and makes each one."""

import errno
import itertools
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from skillyard.sandbox.linux.loopback import Address
from skillyard.sandbox.linux.request import AnswerLater, Request, int32
from skillyard.sandbox.linux.syscalls import close_all
from skillyard.sandbox.messages import Connect, Connected

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_MAX_WAITING = 128
"""So many messages fit the socket to the host, in either direction, so neither side ever blocks on it."""


class Outward:
    """One for each supervisor. A worker's `connect` waits here until the host has answered.

    The host's socket then takes the place of the worker's own, so the data does not pass through any of our
    processes. The worker cannot aim that socket elsewhere, since the broker connects only its own sockets.
    """

    def __init__(self, tell_host: Callable[[Connect], None]) -> None:
        self._tell_host = tell_host
        self._tickets = itertools.count()
        self._waiting: dict[int, tuple[int, Request | None]] = {}

    def ask(self, worker: int, request: Request, address: Address, is_udp: bool) -> NoReturn:
        if len(self._waiting) >= _MAX_WAITING:
            raise OSError(errno.EAGAIN, "connect")
        self._waiting[ticket := next(self._tickets)] = worker, request
        self._tell_host(Connect(worker, ticket, str(address.host), address.port, is_udp))
        raise AnswerLater

    def finish(self, answer: Connected, received: list[int]) -> None:
        _, request = self._waiting.pop(answer.ticket)
        try:
            if request and received:
                _replace_socket(request, received[0])
            error = 0 if received else answer.error or errno.EMFILE
        except OSError as failure:
            error = failure.errno or errno.EBADF
        close_all(received)
        if request:
            request.answer(error=error)

    def forget(self, worker: int) -> None:
        """The worker has ended. The host still answers, but nobody is left to hear it."""
        for ticket, (owner, request) in list(self._waiting.items()):
            if owner == worker and request:
                request.close()
                self._waiting[ticket] = worker, None


def _replace_socket(request: Request, connected: int) -> None:
    number = int32(request.words[0])
    facts = os.read(request.keep(os.open(f"/proc/{request.pid}/fdinfo/{number}", os.O_RDONLY)), 256)
    flags = int(facts.partition(b"flags:")[2].split()[0], 8)
    os.set_blocking(connected, not flags & os.O_NONBLOCK)
    request.hand_over(connected, flags & os.O_CLOEXEC, in_place_of=number)
