"""What `skillyard doctor` has a worker use, as an ordinary program would. It touches only its own files."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")


def failing() -> list[str]:
    """The names of the `FACILITIES` that do not work here."""
    trials: dict[str, Callable[[], object]] = {
        "tmp": lambda: _shell('echo a > "/tmp/$1" && test -f "/tmp/$1" && cat "/tmp/$1" && rm "/tmp/$1"'),
        "tmp-folders": lambda: _shell('mkdir "/tmp/$1" && cd "/tmp/$1" && rmdir "/tmp/$1"'),
        "loopback": lambda: _talk(socket.AF_INET, ("127.0.0.1", 0)),
        "udp-ipv6": lambda: socket.socket(type=socket.SOCK_DGRAM).close(),
        "unix-sockets": lambda: _talk(socket.AF_UNIX, os.path.join(tempfile.gettempdir(), "socket")),
        "pipes": lambda: _shell('mkfifo "$1" && { echo a > "$1" & cat "$1"; }'),
        "terminals": _use_terminal,
        "proc": lambda: _shell("cat /proc/self/status"),
        "watching": _watch,
        "shared-memory": lambda: tempfile.NamedTemporaryFile(dir="/dev/shm").close(),
    }
    return [name for name, trial in trials.items() if not _works(trial)]


def _works(trial: Callable[[], object]) -> bool:
    try:
        trial()
    except (OSError, subprocess.SubprocessError):
        return False
    return True


def _shell(command: str) -> None:
    name = f"skillyard-doctor-{os.urandom(8).hex()}"
    subprocess.run(["sh", "-c", command, "sh", name], capture_output=True, check=True, timeout=10)


def _talk(family: int, address: str | tuple[str, int]) -> None:
    with socket.socket(family) as server, socket.socket(family) as client:
        server.bind(address)
        server.listen()
        client.connect(server.getsockname())


def _use_terminal() -> None:
    ends = os.openpty()
    os.get_terminal_size(ends[1])
    for end in ends:
        os.close(end)


def _watch() -> None:
    from skillyard.sandbox.linux.syscalls import syscall

    any_event = 0xFFF
    syscall("inotify_add_watch", syscall("inotify_init1", 0), os.fsencode(tempfile.gettempdir()), any_event)
