"""Process groups as a skill sees them.

No process can leave its worker's real group, so that one signal ends them all. Yet `timeout`, and code that
stops a child with `killpg`, need groups of their own. So a process carries the number of its group in a
resource limit that Linux no longer enforces, and that children inherit just as they would a group.
"""

import fcntl
import os
import resource
import signal
from collections.abc import Iterable
from contextlib import suppress

from skillyard.sandbox.linux import meter

_RLIMIT_LOCKS = 10


def tie_own_group(lifeline: Iterable[int]) -> None:
    """Have the kernel kill this process group when the last holder of a pipe's two ends lets go of them.

    The end that closes first signals the owner of the other. No process need be alive to see to it.
    """
    for end in lifeline:
        fcntl.fcntl(end, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)


class Groups:
    def __init__(self, real: int) -> None:
        self.real = real

    def holds(self, pid: int) -> bool:
        return pid > 0 and os.getpgid(pid) == self.real

    def move(self, pid: int, group: int) -> None:
        resource.prlimit(pid, _RLIMIT_LOCKS, (group, resource.prlimit(pid, _RLIMIT_LOCKS)[1]))

    def group_of(self, pid: int) -> int:
        marked = resource.prlimit(pid, _RLIMIT_LOCKS)[0]
        return self.real if marked == resource.getrlimit(_RLIMIT_LOCKS)[0] else marked

    def members(self, group: int) -> list[int]:
        found = []
        for pid in meter.members_of([self.real])[self.real]:
            with suppress(ProcessLookupError):
                if self.group_of(pid) == group:
                    found.append(pid)
        return found
