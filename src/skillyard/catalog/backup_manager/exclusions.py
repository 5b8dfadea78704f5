"""What the `exclude` of a backup matches."""

import re
from fnmatch import translate
from pathlib import Path

from skillyard import SkillValidationError


class Exclusions:
    """The patterns of one backup. It also keeps track of those that have matched nothing."""

    def __init__(self, given: list[str], source: Path) -> None:
        if listed := next((pattern for pattern in given if "," in pattern.replace("[,]", "")), None):
            raise SkillValidationError(
                f"The pattern {listed!r} has a comma. Give exclude a list, or repeat it, with one pattern "
                "each. Write [,] for a comma in a name."
            )
        top = re.compile(rf"\A(?:\.|{re.escape(str(source))})/")
        self.patterns = tuple(sorted({top.sub("/", pattern).rstrip("/") for pattern in given}))
        self.unmatched = set(self.patterns)
        self._tests = {pattern: _compiled(pattern) for pattern in self.patterns}

    def matching(self, name: str) -> str | None:
        """`name` is a path from the top of the source."""
        last = name.rpartition("/")[2]
        found = [
            pattern for pattern, test in self._tests.items() if test.match(name if "/" in pattern else last)
        ]
        self.unmatched.difference_update(found)
        return found[0] if found else None


def _compiled(pattern: str) -> re.Pattern[str]:
    """`**/` stands for any folders, or for none."""
    pattern = pattern.lstrip("/")
    return re.compile(f"{translate(pattern)}|{translate(pattern.replace('**/', ''))}")
