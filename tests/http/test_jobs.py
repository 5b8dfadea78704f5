"""Calls that outlive their request, and results that outlive the server."""

import asyncio
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import httpx2
import pytest

from skillyard import Context, SkillUnavailableError, skill
from skillyard.jobs.records import JobRecords

SLOW = '''
import time
from skillyard import Context

def work(context: Context) -> None:
    """Work for long."""
    context.progress(1, 2, "half")
    time.sleep(100)

def quick() -> int:
    """Be done."""
    return 42
'''


async def job_when(client, job_id, condition=lambda job: job["status"] != "running"):
    async with asyncio.timeout(40):
        while not condition(job := (await client.get(f"/v1/jobs/{job_id}")).json()):
            await asyncio.sleep(0.02)
    return job


async def test_a_job_outlives_its_request_and_only_its_user_sees_it(serve, hold):
    async def report(context: Context) -> str:
        """Report, and wait."""
        context.progress(1, 4, "reading")
        context.log("begun")
        return await context.call("hold")

    client = await serve(hold, report, user_tokens={"bob": "bob"})
    started = await client.post("/v1/jobs/report", headers={"Connection": "close"})
    assert started.status_code == 202
    job_id = started.json()["id"]
    assert started.url.join(started.headers["Location"]).path == f"/v1/jobs/{job_id}"
    await hold.started.get()
    job = (await client.get(f"/v1/jobs/{job_id}")).json()
    assert (job["status"], job["result"], job["logs"]) == ("running", None, "begun\n")
    assert job["progress"] == {"done": 1, "total": 4, "message": "reading"}
    bob = {"Authorization": "Bearer bob"}
    for method in ("GET", "DELETE"):
        assert (await client.request(method, f"/v1/jobs/{job_id}", headers=bob)).status_code == 404
    assert (await client.get("/v1/jobs", headers=bob)).json() == {"jobs": []}
    hold.release.set()
    job = await job_when(client, job_id)
    assert (job["status"], job["result"]["output"]) == ("succeeded", "released")
    assert [(each["id"], each["status"]) for each in (await client.get("/v1/jobs")).json()["jobs"]] == [
        (job_id, "succeeded")
    ]
    assert (await client.delete(f"/v1/jobs/{job_id}")).json() == job


async def test_a_request_that_is_refused_makes_no_job_and_a_failure_is_a_result(serve, add):
    async def broken() -> None:
        """Fail."""
        raise ValueError("no good")

    client = await serve(add, broken, skill(name="ask", requires_confirmation=True)(broken))
    names = ("nothing", "add", "ask")
    assert [(await client.post(f"/v1/jobs/{name}")).status_code for name in names] == [404, 400, 428]
    assert (await client.get("/v1/jobs")).json() == {"jobs": []}
    started = await client.post("/v1/jobs/ask", headers={"Skillyard-Confirm": "ask"})
    job = await job_when(client, started.json()["id"])
    assert (job["status"], job["result"]["error"]["code"]) == ("failed", "failed")


@pytest.mark.parametrize("through_another_process", [False, True])
async def test_a_cancelled_job_stops(serve, hold, through_another_process):
    client = await serve(hold)
    job_id = (await client.post("/v1/jobs/hold")).json()["id"]
    await hold.started.get()
    other = await serve() if through_another_process else client
    assert (await other.delete(f"/v1/jobs/{job_id}")).is_success
    await hold.cancelled.wait()
    assert (await job_when(other, job_id))["status"] == "cancelled"


async def test_open_jobs_are_bounded_for_each_user(serve, hold):
    client = await serve(hold, max_concurrent_executions=1, max_queued_requests=1, user_tokens={"bob": "bob"})
    answers = [await client.post("/v1/jobs/hold") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [202, 202, 429]
    assert answers[2].headers["Retry-After"] == "1"
    assert (await client.post("/v1/jobs/hold", headers={"Authorization": "Bearer bob"})).status_code == 202


async def test_old_results_make_room_and_the_newest_is_kept(serve):
    async def large() -> str:
        """Give 0.6 MB."""
        return "x" * 600_000

    client, ids = await serve(large, job_limit_mb=1), []
    for _ in range(4):
        ids.append((await client.post("/v1/jobs/large")).json()["id"])
        await job_when(client, ids[-1])
    assert [job["id"] for job in (await client.get("/v1/jobs")).json()["jobs"]] == [ids[3], ids[2]]


@pytest.mark.parametrize(("signal", "cause"), [("kill", "crashed"), ("terminate", "stopped")])
async def test_results_outlive_the_server_and_an_open_job_says_that_it_was_cut_short(
    command, serve, write_pack, workspace, signal, cause
):
    write_pack("slow", SLOW)
    (workspace / "skillyard.yaml").write_text("drain_seconds: 0")
    server = command("--config", "skillyard.yaml", SKILLYARD_TOKEN="t")
    url = await asyncio.to_thread(getattr, server, "url")
    async with httpx2.AsyncClient(
        base_url=url, headers={"Authorization": "Bearer t"}, trust_env=False
    ) as old:
        done, cut = [(await old.post(f"/v1/jobs/slow.{name}")).json()["id"] for name in ("quick", "work")]
        await job_when(old, done)
        await job_when(old, cut, lambda job: job["progress"])
        new = await serve(skill_paths=[write_pack("slow", SLOW)])
        assert (await new.get(f"/v1/jobs/{cut}")).json()["status"] == "running"
    getattr(server.process, signal)()
    job = await job_when(new, cut)
    assert job["status"] == "interrupted"
    assert f"The server {cause}" in job["result"]["error"]["message"]
    assert (await job_when(new, done))["result"]["output"] == 42
    assert new.runtime.executor.history.recent() == []


def test_jobs_of_version_1_open_whole_and_a_newer_version_is_refused(tmp_path):
    shutil.copy(Path(__file__).with_name("jobs-version-1.sqlite"), tmp_path / "jobs.sqlite")
    with closing(JobRecords(tmp_path, "sample", 1e10, 1e9)) as records:
        assert [job.status for job in records.newest("ada", 10)] == ["interrupted", "succeeded"]
        job, ending = records.get("first", "ada")
        assert (job.skill, job.progress["done"], ending.logs) == ("math_calculate", 1, "begun\n")
        assert json.loads(bytes(ending.result))["output"] == 42
    with closing(sqlite3.connect(tmp_path / "jobs.sqlite")) as jobs:
        jobs.execute("PRAGMA user_version = 2")
    with pytest.raises(SkillUnavailableError, match="newer Skillyard"):
        JobRecords(tmp_path, "sample", 1e10, 1e9).newest("ada", 10)


@pytest.mark.parametrize(
    ("ending", "kept"), [("cancel", ["cancelled"]), ("long", ["succeeded"]), ("quick", [])]
)
async def test_a_streamed_job_is_kept_unless_it_was_quick(serve, hold, monkeypatch, ending, kept):
    monkeypatch.setattr("skillyard.servers.http.streams.KEPT_AFTER_SECONDS", 0 if ending == "long" else 999)
    client = await serve(hold)
    streaming = asyncio.create_task(client.post("/v1/streams/hold", headers={"Skillyard-Job": "yes"}))
    await hold.started.get()
    if ending == "cancel":
        [job] = (await client.get("/v1/jobs")).json()["jobs"]
        assert (await client.delete(f"/v1/jobs/{job['id']}")).json()["status"] == "cancelled"
    hold.release.set()
    await streaming
    assert [job["status"] for job in (await client.get("/v1/jobs")).json()["jobs"]] == kept
