"""The names under which a skill can be called."""

import hashlib
import re

from skillyard.skills.definition import SkillDefinition

_MAX_TOOL_NAME = 64
_TOOLBOX_NAMES = {"search_skills", "describe_skill", "call_skill", "read_result"}


def tool_name(name: str) -> str:
    """A stable name that model APIs accept: at most 64 ASCII letters, digits, `_` and `-`."""
    if name in _TOOLBOX_NAMES:
        return f"_skill_{name}"
    legal = _led_by_no_digit(name).replace(".", "__")
    if len(legal) <= _MAX_TOOL_NAME and legal.isascii():
        return legal
    digest = hashlib.sha256(name.encode()).hexdigest()[:8]
    return f"{re.sub(r'[^A-Za-z0-9_-]', '_', legal)[: _MAX_TOOL_NAME - 9]}_{digest}"


def could_own(pack: str, name: str) -> bool:
    """Whether this may be the tool name of one of the pack's skills."""
    pack = _led_by_no_digit(pack)
    prefix = f"{pack if pack.isascii() else re.sub(r'[^A-Za-z0-9_-]', '_', pack)}__"
    return name.startswith(prefix[: _MAX_TOOL_NAME - 9])


def names_of(definition: SkillDefinition) -> set[str]:
    return {definition.name, tool_name(definition.name), *definition.aliases}


def _led_by_no_digit(name: str) -> str:
    return f"_{name}" if name[:1].isdigit() else name  # Gemini refuses one.
