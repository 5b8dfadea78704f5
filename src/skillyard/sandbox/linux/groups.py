"""The process groups of one worker, by which the supervisor finds and ends all of its processes.

A process can only change its group through the broker, which notes the new one first. So every descendant of
a worker is always in a group that is known here, and sessions and job control are the kernel's own.
"""

import fcntl
import os
import resource
import signal
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_MOST_SEARCHES = 20


def tie(group: int, lifeline: Iterable[int]) -> None:
    """Have the kernel kill a process group when the last holder of a pipe's two ends lets go of them.

    The end that closes first signals the owner of the other. No process need be alive to see to it.
    """
    for end in lifeline:
        fcntl.fcntl(end, fcntl.F_SETOWN, -group)
        fcntl.fcntl(end, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(end, fcntl.F_SETFL, os.O_ASYNC)


class Groups:
    """The broker adds to them, and the supervisor signals them and forgets those that have ended."""

    def __init__(self, worker: int, lifeline: list[int]) -> None:
        """A `lifeline` ends the worker's group if the supervisor dies, where no PID namespace does."""
        self.worker = worker
        self._lifelines = {worker: lifeline}
        self.terminated: set[tuple[int, int, str]] = set()
        """The shell command that is being ended, with each of its processes that has had SIGTERM."""

    def __contains__(self, group: int) -> bool:
        return group in self._lifelines

    def holds(self, pid: int) -> bool:
        return pid > 0 and os.getpgid(pid) in self._lifelines

    def add(self, leader: int) -> None:
        """Note the group that a process is about to found."""
        if leader not in self._lifelines:
            self._lifelines[leader] = list(os.pipe()) if self._lifelines[self.worker] else []
            tie(leader, self._lifelines[leader])

    def signal(self, number: int) -> None:
        # A process that the broker has just let through may change groups between two signals, but only once.
        for _ in range(1 if len(self._lifelines) == 1 else 2):
            for group in self._lifelines:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)

    def forget_ended(self) -> None:
        """Called often, since the kernel will in time give their numbers to strangers."""
        for group in list(self._lifelines):
            # In this order: while its leader lives, an empty group can still come into being.
            if group != self.worker and not _exists(os.kill, group) and not _exists(os.killpg, group):
                for end in self._lifelines.pop(group):
                    os.close(end)

    def have_children(self) -> bool:
        """Whether any process is left. The supervisor adopts orphans, so one of them is then its child."""
        for group in self._lifelines:
            with suppress(ChildProcessError):
                os.waitid(os.P_PGID, group, os.WEXITED | os.WNOHANG | os.WNOWAIT)
                return True
        return False

    def wait(self) -> None:
        """Reap every process, once they have been killed."""
        while self.have_children():
            for group in self._lifelines:
                with suppress(ChildProcessError):
                    os.waitid(os.P_PGID, group, os.WEXITED)

    def close(self) -> None:
        for lifeline in self._lifelines.values():
            for end in lifeline:
                os.close(end)


def members_of(workers: Iterable[Groups]) -> dict[Groups, list[int]]:
    """The processes of each worker, from one pass over all that there are."""
    members: dict[Groups, list[int]] = {groups: [] for groups in workers}
    by_group = {group: pids for groups, pids in members.items() for group in groups._lifelines}
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        # Without namespaces these are all of the machine's, and `suppress` would double the time for each.
        try:
            group = os.getpgid(pid)
        except (ProcessLookupError, PermissionError):
            continue
        if group in by_group:
            by_group[group].append(pid)
    return members


def signal_command(groups: Groups, command: int, number: int) -> None:
    """Signal the processes of one shell command. Children inherit its mark, which Linux does not enforce."""
    # All are stopped first, or a shell could see its child die and go on to its next line. One may fork just
    # before it stops, so the search goes on until it finds no new one.
    stopped: set[int] = set()
    for _ in range(_MOST_SEARCHES):
        count = len(stopped)
        for pid in set(members_of([groups])[groups]) - stopped:
            with suppress(OSError):
                if resource.prlimit(pid, resource.RLIMIT_RSS)[0] == command * 1024:
                    os.kill(pid, signal.SIGSTOP)
                    stopped.add(pid)
        if len(stopped) == count:
            break
    # A second SIGTERM makes bash, like many programs, give up its cleaning, in which it saves the session.
    # But one that reaches a child just before its exec is lost, so the new program gets its own.
    is_polite = number == signal.SIGTERM
    programs = {pid: (command, pid, _program_of(pid)) for pid in stopped}
    targets = {pid for pid in stopped if not (is_polite and programs[pid] in groups.terminated)}
    groups.terminated = set(programs.values())
    for each_signal, pids in ((number, targets), (signal.SIGCONT, stopped)):
        for pid in pids:
            with suppress(OSError):
                os.kill(pid, each_signal)


def _program_of(pid: int) -> str:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/exe")
    return ""


def _exists(send: Callable[[int, int], None], number: int) -> bool:
    try:
        send(number, 0)
    except OSError:
        return False
    return True
