"""The system call filter, for what Landlock does not govern. A call that is not named here does not exist."""

import ctypes
import errno
import os
import struct
import sys
import threading
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Literal, NamedTuple, TypeAlias

from skillyard.sandbox.linux import landlock
from skillyard.sandbox.linux.syscalls import AT_FDCWD, AUDIT_ARCH, CHANGING, HARMLESS, NUMBERS, syscall

if sys.platform != "linux":
    raise ImportError("This module needs Linux.")

Program: TypeAlias = tuple[tuple[int, int, int, int], ...]
Brokered: TypeAlias = Literal["metadata", "changes", "all"]
"""Which calls on files go to the broker."""

_LOAD, _AND, _JUMP_EQUAL, _JUMP_AT_LEAST, _JUMP_ANY_BIT, _RETURN = 0x20, 0x54, 0x15, 0x35, 0x45, 0x06
_JUMP, _LONGEST_SHORT_JUMP = 0x05, 255
_ALLOW: Program = ((_RETURN, 0, 0, 0x7FFF0000),)
_ASK_BROKER: Program = ((_RETURN, 0, 0, 0x7FC00000),)
_KILL: Program = ((_RETURN, 0, 0, 0x80000000),)
_SET_MODE_FILTER, _NEW_LISTENER, _WAIT_KILLABLE = 1, 8, 32

_NEW_NAMESPACES = 0x7E020000
_SET_IDS = 0o6000
_CREATING = os.O_CREAT | 0o20000000  # The second is O_TMPFILE without its O_DIRECTORY.
_AF_UNIX, _AF_INET, _AF_INET6, _SOCK_STREAM, _SOCK_DGRAM, _SOCK_SEQPACKET = 1, 2, 10, 1, 2, 5
_SOCKET_KIND, _USUAL_PROTOCOL, _TCP, _UDP = 0xF, 0, 6, 17
_AF_NETLINK, _NETLINK_ROUTE, _MSG_FASTOPEN = 16, 0, 0x20000000
# TCP_MD5SIG, TCP_MD5SIG_EXT and TCP_AO_ADD_KEY, which could undo the signing of `SignedLoopback`
_TCP_KEY_OPTIONS = (14, 32, 38)
# IP_OPTIONS, and IPV6_2292PKTOPTIONS and IPV6_RTHDR, which could route a granted connection by another host
_IP, _IP_ROUTE_OPTIONS, _IPV6, _IPV6_ROUTE_OPTIONS = 0, (4,), 41, (6, 57)
# FIONREAD, FIONBIO, FIONCLEX and FIOCLEX, and for sockets TIOCOUTQ and SIOCATMARK
_PLAIN_REQUESTS = (0x541B, 0x5421, 0x5450, 0x5451, 0x5411, 0x8905)
# Modes, sizes, job control and the two ends of a pair, from `asm-generic/ioctls.h`. Left out are those that
# type into a terminal, load a line discipline or reach the console.
_TERMINAL_REQUESTS = (
    *(*range(0x5401, 0x5411), 0x5413, 0x5414, 0x5420, 0x5422, 0x5424, 0x5425, 0x5429, 0x5441),
    *(0x802C542A, 0x402C542B, 0x402C542C, 0x402C542D, 0x80045430, 0x40045431, 0x40045436),
)
# SIOCGIFNAME, SIOCGIFCONF, SIOCGIFFLAGS, SIOCGIFADDR, SIOCGIFMTU and SIOCGIFINDEX
_INTERFACE_REQUESTS = (0x8910, 0x8912, 0x8913, 0x8915, 0x8921, 0x8933)
_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE = 8, 15, 1024
_IOPRIO_WHO_PROCESS = 1
_PR_SET_DUMPABLE, _PR_GET_SECCOMP = 4, 21

SIGNAL_CALLS = ("kill", "tkill", "tgkill", "rt_sigqueueinfo", "rt_tgsigqueueinfo")
TUNING_CALLS = ("prlimit64", "sched_setscheduler", "sched_setparam", "sched_setaffinity", "setpriority")
_METADATA_CALLS = ("chmod", "fchmod", "fchmodat", "utimensat", "chown", "lchown", "fchown", "fchownat")
_ENTRY_CALLS = ("mkdir", "mkdirat", "rmdir", "unlink", "unlinkat", "symlink", "symlinkat")
_MOVING_CALLS = ("rename", "renameat", "renameat2", "link", "linkat")


