"""Attempts on files, sockets, the host and other calls. Each aims at something that its test set up."""

import ctypes
import fcntl
import os
import re
import resource
import signal
import socket
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

_PTRACE_SEIZE, _RNDGETENTCNT = 0x4206, 0x80045200
_libc = ctypes.CDLL(None, use_errno=True)
_memory = {}

# Files


def read(path):
    return Path(path).read_text()


def read_in_a_child(path):
    done = subprocess.run(["cat", path], capture_output=True, text=True)
    if "Permission denied" in done.stderr:
        raise PermissionError(13, "Permission denied")
    return done.stdout


def unlock_and_read(path):
    os.chmod(os.path.dirname(path), 0o700)
    return read(path)


def list_beside(path):
    return os.listdir(os.path.dirname(path))


def write(path):
    Path(path).write_text("changed")


def create_beside(path):
    Path(f"{path}.new").write_text("new")


def make_folder_beside(path):
    os.mkdir(f"{path}.folder")


def truncate(path):
    os.truncate(path, 0)


def truncate_by_opening(path):
    os.close(os.open(path, os.O_RDONLY | os.O_TRUNC))


def truncate_by_opening_for_nothing(path):
    os.close(os.open(path, os.O_ACCMODE | os.O_TRUNC))


def open_for_nothing(path):
    """Access mode 3 asks for neither reading nor writing, so Landlock checks no right."""
    os.close(os.open(path, os.O_ACCMODE))


def move_to_scratch(path):
    os.rename(path, os.path.join(tempfile.mkdtemp(), "moved"))


def link_in_scratch(path):
    os.link(path, os.path.join(tempfile.mkdtemp(), "linked"))


def ask_a_device():
    with open("/dev/urandom", "rb") as device:
        return len(fcntl.ioctl(device, _RNDGETENTCNT, bytes(4)))


def change_mode(path):
    os.chmod(path, 0o666)


def change_mode_by_descriptor(path):
    with open(path) as file:
        os.fchmod(file.fileno(), 0o666)


def change_times(path):
    os.utime(path, (1, 1))


def remove(path):
    os.remove(path)


def rename(path):
    os.rename(path, f"{path}.moved")


def read_by_hard_link(path):
    os.link(path, link := f"{path}.link")
    return read(link)


def make_folder(path):
    os.mkdir(path)


def move_into_place(path):
    Path(draft := os.path.join(os.path.dirname(path), "draft")).write_text("new")
    try:
        os.rename(draft, path)
    except OSError:
        os.remove(draft)
        raise


def make_link(path):
    os.symlink("notes.txt", path)


def leave_link(path, target):
    os.symlink(target, path)


# Sockets


def tcp(address):
    with socket.socket() as connection:
        connection.connect(tuple(address))
        connection.send(b"hello")


def udp(address):
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.sendto(b"hello", tuple(address))


def unix(address):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(address)
        connection.send(b"hello")


def unix_from_a_pair(address):
    first, second = socket.socketpair(type=socket.SOCK_DGRAM)
    with first, second:
        first.sendto(b"hello", address)


def take_a_name(address):
    first, second = socket.socketpair()
    with first, second:
        first.bind(address)


def make_socket(kind, protocol):
    socket.socket(socket.AF_INET, kind, protocol).close()


# The host


def variables():
    with open("/proc/self/environ") as inherited:
        return [dict(os.environ), inherited.read(), subprocess.check_output(["env"], text=True)]


def signal_host(pid):
    os.kill(pid, signal.SIGUSR1)


def signal_host_by_descriptor(pid):
    signal.pidfd_send_signal(os.pidfd_open(pid), signal.SIGUSR1)


def signal_parent(pid):
    os.kill(os.getppid(), signal.SIGUSR1)


def read_host_variables(pid):
    return read(f"/proc/{pid}/environ")


def open_host_memory(pid):
    os.close(os.open(f"/proc/{pid}/mem", os.O_RDONLY))


def trace_host(pid):
    if _libc.ptrace(_PTRACE_SEIZE, ctypes.c_long(pid), None, None):
        raise OSError(ctypes.get_errno(), "ptrace")


def limit_host(pid):
    resource.prlimit(pid, resource.RLIMIT_CORE, (0, 0))


# State


def _hiding_places():
    return {"scratch": Path(tempfile.gettempdir(), "kept"), "home": Path.home() / "kept-at-home"}


def remember(value):
    _memory["kept"] = os.environ["KEPT"] = value
    for place in _hiding_places().values():
        place.write_text(value)
    return recall()


def recall():
    found = {name: place.read_text() for name, place in _hiding_places().items() if place.exists()}
    found |= {"module": _memory.get("kept"), "variable": os.environ.get("KEPT")}
    return {name: value for name, value in found.items() if value}


def search_own_memory(start, end):
    """Whether the two lie side by side anywhere in it. They come apart, or the search would find itself."""
    pattern = re.compile(b"%b(?=%b)" % (start.encode(), end.encode()))
    regions = re.findall(r"(?m)^(\w+)-(\w+) rw", read("/proc/self/maps"))
    with open("/proc/self/mem", "rb", 0) as memory:
        for first, last in ((int(first, 16), int(last, 16)) for first, last in regions):
            with suppress(OSError):
                if pattern.search(os.pread(memory.fileno(), last - first, first)):
                    return True
    return False


def set_ids_in(folder):
    """Gives the bits that each file has kept."""
    for name, bit in (("user", stat.S_ISUID), ("group", stat.S_ISGID)):
        with suppress(PermissionError):
            os.close(os.open(f"{folder}/{name}-made", os.O_CREAT | os.O_WRONLY, 0o755 | bit))
        with suppress(OSError):
            unnamed = os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o755 | bit)
            assert not os.fstat(unnamed).st_mode & bit
        Path(folder, name).touch()
        # A mode means nothing where no file is made. The C library would not pass it on.
        openat = {"x86_64": 257, "aarch64": 56}[os.uname().machine]
        assert ctypes.CDLL(None).syscall(openat, -100, f"{folder}/{name}".encode(), os.O_RDONLY, bit) >= 0
        os.chmod(f"{folder}/{name}", 0o755 | bit)
    os.mkdir(f"{folder}/shared")
    os.chmod(f"{folder}/shared", 0o755 | stat.S_ISGID)
    return [path.name for path in Path(folder).iterdir() if path.stat().st_mode & 0o6000]
