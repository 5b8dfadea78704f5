"""Measures what a worker and its children use together, which no per-process limit can."""

import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain

from skillyard.sandbox.linux.syscalls import syscall
from skillyard.sandbox.messages import Policy
from skillyard.skills.definition import MEGABYTE
from skillyard.skills.places import sizes_under

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

THREADS_PER_PROCESS = 16
"""The process limit times this bounds a call's threads."""

# None is a file's first line. A search for a line break is far quicker than one for ^.
_RESIDENT = re.compile(rb"\nRss(?:Anon|Shmem):\s+(\d+)")
_PROPORTIONAL = re.compile(rb"\nPss_(?:Anon|Shmem):\s+(\d+)")
_THREADS = re.compile(rb"\nThreads:\s+(\d+)")
_KCMP_VM = 1
_FASTEST_DISK_MB_PER_SECOND = 50_000


def exceeded_in_memory(pids: list[int], policy: Policy) -> str:
    """The name of the limit that these processes are past, or nothing."""
    if len(pids) > policy.process_limit:
        return "process_limit"
    statuses = b"".join(_read_proc(pid, "status") for pid in pids)
    if _total(_THREADS, statuses) > policy.process_limit * THREADS_PER_PROCESS:
        return "process_limit"
    resident_kb = _total(_RESIDENT, statuses)
    limit_kb = policy.memory_limit_mb * 1024
    # The quick figure counts shared pages in every process, so the slow one has the last word. It is taken
    # twice, since a child that is just starting another program can be counted with its parent's memory.
    if resident_kb > limit_kb and all(_fair_share_kb(pids) > limit_kb for _ in range(2)):
        return "memory_limit_mb"
    return ""


def exceeded_on_disk(pids: list[int], policy: Policy, scratch: str | int | None, age: float) -> str:
    """As above. `scratch` is a folder, or a descriptor of a file system that is just over the right size.

    Outputs can be very many, so they are not walked until a worker of this `age` could have passed its limit.
    """
    if isinstance(scratch, int):
        room = os.fstatvfs(scratch)
        is_full = not (room.f_bavail and room.f_favail)
    else:
        sizes = chain(sizes_under(scratch), _deleted_sizes(pids)) if scratch else ()
        is_full = _passes(sizes, policy.scratch_limit_mb)
    if is_full:
        return "scratch_limit_mb"
    outputs = policy.staging if age * _FASTEST_DISK_MB_PER_SECOND > policy.file_limit_mb else ()
    if any(_passes(sizes_under(folder), policy.file_limit_mb) for folder in outputs):
        return "file_limit_mb"
    return ""


def _fair_share_kb(pids: list[int]) -> int:
    counted: dict[int, int] = {}
    for pid in pids:
        if not any(_share_memory(pid, other) for other in counted):
            exact = _read_proc(pid, "smaps_rollup")
            counted[pid] = (
                _total(_PROPORTIONAL, exact) if exact else _total(_RESIDENT, _read_proc(pid, "status"))
            )
    return sum(counted.values())


def _share_memory(first: int, second: int) -> bool:
    try:
        return syscall("kcmp", first, second, _KCMP_VM, 0, 0) == 0
    except OSError:
        return False


def _read_proc(pid: int, name: str) -> bytes:
    """From any thread that still has memory: the first can exit and leave the others running."""
    with suppress(OSError):
        for thread in _threads(pid):
            with suppress(ProcessLookupError, FileNotFoundError), open(f"{thread}/{name}", "rb") as file:
                text = file.read(8192)
                if text and b"State:\tZ" not in text:
                    return text
    return b""


def _threads(pid: int) -> Iterator[str]:
    yield f"/proc/{pid}"
    yield from (f"/proc/{pid}/task/{thread}" for thread in os.listdir(f"/proc/{pid}/task"))


def _total(pattern: re.Pattern[bytes], text: bytes) -> int:
    return sum(map(int, pattern.findall(text)))


def _passes(sizes: Iterable[int], limit_mb: int) -> bool:
    room = limit_mb * MEGABYTE
    try:
        return any((room := room - size) < 0 for size in sizes)
    except OSError:  # A folder that was made unreadable, or too deep to name, could hold anything.
        return True


def _deleted_sizes(pids: list[int]) -> Iterable[int]:
    """A temporary file has no name, and takes room for as long as it is open."""
    sizes = {}
    for pid in pids:
        with suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
            for entry in entries:
                with suppress(OSError):
                    if (status := entry.stat()).st_nlink == 0:
                        sizes[status.st_ino] = status.st_blocks * 512
    return sizes.values()
