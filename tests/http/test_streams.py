import asyncio
import json

from skillyard import Context, skill
from skillyard.servers.http import events as events_module


async def events_of(response):
    fields = {}
    async for line in response.aiter_lines():
        key, _, value = line.partition(": ")
        if value:
            fields[key] = value
        elif fields:
            yield fields["event"], json.loads(fields["data"]), fields.get("id")
            fields = {}


async def all_events(client, name, **options):
    async with client.stream("POST", f"/v1/streams/{name}", **options) as response:
        assert (response.status_code, response.headers["Content-Type"]) == (200, "text/event-stream")
        return [event async for event in events_of(response)]


async def test_progress_and_log_arrive_while_the_skill_runs_and_the_result_comes_last(serve, hold):
    async def work(context: Context) -> str:
        """Report, and then wait."""
        context.progress(1, float("nan"), "begun")
        context.log("one\n\nevent: result")
        return await hold()

    client = await serve(work)
    async with client.stream("POST", "/v1/streams/work") as response:
        events = events_of(response)
        assert await anext(events) == ("progress", {"done": 1, "total": None, "message": "begun"}, None)
        assert await anext(events) == ("log", {"text": "one\n\nevent: result\n"}, None)
        hold.release.set()
        [(name, answer, call_id)] = [event async for event in events]
    plain = (await client.post("/v1/skills/work")).json()
    assert (name, answer | {"duration_ms": 0}) == ("result", plain | {"duration_ms": 0})
    assert (await client.get(f"/v1/calls/{call_id}")).json()["logs"].startswith("one")


async def test_a_failed_call_is_a_result_and_a_refused_request_is_plain_json(serve, add):
    client = await serve(add)
    [(_, answer, _)] = await all_events(client, "add", json={"a": 1})
    assert answer["error"]["code"] == "invalid_params"
    for path, options, status in [
        ("add", {"content": "{"}, 400),
        ("add?a=1", {}, 400),
        ("add", {"headers": {"Authorization": "Bearer wrong"}}, 401),
    ]:
        refused = await client.post(f"/v1/streams/{path}", **options)
        assert (refused.status_code, refused.json()["success"]) == (status, False)
    assert add.runs == 0


async def test_a_stream_holds_a_place_until_its_client_leaves_which_cancels_the_call(serve, hold):
    client = await serve(hold, max_concurrent_executions=1, max_queued_requests=0)
    async with client.stream("POST", "/v1/streams/hold"):
        await hold.started.get()
        assert (await client.post("/v1/streams/hold")).status_code == 429
    await hold.cancelled.wait()
    hold.release.set()
    assert (await all_events(client, "hold"))[-1][1]["output"] == "released"


async def test_a_silent_call_sends_heartbeats_and_a_stopping_server_still_sends_a_result(
    serve, hold, monkeypatch
):
    monkeypatch.setattr(events_module, "HEARTBEAT_SECONDS", 0.01)
    client = await serve(hold)
    async with client.stream("POST", "/v1/streams/hold") as response:
        lines = response.aiter_lines()
        assert [await anext(lines) for _ in range(6)] == [":", ""] * 3
        client.app.intake.cut_off()
        *_, name, data, _ = [line async for line in lines]
    assert name == "event: result"
    assert json.loads(data.removeprefix("data: "))["error"]["code"] == "unavailable"


async def test_a_flood_is_cut_to_its_end_and_the_gap_is_counted(serve):
    async def flood(context: Context) -> None:
        """Log 4 MB at once."""
        await asyncio.sleep(0.01)
        for number in range(4000):
            context.log(f"{number:1000}")

    (name, gap, _), *logs, _ = await all_events(await serve(flood), "flood")
    assert name == "dropped"
    assert gap["events"] > 2900
    assert [int(data["text"]) for _, data, _ in logs] == list(range(gap["events"], 4000))


async def test_the_stream_names_a_skill_that_waits_for_confirmation(serve, add):
    async def outer(context: Context) -> int:
        """Call another."""
        return await context.call("add", {"a": 1, "b": 2})

    client = await serve(outer, skill(requires_confirmation=True)(add))
    first, last = await all_events(client, "outer")
    assert first == ("unconfirmed", {"skill": "add"}, None)
    assert (last[1]["error"]["code"], add.runs) == ("confirmation_required", 0)
    assert (await all_events(client, "outer", headers={"Skillyard-Confirm": "add"}))[0][1]["output"] == 3
