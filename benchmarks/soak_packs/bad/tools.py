"""Each runaway ends by itself far past its limit, in case that limit should ever fail to hold."""

import ctypes
import os
import subprocess
import time
from pathlib import Path

from skillyard import OutputPath


def fail() -> None:
    raise ValueError("as planned")


def leave() -> None:
    os._exit(3)


def crash(target: OutputPath) -> None:
    target.write_text("half")
    ctypes.string_at(0)


def spin() -> None:
    end = time.monotonic() + 30
    while time.monotonic() < end:
        pass


def hang() -> None:
    subprocess.run(["sleep", "30"])


def hoard() -> int:
    held = [b"x" * (8 << 20) for _ in range(32)]
    time.sleep(30)
    return len(held)


def multiply() -> None:
    for child in [subprocess.Popen(["sleep", "30"]) for _ in range(24)]:
        child.wait()


def fill() -> None:
    Path("large").write_bytes(bytes(16 << 20))
    time.sleep(30)


def flood() -> None:
    for _ in range(100):
        print("x" * 100_000)
