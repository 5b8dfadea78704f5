"""Time, memory and output, and the life of workers and of compiled code."""

import asyncio
import os

import psutil
import pytest
from wasm.calling import act, component, failure, module, output, running

PAGES_IN_A_MEGABYTE = 16


def workers():
    return [child for child in psutil.Process().children() if "wasm.serving" in " ".join(child.cmdline())]


def grow(megabytes, memory=0):
    grown = f"(memory.grow {memory} (i32.const {megabytes * PAGES_IN_A_MEGABYTE}))"
    return f"(if (i32.lt_s {grown} (i32.const 0)) (then unreachable))"


@pytest.mark.parametrize("case", ["spin", "sleep"])
async def test_a_deadline_ends_its_own_guest_and_no_other(load, zig, case):
    runtime = await load(zig["execute"], skills={"patient": None, "hasty": {"execution": {"timeout": 0.3}}})
    await asyncio.gather(*(act(runtime, "sleep", "pack.patient", seconds=0) for _ in range(2)))
    neighbour = await running(runtime, case, skill="pack.patient")
    lines = []
    while not lines:  # On a busy machine, the deadline can pass before a worker is ready.
        assert "0.3 seconds" in await failure(
            act(runtime, case, "pack.hasty", on_log=lines.append), "timeout"
        )
    assert (neighbour.done(), len(workers())) == (False, 1)
    neighbour.cancel()
    await asyncio.wait([neighbour])
    assert (neighbour.cancelled(), workers()) == (True, [])
    assert await output(act(runtime, "sleep", "pack.patient", seconds=0)) is None


async def test_a_deadline_covers_a_start_function(load):
    runtime = await load(module(extra="(func $first (loop (br 0))) (start $first)"), execution={"timeout": 1})
    await failure(runtime.executor.execute("pack"), "timeout")


async def test_a_guest_that_starts_more_slowly_than_its_deadline_runs_in_the_end(load):
    runtime = await load(module(), execution={"timeout": 0.02})
    await failure(runtime.executor.execute("pack"), "timeout")
    while (outcome := await runtime.executor.execute("pack")).is_err():
        assert outcome.unwrap_err().code == "timeout"
    assert outcome.unwrap().output == 7


@pytest.mark.parametrize(
    ("case", "setting", "enough"),
    [
        ("allocate_at_once", "memory_limit_mb", 3000),
        ("allocate_bit_by_bit", "memory_limit_mb", 3000),
        ("return_a_flood", "output_limit_mb", 32),
        ("print_a_flood_of_errors", "output_limit_mb", 32),
    ],
)
async def test_a_greedy_guest_is_told_the_setting_that_lets_it_finish(load, zig, case, setting, enough):
    skills = {"tight": {"execution": {setting: 16}}, "roomy": {"execution": {setting: enough}}}
    runtime = await load(zig["execute"], skills=skills)
    message = await failure(act(runtime, case, "pack.tight"), "limit_exceeded")
    assert f"its 16 MB of {setting.split('_')[0]}. Raise execution.{setting}" in message
    assert await output(act(runtime, "echo", "pack.tight", value=1)) == 1
    assert (await act(runtime, case, "pack.roomy")).is_ok()


@pytest.mark.parametrize(
    "code",
    [
        module(memory='(memory (export "memory") 400)'),
        module(grow(1) * 20),
        component(grow(1) * 20),
        module(extra="(table 500000 funcref)"),
        module(extra="(table 100000 funcref)" * 4),
        module(memory='(memory (export "memory") 160) (memory 160) (memory 160)'),
        module("(drop (array.new_default $bytes (i32.const 40000000)))", "(type $bytes (array (mut i8)))"),
    ],
    ids=["at the start", "growing", "component", "a table", "tables", "memories", "collected objects"],
)
async def test_every_kind_of_memory_counts(load, code):
    skills = {"tight": {"execution": {"memory_limit_mb": 16}}, "roomy": None}
    runtime = await load(code, skills=skills)
    assert "memory_limit_mb" in await failure(runtime.executor.execute("pack.tight"), "limit_exceeded")
    assert await output(runtime.executor.execute("pack.roomy")) == 7
    assert "memory_limit_mb" in await failure(runtime.executor.execute("pack.tight"), "limit_exceeded")


