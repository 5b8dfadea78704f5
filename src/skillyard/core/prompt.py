"""The catalogue for a system prompt: enough for a model to know which instructions to ask for."""

from skillyard.skills.definition import SkillDefinition

MANUAL_TAG = "manual-only"
"""A skill with this tag is for people to call, so models are not told of it."""

_OPENING = (
    "These skills hold instructions for particular tasks. When a task fits one, call the tool of that name "
    "with no arguments and follow what it returns.\n<available_skills>\n"
)
_CLOSING = "</available_skills>"
_MORE = "\n{:,} more are not listed. Search the skills to find them."
_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})
_DESCRIPTION_LENGTHS = (1024, 400, 200, 100)


def catalog_prompt(definitions: list[SkillDefinition], max_characters: int) -> str:
    """Descriptions are shortened before any skill is left out."""
    listed = [definition for definition in definitions if MANUAL_TAG not in definition.tags]
    lines: list[str] = []
    for length in _DESCRIPTION_LENGTHS:
        lines.clear()
        room = max_characters - len(_OPENING + _CLOSING + _MORE.format(len(listed)))
        for definition in listed:
            line = _line(definition, length)
            if (room := room - len(line)) < 0:
                break
            lines.append(line)
        else:
            break
    if not lines:
        return ""
    left_out = len(listed) - len(lines)
    return _OPENING + "".join(lines) + _CLOSING + (_MORE.format(left_out) if left_out else "")


def _line(definition: SkillDefinition, length: int) -> str:
    # Unprintable characters can carry text that a model reads and its operator does not see.
    text = "".join(filter(str.isprintable, " ".join(definition.description[: 4 * length].split())))
    if len(text) > length:
        text = f"{text[: length - 1].rstrip()}…"
    return f'<skill name="{definition.name}">{text.translate(_ESCAPES)}</skill>\n'
