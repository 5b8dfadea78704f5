"""An output arrives whole and can be undone, or the call says why not."""

import asyncio
import os
import zipfile

import pytest
from changes.trees import fill, killed_at, tree

from skillyard import DestinationPath, Runtime, SkillsConfig, skill


def make(runtime, code, out="out", **more):
    return runtime.executor.execute("tools.make", {"out": out, "code": code, **more})


async def test_an_output_that_replaces_a_file_is_undone(runtime, workspace):
    fill(workspace, {"out": "old"})
    result = (await make(runtime, "out.write_text('new')", overwrite=True)).unwrap()
    assert result.metadata["changes"] == [{"path": "out", "kind": "changed"}]
    (await make(runtime, "out.mkdir(); (out / 'a').touch()", "new/deep/folder")).unwrap()
    assert [runtime.changes.undo().left for _ in range(2)] == [{}, {}]
    assert (os.listdir(workspace), (workspace / "out").read_text()) == (["out"], "old")


@pytest.mark.parametrize(("asked", "delivered"), [("all", "all.zip"), ("all.zip", "all.zip")])
async def test_an_output_to_which_a_library_adds_a_suffix_is_delivered(runtime, workspace, asked, delivered):
    result = (await make(runtime, "shutil.make_archive(str(out), 'zip')", asked)).unwrap()
    assert [result.output] == result.metadata["files"] == [str(workspace / delivered)]
    assert (zipfile.is_zipfile(result.output), os.listdir(workspace)) == (True, [delivered])


async def test_a_suffix_replaces_no_file_unasked(runtime, workspace):
    fill(workspace, {"out.zip": "mine"})
    error = (await make(runtime, "shutil.make_archive(str(out), 'zip')")).unwrap_err()
    assert ("out.zip already exists" in error.message, (workspace / "out.zip").read_text()) == (True, "mine")


async def test_a_call_that_wrote_another_name_fails_and_says_which(runtime, workspace):
    error = (await make(runtime, "out.with_suffix('.png').touch()", "chart.svg")).unwrap_err()
    assert ("wrote 'chart.png'" in error.message, os.listdir(workspace)) == (True, [])


async def test_a_child_that_the_function_did_not_wait_for_finishes_the_output(runtime, workspace):
    child = "subprocess.Popen(['sh', '-c', 'echo 1 > $0; sleep {}; echo 2 >> $0', out])"
    (await make(runtime, child.format(0.2))).unwrap()
    assert (workspace / "out").read_text() == "1\n2\n"
    error = (await make(runtime, child.format(99), overwrite=True)).unwrap_err()
    assert ("still running" in error.message, (workspace / "out").read_text()) == (True, "1\n2\n")


async def test_a_script_cannot_harm_another_calls_unfinished_output(begin, workspace):
    runtime, written, go = await begin(), asyncio.Event(), asyncio.Event()

    @skill
    async def slow(out: DestinationPath) -> None:
        """Write a file, and wait."""
        out.write_text("whole")
        written.set()
        await go.wait()

    runtime.registry.register(slow)
    (workspace / "dir").mkdir()
    call = asyncio.create_task(runtime.executor.execute("slow", {"out": "dir/out"}))
    await written.wait()
    await runtime.sh("echo > dir/.skillyard-*/out; chmod 0 dir/.skillyard-*; rm -rf dir; mv dir other")
    go.set()
    assert ((await call).is_ok(), (workspace / "dir/out").read_text()) == (True, "whole")


async def test_a_kill_while_files_are_added_leaves_none_and_a_second_try_works(workspace, tmp_path):
    @skill
    async def add(folder: DestinationPath) -> None:
        """Add files."""
        fill(folder, {f"{number}.txt": "" for number in range(300)})

    async def call(dies_at=None):
        async with Runtime(SkillsConfig(workspace=workspace, state_dir=tmp_path / "state")) as runtime:
            runtime.registry.register(add)
            if dies_at:
                link = os.link
                os.link = lambda old, new: (
                    os.kill(os.getpid(), 9) if new.endswith(dies_at) else link(old, new)
                )
            return await runtime.executor.execute("add", {"folder": "."})

    fill(workspace, {"mine": "mine"})
    assert await asyncio.to_thread(killed_at, 10**9, lambda: asyncio.run(call("/200.txt")))
    assert 100 < len(os.listdir(workspace)) < 200
    assert len((await call()).unwrap().metadata["changes"]) == len(tree(workspace)) - 1 == 300
