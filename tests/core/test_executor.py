"""The path of a call: permissions, confirmation, middleware, slots, retries, deadlines and output."""

import asyncio
import dataclasses
import datetime
import logging
import sys
import threading

import psutil
import pytest

from skillyard import Context, Pack, Runtime, SkillError, SkillsConfig, skill


async def outcome(runtime, name, params=None, **options):
    """The output, or the error's code."""
    result = await runtime.executor.execute(name, params, **options)
    return result.unwrap().output if result.is_ok() else result.unwrap_err().code


@skill(permissions=["admin"])
async def guarded(context: Context):
    return [context.user_id, context.session_id]


@skill
async def relay(context: Context, name: str):
    return await context.call(name)


async def test_permissions_hold_by_default_for_users_the_anonymous_and_nested_calls(start):
    runtime = await start(guarded, relay, user_permissions={"ada": ["admin"]})
    assert await outcome(runtime, "guarded") == "permission_denied"
    assert await outcome(runtime, "relay", {"name": "guarded"}, user_id="bob") == "permission_denied"
    assert await outcome(runtime, "relay", {"name": "guarded"}, user_id="ada", session_id="s") == ["ada", "s"]
    runtime.executor.permissions.revoke("ada", "admin")
    runtime.executor.permissions.grant("bob", "admin")
    assert await outcome(runtime, "guarded", user_id="ada") == "permission_denied"
    assert await outcome(runtime, "guarded", user_id="bob") == ["bob", None]


@pytest.mark.parametrize("setting", [{"anonymous_permissions": ["admin"]}, {"enforce_permissions": False}])
async def test_the_operator_can_open_a_skill_to_everyone(start, setting):
    assert await outcome(await start(guarded, **setting), "guarded") == [None, None]


async def test_a_skill_that_needs_confirmation_runs_only_when_it_is_given(start):
    wiped = []

    @skill(requires_confirmation=True)
    def wipe(disk: int):
        wiped.append(disk)

    async def only_the_first(call):
        return call.arguments["disk"] == 1

    assert await outcome(await start(wipe), "wipe", {"disk": 1}) == "confirmation_required"
    runtime = await start(wipe, confirm=only_the_first)
    assert await outcome(runtime, "wipe", {"disk": 2}) == "permission_denied"
    await outcome(runtime, "wipe", {"disk": "1"})
    await outcome(runtime, "wipe", {"disk": 3}, confirm=lambda call: True)
    assert wiped == [1, 3]


async def test_middleware_wraps_calls_in_order_and_sees_cached_ones(start):
    runtime = await start(skill(lambda n=1: [n], name="one", cacheable=True))
    seen = []

    @runtime.executor.use
    async def outer(call, next):
        output = await next(call)
        seen.append(call.cached)
        return [*output, "outer"]

    @runtime.executor.use
    async def inner(call, next):
        if call.arguments["n"] < 0:
            raise RuntimeError("refused")
        return [*await next(call), "inner"]

    assert [await outcome(runtime, "one") for _ in range(2)] == [[1, "inner", "outer"]] * 2
    assert await outcome(runtime, "one", {"n": -1}) == "failed"
    assert seen == [False, True]


async def test_sync_skills_run_side_by_side_and_leave_the_loop_free(start):
    everyone = threading.Barrier(5, timeout=20)
    runtime = await start(skill(lambda: everyone.wait(), name="meet"))
    assert sorted(await asyncio.gather(*(outcome(runtime, "meet") for _ in range(5)))) == [0, 1, 2, 3, 4]


async def test_no_more_skills_run_at_once_than_the_limit(start):
    running, most = 0, 0

    async def busy():
        nonlocal running, most
        most = max(most, running := running + 1)
        await asyncio.sleep(0.001)
        running -= 1

    runtime = await start(busy, relay, max_concurrent_executions=3)
    await asyncio.gather(*(outcome(runtime, "relay", {"name": "busy"}) for _ in range(30)))
    assert most == 3
    await asyncio.gather(*(outcome(runtime, "busy") for _ in range(30)))
    assert most == 3


