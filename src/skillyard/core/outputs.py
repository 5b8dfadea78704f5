"""What leaves a call: a bounded output, its files, or an error."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from skillyard.core.files import CallFiles
from skillyard.core.registry import Entry
from skillyard.skills import jsonvalue
from skillyard.skills.base import Skill
from skillyard.skills.call import Call
from skillyard.skills.definition import MEGABYTE, SkillDefinition
from skillyard.skills.errors import SkillError, as_skill_error

logger = logging.getLogger("skillyard")


def reported(raised: BaseException, skill_name: str) -> SkillError:
    error = as_skill_error(raised, skill_name)
    if error is not raised:
        logger.debug("%s failed", skill_name, exc_info=raised)
    return error


async def with_files(
    entry: Entry, files: CallFiles, call: Call, run: Callable[[Skill, Call], Awaitable[Any]]
) -> Any:
    arguments = call.arguments
    try:
        files.stage()
        output = await run(entry.skill, call)
        output = files.with_final_paths(
            output if entry.skill.bounds_own_output else bounded(output, call.definition)
        )
        call.metadata = files.with_final_paths(call.metadata)
        if files.outputs:
            await asyncio.to_thread(files.flush)
            files.commit()
    except Exception as raised:
        error = reported(raised, call.definition.name)
        error.args = (message := files.with_final_paths(error.message),)
        error.message = message
        raise error from error.__cause__
    finally:
        call.arguments = arguments
        files.discard()
    return output


def bounded(output: Any, definition: SkillDefinition) -> Any:
    """The output as plain JSON values, so that it is the same from a worker, the cache and every front."""
    if output is None or (type(output) is int and output.bit_length() <= 64):
        return output
    encoded = encoded_within_limit(output, definition)
    return output if type(output) is str else jsonvalue.decode(encoded)


def encoded_within_limit(output: Any, definition: SkillDefinition) -> bytes:
    encoded = jsonvalue.encode_output(output, definition.name)
    if len(encoded) > definition.output_limit_mb * MEGABYTE:
        raise definition.exceeded("output_limit_mb")
    return encoded
