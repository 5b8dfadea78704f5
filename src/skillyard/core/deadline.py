"""Finishes a coroutine that has already been started, under a deadline.

Arming a timer costs more than a whole call to a quick skill. So the executor takes a skill's first step
itself, and comes here only if the skill has suspended.
"""

import asyncio
import time
import types
from collections.abc import Coroutine, Generator
from typing import Any

from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError, SkillTimeoutError


async def finish_in_time(work: Coroutine[Any, Any, Any], waiting_on: Any, call: Call) -> Any:
    timer = asyncio.timeout(call.deadline - time.monotonic())
    try:
        async with timer:
            output = await _resume(work, waiting_on)
    except Exception:
        if not timer.expired():
            raise
    if timer.expired():
        raise _timed_out(call)
    return output


def _timed_out(call: Call) -> SkillError:
    while call.parent and call.parent.deadline == call.deadline:
        call = call.parent
    definition = call.definition
    # A script's last words often show what it was waiting for.
    said = call.logs[-500:].strip() if definition.source == "folder" else ""
    return SkillTimeoutError(
        f"{definition.name} did not finish within its {definition.timeout_seconds:g} seconds. "
        f"Raise {definition.where_to_set('timeout_seconds')}.{said and f' Its last output: {said}'}",
        retryable=definition.idempotent,
    )


@types.coroutine
def _resume(work: Coroutine[Any, Any, Any], waiting_on: Any) -> Generator[Any, Any, Any]:
    while True:
        try:
            yield waiting_on
        except GeneratorExit:
            work.close()
            raise
        except BaseException as error:
            try:
                waiting_on = work.throw(error)
            except StopIteration as done:
                return done.value
        else:
            return (yield from work)
