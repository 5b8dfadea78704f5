"""Shares work between forked processes. Unlike multiprocessing's pools it needs no /dev/shm, and a child's
death costs only the item that it held.
"""

import os
import signal
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from skillyard import Context, SkillExecutionError

MAX_FORKS = 3

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


class _Child(NamedTuple):
    pid: int
    orders: "Connection[Any, Any]"
    place: int


def allowed_forks(context: Context) -> int:
    """Only Linux is sure to survive a fork that no exec follows."""
    if sys.platform != "linux":
        return 0
    return min(len(os.sched_getaffinity(0)), context.process_limit - 1, MAX_FORKS)


def within_limits(
    work: Callable[[_Item], _Result], seconds: int, memory_bytes: int
) -> Callable[[_Item], _Result]:
    """Only for `in_forks`, where the end of a fork costs one item."""
    if sys.platform != "linux":
        raise OSError("Work is shared between forks only on Linux.")
    import resource

    inherited = int(Path("/proc/self/statm").read_text().split()[5]) * os.sysconf("SC_PAGE_SIZE")
    wanted, ceiling = inherited + memory_bytes, resource.getrlimit(resource.RLIMIT_DATA)[1]

    def limited(item: _Item) -> _Result:
        resource.setrlimit(resource.RLIMIT_DATA, (wanted if ceiling < 0 else min(wanted, ceiling), ceiling))
        signal.alarm(seconds)
        try:
            return work(item)
        finally:
            signal.alarm(0)

    return limited


def in_forks(
    work: Callable[[_Item], _Result], items: Sequence[_Item], forks: int
) -> Iterator[tuple[_Item, _Result | Exception]]:
    """Each item with its result or its error, in the order in which they finish."""
    if sys.platform != "linux":
        raise OSError("Work is shared between forks only on Linux.")
    waiting = deque(range(len(items)))
    busy: dict[Any, _Child] = {}

    def retire(answers: "Connection[Any, Any]") -> int:
        child = busy.pop(answers)
        answers.close()
        child.orders.close()
        os.kill(child.pid, signal.SIGKILL)
        return os.waitstatus_to_exitcode(os.waitpid(child.pid, 0)[1])

    try:
        while waiting or busy:
            while waiting and len(busy) < forks:
                (answers, far_answers), (far_orders, orders) = Pipe(duplex=False), Pipe(duplex=False)
                with far_answers, far_orders:
                    place = waiting.popleft()
                    if (pid := os.fork()) == 0:
                        _serve(lambda at: work(items[at]), place, far_orders, far_answers)
                    busy[answers] = _Child(pid, orders, place)
            ready = wait(list(busy))
            answers, child = next(each for each in busy.items() if each[0] in ready)
            try:
                outcome = answers.recv()
            except (EOFError, OSError):
                cause = (
                    "took too long" if retire(answers) == -signal.SIGALRM else "crashed or ran out of memory"
                )
                outcome = SkillExecutionError(
                    f"The reader {cause}. The file may be damaged: export it again."
                )
            else:
                if waiting:
                    busy[answers] = child._replace(place=waiting.popleft())
                    child.orders.send(busy[answers].place)
                else:
                    retire(answers)
            yield items[child.place], outcome
    finally:
        for answers in list(busy):
            retire(answers)


def _serve(
    work: Callable[[int], object], place: int, orders: "Connection[Any, Any]", answers: "Connection[Any, Any]"
) -> NoReturn:
    try:
        while True:
            try:
                outcome = work(place)
            except Exception as error:
                outcome = error
            answers.send(outcome)
            place = orders.recv()
    finally:
        os._exit(1)
