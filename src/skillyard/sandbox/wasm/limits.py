"""A guest's share of memory, and the limits of the worker process around it."""

import signal
import sys
from contextlib import suppress

MAX_MEMORIES = 8
MAX_TABLES = 32
COMPILER_BYTES = 4 << 30


def table_elements(memory_bytes: int) -> int:
    """For all tables together: at 8 bytes each, they add at most a sixteenth to the memory."""
    return min(memory_bytes // 128, 2_000_000)


def data_bytes() -> int:
    """The writable memory of this process, or 0 where the system does not say."""
    if sys.platform == "linux":
        import resource

        with suppress(OSError), open("/proc/self/statm", "rb", buffering=0) as file:
            return int(file.read().split()[5]) * resource.getpagesize()
    return 0


def limit_growth(size: int) -> None:
    """Bounds what a store's limits leave out: the compiler, and what wasmtime allocates for a guest."""
    if used := data_bytes():
        _set_limit("RLIMIT_DATA", used + size)


def limit_files(size: int) -> None:
    _set_limit("RLIMIT_FSIZE", size)


def end_on_limits() -> None:
    """A guest that is refused a write may carry on, and a cut file would then pass for a whole one."""
    if sys.platform != "win32":
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    _set_limit("RLIMIT_CORE", 0)


def _set_limit(name: str, size: int) -> None:
    if sys.platform != "win32":
        import resource

        kind = getattr(resource, name)
        most = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (size if most == resource.RLIM_INFINITY else min(size, most), most))
