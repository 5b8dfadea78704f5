"""Linux namespaces: a second wall, built where the kernel allows it."""

import os
import stat
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

from skillyard.sandbox.linux.syscalls import AT_EMPTY_PATH, AT_FDCWD, close_all_but_streams, syscall
from skillyard.sandbox.messages import Policy
from skillyard.skills.places import is_within, open_exactly

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

_MOUNT, _UTS, _IPC, _USER, _PID, _NET = 0x20000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000
_MS_RDONLY, _MS_NOSUID_NODEV, _MS_BIND, _MS_REC, _MS_SLAVE = 1, 6, 0x1000, 0x4000, 0x80000
_ATTR_READ_ONLY, _ATTR_NODEV = 1, 4
_AT_RECURSIVE, _OPEN_TREE_CLONE, _MOVE_BY_DESCRIPTORS = 0x8000, 1, 0x44
_MS_NOSUID_NOEXEC = 10
_MAX_SCRATCH_FILES = 200_000
_MAX_TERMINALS = 64
TEMPORARY, SHARED_MEMORY, TERMINALS = "/tmp", "/dev/shm", "/dev/pts"
# Anyone may read these, yet they tell of the host's secrets, files or processes.
_TELLING_IN_PROC = ("cmdline", "bootconfig", "keys", "key-users", "locks", "sched_debug", "kallsyms")


class Scratch(NamedTuple):
    """The folders that are one worker's own."""

    folders: list[str]
    """The first is its TMPDIR. With namespaces, the others are mounts that cover the host's."""
    kept_in_tmp: tuple[str, ...] = ()
    """The granted paths in the host's /tmp, which show through its own."""
    shows_closed_files: bool = False
    """Whether one of those is a folder that it may only list."""


def enter() -> bool:
    """Continue as the first process of new namespaces, or say that the kernel gives none.

    Leaving a namespace is impossible, so a child makes the attempt. If it succeeds, the original process
    only waits for it. The caller must be a subreaper, since the child's child is the one that lives on.
    """
    verdict, report = os.pipe()
    if os.fork() == 0:
        try:
            _unshare()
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
        close_all_but_streams()
    with suppress(ChildProcessError):
        while True:
            os.wait()
    if entered:
        os._exit(0)
    return False


def _unshare() -> None:
    kinds = _MOUNT | _UTS | _IPC | _PID | _NET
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


def cover_hosts_part_of_proc() -> None:
    """For workers that may read all of /proc. It already shows each only its own processes."""
    for entry in list(os.scandir("/proc")):
        is_file = not entry.name.isdigit() and entry.is_file(follow_symlinks=False)
        if is_file and (entry.name in _TELLING_IN_PROC or not entry.stat().st_mode & stat.S_IROTH):
            _attach(_copy_of(os.devnull, _ATTR_READ_ONLY), entry.path)


def arrange_mounts(policy: Policy, scratch: Scratch, with_terminals: bool) -> None:
    """Give this worker its own read-only view of the files, and one new file system for all of `scratch`."""
    syscall("unshare", _MOUNT)
    writable = sorted({*policy.write, *policy.staging})
    copies = [(path, _copy_of(path)) for path in writable]
    _set_attributes(AT_FDCWD, b"/", _ATTR_READ_ONLY)
    for path, copy in copies:
        _attach(copy, path)
    in_their_place = dict(policy.copies)
    for path in policy.hidden:
        with suppress(FileNotFoundError):  # It was removed just now.
            if os.path.isfile(copy_path := in_their_place.get(path, "")):
                _attach(_copy_of(copy_path, _ATTR_READ_ONLY), path)
            elif os.path.isdir(path):
                syscall("mount", b"tmpfs", os.fsencode(path), b"tmpfs", _MS_RDONLY, b"mode=0")
            elif os.path.exists(path):
                _attach(_copy_of(os.devnull, _ATTR_READ_ONLY | _ATTR_NODEV), path)
    options = f"size={policy.scratch_limit_mb * 1024 + 64}k,nr_inodes={_MAX_SCRATCH_FILES},mode=700"
    first, *others = scratch.folders
    syscall("mount", b"tmpfs", os.fsencode(first), b"tmpfs", _MS_NOSUID_NODEV, options.encode())
    if TEMPORARY in others:
        _divide_scratch(scratch)
    else:
        for other in others:
            syscall("mount", os.fsencode(first), os.fsencode(other), None, _MS_BIND, None)
    if with_terminals:
        options = f"newinstance,mode=600,ptmxmode=666,max={_MAX_TERMINALS}"
        syscall("mount", b"devpts", TERMINALS.encode(), b"devpts", _MS_NOSUID_NOEXEC, options.encode())


def _divide_scratch(scratch: Scratch) -> None:
    """Put a part of the new file system on each folder, and the granted paths back into the new /tmp."""
    first = scratch.folders[0]
    parts = {}
    for number, folder in enumerate(scratch.folders):
        os.mkdir(part := f"{first}/{number}", 0o700)
        if folder != first:
            os.chmod(part, 0o1777)
        parts[folder] = _copy_of(part)
    kept = {path: _copy_of(path) for path in scratch.kept_in_tmp if os.path.exists(path)}
    _attach(parts.pop(TEMPORARY), TEMPORARY)
    for path, copy in (kept | parts).items():
        if is_within(path, TEMPORARY) and not os.path.exists(path):
            is_folder = stat.S_ISDIR(os.fstat(copy).st_mode)
            os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
            if not is_folder:
                os.mknod(path)
        _attach(copy, path)


def _copy_of(path: str, attributes: int = 0) -> int:
    source = open_exactly(path)
    copy = syscall("open_tree", source, b"", _OPEN_TREE_CLONE | _AT_RECURSIVE | AT_EMPTY_PATH)
    os.close(source)
    if attributes:
        _set_attributes(copy, b"", attributes)
    return copy


def _set_attributes(descriptor: int, path: bytes, attributes: int) -> None:
    request = struct.pack("=QQQQ", attributes, 0, 0, 0)
    syscall("mount_setattr", descriptor, path, _AT_RECURSIVE | AT_EMPTY_PATH, request, len(request))


def _attach(copy: int, path: str) -> None:
    target = open_exactly(path)
    syscall("move_mount", copy, b"", target, b"", _MOVE_BY_DESCRIPTORS)
    os.close(target)
    os.close(copy)
