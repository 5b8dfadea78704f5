"""What leaves a call: a bounded output or an error."""

import logging
from typing import Any

from skillyard.skills import jsonvalue
from skillyard.skills.definition import MEGABYTE, SkillDefinition
from skillyard.skills.errors import SkillError, as_skill_error

logger = logging.getLogger("skillyard")


def reported(raised: BaseException, skill_name: str) -> SkillError:
    error = as_skill_error(raised, skill_name)
    if error is not raised:
        logger.debug("%s failed", skill_name, exc_info=raised)
    return error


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
