"""Finds needs in JavaScript files and in package.json."""

import json
import re
from collections.abc import Iterator

from skillyard.loaders.dependencies.npm import split_requirement
from skillyard.loaders.needs.clues import Clue, host_clues, variable_clues
from skillyard.loaders.needs.commands import MAX_LINE
from skillyard.loaders.needs.known import NODE_MODULES, NPM_PACKAGES, PROGRAMS
from skillyard.skills.errors import SkillValidationError

_IMPORT = re.compile(
    r"""(?:\b(?:require|import)\(\s*|^\s*import\s+|^\s*+(?:import\b|export\b|[\w\s,]*+\})[^'"`]*\bfrom\s+)"""
    r"""['"]((?:@[\w.-]+/)?[a-z0-9][\w.-]*)[/'"]"""
)
_VARIABLE = re.compile(r"""process\.env(?:\.|\[['"])(\w+)""")
_PROGRAM = re.compile(r"""\b(?:exec|execFile|spawn)(?:Sync)?\(\s*['"`]([\w-]+)""")
_USES_NETWORK = re.compile(r"\bfetch\(|\baxios\b|\bhttps?\.(get|request)\(|\bWebSocket\b")


def javascript_clues(text: str) -> Iterator[Clue]:
    uses_network = _USES_NETWORK.search(text)
    for number, written in enumerate(text.split("\n"), 1):
        line = written[:MAX_LINE]
        if line.lstrip().startswith(("//", "*", "/*")):
            continue
        for name in _IMPORT.findall(line):
            if name not in NODE_MODULES:
                yield Clue("npm", name, number, requirement=name if name in NPM_PACKAGES else "")
        for name in _VARIABLE.findall(line):
            yield from variable_clues(name, number)
        yield from (Clue("program", name, number) for name in _PROGRAM.findall(line) if name in PROGRAMS)
        if uses_network and "console." not in line:
            for url in re.findall(r"""['"`](\w+://[^\s'"`]+)""", line):
                yield from host_clues(url, number)


def package_json_clues(text: str) -> Iterator[Clue]:
    """A dependency on a URL or a path is a need too, but not one that can be installed."""
    try:
        project = json.loads(text)
    except (ValueError, RecursionError):
        return
    lines = {name: number for number, line in enumerate(text.split("\n"), 1) for name in line.split('"')[1:2]}
    for section in ("dependencies", "optionalDependencies"):
        listed = project.get(section) if isinstance(project, dict) else None
        for name, versions in listed.items() if isinstance(listed, dict) else ():
            requirement = f"{name}@{versions}" if versions else name
            try:
                split_requirement(requirement)
            except SkillValidationError:
                requirement = ""
            yield Clue("npm", name, lines.get(name, 1), section != "dependencies", requirement)
