import asyncio
import itertools

import pytest

from skillyard import Context, InputPath, OutputPath, SkillError, skill


def counter(**options):
    runs = itertools.count(1)

    @skill(cacheable=True, **options)
    async def count(key: str = "a", padding: int = 0):
        run = next(runs)
        await asyncio.sleep(0)
        return [run, "x" * padding]

    return count


async def run_number(runtime, user=None, **params):
    return (await runtime.executor.execute("count", params, user)).unwrap().output[0]


async def test_a_repeat_is_a_copy_and_says_that_it_is_cached(start):
    runtime = await start(counter())
    first = (await runtime.executor.execute("count", {})).unwrap()
    first.output.append("changed")
    second = (await runtime.executor.execute("count", {"padding": "0", "key": "a"})).unwrap()
    assert (first.cached, second.cached, second.output) == (False, True, [1, ""])


async def test_the_key_covers_the_user_the_arguments_and_the_skill(start):
    runtime = await start(counter())
    assert [await run_number(runtime, user) for user in ("ada", "bob", None, "ada")] == [1, 2, 3, 1]
    assert await run_number(runtime, "ada", key="b") == 4
    runtime.registry.remove("count")
    runtime.registry.register(counter())
    assert await run_number(runtime, "bob") == 1


async def test_a_changed_file_or_folder_is_read_again(start, workspace):
    @skill(cacheable=True)
    def read(path: InputPath):
        return (path if path.is_file() else path / "a.txt").read_text()

    runtime = await start(read)
    for path in ("a.txt", "."):
        for text in ("one", "two"):
            (workspace / "a.txt").write_text(text)
            results = [(await runtime.executor.execute("read", {"path": path})).unwrap() for _ in range(2)]
            assert [(result.output, result.cached) for result in results] == [(text, False), (text, True)]


async def test_a_call_that_writes_is_never_answered_from_the_cache(start, workspace):
    @skill(cacheable=True)
    def write(path: OutputPath):
        path.write_text("made")

    runtime = await start(write)
    for _ in range(2):
        await runtime.executor.execute("write", {"path": "a.txt"})
        assert (workspace / "a.txt").read_text() == "made"
        (workspace / "a.txt").unlink()


async def test_identical_calls_in_flight_run_once(start):
    runtime = await start(counter())
    assert await asyncio.gather(*(run_number(runtime) for _ in range(5))) == [1] * 5


async def test_a_cancelled_call_does_not_take_its_twins_along(start):
    runtime = await start(counter())
    first, second = (asyncio.create_task(run_number(runtime)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == 2


async def test_a_failure_is_not_remembered(start):
    answers = iter([SkillError("down"), "up"])

    @skill(cacheable=True)
    async def status():
        if isinstance(answer := next(answers), Exception):
            raise answer
        return answer

    runtime = await start(status)
    assert [(await runtime.executor.execute("status")).is_ok() for _ in range(3)] == [False, True, True]


@pytest.mark.parametrize("setting", [{"cache_enabled": False}, {"cache_ttl_seconds": 1e-9}])
async def test_the_cache_can_be_off_or_expire(start, setting):
    runtime = await start(counter(), **setting)
    assert [await run_number(runtime) for _ in range(2)] == [1, 2]


async def test_the_least_recently_used_result_makes_room(start):
    runtime = await start(counter(), cache_limit_mb=1)
    assert [await run_number(runtime, key=key, padding=400_000) for key in "abacab"] == [1, 2, 1, 3, 1, 4]


async def test_a_result_that_depends_on_a_nested_calls_file_is_not_remembered(start, workspace):
    def read(path: InputPath):
        return path.read_text()

    @skill(cacheable=True)
    async def notes(context: Context):
        return await context.call("read", {"path": "notes.txt"})

    runtime = await start(read, notes)
    for text in ("one", "two"):
        (workspace / "notes.txt").write_text(text)
        assert (await runtime.executor.execute("notes")).unwrap().output == text
