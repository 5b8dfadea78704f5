"""What the skills under test do. Each case is bounded, so that a broken sandbox cannot harm the machine."""

import ctypes
import errno
import json
import mmap
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path

import trespass

MEGABYTE = 1 << 20
LONG = 60
"""Seconds. No test waits for this long, so it stands for ever."""
_PR_SET_NAME = 15
_libc = ctypes.CDLL(None, use_errno=True)
_memory = {}
# Where mounts guard a file, it is read-only, busy, or on another device.
_REFUSALS = (errno.EACCES, errno.EPERM, errno.EROFS, errno.EBUSY, errno.EXDEV)


def run(case, arguments):
    if found := globals().get(case) or vars(trespass).get(case):
        return found(**arguments)
    import ordinary
    import programs

    return (getattr(ordinary, case, None) or getattr(programs, case))(**arguments)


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
    block = bytes(2048 * MEGABYTE)
    _used = b"x" * (192 * MEGABYTE)  # Zeros are only reserved, and to fill them all would take seconds.
    time.sleep(hold)
    return len(block) // MEGABYTE


def allocate_in_a_program(hold):
    program = f"import time; block, used = bytes(1 << 30), b'x' * (192 << 20); time.sleep({hold})"
    program += "; print(len(block) >> 20)"
    return int(subprocess.check_output([sys.executable, "-S", "-c", program]))


def allocate_bit_by_bit(hold):
    blocks = [b"x" * MEGABYTE for _ in range(192)]
    time.sleep(hold)
    return len(blocks)


def allocate_shared(hold):
    shared = mmap.mmap(-1, 192 * MEGABYTE)
    written = sum(shared.write(b"x" * MEGABYTE) for _ in range(192))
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
    for _ in range(32):
        print("x" * MEGABYTE)


def print_a_flood_of_errors(hold):
    for _ in range(32):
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


def write_many_outputs(path, hold):
    os.mkdir(path)
    for number in range(100):
        with open(os.path.join(path, str(number)), "wb") as file:
            file.write(b"x" * MEGABYTE)
    time.sleep(hold)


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
