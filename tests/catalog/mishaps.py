"""Organises a folder while things go wrong, in a process of its own: mishaps.py MISHAP FOLDER"""

import asyncio
import ctypes
import errno
import itertools
import os
import resource
import signal
import stat
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from skillyard import Runtime, SkillError, SkillsConfig
from skillyard.catalog.file_organizer import journal, moving
from skillyard.catalog.file_organizer.runs import organize_folder, undo_run

QUIET = SimpleNamespace(progress=lambda *_: None, process_limit=1)


def own_mounts():
    """The commands that give a private mount namespace here."""
    ways = ["unshare", "--mount"], ["unshare", "--map-root-user", "--mount"]
    return [way for way in ways if subprocess.run([*way, "true"], capture_output=True).returncode == 0]


def organize(folder, by="type", dry_run=False, context=QUIET, **topics):
    return organize_folder(folder, by, dry_run, topics, 10_000, context)


def undo(folder):
    return undo_run(folder, 10_000, QUIET)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def snapshot(folder):
    def describe(path):
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            return status.st_mode, status.st_ino, path.is_symlink() and os.readlink(path)
        return status.st_mode, status.st_ino, status.st_nlink, status.st_mtime_ns, path.read_bytes()

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def is_killed_at(point, work, folder):
    """SIGKILL comes as the journal or the mover starts or ends its nth call into the system."""
    if (pid := os.fork()) == 0:
        points = itertools.count()

        def watch(frame, event, called):
            is_system = getattr(called, "__module__", "") == "posix" and called is not os.fspath
            changes = is_system and called.__name__ not in ("stat", "lstat", "listdir", "_path_splitroot_ex")
            if (changes or frame.f_code.co_name == "rename_without_replacing") and next(points) == point:
                os.kill(os.getpid(), signal.SIGKILL)

        try:
            sys.setprofile(watch)
            work(folder)
            os._exit(0)
        finally:
            os._exit(1)
    code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    assert code in (0, -signal.SIGKILL)
    return bool(code)


def kills(folder):
    fill(folder, {"a.txt": "a", "b.png": "b", "Images": "no folder", "Documents/a.txt": "older"})
    os.link(folder / "a.txt", folder / "twin.txt")
    before, states = snapshot(folder), set()
    for work in (organize, undo):
        for point in itertools.count():
            if work is undo:
                organize(folder)
            killed = is_killed_at(point, work, folder)
            states.add((work, *sorted(snapshot(folder))))
            assert undo(folder)["not_undone"] == []
            assert snapshot(folder) == before, (work, point)
            if not killed:
                break
    print(len(states))


def kills_where_renaming_cannot_refuse(folder):
    def refuse(*_):
        ctypes.set_errno(errno.EINVAL)
        return -1

    moving._renameat2 = lambda: refuse
    kills(folder)


def file_size_limit(folder):
    fill(folder, {f"{number}.txt": "x" for number in range(50)})
    before = snapshot(folder)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    try:
        organize(folder)
    except SkillError as error:
        print(error.message)
    assert snapshot(folder) == before


async def _full_disk(folder):
    def resize(options):
        subprocess.run(["mount", "-o", f"remount,{options}", "tmpfs", folder], check=True)

    def use_up_the_space():
        with suppress(OSError), open(folder / "filler", "wb", buffering=0) as file:
            while True:
                file.write(bytes(4096))

    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m,nr_inodes=100", "tmpfs", folder], check=True)
    fill(downloads := folder / "downloads", {"a.txt": "a", "b.png": "b", "c.zip": "c", "d.mp3": "d"})
    before = snapshot(downloads)
    config = SkillsConfig(enable_builtin=True, builtin_skills=["file-organizer"], workspace=folder)
    async with Runtime(config) as runtime:

        async def call(name, **arguments):
            arguments["directory"] = "downloads"
            result = await runtime.executor.execute(f"file-organizer.{name}", arguments)
            print(result.unwrap_err().message if result.is_err() else result.unwrap().output["summary"])

        use_up_the_space()
        await call("organize", dry_run=False)
        assert snapshot(downloads) == before

        (folder / "filler").unlink()
        # Room for the journal, its folder and two of the four others.
        resize(f"nr_inodes={os.statvfs(folder).f_files - os.statvfs(folder).f_ffree + 4}")
        await call("organize", dry_run=False)
        assert snapshot(downloads) == before

        resize("nr_inodes=100")
        await call("organize", dry_run=False)
        assert (downloads / journal.FOLDER).exists()
        use_up_the_space()
        resize(f"nr_inodes={os.statvfs(folder).f_files - os.statvfs(folder).f_ffree}")
        assert os.statvfs(folder).f_bfree == os.statvfs(folder).f_ffree == 0
        await call("undo")
        assert snapshot(downloads) == before


def full_disk(folder):
    asyncio.run(_full_disk(folder))


if __name__ == "__main__":
    globals()[sys.argv[1]](Path(sys.argv[2]))
