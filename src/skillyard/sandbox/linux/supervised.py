"""The host's end of a supervisor, and of the workers that it forks."""

import asyncio
import errno
import itertools
import os
import select
import signal
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, Literal

import msgspec

from skillyard.sandbox.messages import (
    MAX_CONTROL_BYTES,
    Changing,
    Checkpoint,
    Checkpointed,
    Code,
    Connect,
    Connected,
    Control,
    Ended,
    Failed,
    FromSupervisor,
    Hello,
    Policy,
    Refused,
    Rest,
    Setup,
    SignalCommand,
    Spawn,
    Warm,
)
from skillyard.sandbox.process import Process, python_command
from skillyard.skills.errors import SkillLimitError
from skillyard.skills.places import is_within, remove_tree, within_any

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_decode = msgspec.json.Decoder(FromSupervisor).decode
_PIPE_BYTES = 1 << 16
MAX_MODULES = 3000
MAX_SOURCES = 100
_MAX_TITLE = 500


class Supervisor:
    """Starts the supervisor's process, sends it orders, and passes its reports to each `ConfinedProcess`."""

    def __init__(self, setup: Setup, environment: dict[str, str]) -> None:
        self._loop = asyncio.get_running_loop()
        self._socket, far_end = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with far_end:
            # Its own session keeps a Ctrl-C, meant for the host, from ending it before its workers.
            try:
                self._process = subprocess.Popen(
                    python_command("skillyard.sandbox.linux.supervisor"),
                    stdin=far_end.fileno(),
                    stdout=subprocess.DEVNULL,
                    env=environment,
                    cwd="/",
                    start_new_session=True,
                )
            except OSError:
                self._socket.close()
                raise
        self._scratch_root = ""
        self._fault = "Its supervisor ended as it started."
        self.has_namespaces: asyncio.Future[bool] = self._loop.create_future()
        self.gone: asyncio.Future[None] = self._loop.create_future()
        self.workers: dict[int, ConfinedProcess] = {}
        self.last_used = time.monotonic()
        self._closing = False
        self._ids = itertools.count()
        self._to_load: Warm | None = None
        self._loaded: set[str] = set()
        self._connecting: set[asyncio.Task[None]] = set()
        self._loop.add_reader(self._socket, self._on_readable)
        self.send(setup)

    def can_take_orders(self) -> bool:
        return not (self._closing or _has_lost_its_reader(self._socket.fileno()))

    def spawn(self, policy: Policy, code: Code) -> "ConfinedProcess":
        order = Spawn(next(self._ids), policy, code)
        encoded = msgspec.json.encode(Spawn(order.worker, policy.packed(), code))
        if len(encoded) > MAX_CONTROL_BYTES:
            raise SkillLimitError(
                "The call has more paths, or secrets in its folders, than a sandbox can hold. Name the "
                "paths' folder, or one with fewer secrets, or set secret_depth."
            )
        if self._to_load:
            self.send(self._to_load)
            self._to_load = None
        self.last_used = time.monotonic()
        far_input, stdin, stdout, far_output, stderr, far_errors = _three_pipes()
        process = self.workers[order.worker] = ConfinedProcess(self, order, stdin, stdout, stderr)
        with suppress(ConnectionError):  # Its death is noticed by reading, which ends every worker.
            socket.send_fds(self._socket, [encoded], [far_input, far_output, far_errors])
        for descriptor in (far_input, far_output, far_errors):
            os.close(descriptor)
        return process

    def learn(self, loaded: Warm) -> None:
        """Have it load what a worker had to, but not before another worker is wanted: many never are."""
        names = {*loaded.modules, *loaded.sources}
        if (
            not names <= self._loaded
            and len(self._loaded) < 4 * MAX_MODULES
            and len(msgspec.json.encode(loaded)) < MAX_CONTROL_BYTES
        ):
            self._loaded |= names
            self._to_load = loaded

    def send(self, message: Setup | Control | SignalCommand | Rest | Checkpoint | Warm) -> None:
        with suppress(OSError):
            self._socket.send(msgspec.json.encode(message))

    def close(self) -> None:
        """It ends its workers, removes their scratch folders and exits. `gone` tells when."""
        self._closing = True
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_WR)

    def catch_up(self) -> None:
        """Read what it has already sent, which the event loop may not have come to yet."""
        while self._socket.fileno() >= 0 and _is_readable(self._socket.fileno()):
            self._read()

    def _on_readable(self) -> None:
        self._read()
        # uvloop stops watching a socket once it has reported an error, so this may be the last notice.
        if self._socket.fileno() >= 0 and _has_lost_its_reader(self._socket.fileno()):
            self.catch_up()

    def _read(self) -> None:
        try:
            data = self._socket.recv(MAX_CONTROL_BYTES, socket.MSG_DONTWAIT)
        except BlockingIOError:
            return
        except ConnectionResetError:  # It left orders unread. The kernel says so ahead of its last words.
            return
        match _decode(data) if data else None:
            case Hello(scratch_root, has_namespaces):
                self.has_namespaces.set_result(has_namespaces)
                self._scratch_root, self._fault = scratch_root, ""
            case Failed(fault):
                self._fault = fault
            case Refused(worker, kind, name):
                self.workers[worker].refusals[kind] = name
            case Changing(worker, change_id):
                self.workers[worker].change_id, self.workers[worker].is_changing = change_id, True
            case Checkpointed() as closed:
                self.workers[closed.worker].checkpointed(closed)
            case Connect() as wish:
                self._connecting.add(
                    task := asyncio.create_task(self._connect(self.workers[wish.worker], wish))
                )
                task.add_done_callback(self._connecting.discard)
            case Ended() as ended:
                self.last_used = time.monotonic()
                self.workers.pop(ended.worker).finish(ended)
            case None:
                self._lost()

    async def _connect(self, process: Process, wish: Connect) -> None:
        """Always answers, since the supervisor lets only so many connections wait."""
        opened, number = None, errno.ECONNREFUSED
        try:
            opened = await process.link.connect(wish.address, wish.port, wish.is_udp)
        except OSError as error:
            number = error.errno or number
        finally:
            answer = msgspec.json.encode(Connected(wish.ticket, 0 if opened else number))
            with suppress(OSError), opened or nullcontext():
                socket.send_fds(self._socket, [answer], [opened.fileno()] if opened else [])

    def _lost(self) -> None:
        for task in self._connecting:
            task.cancel()
        self._loop.remove_reader(self._socket)
        self._socket.close()
        if not self.has_namespaces.done():
            self.has_namespaces.set_result(False)
        for worker, process in self.workers.items():
            process.finish(Ended(worker, -signal.SIGKILL, fault=self._fault))
        self.workers.clear()
        self._closing = True
        cleaning = self._loop.run_in_executor(None, self._clean_up)
        cleaning.add_done_callback(lambda _: self.gone.set_result(None))

    def _clean_up(self) -> None:
        self._process.wait()
        remove_tree(self._scratch_root)


class ConfinedProcess(Process):
    """The host's ends of one worker's three pipes. Signals and limits go through its supervisor."""

    confined = True

    def __init__(self, supervisor: Supervisor, order: Spawn, stdin: int, stdout: int, stderr: int) -> None:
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
        return self._stdin is not None and not _has_lost_its_reader(self._stdin)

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


def _three_pipes() -> list[int]:
    ends: list[int] = []
    try:
        for _ in range(3):
            ends += os.pipe()
    except OSError:
        for end in ends:
            os.close(end)
        raise
    return ends


def _is_readable(descriptor: int) -> bool:
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    return bool(poller.poll(0))


def _has_lost_its_reader(descriptor: int) -> bool:
    """The kernel knows of a death before the event loop hears of it."""
    poller = select.poll()
    poller.register(descriptor, 0)  # A hang-up and an error are reported unasked.
    return bool(poller.poll(0))
