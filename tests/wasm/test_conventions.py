"""Requests, answers, and guests that keep to neither."""

import asyncio
import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from wasm.calling import ANSWER, act, component, failure, module, output
from wasmtime import wat2wasm

from skillyard.sandbox.linux import landlock
from skillyard.sandbox.wasm.binary import description_section, read_description
from skillyard.toolfs import ToolFS


async def test_a_pack_with_no_skills_is_one_skill_that_takes_any_object(load, guest):
    runtime = await load(guest, version="1.2.0", description="Echoes.")
    (definition,) = runtime.registry.list_skills()
    assert (definition.name, definition.source, definition.sandbox_level) == ("pack", "wasm", "strict")
    assert (definition.version, definition.description) == ("1.2.0", "Echoes.")
    data = {"text": 'naïve "🙂"\n\0', "nested": [1, {"none": None}]}
    request = await output(runtime.executor.execute("pack", data))
    assert request == {"operation": "pack", "path": "/toolfs/pack", "data": data}
    request = (await ToolFS(runtime).read("/toolfs/pack/find?text=AI"))["result"]
    assert request == {"operation": "find", "path": "/toolfs/pack/find?text=AI", "data": {"query": "AI"}}
    request = (await ToolFS(runtime).read("/toolfs/pack?text=7&top_k=5&all=true&id=007&v=1.10"))["result"]
    assert request["data"] == {"query": "7", "top_k": 5, "all": True, "id": "007", "v": "1.10"}


async def test_listed_skills_have_their_own_operations_and_checked_arguments(load, guest):
    skills = {"find": {"parameters": {"top_k": {"type": "integer", "default": 5}}}, "other": None}
    runtime = await load(guest, mount_path="/toolfs/docs", skills=skills)
    request = await output(runtime.executor.execute("pack.find"))
    assert request == {"operation": "find", "path": "/toolfs/docs", "data": {"top_k": 5}}
    assert "top_k" in await failure(runtime.executor.execute("pack.find", {"topk": 1}), "invalid_params")
    request = (await ToolFS(runtime).read("/toolfs/docs/other?any=word"))["result"]
    assert request == {"operation": "other", "path": "/toolfs/docs/other?any=word", "data": {"any": "word"}}


async def test_requests_and_answers_of_every_size_arrive_whole(load, guest):
    runtime = await load(guest)
    for size in (0, 65_400, 65_536, 6_000_000, 10, 300_000):
        text = ("0123456789" * 600_000)[:size]
        assert await output(act(runtime, "echo", value=text)) == text


async def test_no_state_passes_from_one_call_to_the_next(load, guest):
    runtime = await load(guest)
    for _ in range(3):
        assert await output(act(runtime, "count_calls", value="secret")) == [1, ""]


async def test_memory_that_a_call_has_grown_is_blank_for_the_next(load):
    last_word = "(i32.const 20000000)"
    body = f"""(drop (memory.grow (i32.const 400)))
      (if (i32.or (i32.load {last_word}) (i32.load (i32.const 70000))) (then unreachable))
      (i32.store {last_word} (i32.const 1)) (i32.store (i32.const 70000) (i32.const 1))"""
    runtime = await load(module(body))
    assert [await output(runtime.executor.execute("pack")) for _ in range(3)] == [7] * 3


async def test_calls_made_side_by_side_get_their_own_answers(load, guest):
    runtime = await load(guest, {"max_workers": 3})
    assert await asyncio.gather(*(output(act(runtime, "echo", value=n)) for n in range(20))) == [*range(20)]


async def test_a_calls_log_and_peak_memory_are_recorded(load, guest):
    runtime, calls, lines = await load(guest), [], []

    @runtime.executor.use
    async def record(call, next):
        calls.append(call)
        return await next(call)

    await output(act(runtime, "log", value="é" * 5000, on_log=lines.append))
    await output(act(runtime, "return_a_flood"))
    assert calls[0].logs == "".join(lines) == "é" * 5000
    assert calls[1].logs == ""
    assert 0 < calls[0].peak_memory_mb < 20 < calls[1].peak_memory_mb


