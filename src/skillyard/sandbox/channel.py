"""A worker's line to the host, and the `Context` that skills get over it."""

import itertools
import os
import sys
import threading
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import msgspec

from skillyard.sandbox.messages import (
    LENGTH_DIGITS,
    Advance,
    FromWorker,
    Invoke,
    Reply,
    Request,
    ToWorker,
)
from skillyard.skills import jsonvalue
from skillyard.skills.call import Context
from skillyard.skills.errors import ERROR_BY_CODE

if TYPE_CHECKING:
    from concurrent.futures import Future

_decode = msgspec.json.Decoder(ToWorker).decode


def read_exactly(descriptor: int, size: int) -> bytes:
    parts = []
    while size:
        parts.append(part := os.read(descriptor, min(size, 1 << 20)))
        if not part:
            os._exit(0)  # The host is gone.
        size -= len(part)
    return b"".join(parts)


def read_frame(descriptor: int) -> bytes:
    return read_exactly(descriptor, int(read_exactly(descriptor, LENGTH_DIGITS)))


class Channel:
    """Takes over the standard input and output, so that what a skill prints or reads cannot disturb it."""

    def __init__(self) -> None:
        self._incoming, self._outgoing = os.dup(0), os.dup(1)
        nothing = os.open(os.devnull, os.O_RDONLY)
        os.dup2(nothing, 0)
        os.close(nothing)
        os.dup2(2, 1)
        sys.stdout = sys.stderr
        self._sending = threading.Lock()
        self._request_ids = itertools.count()
        self._replies: dict[int, Future[Reply]] = {}
        self._orders: SimpleQueue[ToWorker] | None = None

    def send(self, message: FromWorker) -> None:
        line = memoryview(jsonvalue.encode(message) + b"\n")
        with self._sending:
            while line:
                line = line[os.write(self._outgoing, line) :]

    def receive(self) -> ToWorker:
        return self._orders.get() if self._orders else self._read()

    def request(self, skill: str, arguments: dict[str, Any]) -> "Future[Reply]":
        from concurrent.futures import Future

        with self._sending:
            if self._orders is None:  # Only a skill that calls others pays for a reading thread.
                self._orders = SimpleQueue()
                threading.Thread(target=self._route, args=[self._orders], daemon=True).start()
        request = Request(next(self._request_ids), skill, arguments)
        reply = self._replies[request.id] = Future()
        reply.set_running_or_notify_cancel()
        self.send(request)
        return reply

    def _read(self) -> ToWorker:
        message: ToWorker = _decode(read_frame(self._incoming))
        return message

    def _route(self, orders: SimpleQueue[ToWorker]) -> None:
        try:
            while True:
                message = self._read()
                if isinstance(message, Reply):
                    self._replies.pop(message.id).set_result(message)
                else:
                    orders.put(message)
        finally:
            os._exit(1)


class WorkerContext(Context):
    def __init__(self, channel: Channel, order: Invoke) -> None:
        self._channel = channel
        self.user_id = order.user_id
        self.session_id = order.session_id
        self.metadata = {}

    async def call(self, name: str, params: dict[str, Any] | None = None) -> Any:
        import asyncio

        reply = await asyncio.wrap_future(self._channel.request(name, params or {}))
        if failure := reply.failure:
            raise ERROR_BY_CODE[failure.code](failure.message, retryable=failure.retryable)
        return reply.output

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        self._channel.send(Advance(float(done), None if total is None else float(total), str(message)))

    def log(self, message: str) -> None:
        print(message, file=sys.stderr)