async def test_nested_calls_do_not_deadlock_at_a_limit_of_one(start, write_pack):
    source = """
        import asyncio
        from skillyard import Context, SkillError

        async def fan(context: Context):
            context.progress(1, 2, "half")
            context.log("fanning")
            return await asyncio.gather(*(context.call("leaf") for _ in range(3)))

        def from_sync(context: Context):
            try:
                asyncio.run(context.call("missing"))
            except SkillError as error:
                return [error.code, context.user_id, asyncio.run(context.call("calls.fan"))]
    """

    def from_thread(context: Context):
        return asyncio.run(context.call("calls.from_sync"))

    pack = write_pack("calls", source)
    leaf = skill(lambda: 7, name="leaf")
    runtime = await start(from_thread, leaf, skill_paths=[pack], max_concurrent_executions=1, max_workers=1)
    assert await outcome(runtime, "from_thread", user_id="ada") == ["not_found", "ada", [7, 7, 7]]
    progress, logs = [], []
    await outcome(runtime, "calls.fan", on_progress=progress.append, on_log=logs.append)
    assert (progress, "".join(logs)) == ([(1, 2, "half")], "fanning\n")


async def test_a_skill_that_calls_itself_for_ever_is_stopped(start):
    async def again(context: Context):
        return await context.call("again")

    assert await outcome(await start(again), "again") == "limit_exceeded"


@pytest.mark.parametrize(
    ("retryable", "max_retries", "attempts"), [(True, 2, 3), (True, 0, 1), (False, 2, 1)]
)
async def test_only_errors_marked_retryable_are_retried(start, retryable, max_retries, attempts):
    tried = []

    async def flaky():
        tried.append(1)
        raise SkillError("busy", retryable=retryable)

    runtime = await start(flaky, relay, max_retries=max_retries)
    assert await outcome(runtime, "relay", {"name": "flaky"}) == "failed"
    assert len(tried) == attempts


@pytest.mark.parametrize(("idempotent", "expected"), [(True, "second"), (False, "timeout")])
async def test_a_timeout_is_retried_only_for_an_idempotent_skill(start, idempotent, expected):
    first = [True]

    @skill(timeout_seconds=0.05, idempotent=idempotent)
    async def slow_once():
        if first and first.pop():
            await asyncio.Event().wait()
        return "second"

    assert await outcome(await start(slow_once), "slow_once") == expected


async def test_the_default_timeout_applies_only_where_none_is_stated(start):
    async def hang():
        try:
            await asyncio.Event().wait()
        except asyncio.CancelledError:
            return "swallowed"

    stated = skill(hang, name="stated", timeout_seconds=30.0)
    runtime = await start(hang, stated, default_timeout_seconds=0.05)
    error = (await runtime.executor.execute("hang")).unwrap_err()
    assert (error.code, "0.05 seconds" in error.message) == ("timeout", True)
    assert runtime.registry.lookup("stated").definition.timeout_seconds == 30


async def test_a_nested_call_keeps_its_callers_deadline(start):
    ended = asyncio.Event()

    async def hang():
        try:
            await asyncio.Event().wait()
        finally:
            ended.set()

    @skill(timeout_seconds=0.2)
    def hurried(context: Context):
        return asyncio.run(context.call("hang"))

    assert await outcome(await start(hang, hurried), "hurried") == "timeout"
    await asyncio.wait_for(ended.wait(), 10)


async def test_cancellation_reaches_the_skill_and_frees_its_slot(start):
    began, cleaned = asyncio.Event(), asyncio.Event()

    async def hang():
        began.set()
        try:
            await asyncio.Event().wait()
        finally:
            cleaned.set()

    runtime = await start(hang, skill(lambda: 1, name="one"), max_concurrent_executions=1)
    call = asyncio.create_task(runtime.executor.execute("hang"))
    await began.wait()
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    assert cleaned.is_set()
    assert await outcome(runtime, "one") == 1


@pytest.mark.parametrize("kind", [TimeoutError, SystemExit, StopIteration, asyncio.CancelledError])
@pytest.mark.parametrize("style", ["sync", "async", "suspended"])
async def test_whatever_a_skill_raises_is_a_failure(start, kind, style):
    def sync():
        raise kind

    async def at_once():
        raise kind

    async def suspended():
        await asyncio.sleep(0)
        raise kind

    function = {"sync": sync, "async": at_once, "suspended": suspended}[style]
    assert await outcome(await start(skill(function, name="raises")), "raises") == "failed"


