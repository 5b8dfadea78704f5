"""Workers, callers and the server die, as real processes."""

import asyncio
import signal
import sys
from collections import Counter

import pytest
from parity.processes import SLEEPER, Command

from skillyard import skill

JOBS = """
import asyncio, sys
from skillyard import InputPath, Runtime, SkillsConfig, skill
from skillyard.servers.nats import Worker

async def work(number: int) -> int:
    "Note the start, and take a moment."
    print(number, file=starts, flush=True)
    await asyncio.sleep(0.03)
    return number

async def hold(file: InputPath) -> None:
    "Never end."
    print(-1, file=starts, flush=True)
    await asyncio.sleep(600)

async def main():
    async with Runtime(SkillsConfig(nats=sys.argv[1]), remote_skills=False) as runtime:
        for one in (skill(name="once")(work), skill(name="again", idempotent=True)(work), hold):
            runtime.registry.register(one)
        async with Worker(runtime):
            print("ready", flush=True)
            await asyncio.sleep(600)

starts = open(sys.argv[2], "a")
asyncio.run(main())
"""


@pytest.fixture
async def spawn(team, tmp_path):
    (program := tmp_path / "jobs.py").write_text(JOBS)
    processes = []

    async def spawn():
        words = (sys.executable, program, team.server.url, tmp_path / "starts")
        process = await asyncio.create_subprocess_exec(*words, stdout=-1, cwd=team.far_workspace)
        processes.append(process)
        assert await process.stdout.readline() == b"ready\n"
        return process

    yield spawn
    for process in processes:
        if process.returncode is None:
            process.kill()
        await process.communicate()


@pytest.fixture
def starts(tmp_path):
    (file := tmp_path / "starts").touch()
    return lambda: Counter(map(int, file.read_text().split()))


@pytest.fixture
def command(team):
    started = []

    def command(*words):
        started.append(Command([*words, "--nats", team.server.url], team.far_workspace))
        return started[-1]

    yield command
    for one in started:
        one.close()


async def under_load(team, starts, accident):
    """Even numbers go to the idempotent skill. Gives the calls that failed."""
    caller = await team.caller(
        max_concurrent_executions=16, nats={"url": team.server.url, "silence_seconds": 25}
    )
    names = ("again", "once")
    calls = [asyncio.create_task(caller.executor.execute(names[n % 2], {"number": n})) for n in range(400)]
    await team.until(lambda: len(starts()) > 50)
    await accident()
    outcomes, counts = await asyncio.gather(*calls), starts()
    failed = {number: outcome.error for number, outcome in enumerate(outcomes) if outcome.is_err()}
    for number, outcome in enumerate(outcomes):
        if outcome.is_ok():
            assert (outcome.value.output, counts[number] > 0) == (number, True)
        assert counts[number] <= 1 or number % 2 == 0
    assert all(
        number % 2 and error.code == "unavailable" and not error.retryable for number, error in failed.items()
    )
    assert len(failed) <= 16
    return failed, counts


async def test_every_call_gets_one_answer_when_a_worker_is_killed_under_load(team, spawn, starts):
    doomed, _ = await asyncio.gather(spawn(), spawn())

    async def kill():
        doomed.kill()

    failed, counts = await under_load(team, starts, kill)
    assert failed or max(counts.values()) > 1
    assert all("may or may not have run" in error.message for error in failed.values())


async def test_every_call_gets_one_answer_when_the_server_restarts_under_load(team, spawn, starts):
    await asyncio.gather(spawn(), spawn())

    async def restart():
        team.server.kill()
        await asyncio.to_thread(team.server.start)

    failed, _ = await under_load(team, starts, restart)
    assert failed
    assert all("connection to NATS was lost" in error.message for error in failed.values())


@pytest.mark.parametrize("accident", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_a_lost_worker_is_reported_long_before_the_timeout_and_leaves_no_files(
    team, spawn, starts, workspace, private_temporary_folder, accident
):
    doomed = await spawn()
    (workspace / "large").write_bytes(bytes(2 << 20))
    caller = await team.caller(
        nats={"url": team.server.url, "silence_seconds": 2}, limits={"*": {"timeout": 600}}
    )
    calling = asyncio.create_task(caller.executor.execute("hold", {"file": "large"}))
    await team.until(starts)
    doomed.send_signal(accident)
    assert "may or may not have run" in (await calling).unwrap_err().message
    await team.until_nothing_is_stored()
    await team.worker()
    if accident == signal.SIGSTOP:
        assert list(private_temporary_folder.rglob("large"))
    else:
        assert not list(private_temporary_folder.rglob("large"))


async def test_a_call_made_while_the_server_is_down_fails_and_is_never_sent_later(team):
    async def note(number: int) -> None:
        """Note a call."""
        noted.append(number)

    async def is_back():
        return (await execute("note", {"number": 2})).is_ok()

    await team.worker(note)
    caller = await team.caller(nats={"url": team.server.url, "silence_seconds": 2})
    execute, noted = caller.executor.execute, []
    team.server.kill()
    for _ in range(2):
        assert (await execute("note", {"number": 1})).unwrap_err().code == "unavailable"
    await asyncio.to_thread(team.server.start)
    await team.until(is_back)
    assert noted == [2]


@pytest.mark.parametrize("accident", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
async def test_the_call_of_a_lost_caller_is_ended(team, command, accident, monkeypatch):
    @skill(timeout_seconds=600)
    async def hold() -> None:
        """Never end."""
        await asyncio.sleep(600)

    monkeypatch.setattr(
        "skillyard.remote.worker.service.CALLER_PATIENCE", 1 if accident == signal.SIGSTOP else 1000
    )
    worker = await team.worker(hold, nats={"url": team.server.url, "silence_seconds": 2})
    caller = command("run", "hold").process
    await team.until(lambda: worker.calls)
    caller.send_signal(accident)
    await team.until(lambda: not worker.calls)
    caller.kill()


async def test_the_worker_command_picks_up_a_new_pack_and_drains_on_sigterm(
    team, command, write_pack, skills_folder
):
    worker = command("worker", "--skills", skills_folder, "--concurrency", 1)
    assert await asyncio.to_thread(lambda: worker.url) == team.server.url
    caller = await team.caller()
    assert (await caller.executor.execute("math_calculate", {"expression": "6*7"})).is_ok()
    write_pack("slow", SLEEPER)
    await team.until(lambda: caller.registry.get("slow.sleep"))
    calling = asyncio.create_task(caller.executor.execute("slow.sleep", {"seconds": 1}))
    await asyncio.to_thread(worker.sleeper)
    worker.process.terminate()
    assert (await calling).unwrap().output == "rested"
    assert await asyncio.to_thread(worker.finish) == 0
