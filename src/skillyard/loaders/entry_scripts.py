"""Tells a folder's entry scripts from its helpers, tests and samples, and describes them. Nothing is run."""

import ast
import os
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import cast

from skillyard.loaders.arguments import read_command_line
from skillyard.loaders.bundled import as_text, read_file
from skillyard.loaders.scan import LANGUAGES
from skillyard.sandbox.scripts import Language, Script
from skillyard.skills.places import is_within

MAX_PARSED_CHARACTERS = 500_000
MAX_DESCRIPTION = 600
_WINDOWS_LINE_ENDS = "it has Windows line ends, which bash takes for text. Save it with LF line ends."

_NEVER = re.compile(
    r"(^|/)(tests?|__tests__|_?vendor(ed)?|third[_-]party|fixtures)/|"
    r"(^|/)(conftest|__init__)\.py$|[._](test|spec|min|config)\.[cm]?js$"
)
_TEST_NAME = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$")
_ONLY_PARSE = {"shell": ["bash", "-n", "-O", "extglob"], "javascript": ["node", "--check"]}
_TEST_CODE = re.compile(r"^[ \t]*(import|from) (pytest|unittest)\b|^(async )?def test_", re.MULTILINE)
_SAMPLE = re.compile(r"(^|/)(assets|templates?|examples?|samples?|references?|evals|docs|static|public)/")
_RUN_IN_TEXT = re.compile(
    r"(?:\b(?:python3?|bash|sh|node|uv run) +[\"']?|^[ \t]*\./)([^\s\"'`]+)", re.MULTILINE
)
_INTERPRETERS: dict[Language, re.Pattern[str]] = {
    "python": re.compile(r"#!.*\b(python[\d.]*|uv run)\b"),
    "shell": re.compile(r"#!.*\b(ba|da)?sh\b"),
    "javascript": re.compile(r"#!.*\bnode\b"),
}
_USES = {
    "python": re.compile(r"^[ \t]*(?:from|import) (.*)", re.MULTILINE),
    "shell": re.compile(r"(?:^[ \t]*|&& )(?:source|\.) (.*)", re.MULTILINE),
    "javascript": re.compile(r"(?:require\(|from |import[ (])[\"'`](\.[^\"'`\n]*)"),
}
_STARTS_ITSELF = {
    "python": re.compile(r"^if\b.{0,40}[\"']__main__[\"'](?!:\s+(raise \w+Error|pass)\b)", re.MULTILINE),
    "shell": re.compile(r"BASH_SOURCE\S{0,8} +==? +\"?\$\{?0"),
    "javascript": re.compile(r"\A#!|require\.main|import\.meta\.main|process\.argv"),
}
_JAVASCRIPT_MODULE = re.compile(r"^export |^(module\.)?exports\b", re.MULTILINE)
_BROWSER = re.compile(r"\b(document|window)\.\w")
_NODE = re.compile(r"\brequire\(|^import |\bprocess\.", re.MULTILINE)
_SET_UP = re.compile(r"(sys\.path|logging|warnings|os\.environ|matplotlib|mpl|plt\.(style|rc))|load_dotenv")
_COMMENT_HEAD = re.compile(r"(?:\s*+(?:#.*|//.*|/\*(?s:.*?)\*/|set -.*|[\"']use strict.*))*")
_IMPORT = re.compile(r"^(?:import |from \S+ import |const .{1,200} = require\().*(?<![({,])$", re.MULTILINE)
_PRINTED_USAGE = re.compile(r"[\"'`](?:\\n)?(Usage: [^\"'`\n\\]{5,200})", re.IGNORECASE)
_NOT_PROSE = re.compile(r"!|-\*-|shellcheck|eslint|SPDX|Copyright|set -|.use strict|[\W_]*$", re.IGNORECASE)
_INLINE_METADATA = re.compile(r"^# /// \w+\n(?:#.*\n)*?# ///$", re.MULTILINE)


@dataclass
class _Source:
    path: str
    language: Language
    text: str
    problem: str = ""


def find_scripts(root: str, files: Iterable[str], document: str) -> list[Script]:
    instructions = ""
    with suppress(ValueError):
        instructions = as_text(read_file(os.path.join(root, document)))
    run_by_instructions = {PurePosixPath(path).name for path in _RUN_IN_TEXT.findall(instructions)}
    sources = [source for path in files if (source := _read(root, path, run_by_instructions))]
    used = {(source.language, word) for source in sources for word in _uses(source)}
    scripts = []
    for source in sources:
        path = PurePosixPath(source.path)
        is_named = path.name in run_by_instructions or path.stem == "__main__"
        is_entry = is_named or bool(_STARTS_ITSELF[source.language].search(source.text))
        is_helper = (source.language, path.stem) in used or path.name[0] == "_"
        if (is_entry or not is_helper) and (script := _examine(source, is_entry)):
            scripts.append(script)
    return scripts


def syntax_error(root: str, path: str) -> str:
    """Why a file of the pack does not parse, or bash would misread it, or nothing."""
    if not (source := _read(root, path, set())):
        return ""
    if not path.endswith(".py"):
        return source.problem or _parser_complaint(source.language, os.path.join(root, path))
    try:
        _parse(source.text)
    except SyntaxError as error:
        version = ".".join(map(str, sys.version_info[:2]))
        return (
            f"{f'line {error.lineno}' if error.lineno else 'it'} is not valid Python {version}: {error.msg}."
        )
    return ""


