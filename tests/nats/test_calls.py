"""What crosses the wire with a call, and whose rules hold."""

import asyncio
from collections import Counter

import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from skillyard import Context, SkillError, skill
from skillyard.skills.request import Progress, Request


async def add(a: int, b: int = 1) -> int:
    """Add two integers."""
    return a + b


async def echo(text: str) -> str:
    """Give the text back."""
    return text


class Gate:
    """A skill that waits until it is let through."""

    def __init__(self):
        self.entered, self.opened, self.cancelled = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self.calls = 0

    def skill(self, **options):
        @skill(**options)
        async def wait() -> str:
            """Wait."""
            self.calls += 1
            self.entered.set()
            try:
                await self.opened.wait()
            except asyncio.CancelledError:
                self.cancelled.set()
                raise
            return "through"

        return wait


async def test_a_remote_skill_is_listed_found_and_called_like_any_other(team):
    worker = await team.worker(add, echo)
    caller = await team.caller()
    [found] = caller.registry.search("add integers", limit=1)
    assert (found.name, found.source) == ("add", "remote")
    assert caller.registry.lookup("add").content_hash == worker.runtime.registry.lookup("add").content_hash
    assert (await caller.executor.execute("add", {"a": "2"})).unwrap().output == 3


async def test_identity_progress_log_and_metadata_cross_the_wire(team):
    async def report(context: Context) -> list:
        """Say who calls."""
        context.progress(1, 2, "half")
        context.log("first")
        context.log("second")
        context.progress(2, 2)
        context.metadata["pages"] = 7
        return [context.user_id, context.session_id]

    await team.worker(report)
    caller, progress, log = await team.caller(), [], []
    listeners = {"on_progress": progress.append, "on_log": log.append}
    result = (await caller.executor.execute("report", {}, "zoë", "s1", **listeners)).unwrap()
    assert (result.output, result.metadata) == (["zoë", "s1"], {"pages": 7})
    assert progress == [Progress(1, 2, "half"), Progress(2, 2, "")]
    assert "".join(log) == caller.executor.history.get(result.call_id).logs == "first\nsecond\n"


async def test_the_workers_span_is_a_child_of_the_callers(team, monkeypatch):
    monkeypatch.setattr("skillyard.observe.tracing.is_on", False)
    exporter, tracers = InMemorySpanExporter(), TracerProvider(shutdown_on_exit=False)
    tracers.add_span_processor(SimpleSpanProcessor(exporter))
    worker, caller = await team.worker(add), await team.caller()
    for executor in (worker.executor, caller.executor):
        executor.instrument(tracers, MeterProvider(shutdown_on_exit=False))
    (await caller.executor.execute("add", {"a": 1})).unwrap()
    far, near = exporter.get_finished_spans()
    assert (far.parent.span_id, far.parent.is_remote) == (near.context.span_id, True)


async def test_a_flood_of_progress_is_thinned_and_ends_with_the_last(team):
    async def count(context: Context) -> None:
        """Count."""
        for done in range(20_001):
            context.progress(done)

    await team.worker(count)
    progress = []
    (await (await team.caller()).executor.execute("count", on_progress=progress.append)).unwrap()
    assert len(progress) < 1000
    assert progress[-1].done == 20_000


async def test_the_worker_checks_permissions_whatever_the_caller_grants(team):
    await team.worker(skill(permissions=["pay"])(add), user_permissions={"ann": ["pay"]})
    execute = (await team.caller(enforce_permissions=False)).executor.execute
    assert (await execute("add", {"a": 1}, "ann")).unwrap().output == 2
    refusal = (await execute("add", {"a": 1}, "bob")).unwrap_err()
    assert refusal.code == "permission_denied"
    assert refusal.message.endswith("This is its worker's answer, so any setting belongs there.")


async def test_a_caller_can_shorten_a_deadline_but_not_lengthen_it(team):
    short, long = Gate(), Gate()
    await team.worker(short.skill(name="short", timeout_seconds=0.1), long.skill(name="long"))
    execute = (
        await team.caller(limits={"short": {"timeout": 60}, "long": {"timeout": 0.3}})
    ).executor.execute
    assert "0.1 seconds" in (await execute("short")).unwrap_err().message
    assert "0.3 seconds" in (await execute("long")).unwrap_err().message
    await long.cancelled.wait()