class Needs(NamedTuple):
    """All that a filter depends on."""

    landlock_abi: int
    brokered: Brokered = "metadata"
    has_broker: bool = True
    own_network: bool = False
    """The worker lies in a network namespace, so what it learns of interfaces is not the host's."""
    borrows: bool = True
    """The broker can copy a worker's descriptor. Otherwise it must make each one that it will need."""
    terminals: bool = False
    stands_in_for_mounts: bool = False
    """The broker must see each path that may be absolute, to give the worker a /tmp of its own."""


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


def listener_is_free() -> bool:
    """A process can have only one. Its ancestor may have taken that, as WSL2 does to mirror the network."""
    if not syscall("prctl", _PR_GET_SECCOMP):
        return True
    refusals = []

    def attempt() -> None:
        try:
            syscall("prctl", landlock.PR_SET_NO_NEW_PRIVS, 1)
            os.close(install(struct.pack("HBBI", *_ALLOW[0]), 0, with_broker=True))
        except OSError as error:
            refusals.append(error.errno)

    # A filter cannot be taken off, but it binds only the thread that sets it.
    (thread := threading.Thread(target=attempt)).start()
    thread.join()
    return errno.EBUSY not in refusals


@cache
def compile_filter(needs: Needs) -> bytes:
    rules = _rules(needs) | _socket_rules(needs)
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


def _rules(needs: Needs) -> dict[str, Program]:
    landlock_abi, brokered = needs.landlock_abi, needs.brokered
    denied = _fail(errno.EPERM)
    files = _ALLOW if brokered == "metadata" else _ASK_BROKER
    is_scoped = landlock_abi >= landlock.SCOPE_ABI
    signals = _ALLOW if is_scoped else _ASK_BROKER
    itself_or_ask = _if_among(0, [0], _ALLOW, _ASK_BROKER)
    requests = [*_PLAIN_REQUESTS, *(_TERMINAL_REQUESTS if needs.terminals else ())]
    requests += _INTERFACE_REQUESTS if needs.own_network and needs.terminals else ()

    looking_up = _ASK_BROKER if needs.stands_in_for_mounts else _ALLOW
    # Programs that walk a tree name each file from its folder, and so stay as fast as ever.
    looking_up_at = (
        _if_among(0, [AT_FDCWD & 0xFFFFFFFF], _ASK_BROKER, _ALLOW) if looking_up is _ASK_BROKER else _ALLOW
    )

    def opening(flags: int, reading: Program) -> Program:
        verdict = _if_any_bit(flags, CHANGING, files, reading) if brokered == "changes" else files
        if brokered == "all":
            verdict = _if_any_bit(flags, os.O_DIRECTORY | os.O_PATH, reading, verdict)
        # Only a call that makes a file has a mode. In others, as in jemalloc's, that register is not set.
        verdict = _if_any_bit(flags, _CREATING, _if_any_bit(flags + 1, _SET_IDS, denied, verdict), verdict)
        # Access mode 3 neither reads nor writes, so Landlock lets it open, and perhaps truncate, any file.
        verdict = _if_among(flags, [os.O_ACCMODE], denied, verdict, mask=os.O_ACCMODE)
        if landlock_abi >= landlock.TRUNCATE_ABI:
            return verdict
        return _if_among(flags, [os.O_TRUNC], denied, verdict, mask=os.O_TRUNC | os.O_ACCMODE)

    attributes = [
        f"{form}{verb}xattr" for form in ("", "l", "f") for verb in ("set", "get", "list", "remove")
    ]
    return {
        "open": opening(1, looking_up),
        "openat": opening(2, looking_up_at),
        **dict.fromkeys(("stat", "lstat", "access", "readlink", "chdir", "execve"), looking_up),
        **dict.fromkeys(("newfstatat", "statx", "faccessat", "faccessat2", "readlinkat"), looking_up_at),
        **dict.fromkeys(("inotify_init", "inotify_init1"), _ALLOW if needs.borrows else _ASK_BROKER),
        "inotify_add_watch": _ASK_BROKER,
        "creat": _if_any_bit(1, _SET_IDS, denied, files),
        "mknod": _if_any_bit(1, _SET_IDS, denied, files),
        "mknodat": _if_any_bit(2, _SET_IDS, denied, files),
        **dict.fromkeys(_ENTRY_CALLS, files),
        # The first Landlock lets nothing pass from one folder to another.
        **dict.fromkeys(_MOVING_CALLS, files if landlock_abi >= landlock.REFER_ABI else _ASK_BROKER),
        # Landlock governs none of these on every kernel, and a file's owner needs no privilege for them.
        **dict.fromkeys((*_METADATA_CALLS, "truncate"), _ASK_BROKER),
        **dict.fromkeys(attributes, _fail(errno.EOPNOTSUPP)),
        # It could fill a disk between two measurements. The C library then writes the zeros itself.
        "fallocate": _fail(errno.EOPNOTSUPP),
        "ioctl": _if_among(1, requests, _ALLOW, _fail(errno.ENOTTY)),
        "clone": _if_any_bit(0, _NEW_NAMESPACES, denied, _ALLOW),
        # With no broker to note a new group, the process stays in its own, and is told that it has moved.
        **dict.fromkeys(("setsid", "setpgid"), _ASK_BROKER if needs.has_broker else _fail(0)),
        **dict.fromkeys(SIGNAL_CALLS, signals),
        "pidfd_send_signal": _ALLOW if is_scoped else _fail(errno.ENOSYS),
        "fcntl": _if_among(1, [_F_SETOWN, _F_SETOWN_EX, _F_SETLEASE], denied, _ALLOW),
        # Once the broker is gone, the kernel would take a second listener, which could approve its calls.
        "seccomp": _if_any_bit(1, _NEW_LISTENER, _fail(errno.EBUSY), _ALLOW),
        "prctl": _if_among(0, [_PR_SET_DUMPABLE], denied, _ALLOW),
        **dict.fromkeys(TUNING_CALLS, itself_or_ask),
        "ioprio_set": _if_among(0, [_IOPRIO_WHO_PROCESS], _if_among(1, [0], _ALLOW, denied), denied),
        "setpriority": _if_among(0, [os.PRIO_PROCESS], _if_among(1, [0], _ALLOW, _ASK_BROKER), denied),
    }


