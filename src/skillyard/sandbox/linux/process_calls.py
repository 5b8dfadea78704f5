"""The broker's handlers for signals and process groups."""

import errno
import os
from functools import partial

from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, int32
from skillyard.sandbox.linux.seccomp import GROUP_CALLS, SIGNAL_CALLS


class ProcessCalls:
    """Keeps one worker's calls to its own processes, and emulates the groups that they ask for."""

    def __init__(self, group: int) -> None:
        self._groups = Groups(group)

    def handlers(self) -> dict[str, Handler]:
        return {
            **dict.fromkeys((*SIGNAL_CALLS, "sched_setaffinity"), self._aim_at_process),
            **dict.fromkeys(GROUP_CALLS, self._set_or_get_group),
        }

    def _aim_at_process(self, request: Request) -> None:
        groups = self._groups
        target, number = map(int32, request.words[:2])
        group = groups.group_of(request.pid) if target == 0 else -target
        if groups.holds(target) or group == groups.real:
            # Safe to let through, since the target is in a register, which the worker cannot change now.
            raise LeaveToLandlock
        if request.name != "kill" or target > 0:
            raise PermissionError
        if not (members := groups.members(group)):
            raise ProcessLookupError(errno.ESRCH, request.name)
        # After the answer, or a caller that signals itself would be interrupted and ask again.
        request.afterwards += [partial(os.kill, pid, number) for pid in members]

    def _set_or_get_group(self, request: Request) -> int:
        groups, name = self._groups, request.name
        target, wanted = map(int32, request.words[:2])
        pid = request.pid if name == "setsid" else target or request.pid
        if not groups.holds(pid):
            raise PermissionError
        if name != "getpgid":
            groups.move(pid, wanted if name == "setpgid" and wanted > 0 else pid)
        return 0 if name == "setpgid" else groups.group_of(pid)
