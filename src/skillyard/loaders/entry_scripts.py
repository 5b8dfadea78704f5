"""Tells a folder's entry scripts from its helpers, tests and samples, and describes them. Nothing is run."""

import ast
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath

from skillyard.loaders.arguments import read_command_line
from skillyard.loaders.bundled import as_text, read_file
from skillyard.loaders.source_files import SourceFile, dotted_name, parse_python, read_source
from skillyard.sandbox.scripts import Script

MAX_DESCRIPTION = 600

_RUN_IN_TEXT = re.compile(
    r"(?:\b(?:python3?|bash|sh|node|uv run) +[\"']?|^[ \t]*\./)([^\s\"'`]+)", re.MULTILINE
)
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


def find_scripts(root: str, files: Iterable[str], document: str) -> list[Script]:
    instructions = ""
    with suppress(ValueError):
        instructions = as_text(read_file(os.path.join(root, document)))
    run_by_instructions = {PurePosixPath(path).name for path in _RUN_IN_TEXT.findall(instructions)}
    sources = [source for path in files if (source := read_source(root, path, run_by_instructions))]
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


def _uses(source: SourceFile) -> set[str]:
    """The words in its imports, any of which may be a neighbour's name."""
    # In `from json import load`, no neighbour called load.py is meant.
    lines = [
        line if line.startswith((".", "scripts", "lib")) else line.partition(" import ")[0]
        for line in _USES[source.language].findall(source.text)
    ]
    return set(re.findall(r"[\w-]+", " ".join(lines))) - {PurePosixPath(source.path).stem}


def _examine(source: SourceFile, is_entry: bool) -> Script | None:
    text = source.text
    if source.language == "javascript" and not is_entry:
        if _JAVASCRIPT_MODULE.search(text) or (_BROWSER.search(text) and not _NODE.search(text)):
            return None
    elif source.language == "shell" and not is_entry and "lib" in source.path.split("/")[:-1]:
        return None
    tree = None
    if source.language == "python":
        with suppress(SyntaxError):
            tree = parse_python(text)
    if tree is None:
        description = _describe(source, _leading_comment(text), is_typed=False)
        return Script(source.path, source.language, description, problem=source.problem)
    if not is_entry and not _acts(tree.body):
        return None
    command_line = read_command_line(tree) if "argparse" in text else None
    stated = ast.get_docstring(tree) or (command_line and command_line.description) or _leading_comment(text)
    return Script(source.path, "python", _describe(source, stated, bool(command_line)), command_line)


def _acts(statements: list[ast.stmt]) -> bool:
    """Whether a module does something when it runs, beyond defining things."""
    for statement in statements:
        match statement:
            case ast.Expr(ast.Call(ast.Name() | ast.Attribute() as function)):
                if not _SET_UP.match(dotted_name(function)):
                    return True
            case ast.For() | ast.While() | ast.With() | ast.Raise(ast.Call(ast.Name("SystemExit"))):
                return True
            case ast.If() | ast.Try() if _acts(statement.body):
                return True
    return False


def _leading_comment(text: str) -> str:
    head = _COMMENT_HEAD.match(_IMPORT.sub("", _INLINE_METADATA.sub("", text[:4000])))
    lines = [line.strip().lstrip("#/* ").removesuffix("*/") for line in (head[0] if head else "").split("\n")]
    return "\n".join("" if _NOT_PROSE.match(line) else line for line in lines)


def _describe(source: SourceFile, stated: str, is_typed: bool) -> str:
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
