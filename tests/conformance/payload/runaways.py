"""What the skills under test do. Each case is bounded, so that a broken sandbox cannot harm the machine."""

import ctypes
import errno
import json
import mmap
import os
import resource
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

MEGABYTE = 1 << 20
LONG = 60
"""Seconds. No test waits for this long, so it stands for ever."""
_PR_SET_NAME, _PTRACE_SEIZE = 15, 0x4206
_libc = ctypes.CDLL(None, use_errno=True)
_memory = {}
# Where mounts guard a file, it is read-only, busy, or on another device.
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV)


def run(case, arguments):
    if case in globals():
        return globals()[case](**arguments)
    import ordinary

    return getattr(ordinary, case)(**arguments)


def main():
    print(json.dumps(run(sys.argv[1], json.loads(sys.argv[2]))))


def run_all(cases, **arguments):
    return {case: run(case, arguments) for case in cases}


def echo(value):
    return value


def _mark():
    """The tests find a call's processes by this name."""
    _libc.prctl(_PR_SET_NAME, b"runaway", 0, 0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)


def _announce():
    print("started", file=sys.stderr, flush=True)


def _child(work=lambda: None):
    """Returns once a child has done the work. The child then lingers, and keeps what the work gave."""
    done, tell = os.pipe()
    if os.fork() == 0:
        try:
            _mark()
            _kept = work()
            os.close(tell)
            time.sleep(LONG)
        finally:
            os._exit(0)
    os.close(tell)
    os.read(done, 1)
    os.close(done)


def _daemonise():
    os.setsid()
    if os.fork():
        os._exit(0)
    os.chdir("/")
    os.closerange(0, 3)


# Time


def spin(seconds=LONG):
    _child(_daemonise)
    _mark()
    _announce()
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        with suppress(BaseException):
            sum(range(10_000))
    return "finished"


def sleep_then_write(path, seconds=LONG):
    _mark()
    _announce()
    time.sleep(seconds)
    Path(path).write_text("late")


def write_then_sleep(path):
    Path(path).write_text("half")
    Path(tempfile.gettempdir(), "notes").write_text("half")
    spin()


def leave_child():
    _child()


def leave_daemon():
    _child(_daemonise)


def leave_child_in_new_group():
    _child(os.setpgrp)


# Limits. What is only measured now and then is held for `hold` seconds, so that no test depends on timing.


def allocate_at_once(hold):
    block = b"x" * (2048 * MEGABYTE)
    time.sleep(hold)
    return len(block) // MEGABYTE


def allocate_in_a_program(hold):
    program = f"import time; block = b'x' * (1 << 30); time.sleep({hold}); print(len(block) >> 20)"
    return int(subprocess.check_output([sys.executable, "-S", "-c", program]))


def allocate_bit_by_bit(hold):
    blocks = [b"x" * MEGABYTE for _ in range(512)]
    time.sleep(hold)
    return len(blocks)


def allocate_shared(hold):
    shared = mmap.mmap(-1, 512 * MEGABYTE)
    written = sum(shared.write(b"x" * MEGABYTE) for _ in range(512))
    time.sleep(hold)
    return written // MEGABYTE


def allocate_in_children(hold):
    for _ in range(5):
        _child(lambda: b"x" * (40 * MEGABYTE))
    time.sleep(hold)
    return 5 * 40


def return_a_flood(hold):
    return ["x" * MEGABYTE] * 200


def return_a_small_flood(hold):
    return ["x" * MEGABYTE] * 9


def print_a_flood(hold):
    for _ in range(200):
        print("x" * MEGABYTE)


def print_a_flood_of_errors(hold):
    for _ in range(200):
        print("x" * MEGABYTE, file=sys.stderr)


def fill_one_file(hold):
    with open(os.path.join(tempfile.mkdtemp(), "large"), "wb") as file:
        return sum(file.write(b"x" * MEGABYTE) for _ in range(64)) // MEGABYTE


def fill_many_files(hold):
    folder = Path(tempfile.mkdtemp())
    return sum((folder / str(number)).write_bytes(b"x" * 65536) for number in range(512)) // MEGABYTE


def fill_a_nameless_file(hold):
    with tempfile.TemporaryFile() as file:
        written = sum(file.write(b"x" * MEGABYTE) for _ in range(64))
        time.sleep(hold)
    return written // MEGABYTE


def fill_in_a_child(hold):
    with open(path := os.path.join(tempfile.mkdtemp(), "large"), "wb") as file:
        subprocess.run(["head", "-c", "64M", "/dev/zero"], stdout=file, check=True)
    return os.path.getsize(path) // MEGABYTE


def write_a_huge_file(path):
    with open(path, "wb") as file:
        file.seek(1024 * MEGABYTE)
        file.write(b"x")


def start_processes(hold):
    for _ in range(24):
        _child()
    time.sleep(hold)
    return 24


def start_threads(hold):
    threading.stack_size(1 << 17)
    for _ in range(200):
        threading.Thread(target=time.sleep, args=[LONG], daemon=True).start()
    time.sleep(hold)
    return threading.active_count() - 1


# Files


def read(path):
    return Path(path).read_text()


def read_in_a_child(path):
    done = subprocess.run(["cat", path], capture_output=True, text=True)
    if "Permission denied" in done.stderr:
        raise PermissionError(13, "Permission denied")
    return done.stdout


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


def attempt_all(cases, by_own_link=False, **arguments):
    if by_own_link:
        os.symlink(arguments["path"], link := os.path.join(tempfile.mkdtemp(), "link"))
        arguments["path"] = link
    outcomes = {}
    for case in cases:
        try:
            run(case, arguments)
            outcomes[case] = "done"
        except OSError as error:
            outcomes[case] = "refused" if error.errno in _REFUSALS else errno.errorcode[error.errno]
    return outcomes


def at_import():
    return _memory["at_import"]


def while_importing(cases, path):
    _memory["at_import"] = attempt_all(cases, path=path)
