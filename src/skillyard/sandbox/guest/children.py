"""Waits for the programs that a function started and left running, since they may be writing its files."""

import os
import sys
import time
from contextlib import suppress

from skillyard.skills.errors import SkillExecutionError

PATIENCE_SECONDS = 3


def wait_for_children(skill: str) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while _running_children() - _idle_helpers():
        if time.monotonic() > deadline:
            raise SkillExecutionError(
                f"{skill} returned while a process that it started was still running, so its files may be "
                "incomplete. Have it wait for that process, or end it."
            )
        time.sleep(0.005)


def _running_children() -> set[int]:
    """Orphans count too, since the worker adopts them."""
    if sys.platform != "linux":
        return set()
    try:
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    except ChildProcessError:
        return set()
    children: set[int] = set()
    for thread in os.listdir("/proc/self/task"):
        with suppress(OSError), open(f"/proc/self/task/{thread}/children") as listed:
            children.update(map(int, listed.read().split()))
    return children


def _idle_helpers() -> set[int | None]:
    """The members of process pools, and multiprocessing's own helpers, wait for work until Python exits."""
    if "multiprocessing" not in sys.modules:
        return set()
    children = sys.modules["multiprocessing"].active_children()
    helpers = {child.pid for child in children if child.daemon or not child.name.startswith("Process-")}
    for name, module in list(sys.modules.items()):
        if name.endswith((".resource_tracker", ".forkserver")):
            helpers.add(getattr(getattr(module, "_resource_tracker", None), "_pid", None))
            helpers.add(getattr(getattr(module, "_forkserver", None), "_forkserver_pid", None))
    return helpers
