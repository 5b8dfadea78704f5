"""A fresh WASM call through the executor, beside a fresh Extism plug-in called from asyncio.

Needs `pip install extism`. Every guest copies its input to its output once. Both sides start from a dict and
end with one, compile before they are timed, and take turns, so that they meet the same noise.
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

import msgspec
from extism.extism import CompiledPlugin, Plugin
from timing import figure, report
from wasmtime import wat2wasm

from skillyard import Runtime, SkillsConfig

ROUNDS = 15
CALLS_A_ROUND = {"1 KB": (1 << 10, 100), "1 MB": (1 << 20, 10)}

OPENING = r'(memory (export "memory") 1) (data (i32.const 32) "{\"success\":true,\"result\":")'
EXECUTE = f"""(module {OPENING}
  (func (export "alloc") (param $size i32) (result i32)
    (drop (memory.grow (i32.shr_u (i32.add (local.get $size) (i32.const 64)) (i32.const 15))))
    (i32.add (local.get $size) (i32.const 64)))
  (func (export "execute") (param $request i32) (param $size i32) (result i64)
    (memory.copy (i32.const 57) (local.get $request) (local.get $size))
    (i32.store8 offset=57 (local.get $size) (i32.const 125))
    (i64.or (i64.const 0x2000000000) (i64.extend_i32_u (i32.add (local.get $size) (i32.const 26))))))"""
COMMAND = f"""(module
  (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
  (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
  {OPENING}
  (func $span (param $start i32) (param $size i32)
    (i32.store (i32.const 0) (local.get $start)) (i32.store (i32.const 4) (local.get $size)))
  (func (export "_start") (local $end i32) (local $at i32)
    (drop (memory.grow (i32.const 40)))
    (local.set $end (i32.const 57))
    (loop $more
      (call $span (local.get $end) (i32.const 0x100000))
      (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))
      (local.set $end (i32.add (local.get $end) (i32.load (i32.const 8))))
      (br_if $more (i32.load (i32.const 8))))
    (i32.store8 (local.get $end) (i32.const 125))
    (local.set $at (i32.const 32))
    (loop $more
      (call $span (local.get $at) (i32.sub (i32.add (local.get $end) (i32.const 1)) (local.get $at)))
      (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))
      (local.set $at (i32.add (local.get $at) (i32.load (i32.const 8))))
      (br_if $more (i32.le_u (local.get $at) (local.get $end))))))"""
# Eight bytes at a time, as Extism's own kits move data.
EXTISM = """(module
  (import "extism:host/env" "input_length" (func $length (result i64)))
  (import "extism:host/env" "input_load_u64" (func $load64 (param i64) (result i64)))
  (import "extism:host/env" "input_load_u8" (func $load8 (param i64) (result i32)))
  (import "extism:host/env" "alloc" (func $alloc (param i64) (result i64)))
  (import "extism:host/env" "store_u64" (func $store64 (param i64 i64)))
  (import "extism:host/env" "store_u8" (func $store8 (param i64 i32)))
  (import "extism:host/env" "output_set" (func $output (param i64 i64)))
  (memory 1)
  (func (export "execute") (result i32) (local $size i64) (local $out i64) (local $at i64)
    (local.set $out (call $alloc (local.tee $size (call $length))))
    (block (loop
      (br_if 1 (i64.gt_u (i64.add (local.get $at) (i64.const 8)) (local.get $size)))
      (call $store64 (i64.add (local.get $out) (local.get $at)) (call $load64 (local.get $at)))
      (local.set $at (i64.add (local.get $at) (i64.const 8)))
      (br 0)))
    (block (loop
      (br_if 1 (i64.ge_u (local.get $at) (local.get $size)))
      (call $store8 (i64.add (local.get $out) (local.get $at)) (call $load8 (local.get $at)))
      (local.set $at (i64.add (local.get $at) (i64.const 1)))
      (br 0)))
    (call $output (local.get $out) (local.get $size))
    (i32.const 0)))"""


def contenders(runtime):
    compiled = CompiledPlugin(bytes(wat2wasm(EXTISM)))

    def plug_in(data):
        request = msgspec.json.encode({"operation": "echo", "path": "/toolfs/echo", "data": data})
        with Plugin(compiled) as plugin:
            return plugin.call("execute", request, parse=msgspec.json.decode)

    async def blocking(data):
        return plug_in(data)

    async def skill(name, data):
        return (await runtime.executor.execute(name, data)).unwrap().output

    return {
        "Extism, in a thread": lambda data: asyncio.to_thread(plug_in, data),
        "Extism, blocking the loop": blocking,
        "Skillyard, execute": lambda data: skill("execute", data),
        "Skillyard, WASI command": lambda data: skill("command", data),
    }


async def measure(calls, size, count):
    data = {"text": "x" * size}
    times = {name: [] for name in calls}
    for _ in range(ROUNDS):
        for name, call in calls.items():
            assert (await call(data))["data"] == data
            for _ in range(count):
                started = time.perf_counter()
                await call(data)
                times[name].append(time.perf_counter() - started)
    return {name: statistics.median(taken) for name, taken in times.items()}


async def main(folder):
    for name, source in (("execute", EXECUTE), ("command", COMMAND)):
        (pack := folder / "skills" / name).mkdir(parents=True)
        (pack / "skill.wasm").write_bytes(wat2wasm(source))
        (pack / "pack.yaml").write_text(f"name: {name}\nwasm: skill.wasm\n")
    async with Runtime(SkillsConfig(skill_paths=[folder / "skills"], state_dir=folder / "state")) as runtime:
        calls = contenders(runtime)
        for label, (size, count) in CALLS_A_ROUND.items():
            medians = await measure(calls, size, count)
            peer = {"Extism": medians["Extism, in a thread"]}
            for kind, target in (("execute", 2), ("WASI command", None)):
                ours = {"Skillyard": medians[f"Skillyard, {kind}"]}
                report(f"Fresh WASM echoing {label}, {kind}", ours | peer, target)
            figure(f"Extism echoing {label}, blocking the loop", medians["Extism, blocking the loop"], "s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