async def test_a_component_that_exports_execute_answers(load):
    assert await output((await load(component())).executor.execute("pack")) == 7


async def test_a_reactor_is_initialized_before_it_is_called(load):
    start = """(global $ready (mut i32) (i32.const 0))
      (func (export "_initialize") (global.set $ready (i32.const 1)))"""
    runtime = await load(module("(if (i32.eqz (global.get $ready)) (then unreachable))", start))
    assert await output(runtime.executor.execute("pack")) == 7


@pytest.mark.parametrize("status", [0, 1])
async def test_a_component_runs_as_a_wasi_command(load, status):
    runtime = await load(f"""(component
      (import "wasi:io/error@0.2.0" (instance $errors (export "error" (type (sub resource)))))
      (alias export $errors "error" (type $error))
      (import "wasi:io/streams@0.2.0" (instance $streams
        (export "output-stream" (type $stream (sub resource)))
        (export "error" (type $inner (eq $error)))
        (type $cases (variant (case "last-operation-failed" (own $inner)) (case "closed")))
        (export "stream-error" (type $failure (eq $cases)))
        (export "[method]output-stream.blocking-write-and-flush"
          (func (param "self" (borrow $stream)) (param "contents" (list u8))
            (result (result (error $failure)))))))
      (alias export $streams "output-stream" (type $stream))
      (import "wasi:cli/stdout@0.2.0" (instance $stdout
        (export "output-stream" (type $inner (eq $stream)))
        (export "get-stdout" (func (result (own $inner))))))
      (core module $data (memory (export "memory") 1) {ANSWER})
      (core instance $data (instantiate $data))
      (core func $open (canon lower (func $stdout "get-stdout")))
      (core func $write (canon lower (func $streams "[method]output-stream.blocking-write-and-flush")
        (memory (core memory $data "memory"))))
      (core module $code
        (import "" "open" (func $open (result i32))) (import "" "write" (func $write (param i32 i32 i32 i32)))
        (func (export "run") (result i32)
          (call $write (call $open) (i32.const 16) (i32.const 27) (i32.const 64)) (i32.const {status})))
      (core instance $guest
        (instantiate $code (with "" (instance (export "open" (func $open)) (export "write" (func $write))))))
      (func $run (result (result)) (canon lift (core func $guest "run")))
      (instance (export "wasi:cli/run@0.2.0") (export "run" (func $run))))""")
    call = runtime.executor.execute("pack")
    assert "status 1" in await failure(call, "failed") if status else await output(call) == 7


async def test_a_refusal_or_a_malformed_answer_is_explained(load, guest):
    runtime = await load(guest)
    for answer, code, words in [
        ('{"success": false, "error": "no such index"}', "failed", "pack failed: no such index"),
        ('{"success": false, "error": {"line": 3}}', "failed", '{"line":3}'),
        ('{"success": false, "code": 404}', "failed", "gave no reason"),
        ('{"success": false, "error": "too long", "code": "invalid_params"}', "invalid_params", "too long"),
        ("", "failed", "It answered nothing"),
        ('Loading...\n{"success": true}', "failed", "logs to stderr. It answered 'Loading..."),
        ('{"result": 1}', "failed", "missing required field `success`"),
        ('{"success": "yes"}', "failed", "Expected `bool`"),
        ('{"success": true, "result": ' + "[" * 100_000, "failed", "must answer with JSON"),
    ]:
        assert words in await failure(act(runtime, "answer", value=answer), code)


async def test_an_answer_may_carry_metadata_and_an_unused_error(load, guest):
    answer = json.dumps({"success": True, "result": 0, "error": "", "metadata": {"pages": 2}}) + "\r\n"
    result = (await act(await load(guest), "answer", value=answer)).unwrap()
    assert (result.output, result.metadata) == (0, {"pages": 2})


