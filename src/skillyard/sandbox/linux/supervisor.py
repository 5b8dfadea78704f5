"""A warm interpreter that forks confined workers, meters them, and ends them if the host says so or dies."""

import errno
import gc
import math
import os
import resource
import select
import signal
import socket
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import NoReturn

import msgspec

from skillyard.sandbox.guest import interrupts, serving, warming
from skillyard.sandbox.linux import groups, landlock, meter, namespaces
from skillyard.sandbox.linux.broker import Broker
from skillyard.sandbox.linux.confinement import PR_SET_CHILD_SUBREAPER, Confinement
from skillyard.sandbox.linux.groups import Groups, members_of, signal_command
from skillyard.sandbox.linux.namespaces import Scratch
from skillyard.sandbox.linux.outward import Outward
from skillyard.sandbox.linux.own_resources import OwnResources
from skillyard.sandbox.linux.protection import Protection
from skillyard.sandbox.linux.recording import WorkerChanges
from skillyard.sandbox.linux.syscalls import syscall
from skillyard.sandbox.messages import (
    MAX_CONTROL_BYTES,
    SETUP_FAILED,
    Changing,
    Checkpoint,
    Checkpointed,
    Code,
    Connected,
    Control,
    Ended,
    FromSupervisor,
    Hello,
    Policy,
    Refused,
    Setup,
    SignalCommand,
    Spawn,
    ToSupervisor,
    Warm,
)
from skillyard.skills.places import remove_tree

METER_SECONDS = 0.01
DISK_METER_SECONDS = 0.05
_WRITTEN_NAMES_BYTES = 20_000
_SIGNALS = {
    "kill": signal.SIGKILL,
    "finish": signal.SIGKILL,
    "pause": signal.SIGSTOP,
    "resume": signal.SIGCONT,
}
_decode = msgspec.json.Decoder(ToSupervisor).decode


@dataclass
class Ward:
    """One worker with all of its descendants."""

    id: int
    groups: Groups
    policy: Policy
    scratch: list[str]
    started: float
    broker: Broker | None = None
    changes: WorkerChanges | None = None
    is_script: bool = False
    is_stopped: bool = False
    """The host has ended it before its work was done."""
    scratch_mount: int | None = None
    paused: bool = False
    status: int | None = None
    exceeded: str = ""
    fault: str = ""
    """Why the supervisor could not go on serving it."""
    peak_memory_mb: float = 0
    next_disk_check: float = 0

    def signal(self, number: int) -> None:
        self.groups.signal(number)

    def lingers(self) -> bool:
        """Whether a script that has exited left other processes, which are still writing its files."""
        if not (self.is_script and self.changes and self.changes.has_begun):
            return False
        return (
            bool(set(members_of([self.groups])[self.groups]) - {self.groups.worker})
            and self.changes.lingers()
        )


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    setup = msgspec.json.decode(control.recv(MAX_CONTROL_BYTES), type=Setup)
    # The socket alone would not tell of the host's death if the host has forked.
    host = syscall("pidfd_open", os.getppid(), 0)  # Some builds of Python have no `os.pidfd_open`.
    # The broker holds descriptors for all of its workers.
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
    has_namespaces = setup.namespaces and namespaces.enter()
    serving.serve(Supervisor(control, host, Confinement(setup, has_namespaces)).run())


