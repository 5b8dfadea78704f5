"""Reads and parses one file of a pack's code. Nothing is run."""

import ast
import os
import re
import shutil
import subprocess
import sys
import warnings
from contextlib import suppress
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import cast

from skillyard.loaders.bundled import as_text, read_file
from skillyard.loaders.scan import LANGUAGES
from skillyard.sandbox.scripts import Language
from skillyard.skills.places import is_within

MAX_PARSED_CHARACTERS = 500_000
_WINDOWS_LINE_ENDS = "it has Windows line ends, which bash takes for text. Save it with LF line ends."
_NEVER = re.compile(
    r"(^|/)(tests?|__tests__|_?vendor(ed)?|third[_-]party|fixtures)/|"
    r"(^|/)(conftest|__init__)\.py$|[._](test|spec|min|config)\.[cm]?js$"
)
_TEST_NAME = re.compile(r"(^|/)test_[^/]*\.py$|_test\.py$")
_ONLY_PARSE = {"shell": ["bash", "-n", "-O", "extglob"], "javascript": ["node", "--check"]}
_TEST_CODE = re.compile(r"^[ \t]*(import|from) (pytest|unittest)\b|^(async )?def test_", re.MULTILINE)
_SAMPLE = re.compile(r"(^|/)(assets|templates?|examples?|samples?|references?|evals|docs|static|public)/")
_INTERPRETERS: dict[Language, re.Pattern[str]] = {
    "python": re.compile(r"#!.*\b(python[\d.]*|uv run)\b"),
    "shell": re.compile(r"#!.*\b(ba|da)?sh\b"),
    "javascript": re.compile(r"#!.*\bnode\b"),
}


@dataclass
class SourceFile:
    path: str
    language: Language
    text: str
    problem: str = ""


def read_source(root: str, path: str, run_by_instructions: set[str]) -> SourceFile | None:
    """None for a test, a sample, and whatever is no script."""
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
    language = cast("Language | None", LANGUAGES.get(name.suffix)) or interpreter_of(text)
    if language == "shell" and data.partition(b"\n")[0].endswith(b"\r"):
        # It would often succeed, with a carriage return in each value and file name.
        return SourceFile(path, language, text, _WINDOWS_LINE_ENDS)
    return SourceFile(path, language, text) if language else None


def interpreter_of(text: str) -> Language | None:
    """By its `#!` line."""
    return next((language for language, pattern in _INTERPRETERS.items() if pattern.match(text[:200])), None)


def parse_python(text: str) -> ast.Module | None:
    """None if it is too large. Raises SyntaxError."""
    if not text or len(text) > MAX_PARSED_CHARACTERS:
        return None
    with warnings.catch_warnings(action="ignore"), suppress(ValueError, RecursionError, MemoryError):
        return ast.parse(text)
    return None


def dotted_name(node: ast.expr) -> str:
    """Such as `os.environ.get`. What is not a name counts as empty."""
    if isinstance(node, ast.Tuple):
        return " ".join(map(dotted_name, node.elts))
    if isinstance(node, ast.Attribute):
        return f"{dotted_name(node.value)}.{node.attr}"
    return node.id if isinstance(node, ast.Name) else ""


def syntax_error(root: str, path: str) -> str:
    """Why a file of the pack does not parse, or bash would misread it, or nothing."""
    if not (source := read_source(root, path, set())):
        return ""
    if not path.endswith(".py"):
        return source.problem or _parser_complaint(source.language, os.path.join(root, path))
    try:
        parse_python(source.text)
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
