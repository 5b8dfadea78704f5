"""uvicorn's protocol, with bounds that it lacks and with one system call for each answer."""

import asyncio
from typing import Any, cast

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 17
_BUSY = object()


class Connection(HttpToolsProtocol):
    """uvicorn waits for ever for a request's head, of any size, and for the rest of a refused body.

    Here a connection is closed once it has had no request in progress for a whole `timeout_keep_alive`.
    One slow timer sees to that, where uvicorn sets and cancels one for every request.
    """

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._writer = _JoiningTransport(transport)
        self.transport = cast(asyncio.Transport, self._writer)
        self._head_bytes = 0
        self._close_if_idle(since=_BUSY)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        cycle = self.cycle
        super().data_received(data)
        if self.cycle is not cycle:
            self._head_bytes = 0
        elif cycle is None or cycle.scope is not self.scope:
            self._head_bytes += len(data)
            if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
                self.send_400_response("The URL and headers are too long. Send arguments in a POST's body.")

    def on_response_complete(self) -> None:
        if self._writer.head:  # The answer to HEAD has no body.
            self._writer.write(b"")
        if self.pipeline:
            super().on_response_complete()
        elif self.flow.read_paused and not self.transport.is_closing():
            self.flow.resume_reading()

    def _close_if_idle(self, since: object) -> None:
        last = self.cycle if self.cycle is None or self.cycle.response_complete else _BUSY
        if last is since is not _BUSY:
            self.transport.close()
        else:
            self._timer = self.loop.call_later(self.timeout_keep_alive, self._close_if_idle, last)


class _JoiningTransport:
    """Holds back the head of an answer of known length, to send it with the body."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self.is_closing = transport.is_closing
        self.head = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if head := self.head:
            self.head = b""
            self._transport.write(head + data)
        elif data[:9] == b"HTTP/1.1 " and b"\r\ncontent-length:" in data:
            self.head = data
        else:
            self._transport.write(data)

    def close(self) -> None:
        if self.head:
            self.write(b"")
        self._transport.close()
