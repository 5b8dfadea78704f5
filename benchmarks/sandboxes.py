"""The other sandboxes. Each starts a command afresh, with no network, and gives what it printed."""

import os
import subprocess
import sys

import nono_py
import sandlock

SYSTEM = [path for path in ("/usr", "/bin", "/lib", "/lib64", "/etc", "/dev") if os.path.exists(path)]
READABLE = [*SYSTEM, sys.base_prefix, sys.prefix]


def in_bubblewrap(folder):
    walls = ["--ro-bind", "/", "/", "--dev", "/dev", "--unshare-all", "--die-with-parent"]
    return lambda command: subprocess.run(["bwrap", *walls, *command], cwd=folder, capture_output=True).stdout


def in_sandlock(folder):
    def run(command):
        box = sandlock.Sandbox(fs_readable=READABLE, fs_writable=[str(folder)], cwd=str(folder))
        return box.run(command).stdout

    return run


def in_nono(folder):
    capabilities = nono_py.CapabilitySet()
    for path in READABLE:
        capabilities.allow_path(path, nono_py.AccessMode.READ)
    capabilities.allow_path(str(folder), nono_py.AccessMode.READ_WRITE)
    capabilities.block_network()
    return lambda command: nono_py.sandboxed_exec(capabilities, command, cwd=str(folder)).stdout


SANDBOXES = {"bubblewrap": in_bubblewrap, "sandlock": in_sandlock, "nono-py": in_nono}


def rival(name, folder, command, prints):
    """For `race`."""
    run = SANDBOXES[name](folder)

    async def call():
        assert (printed := run(command)) == prints, (name, printed)

    return call
