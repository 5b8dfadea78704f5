"""Long calls: progress of our own, and the tasks extension."""

import asyncio

import pytest

from skillyard import Context, skill
from skillyard.servers.mcp import progress, tasks

TAKES_TASKS = {"extensions": {"io.modelcontextprotocol/tasks": {}}, "elicitation": {"form": {}}}


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(tasks, "LONG_CALL_SECONDS", 0.05)
    monkeypatch.setattr(progress, "SILENCE_SECONDS", 0.02)


@pytest.fixture
def slow():
    async def slow(context: Context, then: str = "") -> str:
        """Wait to be released, and perhaps call another skill."""
        context.progress(1, 2, "waiting")
        try:
            await slow.release.wait()
        except asyncio.CancelledError:
            slow.cancelled.set()
            raise
        return await context.call(then) if then else "done"

    slow.release, slow.cancelled = asyncio.Event(), asyncio.Event()
    return slow


async def send(site, method, token="anyone", capabilities=TAKES_TASKS, **params):
    headers = {"Mcp-Name": params["taskId"]} if "taskId" in params else {}
    answer = (await site.post(method, params, token, headers, capabilities)).json()
    return answer.get("result") or answer["error"]


async def task_when(site, task_id, status):
    async with asyncio.timeout(40):
        while (task := await send(site, "tasks/get", taskId=task_id))["status"] != status:
            await asyncio.sleep(0.02)
    return task


async def test_a_silent_call_sends_progress_of_its_own(serve, mode, slow, until):
    async def note(*reported):
        seen.append(reported)

    seen = []
    async with (await serve(slow)).client(mode=mode) as client:
        call = asyncio.create_task(client.call_tool("slow", progress_callback=note))
        await until(lambda: len(seen) > 3)
        slow.release.set()
        assert (await call).content[0].text == "done"
    numbers = [done for done, _, _ in seen]
    assert numbers == sorted(set(numbers))
    assert [(round(done, 2), total, message) for done, total, message in seen[:3]] == [(1, 2, "waiting")] * 3


async def test_a_long_call_becomes_a_task_that_asks_and_then_holds_the_result(serve, slow):
    @skill(requires_confirmation=True)
    async def pay() -> str:
        """Pay."""
        return "paid"

    site = await serve(slow, pay)
    task = await send(site, "tools/call", name="slow", arguments={"then": "pay"})
    assert (task["resultType"], task["status"]) == ("task", "working")
    task_id = task["taskId"]
    assert (await send(site, "tasks/get", taskId=task_id))["statusMessage"] == "waiting"
    assert (await send(site, "tasks/get", "bob", taskId=task_id))["code"] == -32602
    assert (await send(site, "tasks/get", capabilities={}, taskId=task_id))["code"] == -32021
    slow.release.set()
    [(key, form)] = (await task_when(site, task_id, "input_required"))["inputRequests"].items()
    assert form["params"]["message"] == "Run pay?"
    yes = {"action": "accept", "content": {"ok": True}}
    await send(site, "tasks/update", taskId=task_id, inputResponses={key: yes, "unknown": yes})
    result = (await task_when(site, task_id, "completed"))["result"]
    assert result["structuredContent"] == {"result": "paid"}
    await site.stop()
    await site.runtime.close()
    assert (await send(await serve(), "tasks/get", taskId=task_id))["result"] == result


async def test_a_quick_call_is_no_task_and_a_task_can_be_cancelled(serve, slow):
    site = await serve(slow)
    assert (await send(site, "tools/call", name="slow", arguments={"then": []}))["resultType"] == "complete"
    task_id = (await send(site, "tools/call", name="slow"))["taskId"]
    await send(site, "tasks/cancel", taskId=task_id)
    assert slow.cancelled.is_set()
    assert (await send(site, "tasks/get", taskId=task_id))["status"] == "cancelled"


async def test_an_older_clients_long_call_is_a_job_that_its_user_can_cancel(serve, slow):
    site = await serve(slow)
    async with site.client(mode="legacy") as client, site.http() as http:
        call = asyncio.create_task(client.call_tool("slow"))
        jobs = site.url.replace("/mcp", "/v1/jobs")
        async with asyncio.timeout(40):
            while not (listed := (await http.get(jobs)).json()["jobs"]):
                await asyncio.sleep(0.02)
        assert (await http.delete(f"{jobs}/{listed[0]['id']}")).json()["status"] == "cancelled"
        assert "was cancelled" in (await call).content[0].text
