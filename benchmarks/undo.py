"""A script's changes with undo on, beside sandlock's copy-on-write, in one run.

pip install sandlock && python benchmarks/undo.py

Each rival runs the same command, and its result is checked. Both leave the changes in the folder.
"""

import asyncio
import io
import shutil
import statistics
import tarfile
import tempfile
import time
from pathlib import Path

from sandboxes import SYSTEM
from sandlock import Sandbox
from timing import report

from skillyard import Runtime, SkillsConfig


def pack_files(archive, count):
    with tarfile.open(archive, "w") as tar:
        for number in range(count):
            entry = tarfile.TarInfo(f"unpacked/{number // 50}/{number}.txt")
            entry.size = len(text := b"line %d\n" % number * 50)
            tar.addfile(entry, io.BytesIO(text))


def grow(workspace, count):
    for number in range(count):
        (folder := workspace / str(number // 1000) / str(number // 10)).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.txt").write_text("old\n")


async def compare(top, workspace, command, check, rounds):
    """The median times. `check` runs after each command, and is not timed."""
    config = SkillsConfig(workspace=workspace, skill_paths=[top / "skills"], state_dir=top / "state")
    async with Runtime(config) as runtime:

        async def ours():
            assert (
                (await runtime.executor.execute("do.sh", {"args": [command]})).unwrap().metadata["change_id"]
            )

        async def theirs():
            folder = str(workspace)
            sandbox = Sandbox(fs_readable=SYSTEM, fs_writable=[folder], workdir=folder, cwd=folder)
            assert sandbox.run(["bash", "-c", command]).success

        times = {"Skillyard": [], "sandlock": []}
        for _ in range(rounds + 2):
            for name, run in zip(times, (ours, theirs), strict=True):
                started = time.perf_counter()
                await run()
                times[name].append(time.perf_counter() - started)
                check()
                await asyncio.sleep(0.02)  # Neither pays for what the other still has to tidy.
    return {name: statistics.median(seconds[2:]) for name, seconds in times.items()}


async def main(top):
    (scripts := top / "skills/do/scripts").mkdir(parents=True)
    (top / "skills/do/SKILL.md").write_text("---\nname: do\ndescription: Does.\n---\nRun scripts/sh.sh.")
    (scripts / "sh.sh").write_text('eval "$1"\n')
    (small := top / "small").mkdir()
    pack_files(small / "files.tar", 2000)

    def is_unpacked():
        assert len(list(small.glob("unpacked/*/*.txt"))) == 2000
        shutil.rmtree(small / "unpacked")

    times = await compare(top, small, "tar --no-same-owner -xf files.tar", is_unpacked, 3)
    report("Unpack 2,000 files, with undo", times, 4)
    grow(large := top / "large", 20_000)

    def is_edited():
        file = large / "7/700/7000.txt"
        assert file.read_text() == "old\nnew\n"
        file.write_text("old\n")

    times = await compare(top, large, "echo new >> 7/700/7000.txt", is_edited, 40)
    report("Edit one of 20,000 files, with undo", times, 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/var/tmp") as scratch:
        asyncio.run(main(Path(scratch).resolve()))
