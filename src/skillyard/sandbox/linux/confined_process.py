"""The host's end of one worker that a supervisor has forked."""

import asyncio
import os
import select
import sys
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal

from skillyard.sandbox.messages import (
    Checkpoint,
    Checkpointed,
    Control,
    Ended,
    Rest,
    SignalCommand,
    Spawn,
    Warm,
)
from skillyard.sandbox.process import Process
from skillyard.skills.places import is_within, within_any

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

if TYPE_CHECKING:
    from skillyard.sandbox.linux.supervised import SupervisorHandle

MAX_MODULES = 3000
MAX_SOURCES = 100
_MAX_TITLE = 500
_PIPE_BYTES = 1 << 16


class ConfinedProcess(Process):
    """The host's ends of one worker's three pipes. Signals and limits go through its supervisor."""

    confined = True

    def __init__(
        self, supervisor: "SupervisorHandle", order: Spawn, stdin: int, stdout: int, stderr: int
    ) -> None:
        super().__init__()
        self._supervisor = supervisor
        self._order = order
        self.policy = order.policy
        self.is_changing = False
        self._checkpoints: deque[asyncio.Future[Checkpointed]] = deque()
        self.refusals: dict[str, str] = {}
        self._loop = asyncio.get_running_loop()
        self._stdin: int | None = stdin
        self._unsent: deque[memoryview] = deque()
        self._closing_input = self._killed = False
        self._stderr = stderr
        self._readers: dict[int, Callable[[bytes], None]] = {
            stdout: lambda data: self.on_stdout(data),
            stderr: lambda data: self.on_stderr(data),
        }
        for descriptor in (stdin, stdout, stderr):
            os.set_blocking(descriptor, False)
        for descriptor in self._readers:
            self._loop.add_reader(descriptor, self._read, descriptor)

    def write(self, data: bytes) -> None:
        was_waiting = bool(self._unsent)
        self._unsent.append(memoryview(data))
        if not was_waiting:
            self._send_some()
            if self._unsent and self._stdin is not None:
                self.drained.clear()
                self._loop.add_writer(self._stdin, self._resume_writing)

    def close_input(self) -> None:
        self._closing_input = True
        if not self._unsent and self._stdin is not None:
            os.close(self._stdin)
            self._stdin = None

    def can_take_orders(self) -> bool:
        return self._stdin is not None and not has_lost_its_reader(self._stdin)

    def kill(self) -> None:
        if not self._killed:
            self._killed = True
            self._control("kill")

    def dismiss(self) -> None:
        if not self._killed:
            self._killed = True
            self._control("finish")

    async def checkpoint(self, title: str) -> Checkpointed:
        self._supervisor.catch_up()
        if self.is_changing and not self.ended.done():
            answer: asyncio.Future[Checkpointed] = self._loop.create_future()
            self._checkpoints.append(answer)
            title = title[:_MAX_TITLE].encode(errors="replace").decode()
            self._supervisor.send(Checkpoint(self._order.worker, title))
            either: list[asyncio.Future[Any]] = [answer, self.ended]
            await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            if answer.done():
                return answer.result()
        if not (self.is_changing and self.ended.done()):
            return Checkpointed(self._order.worker)
        last = Checkpointed(self._order.worker, self.change_id, self.ended.result().refusal)
        self.change_id, self.is_changing = "", False
        return last

    def checkpointed(self, closed: Checkpointed) -> None:
        self.change_id, self.is_changing = closed.next_id, bool(closed.next_id)
        self._checkpoints.popleft().set_result(closed)

    def signal_command(self, command: int, number: int) -> None:
        self._supervisor.send(SignalCommand(self._order.worker, command, number))

    def set_resting(self, is_resting: bool) -> None:
        self._supervisor.send(Rest(self._order.worker, is_resting))

    def set_paused(self, paused: bool) -> None:
        self._control("pause" if paused else "resume")

    def report_loaded(self, loaded: Warm) -> None:
        """Later workers inherit what the supervisor reads, so it reads only code that this one could."""
        policy, root = self._order.policy, self._order.code.root
        sources = [
            path
            for path in loaded.sources[:MAX_SOURCES]
            if path.endswith(".py") and is_within(path, root) and path == os.path.normpath(path)
            if within_any(path, policy.read) and not within_any(path, policy.hidden)
        ]
        self._supervisor.learn(Warm(loaded.modules[:MAX_MODULES], sources))

    def take_refusals(self) -> dict[str, str]:
        self._supervisor.catch_up()
        taken, self.refusals = self.refusals, {}
        return taken

    def has_own_disk(self) -> bool:
        return self._supervisor.has_namespaces.done() and self._supervisor.has_namespaces.result()

    def collect_stderr(self) -> None:
        self._read(self._stderr)

    def finish(self, ended: Ended) -> None:
        for descriptor in list(self._readers):
            # Bounded, since a process that outlived a killed supervisor could write for ever.
            for _ in range(32):
                if not self._read(descriptor):
                    break
            self._close_reader(descriptor)
        self._unsent.clear()
        self._closing_input = True
        self._resume_writing()
        self.ended.set_result(ended)

    def _control(self, action: Literal["kill", "finish", "pause", "resume"]) -> None:
        if not self.ended.done():
            self._supervisor.send(Control(self._order.worker, action))

    def _send_some(self) -> None:
        try:
            while self._unsent and self._stdin is not None:
                if rest := self._unsent[0][os.write(self._stdin, self._unsent[0]) :]:
                    self._unsent[0] = rest
                    return
                self._unsent.popleft()
        except BlockingIOError:
            return
        except BrokenPipeError:
            pass
        self._unsent.clear()
        self.drained.set()

    def _resume_writing(self) -> None:
        self._send_some()
        if not self._unsent and self._stdin is not None:
            self._loop.remove_writer(self._stdin)
            if self._closing_input:
                self.close_input()

    def _read(self, descriptor: int) -> bool:
        if descriptor not in self._readers:
            return False
        try:
            data = os.read(descriptor, _PIPE_BYTES)
        except BlockingIOError:
            return False
        if data:
            self._readers[descriptor](data)
        else:
            self._close_reader(descriptor)
        return bool(data)

    def _close_reader(self, descriptor: int) -> None:
        if self._readers.pop(descriptor, None):
            self._loop.remove_reader(descriptor)
            os.close(descriptor)


def has_lost_its_reader(descriptor: int) -> bool:
    """The kernel knows of a death before the event loop hears of it."""
    poller = select.poll()
    poller.register(descriptor, 0)  # A hang-up and an error are reported unasked.
    return bool(poller.poll(0))
