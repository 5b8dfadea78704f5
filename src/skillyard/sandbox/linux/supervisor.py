"""A warm interpreter that forks confined workers, meters them, and ends them if the host says so or dies."""

import errno
import gc
import os
import resource
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import NoReturn

import msgspec

from skillyard.sandbox.guest import interrupts, serving, warming
from skillyard.sandbox.linux import groups, landlock, namespaces
from skillyard.sandbox.linux.confinement import PR_SET_CHILD_SUBREAPER, Confinement
from skillyard.sandbox.linux.groups import Groups, members_of, signal_command
from skillyard.sandbox.linux.namespaces import Scratch
from skillyard.sandbox.linux.outward import Outward
from skillyard.sandbox.linux.running_worker import RunningWorker
from skillyard.sandbox.linux.syscalls import close_all, close_all_but_streams, syscall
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
    Failed,
    FromSupervisor,
    Hello,
    Refused,
    Rest,
    Setup,
    SignalCommand,
    Spawn,
    ToSupervisor,
    Warm,
    describe_fault,
)
from skillyard.skills.paths import with_its_holder
from skillyard.skills.places import remove_tree

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

METER_SECONDS = 0.01
PAUSED_METER_SECONDS = 1
_PROCESSES_OF_A_SESSION = 2
"""bash, and the process that keeps it running."""
_SIGNALS = {
    "kill": signal.SIGKILL,
    "finish": signal.SIGKILL,
    "pause": signal.SIGSTOP,
    "resume": signal.SIGCONT,
}
_NO_DESCRIPTORS = describe_fault(OSError(errno.EMFILE, os.strerror(errno.EMFILE)))
_decode = msgspec.json.Decoder(ToSupervisor).decode


def main() -> None:
    control = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    setup = msgspec.json.decode(control.recv(MAX_CONTROL_BYTES), type=Setup)
    try:
        # The socket alone would not tell of the host's death if the host has forked.
        host = syscall("pidfd_open", os.getppid(), 0)  # Some builds of Python have no `os.pidfd_open`.
        # The broker holds descriptors for all of its workers.
        resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
        syscall("prctl", PR_SET_CHILD_SUBREAPER, 1)
        has_namespaces = setup.namespaces and namespaces.enter()
        supervisor = Supervisor(control, host, Confinement(setup, has_namespaces))
    except Exception as error:
        control.send(msgspec.json.encode(Failed(describe_fault(error))))
        os._exit(1)
    serving.serve(supervisor.run())


