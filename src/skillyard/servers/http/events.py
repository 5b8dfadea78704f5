"""A call's progress and log as server-sent events, with its usual answer as the last one."""

import asyncio
from collections import deque
from contextlib import suppress

from starlette.types import Message, Send

from skillyard.servers.http.exchange import CALL_ID_HEADER
from skillyard.skills import jsonvalue
from skillyard.skills.request import Progress

EVENTS = "skillyard.events"
"""The key of a request's `EventStream` in its scope."""
MAX_BACKLOG_BYTES = 1 << 20
HEARTBEAT_SECONDS = 15
_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-store"),
    (b"x-accel-buffering", b"no"),
]


class EventStream:
    """Stands in for a request's `send`. Once it is open, the reply that is sent becomes the `result` event.

    So a streamed call runs inside its handler, under the limits and the cancellation of any other.
    """

    def __init__(self, send: Send) -> None:
        self._send = send
        self._has_started = self._is_open = False
        self._backlog: deque[bytes] = deque()
        self._backlog_bytes = self._dropped = 0
        self._sender: asyncio.Task[None] | None = None
        self._id_line = b""

    async def open(self) -> None:
        await self._send({"type": "http.response.start", "status": 200, "headers": _HEADERS})
        self._has_started = self._is_open = True
        self._beat()

    def close(self) -> None:
        self._is_open = False
        self._heartbeat.cancel()

    def emit(self, name: str, data: object) -> None:
        self._queue(_event(name, data))

    def progress(self, progress: Progress) -> None:
        self.emit("progress", progress._asdict() | {"message": progress.message[:1000]})

    def log(self, text: str) -> None:
        self.emit("log", {"text": text})

    async def __call__(self, message: Message) -> None:
        if not self._has_started:
            await self._send(message)
        elif message["type"] == "http.response.start":
            if call_id := dict(message["headers"]).get(CALL_ID_HEADER):
                self._id_line = b"id: %s\n" % call_id
        else:
            if self._sender:
                await self._sender
            await self._write(b"event: result\n%sdata: %s\n\n" % (self._id_line, message["body"]), more=False)

    def _beat(self) -> None:
        # Proxies hold back a head until a body follows, and close a connection that stays silent.
        self._queue(b":\n\n")
        self._heartbeat = asyncio.get_running_loop().call_later(HEARTBEAT_SECONDS, self._beat)

    def _queue(self, event: bytes) -> None:
        if not self._is_open:
            return
        while self._backlog_bytes > MAX_BACKLOG_BYTES:
            self._backlog_bytes -= len(self._backlog.popleft())
            self._dropped += 1
        self._backlog.append(event)
        self._backlog_bytes += len(event)
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_backlog())

    async def _send_backlog(self) -> None:
        while self._backlog:
            gap = _event("dropped", {"events": self._dropped}) if self._dropped else b""
            events = b"".join([gap, *self._backlog])
            self._backlog.clear()
            self._backlog_bytes = self._dropped = 0
            await self._write(events, more=True)

    async def _write(self, body: bytes, more: bool) -> None:
        with suppress(OSError):  # How some ASGI servers say that the client has left.
            await self._send({"type": "http.response.body", "body": body, "more_body": more})


def _event(name: str, data: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (name.encode(), jsonvalue.encode(data))
