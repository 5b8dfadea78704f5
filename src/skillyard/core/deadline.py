"""Finishes a coroutine that has taken its first step, under its call's deadline.

Arming a timer costs more than a whole call to a quick skill. So an attempt takes the skill's first step with
no timer, and comes here only if the skill has suspended.
"""

import asyncio
import time
import types
from collections.abc import Coroutine, Generator
from typing import Any

from skillyard.skills.call import Call
from skillyard.skills.errors import SkillError, SkillTimeoutError


async def finish_in_time(work: Coroutine[Any, Any, Any], waiting_on: Any, call: Call) -> Any:
    """`waiting_on` is what the coroutine's first step gave."""
    timer = asyncio.timeout(call.attempt.deadline - time.monotonic())
    try:
        async with timer:
            output = await _resume(work, waiting_on)
    except Exception as error:
        if not timer.expired():
            raise
        raise _timed_out(call) from error
    if timer.expired():
        raise _timed_out(call)
    return output


def _timed_out(call: Call) -> SkillError:
    """Blames the call whose timeout it was, which may be a caller of this one."""
    while call.parent and call.parent.attempt.deadline == call.attempt.deadline:
        call = call.parent
    definition = call.definition
    # What a program printed last often shows what it was waiting for.
    said = call.logs[-500:].strip() if definition.runs_programs else ""
    return SkillTimeoutError(
        f"{definition.name} did not finish within its {definition.timeout_seconds:g} seconds. "
        f"Raise {definition.where_to_set('timeout_seconds')}.{said and f' Its last output: {said}'}",
        retryable=definition.idempotent,
    )


@types.coroutine
def _resume(work: Coroutine[Any, Any, Any], waiting_on: Any) -> Generator[Any, Any, Any]:
    """As `await work`, for a coroutine that has already taken its first step."""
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
