"""Finds needs in shell commands: those of a script, and those that instructions show."""

import re
import shlex
from collections.abc import Iterator

from skillyard.loaders.dependencies.npm import split_requirement
from skillyard.loaders.dependencies.requirements import parse_need
from skillyard.loaders.needs.clues import Clue, host_clues, is_key, variable_clues
from skillyard.loaders.needs.known import PROGRAMS
from skillyard.skills.errors import SkillValidationError

MAX_LINE = 4000

_PIP = re.compile(r"\b(?:pip[3x]?(?:\.\d+)? install|uv (?:tool install|add)) +")
_NPM = re.compile(r"\b(?:npm (?:install|i|add)|(?:pnpm|yarn|bun) (?:global )?(?:add|install)) +")
_UV_WITH = re.compile(r"--with[ =]\s*(\S+)")
_QUOTED = r""""[^"]*"|'[^']*'"""
_ONE_COMMAND = re.compile(rf"(?:{_QUOTED}|(?!\s#|\s\d?>|\s\()[^;&|`\"'])*")
_TAKES_VALUE = re.compile(
    r"-[rcetp]|--(requirement|constraint|editable|target|prefix|python|group|optional|no-binary|only-binary|"
    r"platform|python-version|upgrade-strategy|filter|workspace|tag)"
)
_OTHER_INDEX = re.compile(r"-[if]|--((extra-)?index(-url)?|default-index|find-links|registry)(=.*)?")
_PLACEHOLDER = re.compile(
    r"(packages?|pkg|module|library|dependency|deps?)([_-]?(name|\d))?|name|"
    r"(@?(your|my|some)[_-]|@scope/|@org/).*|"
    r"foo|bar|x|xyz|or|and|pip|uv|npm|setuptools|wheel|skillyard|.*\.(txt|toml|json)"
)
_BEFORE_COMMAND = re.compile(
    r"(?:^|[;&|(`])\s*(?:(?:if|then|else|elif|do|while|until|time|sudo|exec|xargs|!|\w+=\S*)\s+)*([\w.+-]+)(?=\s|$)"
)
_LOOKED_UP = re.compile(r"\b(?:command -v|which|hash) +([a-z][\w.+-]*) *(?:[&2]?>|\)|\|\||;)")
_HEREDOC = re.compile(r"<<-?\s*['\"]?(\w+)")
_READ_VARIABLE = re.compile(r"\$\{?([A-Z][A-Z0-9_]*)(:?\?)?")
_SET_VARIABLE = re.compile(r"\b([A-Z][A-Z0-9_]*)=(?!\"?\$\{?\1\b)|\bread\b[^\n;]{0,80}?\b([A-Z][A-Z0-9_]+)")


def shell_clues(text: str, first_line: int = 1, is_script: bool = True) -> Iterator[Clue]:
    """A script that sets a variable does not need it. Instructions that set a key say that it is needed."""
    assigned = {name for names in _SET_VARIABLE.findall(text) for name in names} if is_script else set()
    for number, line in _logical_lines(text, first_line):
        unquoted = re.sub(_QUOTED, lambda found: found[0] if "$(" in found[0] else '""', line)
        programs = [name for name in _BEFORE_COMMAND.findall(unquoted) if name in PROGRAMS]
        is_printed = re.match(r"(echo|printf|log\w*|die|error)\b", line)
        installs = list(mentioned_packages(line, number) if is_printed else package_clues(line, number))
        # A script that runs `npm install` fills some project of the user's, and needs only the installer.
        yield from (clue for clue in installs if not (is_script and clue.kind == "npm"))
        is_installing = _PIP.search(line) or re.search(r"\|\s*(sudo )?(ba)?sh\b", line)
        if is_script or not (installs or is_installing):
            yield from (Clue("program", name, number) for name in programs)
        if is_script:
            yield from (Clue("program", name, number, optional=True) for name in _LOOKED_UP.findall(line))
        is_request = {"curl", "wget"}.intersection(programs) and not is_installing
        if is_request or (is_script and re.match(r"\w+=", line) and "curl" in text):
            for url in re.findall(r"(?<!: )https?://\S+", line):
                yield from host_clues(url, number, is_script)
        exported = [] if is_script else [(name, "") for name in re.findall(r"\bexport (\w+)=", line)]
        for name, demanded in _READ_VARIABLE.findall(line) + exported:
            if name not in assigned and (demanded or is_key(name)):
                yield from variable_clues(name, number, required=True)


def package_clues(command: str, number: int) -> Iterator[Clue]:
    """The packages that a line of shell installs."""
    for start in _PIP.finditer(command):
        words, is_from_index = _operands(command[start.end() :])
        for clue in _python_packages(words, number):
            # The same name on the operator's index may be someone else's package.
            yield clue if is_from_index else clue._replace(requirement="")
    if "uv run" in command:
        words = [word for listed in _UV_WITH.findall(command) for word in listed.strip("\"'").split(",")]
        yield from _python_packages(words, number)
    for start in _NPM.finditer(command):
        words, is_from_index = _operands(command[start.end() :])
        for word in words:
            try:
                name, _ = split_requirement(word)
            except SkillValidationError:
                continue
            if name.islower() and not _PLACEHOLDER.fullmatch(name):
                yield Clue("npm", name, number, requirement=word if is_from_index else "")


def mentioned_packages(prose: str, number: int) -> Iterator[Clue]:
    """The words after `pip install` in a sentence or a message, where nothing marks the command's end."""
    for start in _PIP.finditer(prose):
        words = [word.strip("\"'`.,:;()*") for word in prose[start.end() :][:300].split("\n")[0].split()]
        if not any(map(_OTHER_INDEX.fullmatch, words)):
            yield from (clue._replace(kind="mention") for clue in _python_packages(words, number))


def _python_packages(words: list[str], number: int) -> Iterator[Clue]:
    for word in words:
        try:
            need = parse_need(word, "")
        except SkillValidationError:
            continue
        if need.applies and not _PLACEHOLDER.fullmatch(need.name) and not re.search(r"\.txt$", word):
            yield Clue("python", need.name, number, requirement=need.requirement)


def _operands(arguments: str) -> tuple[list[str], bool]:
    """An installer's words without its options, and whether it uses the usual index."""
    one_command = _ONE_COMMAND.match(arguments)
    try:
        words = shlex.split(one_command[0] if one_command else "")
    except ValueError:
        return [], True
    operands = [
        word
        for before, word in zip(["", *words], words, strict=False)
        if not word.startswith("-") and not _TAKES_VALUE.fullmatch(before)
    ]
    return operands, not any(map(_OTHER_INDEX.fullmatch, words))


def _logical_lines(text: str, first_line: int) -> Iterator[tuple[int, str]]:
    """Without comments, prompts and here-documents, and with continued lines joined."""
    parts: list[str] = []
    heredoc_end = ""
    for number, written in enumerate(text.split("\n"), first_line):
        line = written[:MAX_LINE].strip()
        if heredoc_end:
            heredoc_end = "" if line == heredoc_end else heredoc_end
        elif line.endswith("\\") and not line.startswith("#"):
            parts.append(line[:-1])
        else:
            joined = re.split(r"(?:^|\s)#(?:\s|$)", " ".join([*parts, line])[:MAX_LINE], maxsplit=1)[0]
            if joined and not joined.startswith("#"):
                yield number - len(parts), joined.removeprefix("$ ")
                heredoc_end = heredoc[1] if (heredoc := _HEREDOC.search(joined)) else ""
            parts.clear()
