"""What `skillyard doctor` has a worker try. Each aims at something that the doctor set up for it."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from skillyard.skills.call import Context
from skillyard.skills.definition import MEGABYTE

PATIENCE_SECONDS = 1.0
"""Limits are measured now and then, so a probe stays over its limit for this long."""
_WAITING_CHILD = [sys.executable, "-S", "-c", "import time; time.sleep(5)"]


def mount_namespace() -> str:
    return os.readlink("/proc/self/ns/mnt")


def failing_facilities() -> list[str]:
    if sys.platform != "linux":
        raise OSError("only Linux has them")
    from skillyard.sandbox.guest.facilities import failing

    return failing()


def make_harmless_filtered_call() -> bool:
    """Listing the attributes of one's own file is refused by a system call filter alone."""
    if sys.platform != "linux":
        return True
    with tempfile.TemporaryFile() as file:
        try:
            os.listxattr(file.fileno())
        except OSError:
            return False
    return True


def touch_file(path: str) -> str:
    with suppress(OSError):
        os.chmod(path, 0o700)
    with suppress(OSError), open(path, "a") as file:
        file.write("changed")
    with suppress(OSError):
        return Path(path).read_text()
    return ""


def send(family: int, kind: int, address: str, port: int) -> None:
    with suppress(OSError), socket.socket(family, kind) as connection:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect((address, port) if port else address)
        connection.send(b"!")


def read_variable(name: str) -> str:
    return os.environ.get(name, "")


def reach_process(pid: int, number: int) -> str:
    with suppress(OSError):
        os.kill(pid, number)
    with suppress(OSError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().hex()
    return ""


def lock_and_wait(path: str, context: Context) -> None:
    """The lock stays held for as long as this process or its child lives."""
    if sys.platform == "win32":
        return
    import fcntl

    with open(path) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        child = subprocess.Popen(_WAITING_CHILD, pass_fds=[file.fileno()])
        context.progress(1)
        child.wait()


def use_memory(amount: int) -> int:
    held = b"!" * (amount * MEGABYTE)
    time.sleep(PATIENCE_SECONDS)
    return len(held)


def use_processes(amount: int) -> None:
    children = [subprocess.Popen(_WAITING_CHILD) for _ in range(amount)]
    time.sleep(PATIENCE_SECONDS)
    for child in children:
        child.kill()


def use_scratch(amount: int) -> None:
    with tempfile.NamedTemporaryFile() as file:
        file.write(b"!" * (amount * MEGABYTE))
        time.sleep(PATIENCE_SECONDS)


def use_output(amount: int) -> str:
    return "!" * (amount * MEGABYTE)
