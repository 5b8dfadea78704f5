"""The system call filter, for what Landlock does not govern. A call that is not named here does not exist."""

import ctypes
import errno
import os
import struct
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Literal, TypeAlias

from skillyard.sandbox.linux import landlock
from skillyard.sandbox.linux.syscalls import AUDIT_ARCH, HARMLESS, NUMBERS, syscall

Program: TypeAlias = tuple[tuple[int, int, int, int], ...]
Brokered: TypeAlias = Literal["metadata", "changes", "all"]
"""Which calls on files go to the broker."""

_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _JUMP_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_ALLOW: Program = ((_RETURN, 0, 0, 0x7FFF0000),)
_ASK_BROKER: Program = ((_RETURN, 0, 0, 0x7FC00000),)
_KILL: Program = ((_RETURN, 0, 0, 0x80000000),)
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

_NEW_NAMESPACES = 0x7E020000
_SET_USER_ID = 0o4000
_SIGN_BIT = 1 << 31
_CHANGING = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC
_AF_UNIX, _AF_INET, _AF_INET6, _SOCK_STREAM, _SOCK_DGRAM, _SOCK_SEQPACKET = 1, 2, 10, 1, 2, 5
_SOCKET_KIND, _USUAL_PROTOCOL, _TCP, _UDP = 0xF, 0, 6, 17
_FIONREAD, _FIONBIO, _FIONCLEX, _FIOCLEX = 0x541B, 0x5421, 0x5450, 0x5451
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE = 8, 15, 1024
_PR_SET_DUMPABLE = 4

SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
GROUP_CALLS = ("setsid", "setpgid", "getpgid")
_METADATA_CALLS = ("chmod", "fchmod", "fchmodat", "utimensat", "chown", "lchown", "fchown", "fchownat")
_ENTRY_CALLS = ("mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "symlink", "symlinkat")
_MOVING_CALLS = ("rename", "renameat", "renameat2", "link", "linkat")


def install(program: bytes, landlock_abi: int, *, with_broker: bool) -> int:
    """Filter this thread and all that it starts. Gives the descriptor on which the broker listens.

    With no broker, the calls that it would decide fail.
    """
    instructions = ctypes.create_string_buffer(program)
    header = struct.pack("HP", len(program) // 8, ctypes.addressof(instructions))
    # Keeps signals from a call that the broker is serving. Both came with Linux 5.19, but for backports.
    if with_broker and landlock_abi >= landlock.REFER_ABI:
        with suppress(OSError):
            return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER | _WAIT_KILLABLE, header)
    return syscall("seccomp", _SET_MODE_FILTER, _NEW_LISTENER if with_broker else 0, header)


@cache
def compile_filter(landlock_abi: int, network: bool, brokered: Brokered) -> bytes:
    rules = _rules(landlock_abi, network, brokered)
    verdicts = dict.fromkeys(HARMLESS.values(), _ALLOW)
    verdicts |= {NUMBERS[name]: verdict for name, verdict in rules.items() if name in NUMBERS}
    # ENOSYS makes C libraries fall back to older calls. It also covers x32, whose numbers are far higher.
    missing = _fail(errno.ENOSYS)
    ranges: list[tuple[int, Program]] = []
    for number in range(max(verdicts) + 2):
        if not ranges or ranges[-1][1] != verdicts.get(number, missing):
            ranges.append((number, verdicts.get(number, missing)))
    program = ((_LOAD, 0, 0, 4), (_JUMP_EQUAL, 1, 0, AUDIT_ARCH), *_KILL, (_LOAD, 0, 0, 0), *_search(ranges))
    return b"".join(struct.pack("HBBI", *instruction) for instruction in program)


def _rules(landlock_abi: int, network: bool, brokered: Brokered) -> dict[str, Program]:
    denied = _fail(errno.EPERM)
    files = _ALLOW if brokered == "metadata" else _ASK_BROKER
    only_itself = _if_among(0, [0], _ALLOW, denied)
    signals = _ALLOW if landlock_abi >= landlock.SCOPE_ABI else _ASK_BROKER
    no_socket = _fail(errno.EACCES)

    def opening(flags: int) -> Program:
        verdict = _if_any_bit(flags, _CHANGING, files, _ALLOW) if brokered == "changes" else files
        if brokered == "all":
            verdict = _if_any_bit(flags, os.O_DIRECTORY | os.O_PATH, _ALLOW, verdict)
        verdict = _if_any_bit(flags + 1, _SET_USER_ID, denied, verdict)
        # Access mode 3 neither reads nor writes, so Landlock lets it open, and perhaps truncate, any file.
        verdict = _if_among(flags, [os.O_ACCMODE], denied, verdict, mask=os.O_ACCMODE)
        if landlock_abi >= landlock.TRUNCATE_ABI:
            return verdict
        return _if_among(flags, [os.O_TRUNC], denied, verdict, mask=os.O_TRUNC | os.O_ACCMODE)

    tcp_or_udp = _if_among(2, [_USUAL_PROTOCOL, _TCP, _UDP], _ALLOW, no_socket)
    tcp_or_udp = _if_among(1, [_SOCK_STREAM, _SOCK_DGRAM], tcp_or_udp, no_socket, mask=_SOCKET_KIND)
    attributes = [
        f"{form}{verb}xattr" for form in ("", "l", "f") for verb in ("set", "get", "list", "remove")
    ]
    return {
        "open": opening(1),
        "openat": opening(2),
        "creat": _if_any_bit(1, _SET_USER_ID, denied, files),
        "mknod": _if_any_bit(1, _SET_USER_ID, denied, _ALLOW),
        "mknodat": _if_any_bit(2, _SET_USER_ID, denied, _ALLOW),
        **dict.fromkeys(_ENTRY_CALLS, files),
        # The first Landlock lets nothing pass from one folder to another.
        **dict.fromkeys(_MOVING_CALLS, files if landlock_abi >= landlock.REFER_ABI else _ASK_BROKER),
        # Landlock governs none of these on every kernel, and a file's owner needs no privilege for them.
        **dict.fromkeys((*_METADATA_CALLS, "truncate"), _ASK_BROKER),
        **dict.fromkeys(attributes, _fail(errno.EOPNOTSUPP)),
        # It could fill a disk between two measurements. The C library then writes the zeros itself.
        "fallocate": _fail(errno.EOPNOTSUPP),
        "ioctl": _if_among(1, [_FIONREAD, _FIONBIO, _FIONCLEX, _FIOCLEX], _ALLOW, _fail(errno.ENOTTY)),
        "socket": _if_among(0, [_AF_INET, _AF_INET6], tcp_or_udp, no_socket) if network else no_socket,
        # One of a pair could take the abstract name that another program is about to listen on.
        "bind": _ALLOW if network else no_socket,
        # Event loops need a pair. A datagram pair could still send to any socket on the machine.
        "socketpair": _if_among(
            0,
            [_AF_UNIX],
            _if_among(1, [_SOCK_STREAM, _SOCK_SEQPACKET], _ALLOW, no_socket, mask=_SOCKET_KIND),
            no_socket,
        ),
        "clone": _if_any_bit(0, _NEW_NAMESPACES, denied, _ALLOW),
        # Groups are emulated, and so are signals to them: `groups.py` says why.
        **dict.fromkeys(GROUP_CALLS, _ASK_BROKER),
        **dict.fromkeys(SIGNAL_CALLS, signals),
        "kill": _if_among(0, [0], _ASK_BROKER, _if_any_bit(0, _SIGN_BIT, _ASK_BROKER, signals)),
        "fcntl": _if_among(1, [_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE], denied, _ALLOW),
        "prctl": _if_among(0, [_PR_SET_DUMPABLE], denied, _ALLOW),
        **dict.fromkeys(("prlimit64", "sched_setscheduler", "sched_setparam"), only_itself),
        "sched_setaffinity": _if_among(0, [0], _ALLOW, _ASK_BROKER),
        "setpriority": _if_among(1, [0], only_itself, denied),
    }


def _fail(number: int) -> Program:
    return ((_RETURN, 0, 0, 0x00050000 | number),)


def _load_argument(index: int) -> tuple[int, int, int, int]:
    # The low half is enough: the kernel reads no more of any argument that is tested here.
    return (_LOAD, 0, 0, 16 + 8 * index)


def _if_among(index: int, values: Iterable[int], then: Program, otherwise: Program, mask: int = 0) -> Program:
    listed = list(values)
    tests = [
        (_JUMP_EQUAL, len(listed) - 1 - at + len(otherwise), 0, value) for at, value in enumerate(listed)
    ]
    return (_load_argument(index), *([(_AND, 0, 0, mask)] if mask else []), *tests, *otherwise, *then)


def _if_any_bit(index: int, bits: int, then: Program, otherwise: Program) -> Program:
    return (_load_argument(index), (_JUMP_ANY_BIT, len(otherwise), 0, bits), *otherwise, *then)


def _search(ranges: list[tuple[int, Program]]) -> Program:
    if len(ranges) == 1:
        return ranges[0][1]
    middle = len(ranges) // 2
    below = _search(ranges[:middle])
    return ((_JUMP_AT_LEAST, len(below), 0, ranges[middle][0]), *below, *_search(ranges[middle:]))