class Supervisor:
    def __init__(self, control: socket.socket, host: int, confinement: Confinement) -> None:
        self._control = control
        self._confinement = confinement
        self._wards: dict[int, Ward] = {}
        self._waiting: deque[tuple[Spawn | Warm, list[int]]] = deque()
        self._warming: threading.Thread | None = None
        self._next_check = 0.0
        self._outward = Outward(self._tell)
        self._scratch_root = confinement.scratch_root
        os.environ["HOME"] = os.environ["TMPDIR"] = self._scratch_root
        self._listeners, self._to_supervisor = socket.socketpair(type=socket.SOCK_SEQPACKET)
        wakeups, wake = os.pipe2(os.O_NONBLOCK)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        # Or another worker's end could fail the broker's answer to this one, after the change was made.
        signal.siginterrupt(signal.SIGCHLD, False)
        interrupts.repeat_calls_once_signals_are_handled()
        self._poller = select.poll()
        self._handlers: dict[int, Callable[[int], object]] = {}
        self._watch(host, lambda _: self._exit())
        self._watch(control.fileno(), self._read_control)
        self._watch(self._listeners.fileno(), self._take_listener)
        self._watch(wakeups, lambda _: self._reap(wakeups))

    def run(self) -> Code:
        """Returns only in a new worker, once it is confined."""
        self._tell(Hello(self._scratch_root, self._confinement.has_namespaces))
        gc.freeze()  # A collection in a worker would otherwise copy every inherited page.
        try:
            while True:
                self._wait()
                if code := self._start_waiting():
                    return code
        except BaseException:
            traceback.print_exc()
            self._exit()

    def _wait(self) -> None:
        busy = self._warming or any(not ward.paused for ward in self._wards.values())
        # A paused worker may have set a timer that wakes it, so it is still measured now and then.
        seconds = METER_SECONDS if busy else 1 if self._wards else None
        for descriptor, events in self._poller.poll(seconds and seconds * 1000):
            if descriptor in self._handlers:
                self._handlers[descriptor](events)
        if (now := time.monotonic()) >= self._next_check:
            self._next_check = now + METER_SECONDS
            self._measure(now)

    def _watch(self, descriptor: int, handler: Callable[[int], object]) -> None:
        self._handlers[descriptor] = handler
        self._poller.register(descriptor, select.POLLIN)

    def _unwatch(self, descriptor: int) -> None:
        if self._handlers.pop(descriptor, None):
            self._poller.unregister(descriptor)

    def _tell(self, message: FromSupervisor) -> None:
        with suppress(ConnectionError):
            self._control.send(msgspec.json.encode(message))

    def _tell_refusal(self, worker: int, kind: str, name: str) -> None:
        """A worker can cause any number of these, so they are dropped while the host is behind."""
        if select.select([], [self._control], [], 0)[1]:
            self._tell(Refused(worker, kind, os.fsencode(name[:300]).decode(errors="replace")))

    def _read_control(self, _: int) -> None:
        try:
            data, streams, _, _ = socket.recv_fds(self._control, MAX_CONTROL_BYTES, 3)
        except ConnectionError:
            data = b""
        if not data:
            self._exit()
        message = _decode(data)
        if isinstance(message, Connected):
            self._outward.finish(message, streams)
        elif isinstance(message, Checkpoint):
            if (ward := self._wards.get(message.worker)) and ward.changes:
                self._tell(Checkpointed(ward.id, *ward.changes.checkpoint(message.title)))
        elif isinstance(message, SignalCommand):
            if ward := self._wards.get(message.worker):
                signal_command(ward.groups, message.command, message.signal)
        elif not isinstance(message, Control):
            self._waiting.append((message, streams))
        elif ward := self._wards.get(message.worker):
            ward.paused = message.action == "pause"
            ward.is_stopped |= message.action == "kill"
            ward.signal(_SIGNALS[message.action])
            if ward.paused and len(members_of([ward.groups])[ward.groups]) > 1:
                ward.signal(signal.SIGKILL)  # It hid the processes that its last call left.
        elif message.action in ("kill", "finish"):
            self._cancel(message.worker)

    def _cancel(self, worker_id: int) -> None:
        for entry in [entry for entry in self._waiting if getattr(entry[0], "worker", None) == worker_id]:
            self._waiting.remove(entry)
            _close(entry[1])
            self._tell(Ended(worker_id, -signal.SIGKILL))

    def _start_waiting(self) -> Code | None:
        if self._warming and not self._warming.is_alive():
            self._warming = None
            gc.freeze()
        # A fork in the middle of an import would copy half a library and a held lock.
        while self._waiting and not self._warming:
            message, streams = self._waiting.popleft()
            if isinstance(message, Warm):
                self._warming = threading.Thread(target=self._warm, args=[message], daemon=True)
                self._warming.start()
            elif self._fork(message, streams):
                return message.code
        return None

    def _warm(self, wanted: Warm) -> None:
        """A worker chose these names, so they load in a thread that is confined and then ends."""
        ruleset = self._confinement.system_ruleset()
        ruleset.allow(self._scratch_root, landlock.WRITE)
        for path in wanted.sources:
            with suppress(OSError):
                ruleset.allow(path, landlock.READ)
        self._confinement.bind_thread(ruleset)
        warming.load(wanted)

    def _fork(self, spawn: Spawn, streams: list[int]) -> bool:
        """True in the child."""
        scratch = self._confinement.scratch_for(spawn.policy, spawn.worker)
        self._confinement.filter_for(spawn.policy, scratch)  # Compiled here once, and not in every child.
        lifeline: list[int] = []
        changes = None
        try:
            if recording := spawn.policy.recording:
                changes = WorkerChanges(
                    spawn.policy, recording, lambda begun: self._tell(Changing(spawn.worker, begun))
                )
                changes.start()
            if not self._confinement.has_namespaces:
                os.mkdir(scratch.folders[0])
                lifeline += os.pipe()
            pid = os.fork()
        except OSError as error:
            os.write(streams[2], f"{SETUP_FAILED}: {error}\n".encode())
            _close(streams + lifeline)
            if changes:
                changes.end(is_stopped=False)
            self._tell(Ended(spawn.worker, 1, refusal=changes.refusal if changes else ""))
            return False
        if pid == 0:
            self._become_worker(spawn, streams, scratch, lifeline)
            return True
        with suppress(OSError):  # Set on both sides, so that it holds whichever runs first.
            os.setpgid(pid, pid)
        _close(streams)
        now = time.monotonic()
        self._wards[spawn.worker] = Ward(
            spawn.worker,
            Groups(pid, lifeline),
            spawn.policy,
            scratch.folders,
            now,
            changes=changes,
            is_script=not spawn.code.module,
            next_disk_check=now + DISK_METER_SECONDS,
        )
        return False

    def _become_worker(self, spawn: Spawn, streams: list[int], scratch: Scratch, lifeline: list[int]) -> None:
        try:
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            os.setpgid(0, 0)
            groups.tie(os.getpid(), lifeline)
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            listener = self._confinement.apply(spawn.policy, spawn.code, scratch)
            scratch_mount = (
                [os.open(scratch.folders[0], os.O_PATH)] if self._confinement.has_namespaces else []
            )
            if held_there := [*scratch_mount, *([] if listener is None else [listener])]:
                socket.send_fds(self._to_supervisor, [b"%d" % spawn.worker], held_there)
            for held in (self._control, self._listeners, self._to_supervisor):
                held.close()
            os.closerange(3, 1 << 30)
            warming.forget_inherited_state()
        except BaseException as error:
            os.write(2, f"{SETUP_FAILED}: {error}\n".encode(errors="replace"))
            os._exit(1)

    def _take_listener(self, _: int) -> None:
        worker_id, received, flags, _ = socket.recv_fds(self._listeners, 32, 2)
        ward = self._wards.get(int(worker_id))
        if ward is None or flags & socket.MSG_CTRUNC:
            _close(received)
            if ward:
                ward.fault = os.strerror(errno.EMFILE)
                ward.signal(signal.SIGKILL)
            return
        device = None
        if self._confinement.has_namespaces:
            ward.scratch_mount = received.pop(0)
            device = os.fstat(ward.scratch_mount).st_dev
        for listener in received:
            protection = Protection(ward.policy, ward.scratch, device)
            own = OwnResources(
                self._confinement,
                ward.policy,
                ward.scratch[0],
                ward.groups,
                protection,
                partial(self._tell_refusal, ward.id),
                partial(self._outward.ask, ward.id),
            )
            ward.broker = Broker(listener, ward.groups, ward.policy, protection, own)
            ward.broker.files.changes = ward.changes
            self._watch(listener, partial(self._serve_broker, ward.broker))

    def _serve_broker(self, broker: Broker, events: int) -> None:
        if events & select.POLLIN:
            broker.serve()
        elif events & select.POLLHUP:
            self._unwatch(broker.listener)

    def _measure(self, now: float) -> None:
        wards = [ward for ward in self._wards.values() if not ward.exceeded]
        members = members_of(ward.groups for ward in wards) if wards else {}
        for ward in wards:
            ward.groups.forget_ended()
            ward.exceeded = meter.exceeded_in_memory(members[ward.groups], ward.policy)
            if not ward.exceeded and now >= ward.next_disk_check:
                started = time.monotonic()
                ward.exceeded = self._exceeded_on_disk(ward, members[ward.groups], now - ward.started)
                # Walking very many files must leave time for the other limits.
                ward.next_disk_check = now + max(DISK_METER_SECONDS, 4 * (time.monotonic() - started))
            if ward.exceeded or (ward.changes and ward.changes.tick()):
                ward.signal(signal.SIGKILL)

    def _exceeded_on_disk(self, ward: Ward, pids: list[int], age: float) -> str:
        scratch = ward.scratch_mount if self._confinement.has_namespaces else ward.scratch[0]
        return meter.exceeded_on_disk(pids, ward.policy, scratch, age)

    def _reap(self, wakeups: int) -> None:
        os.read(wakeups, 4096)
        by_group = {ward.groups.worker: ward for ward in self._wards.values()}
        with suppress(ChildProcessError):
            # Looking before reaping keeps the group's number from being reused ahead of the signal.
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                ward = by_group.get(child.si_pid)
                if ward and not (child.si_code == os.CLD_EXITED and ward.lingers()):
                    ward.signal(signal.SIGKILL)
                _, status, usage = os.wait4(child.si_pid, 0)
                if ward:
                    ward.status, ward.peak_memory_mb = (
                        os.waitstatus_to_exitcode(status),
                        usage.ru_maxrss / 1024,
                    )
        for ward in by_group.values():
            if ward.status is not None and not ward.groups.have_children():
                self._release(ward)

    def _release(self, ward: Ward) -> None:
        del self._wards[ward.id]
        if ward.fault:
            self._tell(Refused(ward.id, SETUP_FAILED, ward.fault))
        ward.groups.close()
        written: list[str] = []
        if ward.broker:
            self._unwatch(ward.broker.listener)
            self._outward.forget(ward.id)
            ward.broker.close()
            written = list(filter(os.path.lexists, ward.broker.files.written))
        exceeded = ward.exceeded or self._exceeded_on_disk(ward, [], math.inf)
        if not self._confinement.has_namespaces:
            remove_tree(ward.scratch[0])
        status = ward.status or 0
        ended = Ended(ward.id, status, exceeded, ward.peak_memory_mb, _first_of(written), len(written))
        if changes := ward.changes:
            changes.end(is_stopped=bool(ward.is_stopped or exceeded or (ward.is_script and status < 0)))
            ended.refusal, ended.unfinished = changes.refusal, changes.unfinished
        self._tell(ended)
        if ward.scratch_mount is not None:
            os.close(ward.scratch_mount)

    def _exit(self) -> NoReturn:
        try:
            for ward in self._wards.values():
                ward.signal(signal.SIGKILL)
            for ward in self._wards.values():
                ward.groups.wait()
                if ward.changes:
                    ward.changes.abandon()
            unstarted = [message.policy for message, _ in self._waiting if isinstance(message, Spawn)]
            for policy in [*unstarted, *(ward.policy for ward in self._wards.values())]:
                for folder in policy.staging:
                    remove_tree(folder)
            remove_tree(self._scratch_root)
        finally:
            os._exit(0)


def _first_of(paths: list[str]) -> tuple[str, ...]:
    """As many as keep a message small: a host that is slow to read must never block the supervisor."""
    room = _WRITTEN_NAMES_BYTES
    names = (os.fsencode(path) for path in paths)
    return tuple(name.decode(errors="replace") for name in names if (room := room - len(name)) > 0)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)
