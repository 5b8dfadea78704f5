import asyncio
import json
import re
from collections import Counter
from contextlib import suppress
from typing import Any

import psutil
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillyard import SkillValidationError
from skillyard.observe.audit.reader import Query
from skillyard.servers.http import Request, connections

POST, CHUNKED = "POST /v1/skills/keep", "Transfer-Encoding: chunked"


async def keep(value: Any = None) -> Any:
    """Give the value back."""
    return value


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


async def status_of(reader):
    return int((await reader.readline()).split()[1])


async def until_closed(reader):
    with suppress(ConnectionResetError):
        return await reader.read()
    return b""


async def test_a_large_body_is_refused_before_it_is_sent(serve):
    client = await serve(keep)
    reader, _ = await client.open(POST, f"Content-Length: {17 << 20}", "Expect: 100-continue")
    assert await status_of(reader) == 413
    refused = await client.post("/v1/skills/keep", content=b" " * (17 << 20))
    assert "max_request_mb" in refused.json()["error"]["message"]
    assert (await client.post("/v1/skills/keep", json={"value": "x" * 15_000_000})).status_code == 200


async def test_a_chunked_body_is_refused_at_the_limit_and_read_whole_below_it(serve):
    client = await serve(keep, max_request_mb=0.1)
    reader, _ = await client.open(POST, CHUNKED, body=chunk(b" " * 60_000) * 2)
    assert await status_of(reader) == 413
    reader, writer = await client.open(POST, CHUNKED, "Connection: close", body=chunk(b'{"value":'))
    await client.get("/health")
    writer.write(chunk(b"42}") + chunk(b""))
    assert b'"output":42' in await reader.read()


async def test_a_slow_body_gets_408_and_a_slow_head_is_dropped(serve):
    client = await serve(keep, upload_timeout_seconds=0.3, max_request_mb=0.1)
    slow_body, _ = await client.open(POST, "Content-Length: 10", body=b"{")
    silent, _ = await client.open("")
    slow_head, writer = await client.open("")
    writer.write(b"GET /hea")
    refused, writer = await client.open(POST, f"Content-Length: {1 << 30}")
    assert await status_of(refused) == 413
    writer.write(b"more")
    assert await status_of(slow_body) == 408
    assert b"upload_timeout_seconds" in await until_closed(slow_body)
    assert await until_closed(silent) == await until_closed(slow_head) == b""
    assert b"max_request_mb" in await until_closed(refused)


async def test_the_upload_timeout_does_not_end_a_call(serve):
    async def linger() -> None:
        """Outlast the timeout and its grace."""
        await asyncio.sleep(2)

    client = await serve(linger, upload_timeout_seconds=0.5)
    reader, writer = await client.open("POST /v1/skills/linger", "Content-Length: 2", "Expect: 100-continue")
    assert await reader.readuntil(b"\r\n\r\n") == b"HTTP/1.1 100 Continue\r\n\r\n"
    writer.write(b"{}")
    assert await status_of(reader) == 200


async def test_a_head_without_end_is_refused(serve):
    reader, writer = await (await serve()).open("")
    writer.write(b"GET /health HTTP/1.1\r\nX: " + b"x" * 140_000)
    assert await status_of(reader) == 400


async def test_deep_nesting_is_refused_on_both_routes(serve):
    client = await serve(keep)
    assert (await client.post("/v1/skills/keep", content='{"value":' + "[" * 99 + "]" * 99 + "}")).is_success
    for path in ("/v1/skills/keep", "/toolfs/skills/execute"):
        for body in ('{"value":' + "[" * 100 + "]" * 100 + "}", "[" * 5_000_000):
            refused = await client.post(path, content=body)
            assert refused.status_code == 400
            assert "nests deeper than 100" in refused.text


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.booleans(), st.text('[]{}"\\é\n')), min_size=1, max_size=5), st.integers(98, 103)
)
def test_nesting_is_counted_exactly_whatever_the_strings_hold(layers, depth):
    value = None
    for is_list, text in (layers * depth)[:depth]:
        value = [text, value] if is_list else {text: value}
    request = Request({}, {}, "", None, json.dumps(value).encode())
    if depth <= 100:
        assert request.json() == value
    else:
        with pytest.raises(SkillValidationError, match="nests deeper"):
            request.json()


async def test_a_full_queue_gets_429_and_then_recovers(serve, hold):
    client = await serve(hold, max_concurrent_executions=1, max_queued_requests=2)
    calls = [asyncio.create_task(client.post("/v1/skills/hold")) for _ in range(4)]
    refused = await next(asyncio.as_completed(calls))
    assert (refused.status_code, refused.headers["Retry-After"]) == (429, "1")
    assert (await client.get("/health")).status_code == 200
    hold.release.set()
    assert sorted(answer.status_code for answer in await asyncio.gather(*calls)) == [200, 200, 200, 429]
    assert (await client.get("/toolfs/hold")).status_code == 200


