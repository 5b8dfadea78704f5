"""Linux namespaces: a second wall, built where the kernel allows it."""

import os
import struct
from contextlib import suppress

from skillyard.sandbox.linux.syscalls import AT_FDCWD, syscall
from skillyard.sandbox.messages import Policy
from skillyard.skills.places import open_exactly

_MOUNT, _UTS, _IPC, _USER, _PID, _NET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_MS_RDONLY, _MS_NOSUID_NODEV, _MS_BIND, _MS_REC, _MS_SLAVE = 1, 6, 0x1000, 0x4000, 0x80000
_ATTR_READ_ONLY, _ATTR_NODEV = 1, 4
_AT_EMPTY_PATH, _AT_RECURSIVE, _OPEN_TREE_CLONE, _MOVE_BY_DESCRIPTORS = 0x1000, 0x8000, 1, 0x44
_MAX_SCRATCH_FILES = 200_000


def enter(network: bool) -> bool:
    """Continue as the first process of new namespaces, or say that the kernel gives none.

    Leaving a namespace is impossible, so a child makes the attempt. If it succeeds, the original process
    only waits for it. The caller must be a subreaper, since the child's child is the one that lives on.
    """
    verdict, report = os.pipe()
    if os.fork() == 0:
        try:
            _unshare(network)
            if os.fork() == 0:
                _mount_private_proc()
                os.write(report, b"!")
                os.close(report)
                os.close(verdict)
                return True
        except OSError:
            pass
        os._exit(0)
    os.close(report)
    entered = os.read(verdict, 1)
    os.close(verdict)
    if entered:
        os.closerange(3, 1 << 20)
    with suppress(ChildProcessError):
        while True:
            os.wait()
    if entered:
        os._exit(0)
    return False


def _unshare(network: bool) -> None:
    kinds = _MOUNT | _UTS | _IPC | _PID | (0 if network else _NET)
    try:
        # Root needs no user namespace, and inside one could no longer open other users' files.
        syscall("unshare", kinds)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        syscall("unshare", kinds | _USER)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "w") as file:
                file.write(text)


def _mount_private_proc() -> None:
    # First, or every later mount would show on the host.
    syscall("mount", None, b"/", None, _MS_REC | _MS_SLAVE, None)
    syscall("mount", b"proc", b"/proc", b"proc", _MS_NOSUID_NODEV, b"hidepid=ptraceable")
    # A container's own filter may allow the old mount call and not the new ones that workers need.
    os.close(_copy_of("/proc", _ATTR_READ_ONLY))


def arrange_mounts(policy: Policy, scratch: list[str]) -> None:
    """Give this worker its own read-only view of the files, and one new file system for all of `scratch`."""
    syscall("unshare", _MOUNT)
    writable = sorted({*policy.write, *policy.staging})
    copies = [(path, _copy_of(path)) for path in writable]
    _set_attributes(AT_FDCWD, b"/", _ATTR_READ_ONLY)
    for path, copy in copies:
        _attach(copy, path)
    for path in policy.hidden:
        with suppress(FileNotFoundError):  # It was removed just now.
            if os.path.isdir(path):
                syscall("mount", b"tmpfs", os.fsencode(path), b"tmpfs", _MS_RDONLY, b"mode=0")
            elif os.path.exists(path):
                _attach(_copy_of(os.devnull, _ATTR_READ_ONLY | _ATTR_NODEV), path)
    options = f"size={policy.scratch_limit_mb * 1024 + 64}k,nr_inodes={_MAX_SCRATCH_FILES},mode=700"
    first, *others = map(os.fsencode, scratch)
    syscall("mount", b"tmpfs", first, b"tmpfs", _MS_NOSUID_NODEV, options.encode())
    for other in others:
        syscall("mount", first, other, None, _MS_BIND, None)


def _copy_of(path: str, attributes: int = 0) -> int:
    source = open_exactly(path)
    copy = syscall("open_tree", source, b"", _OPEN_TREE_CLONE | _AT_RECURSIVE | _AT_EMPTY_PATH)
    os.close(source)
    if attributes:
        _set_attributes(copy, b"", attributes)
    return copy


def _set_attributes(descriptor: int, path: bytes, attributes: int) -> None:
    request = struct.pack("=QQQQ", attributes, 0, 0, 0)
    syscall("mount_setattr", descriptor, path, _AT_RECURSIVE | _AT_EMPTY_PATH, request, len(request))


def _attach(copy: int, path: str) -> None:
    target = open_exactly(path)
    syscall("move_mount", copy, b"", target, b"", _MOVE_BY_DESCRIPTORS)
    os.close(target)
    os.close(copy)
