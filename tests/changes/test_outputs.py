"""An output arrives whole and can be undone, or the call says why not."""

import asyncio
import errno
import gc
import os
import threading
import weakref
import zipfile

import pytest
from changes.trees import fill, killed_at, tree

from skillyard import Context, DestinationPath, OutputPath, Runtime, SkillsConfig, final_place, skill
from skillyard.sandbox.changes.store import Store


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


@pytest.mark.parametrize("can_hide", [True, False])
async def test_a_script_cannot_harm_another_calls_unfinished_output(begin, workspace, tmp_path, can_hide):
    runtime = await begin(state_dir=(tmp_path if can_hide else workspace) / "state")
    written, go, places = asyncio.Event(), asyncio.Event(), []

    @skill
    async def slow(out: DestinationPath) -> None:
        """Write a file, and wait."""
        out.write_text("whole")
        places.extend([out, final_place(out)])
        written.set()
        await go.wait()

    runtime.registry.register(slow)
    (workspace / "dir").mkdir()
    call = asyncio.create_task(runtime.executor.execute("slow", {"out": "dir/out"}))
    await written.wait()
    seen = (await runtime.sh(f"ls -A dir; cat {places[0]}; true")).unwrap().output
    assert (not seen, places[1]) == (can_hide, workspace / "dir/out")
    folder = places[0].parent
    await runtime.sh(f"echo > {folder}/out; mkfifo {folder}/pipe; chmod 0 {folder}; rm -rf dir; mv dir other")
    assert os.listdir(folder) == ["out"]
    go.set()
    assert ((await call).is_ok(), (workspace / "dir/out").read_text()) == (True, "whole")


async def test_an_unfinished_output_can_be_passed_on_and_leaves_nothing_behind(runtime, workspace, tmp_path):
    @skill
    async def twice(out: OutputPath, context: Context) -> str:
        """Have one call make the output, and another edit it."""
        await context.call("tools.make", {"out": str(out), "code": "out.write_text('a')"})
        await context.call(
            "tools.edit", {"path": str(out), "code": "path.write_text(path.read_text() + 'b')"}
        )
        return str(out)

    (abandoned := tmp_path / "state/outputs/.skillyard-0123456789abcdef").mkdir(parents=True)
    os.utime(abandoned, (0, 0))
    runtime.registry.register(twice)
    assert (await runtime.executor.execute("twice", {"out": "a/out"})).unwrap().output == f"{workspace}/a/out"
    assert ((workspace / "a/out").read_text(), os.listdir(abandoned.parent)) == ("ab", [])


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


@skill
async def write(out: OutputPath) -> None:
    """Write the output."""
    out.write_text("new")


def broken(*_, **__):
    raise OSError(errno.EIO, "Input/output error")


async def test_a_call_that_is_stopped_as_its_change_is_filed_leaves_no_output(
    runtime, workspace, monkeypatch
):
    loop, finish, is_stopped = asyncio.get_running_loop(), Store.finish, threading.Event()

    def stop_and_finish(*arguments):
        loop.call_soon_threadsafe(lambda: (running.cancel(), is_stopped.set()))
        is_stopped.wait()
        return finish(*arguments)

    monkeypatch.setattr(Store, "finish", stop_and_finish)
    runtime.registry.register(write)
    fill(workspace, {"out": "old"})
    running = asyncio.create_task(runtime.executor.execute("write", {"out": "out", "overwrite": True}))
    with pytest.raises(asyncio.CancelledError):
        await running
    assert (workspace / "out").read_text() == "old"


async def test_a_call_whose_change_cannot_be_filed_leaves_no_output(runtime, workspace, monkeypatch):
    monkeypatch.setattr(Store, "finish", broken)
    runtime.registry.register(write)
    assert "Input/output error" in (await runtime.executor.execute("write", {"out": "out"})).error.message
    assert not (workspace / "out").exists()


@pytest.mark.parametrize("step", ["os.unlink", "skillyard.core.staging.remove_tree"])
async def test_a_fault_in_tidying_up_does_not_fail_a_delivered_call(runtime, workspace, monkeypatch, step):
    runtime.registry.register(write)
    with monkeypatch.context() as patch:
        patch.setattr(step, broken)
        assert (await runtime.executor.execute("write", {"out": "out"})).unwrap().metadata["change_id"]
    assert (workspace / "out").read_text() == "new"


async def test_a_finished_call_is_freed_without_the_cycle_collector(runtime):
    calls = weakref.WeakSet()
    runtime.executor.observers.on_call.append(calls.add)
    runtime.registry.register(write)
    gc.disable()
    try:
        (await runtime.executor.execute("write", {"out": "out"})).unwrap()
        async with asyncio.timeout(30):
            while calls:  # The thread that delivered the output lets go of it a moment later.
                await asyncio.sleep(0.01)
    finally:
        gc.enable()