async def test_waiting_bodies_have_a_bound_in_all(serve, hold):
    client = await serve(hold, max_request_mb=1 / 1024)
    calls = [asyncio.create_task(client.post("/v1/skills/hold", content="{}".ljust(1024))) for _ in range(17)]
    assert (await next(asyncio.as_completed(calls))).status_code == 429
    hold.release.set()
    assert sum(answer.is_success for answer in await asyncio.gather(*calls)) == 16


OPERATIONS = b'{"operations": [{"type": "execute_code_skill", "skill_path": "/toolfs/hold"}]}'


@pytest.mark.parametrize(
    ("line", "body"),
    [("POST /v1/skills/hold", b"{}"), ("GET /toolfs/hold", b""), ("POST /toolfs/skills/execute", OPERATIONS)],
)
async def test_a_client_that_leaves_cancels_its_call_and_frees_its_place(serve, hold, caplog, line, body):
    client = await serve(hold, max_concurrent_executions=1, max_queued_requests=0)
    _, writer = await client.open(line, f"Content-Length: {len(body)}", body=body)
    await hold.started.get()
    writer.close()
    await hold.cancelled.wait()
    hold.release.set()
    assert (await client.post("/v1/skills/hold")).json()["output"] == "released"
    assert not [record for record in caplog.records if record.levelname == "ERROR"]


async def test_half_a_body_runs_nothing(serve, add):
    client = await serve(add)
    reader, writer = await client.open("POST /v1/skills/add", "Content-Length: 99", body=b'{"a":1,"b":2}')
    writer.write_eof()
    assert await until_closed(reader) == b""
    await client.get("/health")
    assert add.runs == 0


async def test_pipelined_requests_are_answered_in_order(serve, add):
    reader, writer = await (await serve(add, auth=False)).open("HEAD /health")
    for number, last in [(10, "keep-alive"), (20, "close")]:
        writer.write(
            f"GET /toolfs/add?a={number}&b=1 HTTP/1.1\r\nHost: [::1]\r\nConnection: {last}\r\n\r\n".encode()
        )
    answers = (await reader.read()).split(b"HTTP/1.1 200")
    assert answers[1].endswith(b"\r\n\r\n")
    assert b'"result":11' in answers[2]
    assert b'"result":21' in answers[3]


async def test_idle_strangers_make_room_for_a_user(serve, add, hold, monkeypatch):
    monkeypatch.setattr(connections, "MAX_CONNECTIONS", 20)
    client = await serve(add, hold)
    held = asyncio.create_task(client.post("/v1/skills/hold"))
    await hold.started.get()
    strangers = [await client.open("") for _ in range(60)]
    assert (await client.post("/v1/skills/add", json={"a": 1, "b": 2})).json()["output"] == 3
    assert [await until_closed(reader) for reader, _ in strangers[:40]] == [b""] * 40
    hold.release.set()
    assert (await held).json()["output"] == "released"


@pytest.mark.parametrize("limit", [{"upload_timeout_seconds": 0.1}, {"max_request_mb": 0.1}])
async def test_a_client_that_stops_reading_is_dropped_in_time_or_for_room(serve, limit):
    async def flood() -> str:
        """Give more than a socket holds."""
        return "x" * 30_000_000

    client = await serve(flood, **limit)
    reader, writer = await client.open("POST /v1/skills/flood")
    assert await status_of(reader) == 200
    own_address = writer.get_extra_info("sockname")
    async with asyncio.timeout(30):
        while any(each.raddr == own_address for each in psutil.Process().net_connections()):
            await asyncio.sleep(0.1)
    assert len(await until_closed(reader)) < 30_000_000


async def test_a_burst_is_on_record_before_it_is_answered_and_so_is_a_call_that_still_runs(
    serve, add, hold, tmp_path
):
    client = await serve(add, hold, audit_dir=tmp_path / "audit")

    def recorded():
        records = map(json.loads, Query().lines_in(tmp_path / "audit"))
        return {record.get("call_id"): record["outcome"] for record in records}

    async def answered(reader):
        head = await reader.readuntil(b"\r\n\r\n")
        assert recorded()[int(re.search(rb"skillyard-call-id: (\d+)", head)[1])] == "ok"

    connections = [await client.open("") for _ in range(21)]
    for number, (_, writer) in enumerate(connections):
        path = "add?a=1&b=2" if number != 10 else "hold"
        writer.write(f"GET /toolfs/{path} HTTP/1.1\r\nHost: localhost\r\n".encode())
        writer.write(f"Authorization: Bearer {client.token}\r\n\r\n".encode())
    held, _ = connections.pop(10)
    await asyncio.gather(*(answered(reader) for reader, _ in connections))
    await hold.started.get()
    await asyncio.sleep(0)
    assert Counter(recorded().values()) == {"ok": 20, "started": 1}
    hold.release.set()
    await answered(held)


async def test_a_client_that_has_finished_sending_still_gets_a_quick_answer(serve):
    reader, writer = await (await serve(keep)).open("GET /health")
    writer.write_eof()
    assert (await reader.read()).startswith(b"HTTP/1.1 200")