async def test_a_trap_or_an_exit_fails_only_its_own_call(load, guest):
    runtime = await load(guest)
    assert "trapped: wasm `unreachable`" in await failure(act(runtime, "trap"), "failed")
    assert "status 3. Its last output: last words" in await failure(act(runtime, "exit_at_once"), "failed")
    assert await output(act(runtime, "echo", value=1)) == 1


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (module("(drop (i32.load (i32.const -4)))"), "trapped: out of bounds memory access"),
        (module("(call $again)", "(func $again (call $again))"), "trapped: call stack exhausted"),
        (module(extra="(func $first unreachable) (start $first)"), "trapped: wasm `unreachable`"),
        (module("(return (i64.const -1))"), "outside its memory"),
        (module().replace("(i32.const 1024)", "(i32.const 65535)"), "from `alloc` a place outside"),
        (component("unreachable"), "trapped: wasm `unreachable`"),
        (component("(i32.store (i32.const 16) (i32.const -1))"), "utf-8"),
    ],
    ids=range(7),
)
async def test_a_guests_fault_is_named_on_every_call(load, code, words):
    runtime = await load(code)
    for _ in range(2):
        assert words in await failure(runtime.executor.execute("pack", {"text": "x" * 200}), "failed")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (module(extra='(import "env" "fetch" (func))'), "imports `env::fetch`, and only WASI"),
        (component(imports='(import "my:host/fetch" (func))'), "imports `my:host/fetch`, and only WASI"),
        ("(module)", "neither `execute` nor `_start`"),
        ('(module (func (export "execute")))', "`execute` as a function (i32, i32) -> (i64)"),
        (module().replace('"alloc"', '"other"'), "`alloc` as a function (i32) -> (i32)"),
        (module(memory="(memory 1)"), "export its memory"),
        ("(component)", "func(request: string) -> string"),
        (b"\0asm\1\0\0\0\1\2\xff\xff", "wasmtime refuses it"),
    ],
    ids=range(8),
)
async def test_a_guest_that_cannot_run_says_what_to_change(load, code, words):
    runtime = await load(code)
    for _ in range(2):
        assert words in await failure(runtime.executor.execute("pack"), "unavailable")


@pytest.mark.parametrize(
    ("content", "manifest", "words"),
    [
        (b"", {}, "not a WASM module"),
        (b"(module)", {}, "text format"),
        (b"version https://git-lfs.github.com/spec/v1\n", {}, "git lfs pull"),
        (bytes(wat2wasm(module()))[:-5], {}, "cut short"),
        (bytes(wat2wasm(module())) + description_section(b"[1"), {}, "description of its skills is damaged"),
        (module(), {"wasm": "skil.wasm"}, "Did you mean 'skill.wasm'?"),
        (module(), {"wasm": "../other.wasm"}, "outside the pack"),
        (module(), {"execution": {"requires_network": True}}, "cannot have the network"),
    ],
    ids=range(8),
)
async def test_a_pack_that_is_plainly_wrong_does_not_load(load, content, manifest, words):
    assert words in (await load(content, **manifest)).registry.broken_packs["pack"]


@settings(derandomize=True, deadline=None, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(description=st.binary(max_size=300), junk=st.binary(max_size=20))
def test_a_description_is_read_back_and_junk_after_it_is_no_crash(tmp_path, description, junk):
    wasm = bytes(wat2wasm(module())) + description_section(description)
    (file := tmp_path / "skill.wasm").write_bytes(wasm)
    assert read_description(file) == description
    file.write_bytes(wasm + junk)
    try:
        outcome = read_description(file)
    except ValueError as error:
        outcome = str(error)
    assert outcome in (description, "it is cut short or damaged. Build or copy it again")


async def test_wasm_runs_where_there_is_no_landlock(load, guest, monkeypatch):
    monkeypatch.setattr(landlock, "abi_version", lambda: 0)
    assert await output(act(await load(guest), "echo", value=1)) == 1


async def test_the_host_never_imports_wasmtime(load, skills_folder):
    await load(module())
    words = ["run", "pack", "--skills", str(skills_folder)]
    program = f"import sys; from skillyard.cli import main; main({words}); print('wasmtime' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["7", "False"], "")
