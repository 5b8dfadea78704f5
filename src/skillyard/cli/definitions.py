"""Lists of skills, as `list`, `search` and `show` print them."""

import sys
import textwrap
from collections.abc import Sequence

from skillyard.cli import output
from skillyard.skills.definition import SkillDefinition

SUMMARY_LENGTH = 160


def print_definitions(definitions: Sequence[SkillDefinition], as_json: bool, if_none: str = "") -> None:
    if as_json:
        output.print_json(definitions)
    elif definitions:
        shown = _summary if sys.stdout.isatty() else str
        output.print_table(("Skill", "Description"), [(d.name, shown(d.description)) for d in definitions])
    else:
        output.note(if_none)


def _summary(description: str) -> str:
    paragraph = " ".join(description.partition("\n\n")[0].split())
    return textwrap.fill(paragraph, SUMMARY_LENGTH, max_lines=1, placeholder=" …")
