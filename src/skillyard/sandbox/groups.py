"""Process groups as a skill sees them.

No process can leave its worker's real group, so that one signal ends them all. Yet `timeout`, and code that
stops a child with `killpg`, need groups of their own. Here a group is its leader with that one's descendants.
"""

import os
import re
from contextlib import suppress

from skillyard.sandbox import meter

_LINEAGE = re.compile(rb"^Tgid:\s+(\d+).*?^PPid:\s+(\d+)", re.MULTILINE | re.DOTALL)
_MAX_LEADERS = 10_000


class Groups:
    def __init__(self, real: int) -> None:
        self.real = real
        self._leaders: dict[int, None] = {}

    def holds(self, pid: int) -> bool:
        return pid > 0 and os.getpgid(pid) == self.real

    def lead(self, pid: int) -> None:
        self._leaders[_lineage(pid)[0]] = None
        if len(self._leaders) > _MAX_LEADERS:
            del self._leaders[next(iter(self._leaders))]

    def group_of(self, pid: int) -> int:
        while pid != self.real and self.holds(pid):
            pid, parent = _lineage(pid)
            if pid in self._leaders:
                return pid
            pid = parent
        return self.real

    def members(self, group: int) -> list[int]:
        found = []
        for pid in meter.members_of([self.real])[self.real]:
            with suppress(OSError):
                found += [pid] if self.group_of(pid) == group else []
        return found


def _lineage(thread: int) -> tuple[int, int]:
    """The process that a thread belongs to, and its parent."""
    with open(f"/proc/{thread}/status", "rb") as file:
        found = _LINEAGE.search(file.read())
    if not found:
        raise ProcessLookupError
    return int(found[1]), int(found[2])
