"""One worker with all of its descendants, as its supervisor sees it."""

import math
import os
import signal
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from skillyard.sandbox.linux import meter
from skillyard.sandbox.linux.confinement import Confinement
from skillyard.sandbox.linux.groups import Groups, members_of
from skillyard.sandbox.linux.loopback import Address
from skillyard.sandbox.linux.request import Request
from skillyard.sandbox.messages import Ended, Policy
from skillyard.skills.places import remove_tree

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

if TYPE_CHECKING:
    from skillyard.sandbox.linux.broker import Broker
    from skillyard.sandbox.linux.recording import WorkerChanges

DISK_METER_SECONDS = 0.05
_WRITTEN_NAMES_BYTES = 20_000


@dataclass
class RunningWorker:
    """The supervisor makes one at each fork, has it measure itself, and ends it with its last process."""

    id: int
    groups: Groups
    policy: Policy
    scratch: list[str]
    scratch_is_mounted: bool
    changes: "WorkerChanges | None"
    is_script: bool
    started: float = field(default_factory=time.monotonic)
    listener: int | None = None
    broker: "Broker | None" = None
    scratch_mount: int | None = None
    is_stopped: bool = False
    """The host has ended it before its work was done."""
    paused: bool = False
    status: int | None = None
    exceeded: str = ""
    fault: str = ""
    """Why the supervisor could not go on serving it."""
    peak_memory_mb: float = 0
    _next_disk_check: float = 0

    def make_broker(
        self,
        listener: int,
        confinement: Confinement,
        note: Callable[[str, str], None],
        connect_outward: Callable[[Request, Address, bool], None],
    ) -> "Broker":
        """Most functions never need one. Its code loads only now, since all that is loaded slows a fork."""
        from skillyard.sandbox.linux.broker import Broker
        from skillyard.sandbox.linux.own_resources import OwnResources
        from skillyard.sandbox.linux.protection import Protection

        device = None if self.scratch_mount is None else os.fstat(self.scratch_mount).st_dev
        protection = Protection(self.policy, self.scratch, device)
        own = OwnResources(
            confinement, self.policy, self.scratch[0], self.groups, protection, note, connect_outward
        )
        broker = Broker(listener, self.groups, self.policy, protection, own)
        broker.files.changes = self.changes
        return broker

    def kill(self) -> None:
        self.groups.signal(signal.SIGKILL)

    def members(self) -> list[int]:
        return members_of([self.groups])[self.groups]

    def lingers(self) -> bool:
        """Whether a script that has exited left other processes, which are still writing its files."""
        if not (self.is_script and self.changes and self.changes.has_begun):
            return False
        return bool(set(self.members()) - {self.groups.worker}) and self.changes.lingers()

    def measure(self, pids: list[int], now: float) -> None:
        """Kill it if it has passed a limit."""
        self.groups.forget_ended()
        self.exceeded = meter.exceeded_in_memory(pids, self.policy)
        if not self.exceeded and now >= max(self._next_disk_check, self.started + DISK_METER_SECONDS):
            began = time.monotonic()
            self.exceeded = self._exceeded_on_disk(pids, now - self.started)
            # Walking very many files must leave time for the other limits.
            self._next_disk_check = now + max(DISK_METER_SECONDS, 4 * (time.monotonic() - began))
        if self.exceeded or (self.changes and self.changes.tick()):
            self.kill()

    def end(self) -> Ended:
        """Let go of all but its scratch mount, whose freeing is slow and can wait until the host is told."""
        self.groups.close()
        written: list[str] = []
        if self.broker:
            self.broker.close()
            written = list(filter(os.path.lexists, self.broker.files.written))
        elif self.listener is not None:
            os.close(self.listener)
        exceeded = self.exceeded or self._exceeded_on_disk([], math.inf)
        if not self.scratch_is_mounted:
            remove_tree(self.scratch[0])
        status = self.status or 0
        ended = Ended(self.id, status, exceeded, self.peak_memory_mb, _first_of(written), len(written))
        ended.fault = self.fault
        if changes := self.changes:
            changes.end(is_stopped=bool(self.is_stopped or exceeded or (self.is_script and status < 0)))
            ended.refusal, ended.unfinished = changes.refusal, changes.unfinished
        return ended

    def _exceeded_on_disk(self, pids: list[int], age: float) -> str:
        scratch = self.scratch_mount if self.scratch_is_mounted else self.scratch[0]
        return meter.exceeded_on_disk(pids, self.policy, scratch, age)


def _first_of(paths: list[str]) -> tuple[str, ...]:
    """As many as keep a message small: a host that is slow to read must never block the supervisor."""
    room = _WRITTEN_NAMES_BYTES
    names = (os.fsencode(path) for path in paths)
    return tuple(name.decode(errors="replace") for name in names if (room := room - len(name)) > 0)