async def test_the_caller_gets_the_message_and_the_traceback_stays_in_the_log(start, write_pack, caplog):
    source = """
        def connect():
            fail("hunter2")

        def fail(_):
            raise ValueError("no route")
    """
    runtime = await start(skill_paths=[write_pack("db", source)])
    with caplog.at_level(logging.DEBUG, "skillyard"):
        error = (await runtime.executor.execute("db.connect")).unwrap_err()
    assert error.message == "db.connect raised ValueError: no route"
    assert "hunter2" in caplog.text


async def test_output_is_bounded_json(start):
    @dataclasses.dataclass
    class Row:
        day: datetime.date

    runtime = await start(
        skill(lambda: (Row(datetime.date(2027, 1, 1)), {1: 10**30}), name="rich"),
        skill(lambda: sys.stdout, name="strange"),
        skill(lambda: "x" * 2_000_000, name="long", output_limit_mb=1),
    )
    assert await outcome(runtime, "rich") == [{"day": "2027-01-01"}, {"1": 10**30}]
    assert "not JSON" in (await runtime.executor.execute("strange")).unwrap_err().message
    assert (
        "1 MB of output. Raise output_limit_mb"
        in (await runtime.executor.execute("long")).unwrap_err().message
    )


async def test_each_call_leaves_its_logs_and_resource_use(start, write_pack):
    source = """
        def work(fail: bool):
            print("working")
            held = bytearray(40 << 20)
            assert not fail
    """
    runtime = await start(skill_paths=[write_pack("p", source)])
    done = (await runtime.executor.execute("p.work", {"fail": False}, "ada")).unwrap()
    failed = (await runtime.executor.execute("p.work", {"fail": True})).unwrap_err()
    record = runtime.executor.history.get(done.call_id)
    assert (record.skill, record.user_id, record.error_code, record.logs) == (
        "p.work",
        "ada",
        None,
        "working\n",
    )
    assert record.peak_memory_mb > 40
    assert runtime.executor.history.get(failed.call_id).error_code == "failed"
    assert runtime.executor.history.get(failed.call_id + 1) is None


async def test_a_listener_that_raises_does_not_break_the_call(start, write_pack):
    def broken(_):
        raise BrokenPipeError

    runtime = await start(skill_paths=[write_pack("p", "def talk(): print('hello'); return 1")])
    assert await outcome(runtime, "p.talk", on_log=broken) == 1


async def test_a_task_groups_failure_names_its_cause(start):
    async def group(context: Context):
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(context.call("missing"))

    assert await outcome(await start(group), "group") == "not_found"


async def test_no_grant_gives_a_pack_the_servers_token(start, write_pack, monkeypatch):
    names = ["SKILLYARD_TOKEN", "REGION"]
    for name in names:
        monkeypatch.setenv(name, "set")
    source = f"import os\ndef read(): return [os.environ.get(name) for name in {names}]"
    pack = write_pack("p", source, f"execution: {{environment: {names}}}")
    runtime = await start(skill_paths=[pack], allow_env={"p": names})
    assert await outcome(runtime, "p.read") == "permission_denied"
    assert runtime.registry.resolve("p.read").definition.host_variables() == {"REGION": "set"}


async def test_a_pack_added_before_the_start_stays_when_builtins_are_chosen(workspace):
    def double(n: int) -> int:
        """Double a number."""
        return 2 * n

    runtime = Runtime(
        SkillsConfig(enable_builtin=True, builtin_skills=["math_calculate"], workspace=workspace)
    )
    runtime.registry.add_pack(Pack("own"), [double])
    async with runtime:
        assert {each.name for each in runtime.registry.list_skills()} == {"own.double", "math_calculate"}


async def test_workers_end_even_if_a_closing_callback_raises(workspace):
    before = set(psutil.Process().children(recursive=True))
    runtime = Runtime(SkillsConfig(enable_builtin=True, workspace=workspace))
    await runtime.start()
    assert (await runtime.executor.execute("math_calculate", {"expression": "1+1"})).is_ok()
    started = set(psutil.Process().children(recursive=True)) - before
    runtime.closing.callback(int, "no number")
    with pytest.raises(ValueError, match="no number"):
        await runtime.close()
    assert started
    assert not [process for process in started if process.is_running()]
