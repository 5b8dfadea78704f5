"""The back end for WASM: a child of the host that holds wasmtime, which confines the guest on any system."""

import asyncio
import signal
import socket
import subprocess
import sys
from contextlib import suppress

import msgspec

from skillyard.sandbox.backend import Backend, Guarantees, Program
from skillyard.sandbox.child import ChildProcess
from skillyard.sandbox.gateway.link import Link
from skillyard.sandbox.messages import Ended, Policy
from skillyard.sandbox.process import Process, worker_environment
from skillyard.sandbox.wasm.orders import SOCKET_BYTES, Setup
from skillyard.skills.config import SkillsConfig
from skillyard.skills.definition import MEGABYTE, SkillDefinition


class WasmBackend(Backend):
    """A program's `code.module` is the guest's file, and `code.root` its folder of data, if it has one."""

    guarantees = Guarantees("a fresh WebAssembly instance for each call")

    def __init__(self, config: SkillsConfig) -> None:
        self._cache = str(config.cache_home() / "wasm")

    async def start(
        self, program: Program, definition: SkillDefinition, policy: Policy, link: Link
    ) -> Process:
        limits = (
            policy.memory_limit_mb,
            definition.output_limit_mb,
            policy.file_limit_mb,
            policy.scratch_limit_mb,
        )
        setup = Setup(
            program.code.module, program.code.root, self._cache, *(int(mb * MEGABYTE) for mb in limits)
        )
        process = WasmProcess()
        await process.start(setup)
        return process


class WasmProcess(ChildProcess):
    """Takes its calls on a socket. Its standard input stays open for as long as the host lives."""

    confined = True
    _calls: asyncio.Transport

    async def start(self, setup: Setup) -> None:
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                with suppress(OSError):
                    end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, SOCKET_BYTES)
            self._calls, _ = await asyncio.get_running_loop().create_connection(asyncio.Protocol, sock=ours)
            try:
                await self.launch(
                    "skillyard.sandbox.wasm.serving",
                    worker_environment({"TOKIO_WORKER_THREADS": "1"}),
                    stdout=subprocess.DEVNULL,
                    pass_fds=() if sys.platform == "win32" else (theirs.fileno(),),
                )
            except BaseException:
                self._calls.abort()
                raise
            shared: int | bytes = theirs.fileno()
            if sys.platform == "win32":
                shared = theirs.share(self._transport.get_pid())
        super().write(msgspec.msgpack.encode((setup, shared)).hex().encode() + b"\n")

    def deliver_to(self, protocol: asyncio.BufferedProtocol) -> None:
        """Call it at once, before the event loop can read an answer."""
        self._calls.set_protocol(protocol)

    def write(self, data: bytes) -> None:
        if not self._calls.is_closing():
            self._calls.write(data)

    def close_input(self) -> None:
        self._calls.close()

    def kill(self) -> None:
        self._calls.abort()
        super().kill()

    def finish(self, status: int) -> None:
        if not self._calls.is_closing():  # What it sent last may say why it ended.
            asyncio.get_running_loop().call_later(0.001, self.finish, status)
            return
        too_large = sys.platform != "win32" and status == -signal.SIGXFSZ
        self.ended.set_result(Ended(0, status, "file_limit_mb" if too_large else ""))
