"""The host's side of a WASM worker."""

import asyncio
from typing import TypeAlias, cast

from skillyard.sandbox.process import Process
from skillyard.sandbox.wasm.backend import WasmProcess
from skillyard.sandbox.wasm.orders import FROM_WORKER, TO_WORKER, Kind
from skillyard.sandbox.workers import Worker
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE

Reply: TypeAlias = tuple[int, memoryview]
"""A `Kind` and its body."""

_BUFFER_BYTES = 1 << 16
_KEPT_BUFFER_BYTES = 4 << 20


class WasmWorker(Worker, asyncio.BufferedProtocol):
    """Frames the calls to one WASM process, and reads its replies. A `WasmFile` keeps these in the pool."""

    def __init__(self, process: Process) -> None:
        super().__init__(process)
        cast(WasmProcess, process).deliver_to(self)
        self._buffer = memoryview(bytearray(_BUFFER_BYTES))
        self._filled = 0
        self._reply: asyncio.Future[Reply | None] | None = None
        self._early_reply: Reply | None = None
        self.process.ended.add_done_callback(lambda _: self._settle(None))

    async def until_ready(self, call: Call) -> Reply:
        """If this is cancelled, the worker carries on compiling, and another call may wait for it."""
        return self._early_reply or await self._next_reply(call)

    async def ask(self, call: Call, access: bytes, request: bytes) -> Reply:
        """The reply's body is good until the worker is asked again."""
        head = TO_WORKER.pack(len(access), len(request)) + access
        if len(request) < _BUFFER_BYTES:
            self.process.write(head + request)
        else:
            self.process.write(head)
            self.process.write(request)
        return await self._next_reply(call)

    async def _next_reply(self, call: Call) -> Reply:
        self.attach(call)
        self._reply = asyncio.get_running_loop().create_future()
        try:
            reply = None if self.process.ended.done() else await self._reply
        finally:
            self._reply = self.call = None
        if reply is None or self.error:
            raise self.failure_after(call, await self.process.stop())
        return reply

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._buffer[self._filled :]

    def buffer_updated(self, nbytes: int) -> None:
        buffer, filled, start, needed = self._buffer, self._filled + nbytes, 0, 0
        while filled - start >= FROM_WORKER.size and not self.spent:
            kind, memory, size = FROM_WORKER.unpack_from(buffer, start)
            end = start + FROM_WORKER.size + size
            if size > self._allowance:
                self._spend(size)
            elif end > filled:
                needed = end - start
                break
            else:
                self._handle(kind, memory, buffer[end - size : end])
                start = end
        self._filled = rest = 0 if self.spent else filled - start
        if needed > len(buffer) or (len(buffer) > _KEPT_BUFFER_BYTES and not rest):
            self._buffer = memoryview(bytearray(needed + _BUFFER_BYTES))
        if rest and (start or self._buffer is not buffer):
            self._buffer[:rest] = buffer[start:filled]

    def _handle(self, kind: int, memory: int, body: memoryview) -> None:
        if kind == Kind.LOG:
            self._on_stderr(bytes(body))
            return
        if memory and self.call:
            self.call.peak_memory_mb = round(memory / MEGABYTE, 2)
        if not self.ready:
            self.ready = kind == Kind.READY
            self._early_reply = (kind, body)
        self._settle((kind, body))

    def _settle(self, reply: Reply | None) -> None:
        if self._reply and not self._reply.done():
            self._reply.set_result(reply)

    def _on_stdout(self, data: bytes) -> None:
        """Its standard output is closed: all that it says comes by the socket."""