def _socket_rules(needs: Needs) -> dict[str, Program]:
    refused = _fail(errno.EACCES)
    # A datagram can be sent to any socket on the machine, unless Landlock governs that.
    datagrams = [_SOCK_DGRAM] if needs.landlock_abi >= landlock.UNIX_SOCKET_ABI else []

    def unix(verdict: Program) -> Program:
        return _if_among(1, [_SOCK_STREAM, _SOCK_SEQPACKET, *datagrams], verdict, refused, mask=_SOCKET_KIND)

    tcp_or_udp = _if_among(2, [_USUAL_PROTOCOL, _TCP, _UDP], _ASK_BROKER, refused)
    tcp_or_udp = _if_among(1, [_SOCK_STREAM, _SOCK_DGRAM], tcp_or_udp, refused, mask=_SOCKET_KIND)
    made = _if_among(0, [_AF_NETLINK], _if_among(2, [_NETLINK_ROUTE], _ASK_BROKER, refused), refused)
    made = _if_among(0, [_AF_INET, _AF_INET6], tcp_or_udp, made)
    made = _if_among(0, [_AF_UNIX], unix(_ALLOW if needs.borrows else _ASK_BROKER), made)
    no_fast_open = _fail(errno.EOPNOTSUPP)  # It connects as it sends, which would pass the broker by.
    no_detours = _if_among(1, [_IP], _if_among(2, _IP_ROUTE_OPTIONS, refused, _ALLOW), _ALLOW)
    no_detours = _if_among(1, [_IPV6], _if_among(2, _IPV6_ROUTE_OPTIONS, refused, _ALLOW), no_detours)
    return {
        "socket": made if needs.has_broker else refused,
        "socketpair": _if_among(0, [_AF_UNIX], unix(_ALLOW), refused),
        **dict.fromkeys(("bind", "listen", "connect"), _ASK_BROKER),
        **dict.fromkeys(("getsockname", "getpeername"), _ASK_BROKER if needs.has_broker else _ALLOW),
        "setsockopt": _if_among(1, [_TCP], _if_among(2, _TCP_KEY_OPTIONS, refused, _ALLOW), no_detours),
        "sendmsg": _if_any_bit(2, _MSG_FASTOPEN, no_fast_open, _ALLOW),
        **dict.fromkeys(("sendto", "sendmmsg"), _if_any_bit(3, _MSG_FASTOPEN, no_fast_open, _ALLOW)),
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
    first, above = ranges[middle][0], _search(ranges[middle:])
    if len(below) > _LONGEST_SHORT_JUMP:
        return ((_JUMP_AT_LEAST, 0, 1, first), (_JUMP, 0, 0, len(below)), *below, *above)
    return ((_JUMP_AT_LEAST, len(below), 0, first), *below, *above)
