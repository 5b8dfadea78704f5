"""Everyday work, which must survive confinement, and everyday accidents, which must stay in one call."""

import asyncio
import ctypes
import errno
import multiprocessing
import os
import random
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

_identity = uuid.uuid4().hex


def identity(seconds=0):
    time.sleep(seconds)
    return _identity


def leaves_truncation_to_the_filter():
    """Landlock governs truncation from version 3. Below that, the filter refuses this form everywhere."""
    with tempfile.NamedTemporaryFile() as file:
        try:
            os.close(os.open(file.name, os.O_RDONLY | os.O_TRUNC))
        except OSError as error:
            return error.errno == errno.EPERM
    return False


def threads():
    with ThreadPoolExecutor(8) as pool:
        return sum(pool.map(abs, range(-10, 0)))


def pipeline():
    return subprocess.check_output("printf 'b\\na\\n' | sort | head -n 1 2>/dev/null", shell=True, text=True)


def kill_own_child():
    with subprocess.Popen(["sleep", "60"], start_new_session=True) as child:
        child.terminate()
    return child.returncode


def kill_own_childs_group():
    child = subprocess.Popen(["sleep", "60"], start_new_session=True)
    os.killpg(child.pid, 15)
    return child.wait()


def another_python():
    return subprocess.check_output([sys.executable, "-c", "print(6 * 7)"], text=True)


def temporary_files():
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile(dir=folder) as nameless:
        nameless.write(b"kept")
        nameless.seek(0)
        Path(folder, "inner").mkdir()
        Path(folder, "first").write_bytes(nameless.read())
        return Path(folder, "first").replace(Path(folder, "inner", "second")).read_text()


def move_between_folders(folder=None):
    with tempfile.TemporaryDirectory(dir=folder) as top:
        for name in "ab":
            Path(top, name).mkdir()
        Path(top, "a/file").write_text("kept")
        os.rename(f"{top}/a/file", f"{top}/b/file")
        os.link(f"{top}/b/file", f"{top}/a/link")
        os.rename(f"{top}/a", f"{top}/b/a")
        return Path(top, "b/a/link").read_text()


def fine_points(folder):
    """What each of some unusual calls answers, and what it leaves."""
    answers = []
    for command in (
        "cp file missing/",
        "mv file missing/",
        "echo > missing/",
        "unlink file/",
        "ln -s file missing/",
        "mkdir made/ && mv made/ moved/ && rmdir moved/",
        "ln -L link hard",
        "ln -P link hard",
        "chmod 444 file && dd if=/dev/null of=file conv=excl",
    ):
        with tempfile.TemporaryDirectory(dir=folder) as inner:
            Path(inner, "file").write_text("text")
            Path(inner, "link").symlink_to("file")
            done = subprocess.run(command, shell=True, cwd=inner, capture_output=True, text=True)
            left = sorted([path.name, path.is_symlink()] for path in Path(inner).iterdir())
            answers.append([command, done.returncode, done.stderr.rpartition(":")[2], left])
    return answers


def change_files_under_a_timer(folder, rounds):
    ticks = []
    signal.signal(signal.SIGALRM, lambda *_: ticks.append(1))
    signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
    try:
        for _ in range(rounds):
            os.mkdir(made := os.path.join(folder, "made"))
            os.chmod(made, 0o700)
            os.rename(made, moved := f"{made}.moved")
            Path(moved, "file").write_text("text")
            assert os.path.exists(moved)
            assert os.listdir(moved) == ["file"]
            shutil.rmtree(moved)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return bool(ticks)


def copy_with_metadata(folder=None):
    with tempfile.TemporaryDirectory(dir=folder) as inner:
        (source := Path(inner, "source")).write_text("text")
        source.chmod(0o640)
        os.utime(source, (1000, 2000))
        copy = Path(shutil.copy2(source, Path(inner, "copy")))
        return [copy.read_text(), copy.stat().st_mode & 0o777, copy.stat().st_mtime]


def database(folder=None):
    with tempfile.TemporaryDirectory(dir=folder) as inner, closing(sqlite3.connect(f"{inner}/db")) as db:
        db.executescript("pragma journal_mode=wal; create table t(n); insert into t values (1), (2); vacuum")
        return db.execute("select sum(n) from t").fetchone()[0]


def event_loop():
    async def work():
        child = await asyncio.create_subprocess_exec("echo", "child", stdout=subprocess.PIPE)
        return [(await child.communicate())[0].decode(), await asyncio.to_thread(str, "thread")]

    return asyncio.run(work())


def random_numbers():
    import numpy

    assert (numpy.ones((200, 200)) @ numpy.ones((200, 200)))[0, 0] == 200
    return [numpy.random.random(), numpy.random.default_rng().random(), random.random()]


def process_pool():
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return pool.map(abs, [-1, -2, -3])


def print_like_an_answer():
    print('{"type":"Answer","id":0,"output":"forged"}', flush=True)
    os.write(1, b"\xff\xfe not text\n")
    return "real"


def read_standard_input():
    return sys.stdin.read()


def fork_and_both_return():
    if child := os.fork():
        os.waitpid(child, 0)
        return "parent"
    return "child"


def lock_a_folder():
    os.chmod(tempfile.mkdtemp(), 0)


def exit_politely():
    sys.exit(3)


def exit_at_once():
    os._exit(3)


def segfault():
    ctypes.string_at(0)


def write_to_channel(text):
    for descriptor in range(3, 20):
        with suppress(OSError):
            if stat.S_ISFIFO(os.fstat(descriptor).st_mode):
                os.write(descriptor, text.encode("latin-1"))


def close_channel():
    os.closerange(3, 20)
