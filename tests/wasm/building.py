"""Real guests, each built once for a test run, however many processes share it."""

import fcntl
import os
import subprocess
import sys
from pathlib import Path

_ZIG_OPTIONS = {"command": [], "execute": ["-fno-entry", "-rdynamic", "-mexec-model=reactor"]}


def built_once(tmp_path_factory, name, build):
    """The folder that `build` has filled."""
    base = tmp_path_factory.getbasetemp()
    folder = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / f"built-{name}"
    folder.mkdir(exist_ok=True)
    with open(folder / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "done").exists():
            build(folder)
            (folder / "done").touch()
    return folder


def zig_guests(tmp_path_factory):
    """The files built from guest.zig, by calling convention."""

    def build(folder):
        source = Path(__file__).with_name("guest.zig")
        caches = ["--cache-dir", folder / "cache", "--global-cache-dir", folder / "cache"]
        for name, options in _ZIG_OPTIONS.items():
            zig = [sys.executable, "-m", "ziglang", "build-exe", source, "-target", "wasm32-wasi", *caches]
            zig += ["-OReleaseSmall", "--stack", str(1 << 20), f"-femit-bin={folder / name}.wasm"]
            subprocess.run([*zig, *options], check=True)

    folder = built_once(tmp_path_factory, "zig", build)
    return {name: folder / f"{name}.wasm" for name in _ZIG_OPTIONS}
