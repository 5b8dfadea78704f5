"""The host's side of a WASM worker."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeAlias

import msgspec

from skillyard.sandbox.messages import Ended
from skillyard.sandbox.process import Process, python_command, worker_environment
from skillyard.sandbox.wasm.orders import FROM_WORKER, SOCKET_BYTES, TO_WORKER, Kind, Setup
from skillyard.sandbox.workers import Worker
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE

Reply: TypeAlias = tuple[int, memoryview]
"""A `Kind` and its body."""

_BUFFER_BYTES = 1 << 16
_KEPT_BUFFER_BYTES = 4 << 20


class WasmProcess(Process):
    """A subprocess with a socket for calls. Its standard input stays open for as long as the host lives."""

    confined = True

    def __init__(self, setup: Setup, protocol: Callable[[], asyncio.BufferedProtocol]) -> None:
        super().__init__()
        self._killed = False
        self._child: asyncio.subprocess.Process | None = None
        self._transport: asyncio.Transport | None = None
        self._life = asyncio.create_task(self._live(setup, protocol))

    def write(self, data: bytes) -> None:
        if self._transport and not self._transport.is_closing():
            self._transport.write(data)

    def close_input(self) -> None:
        if self._transport:
            self._transport.close()

    def kill(self) -> None:
        self._killed = True
        if self._child and self._child.returncode is None:
            # `Process.kill` may reap the child behind the back of asyncio's watcher.
            with suppress(OSError):
                os.kill(self._child.pid, getattr(signal, "SIGKILL", signal.SIGTERM))

    async def _live(self, setup: Setup, protocol: Callable[[], asyncio.BufferedProtocol]) -> None:
        status = 1
        try:
            status = await self._run(setup, protocol)
        except OSError as error:
            self.on_stderr(f"Its worker could not start: {error}".encode())
        except asyncio.CancelledError:
            self.kill()
            if self._child:
                await self._child.communicate(b"\n")  # The loop is closing, and its pipes must close first.
            raise
        finally:
            self.kill()
            if self._transport:
                self._transport.abort()
            too_large = sys.platform != "win32" and status == -signal.SIGXFSZ
            self.ended.set_result(Ended(0, status, "file_limit_mb" if too_large else ""))

    async def _run(self, setup: Setup, protocol: Callable[[], asyncio.BufferedProtocol]) -> int:
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
            self._transport, _ = await asyncio.get_running_loop().create_connection(protocol, sock=ours)
            child = self._child = await asyncio.create_subprocess_exec(
                *python_command("skillyard.sandbox.wasm.serving"),
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.PIPE,
                env=worker_environment({"TOKIO_WORKER_THREADS": "1"}),
                start_new_session=True,
                pass_fds=() if sys.platform == "win32" else (theirs.fileno(),),
            )
            shared: int | bytes = theirs.fileno()
            if sys.platform == "win32":
                shared = theirs.share(child.pid)
        assert child.stdin
        assert child.stderr
        child.stdin.write(msgspec.msgpack.encode((setup, shared)).hex().encode() + b"\n")
        if self._killed:
            self.kill()
        while text := await child.stderr.read(_BUFFER_BYTES):
            self.on_stderr(text)
        child.stdin.close()
        status = await child.wait()
        # What it sent last may say why it ended.
        while not (self._killed or self._transport.is_closing()):
            await asyncio.sleep(0.001)
        return status


class WasmWorker(Worker, asyncio.BufferedProtocol):
    def __init__(self, setup: Setup) -> None:
        super().__init__(WasmProcess(setup, lambda: self))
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
