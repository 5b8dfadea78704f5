"""The broker's handlers for signals, priorities and process groups.

Each may let its call go on, since the target is in a register, which the worker cannot change while it waits.
"""

import errno
import sys

from skillyard.sandbox.linux.groups import Groups
from skillyard.sandbox.linux.request import Handler, LeaveToLandlock, Request, int32
from skillyard.sandbox.linux.seccomp import SIGNAL_CALLS, TUNING_CALLS

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")


class ProcessCalls:
    """Keeps one worker's calls to its own processes, and notes each group that they found."""

    def __init__(self, groups: Groups) -> None:
        self._groups = groups

    def handlers(self) -> dict[str, Handler]:
        return {
            **dict.fromkeys((*SIGNAL_CALLS, *TUNING_CALLS), self._aim_at_process),
            "setsid": self._start_session,
            "setpgid": self._set_group,
        }

    def _aim_at_process(self, request: Request) -> None:
        target = int32(request.words[request.name == "setpriority"])
        if request.name == "kill" and target <= 0:
            # To the kernel, -1 is every process, and never a group.
            if target and (target == -1 or -target not in self._groups):
                raise ProcessLookupError(errno.ESRCH, request.name)
        elif not self._groups.holds(target):
            raise PermissionError
        raise LeaveToLandlock

    def _start_session(self, request: Request) -> int:
        if (process := request.process()) == self._groups.worker:
            return process  # The kernel would refuse, as it leads a group already, which no script expects.
        self._groups.add(process)
        raise LeaveToLandlock

    def _set_group(self, request: Request) -> None:
        target, group = map(int32, request.words[:2])
        process = target or request.process()
        if not self._groups.holds(process):
            raise PermissionError
        if group in (0, process):
            self._groups.add(process)
        elif group not in self._groups:
            raise PermissionError
        raise LeaveToLandlock
