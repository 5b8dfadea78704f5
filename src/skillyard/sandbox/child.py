"""A worker that is a plain child of the host, for the back ends that need no supervisor."""

import asyncio
import sys
from typing import Any, cast

from skillyard.sandbox.messages import Ended
from skillyard.sandbox.process import Process, kill_group, python_command


class ChildProcess(Process, asyncio.SubprocessProtocol):
    """Runs one of our modules in a session of its own, and ends all of that session with it."""

    _transport: asyncio.SubprocessTransport

    async def launch(self, module: str, environment: dict[str, str], **options: Any) -> None:
        await asyncio.get_running_loop().subprocess_exec(
            lambda: self, *python_command(module), env=environment, start_new_session=True, **options
        )

    def write(self, data: bytes) -> None:
        if not self._stdin().is_closing():
            self._stdin().write(data)

    def close_input(self) -> None:
        self._stdin().close()

    def kill(self) -> None:
        if self._transport.get_returncode() is None:
            kill_group(self._transport.get_pid())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.SubprocessTransport, transport)

    def pipe_data_received(self, fd: int, data: bytes | str) -> None:
        (self.on_stdout if fd == 1 else self.on_stderr)(cast(bytes, data))

    def pause_writing(self) -> None:
        self.drained.clear()

    def resume_writing(self) -> None:
        self.drained.set()

    def process_exited(self) -> None:
        if sys.platform != "win32":
            kill_group(self._transport.get_pid())
        # A process that left the session may hold the pipes open for ever.
        asyncio.get_running_loop().call_later(1, self._transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._transport.close()
        self.finish(self._transport.get_returncode() or 0)

    def finish(self, status: int) -> None:
        """Called once it has exited and its pipes are closed."""
        self.ended.set_result(Ended(0, status))

    def _stdin(self) -> asyncio.WriteTransport:
        return cast(asyncio.WriteTransport, self._transport.get_pipe_transport(0))
