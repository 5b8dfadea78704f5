"""What the tests of changes share."""

import os
import random
import shutil
import stat
import sys
from collections import defaultdict
from pathlib import Path

from changes.churn import churn

_TOOLS = '''
import shutil, subprocess, time
from skillyard import DestinationPath, InPlacePath, OutputPath

def edit(path: InPlacePath, code: str) -> None:
    """Run code that changes a path."""
    exec(code)

def make(out: OutputPath, code: str) -> str:
    """Run code that writes an output."""
    exec(code)
    return str(out)

def add(folder: DestinationPath, count: int) -> None:
    """Add files to a folder."""
    for number in range(count):
        (folder / f"{number}.txt").write_text(str(number))
'''


def install_packs(skills):
    (scripts := skills / "do" / "scripts").mkdir(parents=True)
    (skills / "do/SKILL.md").write_text(
        "---\nname: do\ndescription: Does.\n---\nscripts/sh.sh scripts/churn.py"
    )
    (scripts / "sh.sh").write_text('eval "$1"\n')
    shutil.copy(Path(__file__).with_name("churn.py"), scripts)
    fill(skills, {"tools/pack.yaml": "name: tools\nmodule: tools.py", "tools/tools.py": _TOOLS})


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def fill_at_random(folder, seed):
    for path in folder.iterdir():
        shutil.rmtree(path) if stat.S_ISDIR(path.lstat().st_mode) else path.unlink()
    here = os.getcwd()
    os.chdir(folder)
    try:
        churn(seed, 60)
    finally:
        os.chdir(here)


def tree(folder):
    """By path: the type and mode, the content or target, and the other names of the same file."""
    statuses = {path: path.lstat() for path in folder.rglob("*")}
    names = defaultdict(set)
    for path, status in statuses.items():
        names[status.st_ino].add(path.name)
    return {
        str(path.relative_to(folder)): (
            oct(status.st_mode),
            hash(path.read_bytes())
            if stat.S_ISREG(status.st_mode)
            else path.is_symlink() and path.readlink(),
            stat.S_ISREG(status.st_mode) and sorted(names[status.st_ino]),
        )
        for path, status in statuses.items()
    }


def swap_inodes(folder, names, seed):
    """Leaves the tree as it is, but gives these files each other's numbers, as making them anew may."""
    files = [folder / name for name in sorted(names) if stat.S_ISREG((folder / name).lstat().st_mode)]
    kept = {path: (path.lstat(), path.read_bytes()) for path in files if path.lstat().st_nlink == 1}
    spares = [path.rename(folder / f"spare-{number}") for number, path in enumerate(kept)]
    random.Random(seed).shuffle(spares)
    for spare, (path, (status, content)) in zip(spares, kept.items(), strict=True):
        spare.rename(path).write_bytes(content)
        path.chmod(status.st_mode)
        os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def killed_at(step, work):
    """Run `work` in a child that dies just before its `step`th call to the system. Says whether it died."""
    if pid := os.fork():
        status = os.waitpid(pid, 0)[1]
        assert status in (0, 9)
        return status == 9

    def count(_, event, function):
        nonlocal step
        is_system = event == "c_call" and (function.__module__ == "posix" or "write" in function.__name__)
        if is_system and function.__name__ != "fspath" and (step := step - 1) < 0:
            os.kill(os.getpid(), 9)

    try:
        sys.setprofile(count)
        work()
        sys.setprofile(None)
        os._exit(0)
    finally:
        os._exit(1)
