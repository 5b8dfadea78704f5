import asyncio
import os
import shutil

import pytest

from skillyard import Context, skill

SOURCE = """
import time
from pathlib import Path

from skillyard import Context, InputPath, skill


@skill(uses_cache_folder=True)
def note(context: Context, folder: InputPath | None = None, text: str = "") -> list:
    if context.cache_folder is None:
        return [None, None]
    with (context.cache_folder / "notes").open("a+") as file:
        file.write(text)
        file.seek(0)
        return [file.read(), str(context.cache_folder)]


@skill(uses_cache_folder=True)
def fill(context: Context, folder: InputPath, megabytes: int, linger: float = 0) -> int:
    for number in range(megabytes):
        (context.cache_folder / str(number)).write_bytes(b"x" * 2**20)
    context.progress(1)
    time.sleep(linger)
    return len(list(context.cache_folder.iterdir()))


@skill(uses_cache_folder=True)
def read(path: str, folder: InputPath | None = None) -> str:
    return Path(path).read_text()


def plain(context: Context) -> bool:
    return context.cache_folder is None
"""


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def begin(start, write_pack, skills_folder, workspace, state):
    """Gives a function that runs a skill of a new runtime."""
    for name in ("one", "two"):
        write_pack(name, SOURCE, "execution: {file_limit_mb: 4}")
    for name in "abc":
        (workspace / name).mkdir()

    async def begin(**settings):
        runtime = await start(**{"skill_paths": [skills_folder], "state_dir": state, **settings})
        return lambda name, user=None, on_progress=None, **arguments: runtime.executor.execute(
            name, arguments, user, on_progress=on_progress
        )

    return begin


async def output(call):
    return (await call).unwrap().output


def megabytes_in(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file()) >> 20


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_cache_folder_outlasts_the_runtime_and_opens_to_no_other_pack_user_or_paths(
    begin, workspace, namespaces
):
    _, place = await output((await begin(namespaces=namespaces))("one.note", "ann", folder="a", text="kept"))
    run = await begin(namespaces=namespaces)
    assert await output(run("one.note", "ann", folder="a")) == ["kept", place]
    assert await output(run("one.read", "ann", folder="a", path=f"{place}/notes")) == "kept"
    for pack, user, folder in [
        ("two", "ann", "a"),
        ("one", "bo", "a"),
        ("one", None, "a"),
        ("one", "ann", "b"),
        ("one", "ann", None),
    ]:
        assert (await output(run(f"{pack}.note", user, folder=folder)))[0] == ""
        refused = await run(f"{pack}.read", user, folder=folder, path=f"{place}/notes")
        assert refused.unwrap_err().code == "permission_denied"
    assert await output(run("one.plain")) is True
    assert not list(workspace.glob("*/*"))


async def test_the_cache_is_left_behind_when_a_file_becomes_secret_or_the_folder_is_another(begin, workspace):
    (workspace / "a/pay.txt").touch()
    await output((await begin())("one.note", folder="a", text="pay"))
    run = await begin(secret_paths=[workspace / "a/pay.txt"])
    assert (await output(run("one.note", folder="a")))[0] == ""
    await output(run("one.note", folder="b", text="old"))
    (workspace / "b").rename(workspace / "moved")
    (workspace / "b").mkdir()
    assert (await output(run("one.note", folder="b")))[0] == ""


async def test_the_folders_of_a_pack_share_its_limit_and_the_oldest_go_first(begin, state):
    run = await begin()
    await output(run("two.note", text="other pack"))
    for folder, size in (("a", 2), ("b", 1), ("c", 2)):
        await output(run("one.fill", folder=folder, megabytes=size))
    assert [await output(run("one.fill", folder=folder, megabytes=0)) for folder in "abc"] == [0, 1, 2]
    assert (await output(run("two.note")))[0] == "other pack"
    error = (await run("one.fill", folder="a", megabytes=9, linger=20)).unwrap_err()
    assert (error.code, "file_limit_mb" in error.message) == ("limit_exceeded", True)
    assert megabytes_in(state / "caches") == 3


async def test_a_folder_in_use_is_not_removed_and_survives_its_calls_cancellation(begin):
    run, filled = await begin(), asyncio.Event()
    running = asyncio.create_task(
        run("one.fill", on_progress=lambda _: filled.set(), folder="a", megabytes=3, linger=60)
    )
    await filled.wait()
    await output(run("one.fill", folder="b", megabytes=3))
    assert await output(run("one.fill", folder="a", megabytes=0)) == 3
    running.cancel()
    await asyncio.wait([running])
    assert await output(run("one.fill", folder="a", megabytes=0)) == 3


async def test_a_folder_that_has_long_been_unused_is_removed(begin):
    run = await begin()
    _, place = await output(run("one.note", text="old"))
    os.utime(os.path.dirname(place), (0, 0))
    await output(run("two.note"))
    assert not os.path.exists(place)


async def test_a_call_has_no_cache_folder_if_the_state_lies_in_its_grant_or_cannot_be_written(
    begin, workspace
):
    run = await begin(state_dir=workspace / "a/state")
    assert await output(run("one.note", folder="a")) == [None, None]
    assert (await output(run("one.note", folder="b", text="x")))[0] == "x"
    shutil.rmtree(workspace / "a/state/caches")
    (workspace / "a/state/caches").touch()
    assert await output(run("one.note", folder="b")) == [None, None]


async def test_a_function_in_the_host_process_gets_a_cache_folder_too(start, state):
    @skill(uses_cache_folder=True)
    def count(context: Context) -> int:
        """Count the calls."""
        (context.cache_folder / os.urandom(4).hex()).touch()
        return len(os.listdir(context.cache_folder))

    runtime = await start(count, state_dir=state)
    assert [await output(runtime.executor.execute("count", {}, user)) for user in ("ann", "ann", "bo")] == [
        1,
        2,
        1,
    ]
