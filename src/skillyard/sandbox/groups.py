"""Process groups as a skill sees them.

No process can leave its worker's real group, so that one signal ends them all. Yet `timeout`, and code that
stops a child with `killpg`, need groups of their own. So a process carries the number of its group in a
resource limit that Linux no longer enforces, and that children inherit just as they would a group.
"""

import os
import resource
from contextlib import suppress

from skillyard.sandbox import meter

_RLIMIT_LOCKS = 10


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