class Supervisor:
    """The loop of the supervisor's process. It takes the host's orders, and serves each worker's broker."""

    def __init__(self, control: socket.socket, host: int, confinement: Confinement) -> None:
        self._control = control
        self._confinement = confinement
        self._workers: dict[int, RunningWorker] = {}
        self._waiting: deque[tuple[Spawn | Warm, list[int]]] = deque()
        self._warming: threading.Thread | None = None
        self._next_check = self._next_check_of_paused = 0.0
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
        except BaseException as error:
            if not isinstance(error, OSError):
                traceback.print_exc()
            self._tell(Failed(describe_fault(error)))
            self._exit()

    def _wait(self) -> None:
        busy = self._warming or any(not worker.paused for worker in self._workers.values())
        # A paused worker may have set a timer that wakes it, so it is still measured now and then.
        seconds = METER_SECONDS if busy else PAUSED_METER_SECONDS if self._workers else None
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
        match message := _decode(data):
            case Spawn() if len(streams) < 3:  # The kernel drops those that do not fit.
                close_all(streams)
                self._tell(Ended(message.worker, 1, fault=_NO_DESCRIPTORS))
            case Spawn():
                message.policy = message.policy.unpacked()
                self._waiting.append((message, streams))
            case Warm():
                self._waiting.append((message, streams))
            case Connected():
                self._outward.finish(message, streams)
            case _ if worker := self._workers.get(message.worker):
                self._steer(worker, message)
            case Control(action="kill" | "finish"):
                self._cancel(message.worker)

    def _steer(self, worker: RunningWorker, order: Checkpoint | SignalCommand | Rest | Control) -> None:
        match order:
            case Checkpoint() if worker.changes:
                self._tell(Checkpointed(worker.id, *worker.changes.checkpoint(order.title)))
            case SignalCommand():
                signal_command(worker.groups, order.command, order.signal)
            case Rest() if worker.paused != order.is_resting:
                worker.paused = order.is_resting and len(worker.members()) <= _PROCESSES_OF_A_SESSION
                if worker.paused == order.is_resting:
                    worker.groups.signal(signal.SIGSTOP if worker.paused else signal.SIGCONT)
            case Control():
                worker.paused = order.action == "pause"
                worker.is_stopped |= order.action == "kill"
                worker.groups.signal(_SIGNALS[order.action])
                if worker.paused and len(worker.members()) > 1:
                    worker.kill()  # It hid the processes that its last call left.

    def _cancel(self, worker_id: int) -> None:
        for entry in [entry for entry in self._waiting if getattr(entry[0], "worker", None) == worker_id]:
            self._waiting.remove(entry)
            close_all(entry[1])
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
        try:
            ruleset = self._confinement.system_ruleset()
            ruleset.allow(self._scratch_root, landlock.WRITE)
            # DuckDB does not start unless it can read which cgroup it is in, as every worker may.
            for path in (*wanted.sources, f"/proc/{os.getpid()}/cgroup"):
                with suppress(OSError):
                    ruleset.allow(path, landlock.READ)
            self._confinement.bind_thread(ruleset)
        except OSError:  # Such as a lack of descriptors. Each worker then imports them itself.
            return
        warming.load(wanted)

    def _fork(self, spawn: Spawn, streams: list[int]) -> bool:
        """True in the child."""
        scratch = self._confinement.scratch_for(spawn.policy, spawn.worker)
        self._confinement.filter_for(spawn.policy, scratch)  # Compiled here once, and not in every child.
        lifeline: list[int] = []
        changes = None
        try:
            if recording := spawn.policy.recording:
                from skillyard.sandbox.linux.recording import WorkerChanges

                changes = WorkerChanges(
                    spawn.policy, recording, lambda begun: self._tell(Changing(spawn.worker, begun))
                )
                changes.start()
            if not self._confinement.has_namespaces:
                os.mkdir(scratch.folders[0])
                lifeline += os.pipe()
            pid = os.fork()
        except OSError as error:
            close_all(streams + lifeline)
            if changes:
                changes.end(is_stopped=False)
            self._tell(
                Ended(
                    spawn.worker, 1, refusal=changes.refusal if changes else "", fault=describe_fault(error)
                )
            )
            return False
        if pid == 0:
            self._become_worker(spawn, streams, scratch, lifeline)
            return True
        with suppress(OSError):  # Set on both sides, so that it holds whichever runs first.
            os.setpgid(pid, pid)
        close_all(streams)
        self._workers[spawn.worker] = RunningWorker(
            spawn.worker,
            Groups(pid, lifeline),
            spawn.policy,
            scratch.folders,
            self._confinement.has_namespaces,
            changes,
            is_script=not spawn.code.module,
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
            close_all_but_streams()
            warming.forget_inherited_state()
        except BaseException as error:
            os.write(2, f"{SETUP_FAILED}: {describe_fault(error)}\n".encode(errors="replace"))
            os._exit(1)

    def _take_listener(self, _: int) -> None:
        worker_id, received, flags, _ = socket.recv_fds(self._listeners, 32, 2)
        worker = self._workers.get(int(worker_id))
        if worker is None or flags & socket.MSG_CTRUNC:
            close_all(received)
            if worker:
                worker.fault = _NO_DESCRIPTORS
                worker.kill()
            return
        if self._confinement.has_namespaces:
            worker.scratch_mount = received.pop(0)
        if received:
            worker.listener = received[0]
            self._watch(worker.listener, partial(self._serve_broker, worker, worker.listener))

    def _serve_broker(self, worker: RunningWorker, listener: int, events: int) -> None:
        if events & select.POLLIN:
            if worker.broker is None:
                note, connect = partial(self._tell_refusal, worker.id), partial(self._outward.ask, worker.id)
                worker.broker = worker.make_broker(listener, self._confinement, note, connect)
            worker.broker.serve()
        elif events & select.POLLHUP:
            self._unwatch(listener)

    def _measure(self, now: float) -> None:
        with_paused = now >= self._next_check_of_paused
        if with_paused:
            self._next_check_of_paused = now + PAUSED_METER_SECONDS
        workers = [
            each for each in self._workers.values() if not each.exceeded and (with_paused or not each.paused)
        ]
        members = members_of(worker.groups for worker in workers) if workers else {}
        for worker in workers:
            worker.measure(members[worker.groups], now)

    def _reap(self, wakeups: int) -> None:
        os.read(wakeups, 4096)
        by_group = {worker.groups.worker: worker for worker in self._workers.values()}
        with suppress(ChildProcessError):
            # Looking before reaping keeps the group's number from being reused ahead of the signal.
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                worker = by_group.get(child.si_pid)
                if worker and not (child.si_code == os.CLD_EXITED and worker.lingers()):
                    worker.kill()
                _, status, usage = os.wait4(child.si_pid, 0)
                if worker:
                    worker.status, worker.peak_memory_mb = (
                        os.waitstatus_to_exitcode(status),
                        usage.ru_maxrss / 1024,
                    )
        for worker in by_group.values():
            if worker.status is not None and not worker.groups.have_children():
                self._release(worker)

    def _release(self, worker: RunningWorker) -> None:
        del self._workers[worker.id]
        if worker.listener is not None:
            self._unwatch(worker.listener)
            self._outward.forget(worker.id)
        self._tell(worker.end())
        if worker.scratch_mount is not None:
            os.close(worker.scratch_mount)

    def _exit(self) -> NoReturn:
        try:
            for worker in self._workers.values():
                worker.kill()
            for worker in self._workers.values():
                worker.groups.wait()
                if worker.changes:
                    worker.changes.abandon()
            unstarted = [message.policy for message, _ in self._waiting if isinstance(message, Spawn)]
            for policy in [*unstarted, *(worker.policy for worker in self._workers.values())]:
                for folder in policy.staging:
                    remove_tree(with_its_holder(folder))
            remove_tree(self._scratch_root)
        finally:
            os._exit(0)
