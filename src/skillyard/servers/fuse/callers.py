"""Who is asking, given the thread id that comes with each request from the kernel."""

import os
import re
from pathlib import Path

_WORKER_COMMAND = re.compile(rb"from skillyard\.sandbox\.[\w.]+ import main")


def is_own_thread(thread: int) -> bool:
    return os.path.exists(f"/proc/self/task/{thread}")


def is_skill(thread: int) -> bool:
    """Whether it descends from a worker of any Skillyard. Workers adopt their orphans, so none gets away."""
    process = thread  # 0 is a process outside our PID namespace, or the end of the line.
    while process:
        try:
            parent = _parent_of(process)
            if _WORKER_COMMAND.search(Path(f"/proc/{process}/cmdline").read_bytes()):
                return True
        except OSError:
            # /proc may hide other users' processes. One that has just ended could have been a skill's.
            return process == thread or not _is_another_users(process)
        process = parent
    return False


def _parent_of(process: int) -> int:
    return int(Path(f"/proc/{process}/stat").read_bytes().rpartition(b")")[2].split()[1])


def _is_another_users(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return False
