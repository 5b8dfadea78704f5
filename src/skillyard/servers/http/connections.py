"""Bounds on connections, which uvicorn lacks: their number, a request's head, and answers left unread.

Each `Connection` stands between a socket and uvicorn's protocol, and uses only asyncio's interfaces of both.
"""

import asyncio
import math
import sys
from collections import Counter
from collections.abc import Callable
from functools import partial
from time import monotonic
from typing import Any, cast

from starlette.types import ASGIApp, Message, Receive, Scope, Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from skillyard.servers.http.exchange import CALLER
from skillyard.servers.http.intake import LARGEST_BODIES_HELD
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE

MAX_HEAD_BYTES = 1 << 17
MAX_HELD_BYTES = 1 << 14
MAX_CONNECTIONS = 10_000
GRACE_SECONDS = 1
SWEEP_SECONDS = 0.5
_CONNECTION = "skillyard.connection"
_STRANGER = object()
"""Owns the connections that have shown no valid token."""
_TOO_LONG = b"The URL and headers are too long. Send arguments in a POST's body."


class Connections:
    """All the connections of one server. It is also the ASGI app that tells each of its requests."""

    def __init__(self, app: ASGIApp, config: SkillsConfig, before_sending: Callable[[], None]) -> None:
        self._app, self.before_sending = app, before_sending
        # By default just above the minute for which proxies reuse an idle connection.
        self.patience = math.ceil(config.upload_timeout_seconds) + GRACE_SECONDS
        self._most_unread = LARGEST_BODIES_HELD * config.max_request_mb * MEGABYTE
        self._most = _most_connections()
        self._open: dict[Connection, None] = {}
        self._sweeper: asyncio.TimerHandle | None = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        connection: Connection = scope["state"][_CONNECTION]
        receive = connection.begin_request(scope, receive)
        try:
            await self._app(scope, receive, send)
        finally:
            connection.end_request(scope)

    def add(self, connection: "Connection") -> None:
        if len(self._open) >= self._most:
            self._make_room()
        self._open[connection] = None
        if self._sweeper is None:
            self._sweeper = asyncio.get_running_loop().call_later(SWEEP_SECONDS, self._sweep)

    def remove(self, connection: "Connection") -> None:
        self._open.pop(connection, None)

    def drop_all(self) -> None:
        for connection in list(self._open):
            connection.drop()

    def _make_room(self) -> None:
        """Whoever has the most connections loses a tenth of them, those idle longest first."""
        owners = {connection: connection.owner for connection in self._open}
        [(owner, count)] = Counter(owners.values()).most_common(1)
        own = [connection for connection in owners if owners[connection] == owner]
        for connection in sorted(own, key=lambda connection: connection.idle_since)[: count // 10 + 1]:
            connection.drop()

    def _sweep(self) -> None:
        now = monotonic()
        unread = {connection: connection.measure_unread(now) for connection in self._open}
        is_short_of_memory = sum(unread.values()) > self._most_unread
        for connection, size in unread.items():
            if size:
                is_stalled = now - connection.last_read_at > self.patience
                is_slow = size > connection.bytes_per_second * self.patience
                if is_stalled or (is_short_of_memory and is_slow):
                    connection.drop()
            elif now - connection.idle_since > self.patience:
                connection.close()
        loop = asyncio.get_running_loop()
        self._sweeper = loop.call_later(SWEEP_SECONDS, self._sweep) if self._open else None


class Connection(asyncio.Protocol):
    """One client's socket. uvicorn makes it in place of its own protocol, with that protocol's arguments."""

    def __init__(self, connections: Connections, **arguments: Any) -> None:
        self._connections = connections
        arguments["app_state"] = {_CONNECTION: self}  # uvicorn copies it into each request's scope.
        self._http = HttpToolsProtocol(**arguments)
        self.idle_since = self.last_read_at = monotonic()
        """The first is infinite while a request is in progress."""
        self.bytes_per_second = math.inf
        self._scope: Scope = {}
        self._last_caller: object = _STRANGER
        self._room: float = MAX_HEAD_BYTES
        """How many more bytes may come before the next request's head must be complete."""
        self._is_discarding = False
        self._unread = 0

    @property
    def owner(self) -> object:
        return self._scope.get(CALLER, self._last_caller)

    def begin_request(self, scope: Scope, receive: Receive) -> Receive:
        """Gives the `receive` that the request must use."""
        self._scope, self.idle_since, self._room = scope, math.inf, MAX_HEAD_BYTES
        for name, value in scope["headers"]:
            if name == b"content-length":
                self._room += int(value)
            elif name == b"transfer-encoding":
                self._room = math.inf
                return partial(self._receive_chunk, receive)
        return receive

    def end_request(self, scope: Scope) -> None:
        if scope is self._scope:  # Otherwise the next one, which was sent ahead, has begun already.
            self._last_caller, self._scope, self.idle_since = self.owner, {}, monotonic()
            # Nothing tells where the unread rest of a chunked body ends, so no request may follow it.
            # To close at once could destroy the answer, which the client has yet to read.
            if self._room == math.inf and not self._transport.is_closing():
                self._is_discarding = True
                self._writer.write_eof()

    def measure_unread(self, now: float) -> int:
        """The bytes of answers that wait here for the client. Also notes how fast it takes them."""
        before, self._unread = self._unread, self._transport.get_write_buffer_size()
        if not before or self._unread != before:
            self.last_read_at = now
        has_grown = not before or self._unread > before
        self.bytes_per_second = math.inf if has_grown else (before - self._unread) / SWEEP_SECONDS
        return self._unread

    def close(self) -> None:
        self._writer.close()

    def drop(self) -> None:
        """Close it at once, and free whatever it has not sent."""
        self._connections.remove(self)
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._writer = _JoiningTransport(self._transport, self._connections.before_sending)
        self._connections.add(self)
        self._http.connection_made(cast(asyncio.Transport, self._writer))

    def connection_lost(self, exc: Exception | None) -> None:
        self._connections.remove(self)
        self._http.connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if self._is_discarding:
            return
        self._room -= len(data)
        self._http.data_received(data)
        if self._room < 0:
            # If these bytes completed a head, its request begins first, and makes new room.
            asyncio.get_running_loop().call_soon(self._refuse_endless_head)

    def eof_received(self) -> None:
        self._writer.flush()  # The transport closes next, and the client may still be reading.

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._unread = 0  # It has read nearly all, although as much may be waiting again at the next sweep.
        self._http.resume_writing()

    async def _receive_chunk(self, receive: Receive) -> Message:
        message = await receive()
        if not message.get("more_body") and self._room == math.inf:
            self._room = MAX_HEAD_BYTES
        return message

    def _refuse_endless_head(self) -> None:
        if self._room >= 0 or self._transport.is_closing():
            return
        if not self._scope:
            head = b"HTTP/1.1 400 Bad Request\r\ncontent-length: %d\r\nconnection: close\r\n\r\n"
            self._writer.write(head % len(_TOO_LONG) + _TOO_LONG)
        self.close()


class _JoiningTransport:
    """Sends what was written in one turn of the loop together, when that turn ends.

    A head then goes in one packet with its body, and a proxy or client that waits for several answers is
    woken once for all of them. Waking it costs more than a quick skill's whole call.
    """

    def __init__(self, transport: asyncio.Transport, before_sending: Callable[[], None]) -> None:
        self._transport, self._before_sending = transport, before_sending
        self.is_closing = transport.is_closing
        self._call_soon = asyncio.get_running_loop().call_soon
        self._held = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if not self._held:
            self._call_soon(self.flush)
        self._held += data
        if len(self._held) > MAX_HELD_BYTES:  # Only the real transport can make a writer pause.
            self.flush()

    def flush(self) -> None:
        held, self._held = self._held, b""
        if held and not self.is_closing():
            self._before_sending()
            self._transport.write(held)

    def write_eof(self) -> None:
        self.flush()
        self._transport.write_eof()

    def close(self) -> None:
        self.flush()
        self._transport.close()


def _most_connections() -> int:
    """Half of the process's descriptors stay free for workers and files."""
    if sys.platform == "win32":
        return MAX_CONNECTIONS
    import resource

    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return MAX_CONNECTIONS if limit == resource.RLIM_INFINITY else min(MAX_CONNECTIONS, limit // 2)