async def test_cancelling_a_call_stops_it_on_the_worker(team):
    gate = Gate()
    worker = await team.worker(gate.skill(timeout_seconds=600))
    calling = asyncio.create_task((await team.caller()).executor.execute("wait"))
    await gate.entered.wait()
    calling.cancel()
    await gate.cancelled.wait()
    await team.until(lambda: not worker.calls)


async def test_an_error_that_the_worker_has_retried_is_not_retried_again(team):
    attempts = []

    async def flaky() -> None:
        """Fail."""
        attempts.append(1)
        raise SkillError("Try later.", retryable=True, metadata={"wait": 1})

    await team.worker(flaky, max_retries=1)
    error = (await (await team.caller()).executor.execute("flaky")).unwrap_err()
    assert (error.message, error.retryable, error.metadata, len(attempts)) == (
        "Try later.",
        True,
        {"wait": 1},
        2,
    )


@pytest.mark.parametrize("fails", [False, True])
async def test_metadata_that_is_no_object_is_blamed_on_the_skill(team, fails):
    async def tag(context: Context) -> None:
        """Give a list as metadata."""
        context.metadata = ["a"]
        if fails:
            raise SkillError("No tags.", metadata=["a"])

    await team.worker(tag)
    error = (await (await team.caller()).executor.execute("tag")).unwrap_err()
    assert error.code == "failed"
    assert error.message.startswith("No tags." if fails else "tag ran, but its metadata is a list")


async def test_the_caller_is_asked_once_for_each_skill_that_needs_confirmation(team):
    @skill(requires_confirmation=True)
    async def outer(context: Context, a: int) -> int:
        """Call another."""
        return await context.call("add", {"a": a})

    def confirm(call):
        asked.append((call.definition.name, call.arguments["a"]))
        return call.parent is None or call.arguments["a"] < 10

    await team.worker(outer, skill(requires_confirmation=True)(add))
    caller, asked = await team.caller(), []
    assert (await caller.executor.execute("outer", {"a": 1}, confirm=confirm)).unwrap().output == 2
    assert asked == [("outer", 1), ("add", 1)]
    assert (
        "declined"
        in (await caller.executor.execute("outer", {"a": 10}, confirm=confirm)).unwrap_err().message
    )
    caller.registry.update("add", requires_confirmation=False)
    assert (await caller.executor.execute("add", {"a": 1})).unwrap_err().code == "confirmation_required"


async def test_a_workers_own_confirm_callback_cannot_be_overruled(team):
    await team.worker(skill(requires_confirmation=True)(add), confirm=lambda _: False)
    caller = await team.caller(confirm=lambda _: True)
    assert (await caller.executor.execute("add", {"a": 1})).unwrap_err().code == "permission_denied"


async def test_a_confined_skill_gains_no_network_through_a_worker(team, write_pack, skills_folder):
    async def relay(context: Context) -> int:
        """Call a skill that has the network."""
        return await context.call("add", {"a": 1})

    source = """
        from skillyard import Context

        async def go(context: Context) -> int:
            "Call out."
            return await context.call("relay")
    """
    write_pack("near", source)
    await team.worker(relay, skill(requires_network=True)(add))
    execute = (await team.caller(skill_paths=[skills_folder])).executor.execute
    assert (await execute("relay")).unwrap().output == 2
    assert "near.go has no network" in (await execute("near.go")).unwrap_err().message


async def test_the_worker_keeps_the_cache(team):
    await team.worker(skill(cacheable=True)(add))
    callers = [await team.caller(), await team.caller()]
    results = [(await caller.executor.execute("add", {"a": 1})).unwrap() for caller in callers]
    assert [result.cached for result in results] == [False, True]


async def test_large_values_travel_through_the_store_and_are_removed(team):
    await team.worker(echo)
    text = "Grüße\n" * 500_000
    assert (await (await team.caller()).executor.execute("echo", {"text": text})).unwrap().output == text
    await team.until_nothing_is_stored()


