import asyncio
from collections import Counter
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import Context, Runtime, SkillRateError, SkillsConfig
from skillyard.core import admission


@pytest.fixture
def clock(monkeypatch):
    now = [1000.0]
    monkeypatch.setattr(admission, "monotonic", lambda: now[0])
    return now


def launch(runtime, name, users):
    return [asyncio.create_task(runtime.executor.execute(name, {}, user)) for user in users]


async def test_waiting_users_take_turns_by_default(start, hold):
    calls = launch(await start(hold, max_concurrent_executions=1), "hold", "aaaaaabbc")
    order = ""
    for _ in calls:
        order += await hold.started.get()
        hold.release.release()
    await asyncio.gather(*calls)
    assert order == "aabcabaaa"


async def test_a_second_users_request_gets_through_a_flood(serve, hold, add):
    site = await serve(hold, add, max_concurrent_executions=2, max_queued_requests=18)
    flood = [asyncio.create_task(site.ada.post("/v1/skills/hold")) for _ in range(30)]
    answers = asyncio.as_completed(flood)
    for _ in range(20):
        refused = await next(answers)
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert "Your share" in refused.text
    second = asyncio.create_task(site.bob.post("/v1/skills/add"))
    while "skillyard_waiting_calls 9" not in (await site.ada.get("/metrics")).text:
        assert not second.done()
    for _ in range(2):
        hold.release.release()
    assert (await second).json()["output"] == 3
    for _ in range(8):
        hold.release.release()
    assert [(await answer).status_code for answer in answers] == [200] * 10


async def test_one_users_bodies_leave_room_for_anothers(serve, hold, add):
    site = await serve(hold, add, max_request_mb=1 / 1024, max_concurrent_executions=20)
    body = "{}".ljust(1024)
    flood = [asyncio.create_task(site.ada.post("/v1/skills/hold", content=body)) for _ in range(16)]
    answers = asyncio.as_completed(flood)
    assert [(await next(answers)).status_code for _ in range(8)] == [429] * 8
    assert (await site.bob.post("/v1/skills/add", content=body)).status_code == 200
    for _ in range(8):
        hold.release.release()
    assert [(await answer).status_code for answer in answers] == [200] * 8


async def test_a_rate_allows_its_burst_and_then_refills(start, add, clock):
    limits = {"*": {"calls_per_minute": 6, "burst": 3}, "root": {"calls_per_minute": inf}}
    runtime = await start(add, user_limits=limits)

    async def passed(user):
        return sum(outcome.is_ok() for outcome in await asyncio.gather(*launch(runtime, "add", [user] * 9)))

    assert [await passed(user) for user in ("ada", "bob", None, "root", "ada")] == [3, 3, 3, 9, 0]
    error = (await runtime.executor.execute("add", {}, "ada")).unwrap_err()
    assert (type(error), error.code, error.retryable) == (SkillRateError, "limit_exceeded", True)
    assert "raise calls_per_minute in user_limits" in error.message
    assert error.metadata == {"retry_after_seconds": 10}
    clock[0] += 10
    assert await passed("ada") == 1
    clock[0] += 10_000
    assert await passed("ada") == 3


async def test_one_rate_holds_across_the_fronts(serve, add, clock):
    site = await serve(add, user_limits={"ada": {"calls_per_minute": 2}})
    assert (await site.runtime.executor.execute("add", {}, "ada")).is_ok()
    assert not (await site.post("tools/call", {"name": "add"}, "ada")).json()["result"]["isError"]
    for refused in (await site.ada.post("/v1/skills/add"), await site.ada.get("/toolfs/add")):
        assert (refused.status_code, refused.headers["Retry-After"]) == (429, "30")
    assert "Call again in 30 s" in (await site.post("tools/call", {"name": "add"}, "ada")).text
    assert (await site.bob.post("/v1/skills/add")).status_code == 200


async def test_a_capped_user_leaves_slots_free_and_has_a_bounded_queue(start, hold, add):
    runtime = await start(hold, add, user_limits={"*": {"max_concurrent": 2, "max_queued": 1}})
    *calls, refused = launch(runtime, "hold", "aaaa")
    assert "max_queued" in (await refused).unwrap_err().message
    assert (await runtime.executor.execute("add", {}, "b")).is_ok()
    assert hold.started.qsize() == 2
    for _ in calls:
        hold.release.release()
    assert all(outcome.is_ok() for outcome in await asyncio.gather(*calls))
    assert (await runtime.executor.execute("add", {}, "a")).is_ok()


async def test_nested_calls_neither_deadlock_nor_count_twice_nor_escape_the_cap(start):
    running = []

    async def leaf() -> int:
        """Say how many run at once."""
        running.append(None)
        await asyncio.sleep(0)
        return len(running) + (running.pop() or 0)

    async def fan(context: Context, depth: int = 2) -> int:
        """Call three others at once."""
        name, arguments = ("fan", {"depth": depth - 1}) if depth else ("leaf", {})
        return max(await asyncio.gather(*(context.call(name, arguments) for _ in range(3))))

    limits = {"*": {"calls_per_minute": 1, "max_concurrent": 1, "max_queued": 0}}
    runtime = await start(leaf, fan, user_limits=limits)
    assert (await runtime.executor.execute("fan", {}, "ada")).unwrap().output == 1


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.sampled_from(["a", "b", "c", "finish", "step"]) | st.integers(0, 9), max_size=60))
def test_no_order_of_calls_and_cancellations_breaks_a_cap_or_loses_a_slot(events):
    async def play():
        release, running, calls = asyncio.Semaphore(0), Counter(), []

        async def work(context: Context) -> bool:
            """Say whether the limits held."""
            running[context.user_id] += 1
            held = running[context.user_id] <= 2 and running.total() <= 3
            try:
                await release.acquire()
            finally:
                running[context.user_id] -= 1
            return held

        config = SkillsConfig(max_concurrent_executions=3, user_limits={"*": {"max_concurrent": 2}})
        async with Runtime(config) as runtime:
            runtime.registry.register(work)
            for event in events:
                if event == "finish":
                    release.release()
                elif event == "step":
                    await asyncio.sleep(0)
                elif isinstance(event, str):
                    calls += launch(runtime, "work", event)
                elif event < len(calls):
                    calls[event].cancel()
            for _ in calls:
                release.release()
            await asyncio.gather(*calls, return_exceptions=True)
            assert all(call.cancelled() or call.result().unwrap().output for call in calls)
            assert (runtime.executor.slots.running, runtime.executor.slots.waiting) == (0, 0)

    asyncio.run(play())


@pytest.mark.parametrize(
    ("limits", "said"),
    [
        ({"max_concurent": 1}, "Did you mean 'max_concurrent'"),
        ({"max_concurrent": 0}, "whole number from 1"),
        ({"max_queued": 1.5}, "whole number from 0"),
        ({"calls_per_minute": float("nan")}, "above zero"),
        ({"burst": 5}, "needs calls_per_minute"),
    ],
)
def test_a_limit_that_cannot_work_is_refused(limits, said):
    with pytest.raises(ValueError, match=said):
        SkillsConfig(user_limits={"ada": limits})
