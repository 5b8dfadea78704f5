"""The host's end of a supervisor."""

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
from contextlib import nullcontext, suppress

import msgspec

from skillyard.sandbox.linux.confined_process import MAX_MODULES, ConfinedProcess, has_lost_its_reader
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
from skillyard.skills.places import remove_tree

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_decode = msgspec.json.Decoder(FromSupervisor).decode


class SupervisorHandle:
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
        return not (self._closing or has_lost_its_reader(self._socket.fileno()))

    def spawn(self, policy: Policy, code: Code) -> ConfinedProcess:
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
        if self._socket.fileno() >= 0 and has_lost_its_reader(self._socket.fileno()):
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
