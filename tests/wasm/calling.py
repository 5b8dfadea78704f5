"""Calls to the test guests, and small guests in the text format."""

import asyncio

ANSWER = r'(data (i32.const 16) "{\"success\":true,\"result\":7}")'
ANSWER_PLACE = f"(i64.const {16 << 32 | 27})"


def module(body="", extra="", memory='(memory (export "memory") 1)'):
    """Runs `body`, then answers 7."""
    return f"""(module {extra} {memory} {ANSWER}
      (func (export "alloc") (param i32) (result i32) (i32.const 1024))
      (func (export "execute") (param i32 i32) (result i64) {body} {ANSWER_PLACE}))"""


def component(body="", imports=""):
    """Runs `body`, then answers 7."""
    return f"""(component {imports}
      (core module $code (memory (export "memory") 1) {ANSWER} (data (i32.const 8) "\\10\\00\\00\\00\\1b")
        (func (export "realloc") (param i32 i32 i32 i32) (result i32) (i32.const 1024))
        (func (export "execute") (param i32 i32) (result i32) {body} (i32.const 8)))
      (core instance $guest (instantiate $code))
      (func (export "execute") (param "request" string) (result string)
        (canon lift (core func $guest "execute") (memory (core memory $guest "memory"))
          (realloc (core func $guest "realloc")))))"""


def act(runtime, case, skill="pack", grant=None, on_log=None, **arguments):
    arguments = {key: str(value) if key in ("path", "target") else value for key, value in arguments.items()}
    params = {"case": case, "arguments": arguments, **(grant or {})}
    return runtime.executor.execute(skill, params, on_log=on_log)


async def output(call):
    return (await call).unwrap().output


async def failure(call, code):
    error = (await call).unwrap_err()
    assert error.code == code, error.message
    return error.message


async def running(runtime, case, **details):
    """The task of a call whose guest has said that it has started."""
    started = asyncio.Event()
    task = asyncio.create_task(act(runtime, case, on_log=lambda _: started.set(), **details))
    await started.wait()
    return task
