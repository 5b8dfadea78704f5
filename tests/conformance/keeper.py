"""Runs a command as a given user, adopts its orphans, and exits when the last of them has.

Usage: keeper.py USER_ID PATHS_IT_NEEDS COMMAND...
"""

import ctypes
import os
import resource
import sys
from contextlib import suppress
from pathlib import Path

_CLONE_NEWNS, _MS_BIND, _MS_REC, _MS_PRIVATE, _PR_SET_CHILD_SUBREAPER = 0x20000, 0x1000, 0x4000, 0x40000, 36
_libc = ctypes.CDLL(None, use_errno=True)


def check(result):
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def closed_folders(paths):
    return sorted({up for path in paths for up in Path(path).parents if not up.stat().st_mode & 1})


def open_the_way_to(paths):
    """An interpreter may lie under /root. In a private mount namespace, put an open folder in its place."""
    if not (closed := closed_folders(paths)):
        return
    check(_libc.unshare(_CLONE_NEWNS))
    check(_libc.mount(None, b"/", None, _MS_REC | _MS_PRIVATE, None))
    behind = [path for path in sorted(set(paths)) if closed_folders([path])]
    held = {path: os.open(path, os.O_PATH) for path in behind}
    for folder in filter(Path.exists, closed):
        check(_libc.mount(b"tmpfs", bytes(folder), b"tmpfs", 0, b"mode=755"))
    for path, descriptor in held.items():
        os.makedirs(path, exist_ok=True)
        source = b"/proc/self/fd/%d" % descriptor
        check(_libc.mount(source, os.fsencode(path), None, _MS_BIND | _MS_REC, None))


def main(user, paths, *command):
    os.umask(0o022)
    if int(user) != os.geteuid():
        open_the_way_to(paths.split(os.pathsep))
        os.setgroups([])
        os.setgid(int(user))
        os.setuid(int(user))
    # The outer cap, which holds even if the sandbox does not.
    resource.setrlimit(resource.RLIMIT_DATA, (4 << 30, 4 << 30))
    resource.setrlimit(resource.RLIMIT_FSIZE, (2 << 30, 2 << 30))
    check(_libc.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0))
    if os.fork() == 0:
        os.execv(command[0], command)
    os.closerange(0, 2)
    with suppress(ChildProcessError):
        while True:
            os.wait()


if __name__ == "__main__":
    main(*sys.argv[1:])
