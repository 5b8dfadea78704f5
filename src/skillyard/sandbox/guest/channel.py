"""A worker's line to the host, and the `Context` that skills get over it."""

import io
import itertools
import math
import os
import sys
import threading
from contextlib import suppress
from pathlib import Path
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

import msgspec

from skillyard.sandbox.messages import (
    LENGTH_DIGITS,
    MAX_OPEN_REQUESTS,
    Advance,
    FromWorker,
    Invoke,
    Reply,
    Request,
    TakeTurn,
    ToWorker,
)
from skillyard.skills import jsonvalue
from skillyard.skills.call import Context
from skillyard.skills.errors import as_unicode, error_with_code

if TYPE_CHECKING:
    from concurrent.futures import Future

_decode = msgspec.json.Decoder(ToWorker).decode
_WIDE_PIPE_BYTES = 1 << 20
_OPEN_REQUEST_BYTES = 16 << 20


def read_exactly(descriptor: int, size: int) -> bytes | bytearray:
    first = os.read(descriptor, min(size, 1 << 16))
    if len(first) == size:
        return first
    data = bytearray(size)
    data[: len(first)] = first
    with io.FileIO(descriptor, closefd=False) as stream:
        rest = memoryview(data)[len(first) :]
        while rest:
            if not (count := stream.readinto(rest)):
                os._exit(0)  # The host is gone.
            rest = rest[count:]
    return data


def read_frame(descriptor: int) -> bytes | bytearray:
    size = int(read_exactly(descriptor, LENGTH_DIGITS))
    _widen(descriptor, size)
    return read_exactly(descriptor, size)


def _widen(pipe: int, size: int) -> None:
    """A large message then passes in a sixteenth of the turns."""
    if sys.platform == "linux" and size > _WIDE_PIPE_BYTES:
        import fcntl

        with suppress(OSError):
            fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, _WIDE_PIPE_BYTES)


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
        self._open_sizes: dict[int, int] = {}
        self._answered = threading.Condition()
        self._orders: SimpleQueue[ToWorker] | None = None

    def send(self, message: FromWorker) -> None:
        self._write(jsonvalue.encode(message))

    def receive(self) -> ToWorker:
        return self._orders.get() if self._orders else self._read()

    def request(self, kind: type[Request | TakeTurn], *fields: Any) -> "Future[Reply]":
        from concurrent.futures import Future

        with self._sending:
            if self._orders is None:  # Only a skill that calls others pays for a reading thread.
                self._orders = SimpleQueue()
                threading.Thread(target=self._route, args=[self._orders], daemon=True).start()
        request = kind(next(self._request_ids), *fields)
        encoded = jsonvalue.encode(request)
        with self._answered:
            self._answered.wait_for(lambda: self._has_room_for(len(encoded)))
            self._open_sizes[request.id] = len(encoded)
        reply = self._replies[request.id] = Future()
        reply.set_running_or_notify_cancel()
        self._write(encoded)
        return reply

    def _has_room_for(self, size: int) -> bool:
        """Well inside the host's limits on open requests, whose arguments it counts as output."""
        sizes = self._open_sizes.values()
        return not sizes or (len(sizes) < MAX_OPEN_REQUESTS // 2 and sum(sizes) + size <= _OPEN_REQUEST_BYTES)

    def _write(self, encoded: bytes) -> None:
        _widen(self._outgoing, len(encoded))
        # One write is quicker for a small message, and a copy is too dear for a large one.
        parts = [encoded, b"\n"] if len(encoded) > _WIDE_PIPE_BYTES else [encoded + b"\n"]
        with self._sending:
            for rest in [memoryview(part) for part in parts]:
                while rest:
                    rest = rest[os.write(self._outgoing, rest) :]

    def _read(self) -> ToWorker:
        message: ToWorker = _decode(read_frame(self._incoming))
        return message

    def _route(self, orders: SimpleQueue[ToWorker]) -> None:
        try:
            while True:
                message = self._read()
                if isinstance(message, Reply):
                    with self._answered:
                        del self._open_sizes[message.id]
                        self._answered.notify_all()
                    self._replies.pop(message.id).set_result(message)
                else:
                    orders.put(message)
                del message  # Or it would stay in memory until the next one has been read.
        finally:
            os._exit(1)


class WorkerContext(Context):
    def __init__(self, channel: Channel, order: Invoke) -> None:
        self._channel = channel
        self.user_id = order.user_id
        self.session_id = order.session_id
        self.process_limit = order.process_limit
        self.cache_folder = Path(order.cache_folder) if order.cache_folder else None
        self.metadata = {}
        if order.settings:
            self.settings = order.settings

    async def call(self, name: str, params: dict[str, Any] | None = None) -> Any:
        jsonvalue.refuse_bytes(params)
        return await self._ask(Request, str(name), params or {})

    async def take_turn(self, key: str, seconds: float, force: bool = False) -> float:
        if not math.isfinite(seconds):  # JSON has no other numbers.
            raise ValueError("take_turn needs a finite number of seconds")
        return float(await self._ask(TakeTurn, str(key), float(seconds), bool(force)))

    async def _ask(self, kind: type[Request | TakeTurn], *fields: Any) -> Any:
        import asyncio

        reply = await asyncio.wrap_future(self._channel.request(kind, *fields))
        if failure := reply.failure:
            raise error_with_code(failure.code, failure.message, failure.retryable, failure.metadata)
        return reply.output

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        if math.isfinite(done := float(done)):  # JSON has no other numbers.
            text = as_unicode(str(message))
            self._channel.send(Advance(done, None if total is None else float(total), text))

    def log(self, message: str) -> None:
        print(message, file=sys.stderr)
