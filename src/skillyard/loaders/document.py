"""SKILL.md: front matter, read as leniently as the clients that people write it for, and a body."""

import os
import re
from typing import Any, NamedTuple

from skillyard.loaders.bundled import as_text, read_file
from skillyard.loaders.scan import PackFolder
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.skills.places import within_any

# Some files put a licence comment first.
_OPENING = re.compile(r"\s*+(?:<!--.*?-->\s*+)?---[ \t]*(?=\n)", re.DOTALL)
_CLOSING = re.compile(r"\n(?:---+|\.\.\.)[^\S\n]*(?:\n|\Z)")
_ENTRY = re.compile(r"^([\w-]+):(?:[^\S\n]*+)(.*(?:\n++[^\S\n].*)*)", re.MULTILINE)
_ANCHOR = re.compile(r"[:-] &([\w-]+)")
_ALIAS = re.compile(r"\*([\w-]+)")
_CLOSERS = {"[": "]", "{": "}", '"': '"', "'": "'"}
_MAX_REPAIRED_CHARACTERS = 65_536
_EXAMPLE = "a line `---`, the lines `name: ...` and `description: ...`, and another `---`"


class FrontMatter(NamedTuple):
    fields: dict[str, Any]
    repaired: list[str]
    """Keys whose values are not valid YAML, and were taken as plain text."""


def read_document(folder: PackFolder) -> str:
    """Raises ValueError, as all of this module does, with a reason that follows the file's name."""
    path = f"{folder.path}{os.sep}{folder.document}"
    if os.path.islink(path):
        path = os.path.realpath(path)
        if not os.path.isfile(path):
            raise ValueError("it is a link that leads to no file. Mend the link, or remove it.")
        is_secret = SECRET_NAMES.match(os.path.basename(path))
        if is_secret or not (path.endswith(".md") and within_any(path, (folder.path, folder.root))):
            raise ValueError("it must link to a Markdown file in the skills folder. Copy the file here.")
    return as_text(read_file(path))


def split(text: str) -> tuple[str, str]:
    """The front matter, whose lines keep their numbers, and the body."""
    opening = _OPENING.match(text)
    if not opening:
        raise ValueError(f"it has no front matter. Start it with {_EXAMPLE}.")
    closing = _CLOSING.search(text, opening.end())
    if not closing:
        raise ValueError("its front matter never ends. Add a line `---` after the last key.")
    source = "\n" * opening[0].count("\n") + text[opening.end() : closing.start() + 1]
    return source, text[closing.end() :].strip()


def parse_front_matter(source: str) -> FrontMatter:
    repaired: list[str] = []

    def repair(entry: re.Match[str]) -> str:
        key, value = entry[1], entry[2]
        # An entry with an alias is valid only beside its anchor.
        if not _is_prose(value) or anchors.intersection(_ALIAS.findall(value)) or _parses(entry[0]):
            return entry[0]
        repaired.append(key)
        return f"{key}: '{_unquoted(value).replace(chr(39), chr(39) * 2)}'"

    try:
        fields = _parse(source)
    except ValueError:
        if len(source) > _MAX_REPAIRED_CHARACTERS:
            raise
        anchors = set(_ANCHOR.findall(source))
        fields = _parse(_ENTRY.sub(repair, source))
    if not isinstance(fields, dict):
        raise ValueError(f"its front matter must hold keys and values. Start the file with {_EXAMPLE}.")
    for key, value in fields.items():
        if key in ("name", "description"):
            # `description: [TODO] ...` is a slip, but `description: [TODO]` is a valid list.
            if not isinstance(value, str) and (written := written_value(source, key)):
                fields[key] = " ".join(written.split())
                repaired.append(key)
            elif key == "description" and " #" in source:
                fields[key] = _uncut(value, written_value(source, key))
        elif isinstance(value, str) and value.lower() in ("true", "false"):
            fields[key] = value.lower() == "true"
    return FrontMatter(fields, repaired)


def written_value(source: str, key: str) -> str:
    return next((entry[2] for entry in _ENTRY.finditer(source) if entry[1] == key), "")


def _parse(source: str) -> Any:
    from skillyard.skills.yamlfile import parse_yaml

    # Every scalar stays text, so that `version: 1.10` and `name: 2024` are what was written.
    return parse_yaml(source, lenient=True)


def _parses(source: str) -> bool:
    try:
        return isinstance(_parse(source), dict)
    except ValueError:
        return False


def _uncut(value: Any, written: str) -> Any:
    """YAML takes the end of `Post to #general` for a comment. People put a space after a real one's `#`."""
    line = re.split(r"[ \t]#(?!\S)|\n", written, maxsplit=1)[0].strip()
    return line if value and line.startswith(f"{value} #") else value


def _is_prose(value: str) -> bool:
    """A bracket or quote that never closes is a file half written, which must not load as text."""
    return value[:1] not in ("", "\n") and _CLOSERS.get(value[0], "") in value[1:]


def _unquoted(value: str) -> str:
    """Without the quotes around the whole, which those of `"A" or "B"` are not."""
    value = value.strip()
    before, quote, after = value[1:-1].partition(value[0])
    closes_early = quote and before[-1:].strip() and not after[:1].isalnum()
    return value[1:-1] if value[0] in "'\"" and value[-1] == value[0] and not closes_early else value
