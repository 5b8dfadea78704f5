"""`workspace.shell` for `skillyard shell`: one run of bash, joined to the streams of a person's command."""

import asyncio
import os
import signal
import struct
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any

from skillyard.loaders.workspace.shell import ShellSkill
from skillyard.sandbox.backend import Program
from skillyard.sandbox.changes.calls import checkpoint
from skillyard.sandbox.messages import RunScript, StartShell
from skillyard.sandbox.pool import Pool
from skillyard.sandbox.process import Process
from skillyard.sandbox.shell.sessions import find_bash
from skillyard.sandbox.workers import Worker
from skillyard.skills.base import Skill
from skillyard.skills.call import Call

_A_YEAR = 365 * 24 * 3600
_CHUNK_BYTES = 32 * 1024
_PROMPT = r"(skillyard) \w \$ "


class AttachedShell(Skill):
    """Takes the place of the pack's shell, so that the same permissions, limits and audit log apply.

    A person ends a command when they see fit, so it has no deadline unless the operator sets one. Its output
    goes straight on, so that needs no bound. With an empty command, bash reads its commands from the input.
    """

    edits_workspace = True

    def __init__(self, shell: ShellSkill, pool: Pool) -> None:
        self.definition = replace(shell.definition, timeout_seconds=_A_YEAR)
        self._access, self._pool = shell.access, pool

    async def run(self, call: Call) -> dict[str, Any]:
        with self._access.as_its_skill(call) as program:
            return await self._run(program, call)

    async def _run(self, program: Program, call: Call) -> dict[str, Any]:
        bash, command = find_bash(), call.arguments["command"]
        arguments = ["-c", command] if command else []
        policy, environment = await self._pool.environments.prepare(program, call, for_shell=True)
        worker = await self._pool.fresh(_Relay, program, call, spare=False, policy=policy)
        process = worker.process
        process.link.attach(call)
        try:
            if on_terminal := os.isatty(0) and os.isatty(1):
                environment.variables |= {"TERM": os.environ.get("TERM", "dumb"), "PS1": _PROMPT}
                process.send(StartShell(environment, bash, terminal=_terminal_size(), arguments=arguments))
            else:
                process.send(
                    RunScript(call.definition.name, [bash, "--norc", *arguments], False, environment, "")
                )
            with _typing_into(process) if on_terminal else _piping_into(process):
                ended = await process.wait()
        finally:
            self._pool.drop(worker)
            await process.stop()
            await checkpoint(process, call, command)
        if worker.reader_is_gone:
            return {"exit_code": 128 + getattr(signal, "SIGPIPE", 0)}
        if ended.exceeded:
            raise call.definition.exceeded(ended.exceeded)
        if not process.confined:
            call.metadata["confined"] = False
        return {"exit_code": ended.status if ended.status >= 0 else 128 - ended.status}


class _Relay(Worker):
    reader_is_gone = False

    def _on_stdout(self, data: bytes) -> None:
        self._pass_on(1, data)

    def _on_stderr(self, data: bytes) -> None:
        self._pass_on(2, data)

    def _pass_on(self, descriptor: int, data: bytes) -> None:
        try:
            while data:
                data = data[os.write(descriptor, data) :]
        except OSError:
            self.reader_is_gone = True
            self.discard()


@contextmanager
def _piping_into(process: Process) -> Iterator[None]:
    _copy_input(process, lambda data: data)
    yield


@contextmanager
def _typing_into(process: Process) -> Iterator[None]:
    """Every key, Ctrl-C included, goes to the sandbox's terminal. `guest/shell.py` reads this framing."""
    if sys.platform == "win32":
        raise OSError("An interactive shell needs a Unix terminal.")
    import termios
    import tty

    loop, settings = asyncio.get_running_loop(), termios.tcgetattr(0)
    loop.add_signal_handler(
        signal.SIGWINCH, lambda: process.write(struct.pack("=cHH", b"s", *_terminal_size()))
    )
    tty.setraw(0, termios.TCSANOW)
    _copy_input(process, lambda data: struct.pack("=cHH", b"d", len(data), 0) + data)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGWINCH)
        with suppress(termios.error):  # The terminal has hung up.
            termios.tcsetattr(0, termios.TCSADRAIN, settings)


def _copy_input(process: Process, frame: Callable[[bytes], bytes]) -> None:
    """In a daemon thread, since the input may be a file, which an event loop cannot wait for."""
    loop = asyncio.get_running_loop()

    async def deliver(data: bytes) -> None:
        process.write(frame(data))
        await process.drained.wait()

    def copy() -> None:
        with suppress(OSError, RuntimeError):
            while (data := os.read(0, _CHUNK_BYTES)) and not process.ended.done():
                asyncio.run_coroutine_threadsafe(deliver(data), loop).result()
        with suppress(RuntimeError):
            loop.call_soon_threadsafe(process.close_input)

    threading.Thread(target=copy, daemon=True).start()


def _terminal_size() -> tuple[int, int]:
    columns, rows = os.get_terminal_size(1)
    return rows, columns
