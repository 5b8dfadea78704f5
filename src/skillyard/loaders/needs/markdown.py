"""Finds needs in a skill's instructions."""

import re
from collections.abc import Iterator

from skillyard.loaders.needs.clues import Clue, is_key, variable_clues
from skillyard.loaders.needs.commands import MAX_LINE, mentioned_packages, package_clues, shell_clues

_FENCE = re.compile(r"[\s>]*(```+|~~~+)\s*([\w+-]*)[^`]*$")
_SHELLS = ("", "bash", "sh", "shell", "zsh", "console", "terminal", "shell-session")
_IMPORT = re.compile(r"\s*(?:from ([\w.]+) import |import ([\w.]+)(?: as \w+)?\s*(?:#|$))")
_NAMED_VARIABLE = re.compile(r"\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b")
_FORBIDS = re.compile(r"\b(never|do not|don't|avoid|instead of)\W+(\w+\W+)?$", re.IGNORECASE)


def markdown_clues(text: str) -> Iterator[Clue]:
    fence, language, start = "", "", 0
    lines = [line[:MAX_LINE] for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        mark = _FENCE.match(line) if "```" in line or "~~~" in line else None
        if fence and mark and mark[1].startswith(fence) and not mark[2]:
            yield from _block_clues(language, lines[start : number - 1], start + 1)
            fence = ""
        elif mark and not fence:
            fence, language, start = mark[1], mark[2].lower(), number
        elif not fence:
            yield from _prose_clues(line, number)
    if fence:
        yield from _block_clues(language, lines[start:], start + 1)


def _block_clues(language: str, lines: list[str], first_line: int) -> Iterator[Clue]:
    if language in _SHELLS:
        yield from shell_clues("\n".join(lines), first_line, is_script=False)
    elif language in ("python", "py", "python3"):
        for number, line in enumerate(lines, first_line):
            # An example may be for the model to run, or only for it to read.
            if imported := _IMPORT.match(line):
                yield Clue("import", imported[1] or imported[2], number, optional=True)
            is_command = re.match(r"\s*[!%]?(uv )?pip ", line)
            yield from package_clues(line, number) if is_command else mentioned_packages(line, number)


def _prose_clues(line: str, number: int) -> Iterator[Clue]:
    if "install" in line or " add " in line or "npm i" in line or "--with" in line:
        pieces = line.split("`")
        for index, piece in enumerate(pieces):
            is_code = index % 2 or re.match(r"( {4}|\t|\s*\$ )\s*(pip|npm|uv) ", piece)
            if not is_code:
                yield from mentioned_packages(piece, number)
            elif not (index and _FORBIDS.search(pieces[index - 1][-40:])):
                yield from package_clues(piece, number)
    if "_" in line and re.search(r"environment|env var|\b(set|export|requires?)\b", line, re.IGNORECASE):
        for name in filter(is_key, _NAMED_VARIABLE.findall(line)):
            is_optional = bool(re.search(r"\b(if|whether|optional(ly)?|may)\b", line, re.IGNORECASE))
            yield from (clue._replace(optional=is_optional) for clue in variable_clues(name, number))
