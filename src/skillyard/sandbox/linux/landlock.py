"""Landlock: which files a process may open, and whom it may signal. See the kernel's `landlock.rst`."""

import os
import stat
import struct
import sys
from collections.abc import Iterable

from skillyard.sandbox.linux import syscalls
from skillyard.sandbox.linux.syscalls import syscall
from skillyard.skills.places import open_exactly

# Versions 4 and 5 add TCP and ioctl on devices, which seccomp governs on every version.
REFER_ABI = 2
"""From Linux 5.19: moves and links between folders. Without it, the broker makes them."""
TRUNCATE_ABI = 3
"""From Linux 6.2. Without it, seccomp refuses an open that truncates without writing."""
SCOPE_ABI = 6
"""From Linux 6.12: signals and abstract sockets. Without it, the broker checks each signal."""
UNIX_SOCKET_ABI = 9
"""Unix sockets with a path. Without it, a worker has no Unix datagram sockets."""

_EXECUTE, _WRITE_FILE, _READ_FILE, _READ_DIR = 1, 2, 4, 8
_MAKE_CHAR, _MAKE_SOCK, _MAKE_BLOCK, _TRUNCATE, _IOCTL_DEV = 1 << 6, 1 << 9, 1 << 11, 1 << 14, 1 << 15
_FILE_RIGHTS = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE | _IOCTL_DEV
_RIGHTS_BY_ABI = {1: 13, 2: 14, 3: 15, 4: 15, 5: 16, 6: 16, 7: 16, 8: 16}
_SCOPE_SOCKETS_AND_SIGNALS = 3
PR_SET_NO_NEW_PRIVS = 38

LIST = _READ_DIR
READ = _EXECUTE | _READ_FILE | _READ_DIR
WRITE = 0xFFFF & ~(_MAKE_CHAR | _MAKE_SOCK | _MAKE_BLOCK | _IOCTL_DEV)
USE_TERMINAL = _READ_FILE | _WRITE_FILE | _TRUNCATE | _READ_DIR | _IOCTL_DEV


def abi_version() -> int:
    """The kernel's Landlock version, or 0 where there is none."""
    if sys.platform != "linux" or not syscalls.SUPPORTED:
        return 0
    try:
        return syscall("landlock_create_ruleset", None, 0, 1)
    except OSError:
        return 0


def rule(descriptor: int, rights: int, abi: int) -> bytes:
    """A rule for an O_PATH descriptor, which must stay open until the rule is added."""
    if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
        rights &= _FILE_RIGHTS
    return struct.pack("=Qi", rights & _handled(abi), descriptor)


class Ruleset:
    """Everything is denied but what is allowed here."""

    def __init__(self, abi: int, rules: Iterable[bytes] = ()) -> None:
        self._abi = abi
        scopes = _SCOPE_SOCKETS_AND_SIGNALS if abi >= SCOPE_ABI else 0
        attributes = struct.pack("=QQQ", _handled(abi), 0, scopes)
        self._descriptor = syscall("landlock_create_ruleset", attributes, len(attributes), 0)
        for prepared in rules:
            self._add(prepared)

    def allow(self, path: str, rights: int) -> None:
        descriptor = open_exactly(path)
        try:
            self._add(rule(descriptor, rights, self._abi))
        finally:
            os.close(descriptor)

    def enforce(self) -> None:
        """Bind the calling thread and all that it starts, for good."""
        syscall("prctl", PR_SET_NO_NEW_PRIVS, 1)
        syscall("landlock_restrict_self", self._descriptor, 0)
        os.close(self._descriptor)

    def _add(self, prepared: bytes) -> None:
        syscall("landlock_add_rule", self._descriptor, 1, prepared, 0)


def _handled(abi: int) -> int:
    return (1 << _RIGHTS_BY_ABI.get(abi, 17)) - 1