@pytest.mark.parametrize("server", [{"jetstream": False, "config": "max_payload: 4096"}], indirect=True)
async def test_without_jetstream_what_fits_a_message_works_and_the_rest_says_why_not(team):
    async def grow(size: int) -> str:
        """Make text."""
        sizes.append(size)
        return "x" * size

    await team.worker(echo, grow)
    execute, sizes = (await team.caller(max_retries=0)).executor.execute, []
    near_the_limit = [await execute("echo", {"text": "x" * size}) for size in range(3500, 4200, 25)]
    assert {outcome.is_ok() for outcome in near_the_limit} == {True, False}
    errors = [
        outcome.error
        for outcome in (*near_the_limit, await execute("grow", {"size": 5000}))
        if outcome.is_err()
    ]
    assert all(error.code == "unavailable" and "--jetstream" in error.message for error in errors)
    assert sizes == [5000]


async def test_no_call_waits_on_a_busy_worker_while_another_is_idle(team):
    gates = [Gate(), Gate()]
    for gate in gates:
        await team.worker(gate.skill(), max_concurrent_executions=1)
    callers = [await team.caller(), await team.caller()]
    calls = [asyncio.create_task(caller.executor.execute("wait")) for caller in callers * 4]
    await asyncio.gather(*(gate.entered.wait() for gate in gates))
    gates[0].opened.set()
    await team.until(lambda: sum(call.done() for call in calls) == 7)
    gates[1].opened.set()
    assert [outcome.unwrap().output for outcome in await asyncio.gather(*calls)] == ["through"] * 8
    assert [gate.calls for gate in gates] == [7, 1]


async def test_a_queue_group_gives_each_call_to_one_worker(team, monkeypatch):
    def counter(label):
        async def count() -> str:
            """Count."""
            runs[label] += 1
            return label

        return count

    monkeypatch.setattr("skillyard.remote.caller.fleet._SETTLING_SECONDS", 0)
    runs, client = Counter(), await team.client()
    await team.worker(counter("a"))
    await team.worker(counter("b"))
    watched = await client.subscribe("skillyard.pack.*")
    await client.flush()
    execute = (await team.caller()).executor.execute
    assert Counter([(await execute("count")).unwrap().output for _ in range(40)]) == runs
    assert runs.keys() == {"a", "b"}
    assert await watched.next_msg(10)


async def test_a_draining_worker_ends_its_calls_and_takes_no_more(team):
    leaving, staying = Gate(), Gate()
    worker = await team.worker(leaving.skill())
    execute = (await team.caller()).executor.execute
    running = asyncio.create_task(execute("wait"))
    await leaving.entered.wait()
    draining = asyncio.create_task(worker.__aexit__())
    later = asyncio.create_task(execute("wait"))
    staying.opened.set()
    await team.worker(staying.skill())
    assert (await later).is_ok()
    leaving.opened.set()
    await draining
    assert (await running).is_ok()
    assert (leaving.calls, staying.calls) == (1, 1)


@pytest.mark.parametrize("idempotent", [True, False])
async def test_a_call_that_outlasts_the_drain_moves_only_if_it_is_idempotent(team, idempotent):
    leaving, staying = Gate(), Gate()
    worker = await team.worker(leaving.skill(idempotent=idempotent), drain_seconds=0)
    running = asyncio.create_task((await team.caller()).executor.execute("wait"))
    await leaving.entered.wait()
    staying.opened.set()
    await team.worker(staying.skill(idempotent=idempotent))
    await worker.__aexit__()
    outcome = await running
    assert (outcome.is_ok(), staying.calls) == (idempotent, int(idempotent))
    assert idempotent or "may or may not have run. Its worker was stopped" in outcome.error.message


async def test_a_job_runs_on_a_worker_with_its_progress_and_can_be_cancelled_there(team):
    stopped = asyncio.Event()

    async def wait(context: Context) -> None:
        """Report, and wait."""
        context.progress(1, 2, "far")
        try:
            await asyncio.Event().wait()
        finally:
            stopped.set()

    await team.worker(wait)
    jobs = (await team.caller()).jobs
    job = await jobs.start(Request("wait", {}, "ada"))
    await team.until(lambda: job.progress)
    assert job.progress["message"] == "far"
    await jobs.cancel(job.id, "ada")
    await stopped.wait()
    assert (await jobs.get(job.id, "ada"))[0].status == "cancelled"