def _parser_complaint(language: str, file: str) -> str:
    """Asks the script's own interpreter, in the mode in which it reads the file and runs nothing."""
    command = _ONLY_PARSE.get(language)
    if not command or not (program := shutil.which(command[0])):
        return ""
    with suppress(subprocess.TimeoutExpired):
        done = subprocess.run(
            [program, *command[1:], file], stdin=subprocess.DEVNULL, capture_output=True, env={}, timeout=5
        )
        said = done.stderr.decode(errors="replace").replace(f"{file}: ", "")
        if done.returncode and (reason := re.search(r"^.*[Ss]yntax ?[Ee]rror.*", said, re.MULTILINE)):
            return f"it is not valid {language}: {reason[0][:200]}."
    return ""


def _read(root: str, path: str, run_by_instructions: set[str]) -> _Source | None:
    name = PurePosixPath(path)
    if _NEVER.search(path) or not path.isprintable():
        return None
    if _SAMPLE.search(path) and name.name not in run_by_instructions:
        return None
    real = os.path.realpath(os.path.join(root, path))
    if not is_within(real, root) or not os.path.isfile(real):
        return None
    text, data = "", b""
    # Where the text cannot be read, the interpreter may still run the file, or will say why not.
    with suppress(ValueError):
        text = as_text(data := read_file(real))
        if not text.strip() or (_TEST_NAME.search(path) and _TEST_CODE.search(text)):
            return None
    by_first_line = (language for language, pattern in _INTERPRETERS.items() if pattern.match(text[:200]))
    language = cast("Language | None", LANGUAGES.get(name.suffix)) or next(by_first_line, None)
    if language == "shell" and data.partition(b"\n")[0].endswith(b"\r"):
        # It would often succeed, with a carriage return in each value and file name.
        return _Source(path, language, text, _WINDOWS_LINE_ENDS)
    return _Source(path, language, text) if language else None


def _uses(source: _Source) -> set[str]:
    """The words in its imports, any of which may be a neighbour's name."""
    # In `from json import load`, no neighbour called load.py is meant.
    lines = [
        line if line.startswith((".", "scripts", "lib")) else line.partition(" import ")[0]
        for line in _USES[source.language].findall(source.text)
    ]
    return set(re.findall(r"[\w-]+", " ".join(lines))) - {PurePosixPath(source.path).stem}


def _examine(source: _Source, is_entry: bool) -> Script | None:
    text = source.text
    if source.language == "javascript" and not is_entry:
        if _JAVASCRIPT_MODULE.search(text) or (_BROWSER.search(text) and not _NODE.search(text)):
            return None
    elif source.language == "shell" and not is_entry and "lib" in source.path.split("/")[:-1]:
        return None
    tree = None
    if source.language == "python":
        with suppress(SyntaxError):
            tree = _parse(text)
    if tree is None:
        description = _describe(source, _leading_comment(text), is_typed=False)
        return Script(source.path, source.language, description, problem=source.problem)
    if not is_entry and not _acts(tree.body):
        return None
    command_line = read_command_line(tree) if "argparse" in text else None
    stated = ast.get_docstring(tree) or (command_line and command_line.description) or _leading_comment(text)
    return Script(source.path, "python", _describe(source, stated, bool(command_line)), command_line)


def _parse(text: str) -> ast.Module | None:
    if not text or len(text) > MAX_PARSED_CHARACTERS:
        return None
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, RecursionError, MemoryError):
        return ast.parse(text)
    return None


def _acts(statements: list[ast.stmt]) -> bool:
    """Whether a module does something when it runs, beyond defining things."""
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Name() | ast.Attribute() as function)):
                if not _SET_UP.match(_dotted(function)):
                    return True
            case ast.For() | ast.While() | ast.With() | ast.Raise(ast.Call(ast.Name("SystemExit"))):
                return True
            case ast.If() | ast.Try() if _acts(statement.body):
                return True
    return False


def _dotted(node: ast.expr) -> str:
    parts = []
    while isinstance(node, ast.Attribute):
        parts.append(node.attr)
        node = node.value
    return ".".join([getattr(node, "id", ""), *reversed(parts)])


def _leading_comment(text: str) -> str:
    head = _COMMENT_HEAD.match(_IMPORT.sub("", _INLINE_METADATA.sub("", text[:4000])))
    lines = [line.strip().lstrip("#/* ").removesuffix("*/") for line in (head[0] if head else "").split("\n")]
    return "\n".join("" if _NOT_PROSE.match(line) else line for line in lines)


def _describe(source: _Source, stated: str, is_typed: bool) -> str:
    """The opening paragraphs, and how to call the script where no typed parameters say."""
    stated = re.sub(r"(?m)^[ \t]*[=~*-]{3,}[ \t]*$", "", stated[:4000])
    about, *usage = re.split(r"(?im)^[ \t]*(?=usage\b|examples?:)", stated, maxsplit=1)
    paragraphs = [" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", about.strip())]
    words = re.sub(r"[\W_]+", " ", PurePosixPath(source.path).stem).strip().capitalize()
    kept = (
        _cut("\n".join(paragraphs[: 2 if len(paragraphs[0]) < 80 else 1])) or f"{words}: runs {source.path}."
    )
    if not is_typed and (usage := usage or _PRINTED_USAGE.findall(source.text)):
        kept += "\n" + _cut("\n".join(line.strip() for line in usage[0].splitlines() if line.strip()))
    return kept.encode(errors="replace").decode()


def _cut(text: str) -> str:
    return text if len(text) <= MAX_DESCRIPTION else text[:MAX_DESCRIPTION].rpartition(" ")[0] + " …"