@pytest.mark.parametrize(
    "code",
    [
        module(grow(10, 1) + grow(10, 2), memory='(memory (export "memory") 1) (memory 1) (memory 1)'),
        module(
            "(if (i32.lt_s (table.grow (ref.null func) (i32.const 500000)) (i32.const 0))"
            " (then unreachable))",
            "(table 1 funcref)",
        ),
    ],
    ids=["memories", "a table"],
)
async def test_growth_past_the_limit_is_refused(load, code):
    runtime = await load(code, skills={"tight": {"execution": {"memory_limit_mb": 16}}, "roomy": None})
    assert "memory_limit_mb" in await failure(runtime.executor.execute("pack.tight"), "failed")
    assert await output(runtime.executor.execute("pack.roomy")) == 7


async def test_a_request_that_cannot_fit_is_refused(load, guest):
    runtime = await load(guest, execution={"memory_limit_mb": 4})
    for size in (3_900_000, 5_000_000):
        await failure(act(runtime, "echo", value="x" * size), "limit_exceeded")
    assert await output(act(runtime, "echo", value=1)) == 1


async def test_idle_workers_retire_and_a_killed_one_is_replaced(load, zig):
    others = set(psutil.Process().children())
    runtime = await load(zig["execute"], {"worker_idle_seconds": 0.3})
    assert workers() == []
    call = await running(runtime, "sleep")
    workers()[0].kill()
    assert "SIGKILL" in await failure(call, "failed")
    assert await output(act(runtime, "echo", value=1)) == 1
    while set(psutil.Process().children()) - others:
        await asyncio.sleep(0.05)


async def test_closing_the_runtime_ends_its_guests(load, zig):
    runtime = await load(zig["execute"])
    call = await running(runtime, "spin")
    await runtime.close()
    assert workers() == []
    await failure(call, "failed")
    assert "closed" in await failure(act(runtime, "echo"), "unavailable")


@pytest.fixture
def answer_of(load, tmp_path):
    async def answer_of(number):
        runtime = await load(module().replace(":7", f":{number}"), {"state_dir": tmp_path / "state"})
        return await output(runtime.executor.execute("pack"))

    return answer_of


@pytest.fixture
def cached(tmp_path):
    return lambda: {path: path.stat().st_ino for path in (tmp_path / "state" / "wasm").iterdir()}


async def test_compiled_code_is_kept_by_content_and_privately(answer_of, cached):
    assert await answer_of(1) == 1
    first = cached()
    assert await answer_of(2) == 2
    assert await answer_of(1) == 1
    assert first.items() < cached().items()
    assert len(cached()) == 2
    assert not any((path.stat().st_mode | path.parent.stat().st_mode) & 0o077 for path in cached())


@pytest.mark.parametrize("harm", ["changed", "cut", "swapped", "open to others"])
async def test_compiled_code_that_cannot_be_trusted_is_made_again(answer_of, cached, tmp_path, harm):
    await answer_of(1)
    (path,) = cached()
    code = path.read_bytes()
    os.link(path, old := tmp_path / "old")
    if harm == "swapped":
        await answer_of(2)
        (other,) = cached().keys() - {path}
        path.unlink()
        other.rename(path.with_name(path.name[:-64] + other.name[-64:]))
    elif harm == "open to others":
        path.chmod(0o666)
    else:
        assert b'"result":1' in code
        path.write_bytes(code.replace(b'"result":1', b'"result":2') if harm == "changed" else code[:4096])
    assert await answer_of(1) == 1
    assert [*cached()] == [path]
    assert not path.samefile(old)


async def test_a_cache_that_cannot_be_written_stops_nothing(answer_of, tmp_path):
    (tmp_path / "state").mkdir()
    (tmp_path / "state" / "wasm").write_text("in the way")
    assert await answer_of(1) == 1
