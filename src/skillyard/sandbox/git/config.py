"""Reads git's config files, and judges a change to one. The format is in `git-config(1)`."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

MAX_FILE_BYTES = 1 << 20
_MAX_INCLUDE_DEPTH = 10
_SECTION = re.compile(r'\s*\[([\w.-]+)(?:\s+"((?:[^"\\]|\\.)*)")?\](.*)')
_SETTING = re.compile(r"\s*([a-zA-Z][\w-]*)\s*(?:=\s*(.*))?")
_VALUE_PART = re.compile(r'"((?:[^"\\]|\\.)*)"|([^"#;]+)|[#;].*')

# Each pattern matches one whole line as git itself writes it, with its section before it. None of them lets
# a line end in a backslash, which would join the next line to it.
_NAME = r"[^\\\x00-\x1f]+"
_TRACKING = rf"branch\.{_NAME}\n\t(?:remote = (?:\.|\w[\w.-]*)|merge = refs/{_NAME}|rebase = true)"
_OF_A_NEW_REPOSITORY = "|".join(
    [
        _TRACKING,
        r"core\n\t(?:repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase) = \w+",
        r"core\n\tautocrlf = \w+",
        r"extensions\n\t(?:objectformat|refstorage) = \w+",
        r"(?:commit|tag)\n\tgpg[sS]ign = false",
        rf"user\n\t(?:name|email) = {_NAME}",
        rf"remote\.{_NAME}\n\t(?:fetch = {_NAME}|url = (?!.*::)[\w/.]{_NAME}|tagOpt = --no-tags)",
    ]
)


def settings_in(text: str) -> Iterator[tuple[str, str]]:
    """Each key, such as `core.hookspath`, with its value."""
    for section, line in _lines(text.replace("\\\n", "")):
        if setting := _SETTING.match(line):
            parts = _VALUE_PART.findall(setting[2] or "")
            yield f"{section}.{setting[1].lower()}", "".join(map("".join, parts)).strip()


def read_settings(path: str, depth: int = 0) -> Iterator[tuple[str, str]]:
    """Also those of the files that it includes, whatever the condition. Each is given as `include.path`."""
    for key, value in settings_in(read_text(path)):
        if re.fullmatch(r"include(?:if\..*)?\.path", key):
            included = os.path.join(os.path.dirname(path), os.path.expanduser(value))
            yield "include.path", included
            if depth < _MAX_INCLUDE_DEPTH:
                yield from read_settings(included, depth + 1)
        else:
            yield key, value


def read_text(path: str) -> str:
    """Nothing, for what is missing or is no regular file."""
    with suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return os.fsdecode(file.read(MAX_FILE_BYTES))
    return ""


def is_harmless_change(old: str, new: str, in_new_repository: bool) -> bool:
    """Whether only branches' tracking differs or, in a repository that the skill made, its basic settings.

    Lines are compared as text and in order, so nothing depends on reading the others as git would.
    """
    harmless = re.compile(_OF_A_NEW_REPOSITORY if in_new_repository else _TRACKING)

    def others(text: str) -> list[tuple[str, str]]:
        return [each for each in _lines(text) if not harmless.fullmatch("\n".join(each))]

    is_continued = "\\\n" in new or "\\\r" in new
    return new == old or (not is_continued and others(old) == others(new))


def _lines(text: str) -> Iterator[tuple[str, str]]:
    """Each line that is not empty, with its section, such as `core` or `remote.origin`."""
    section = ""
    for line in text.split("\n"):
        if header := _SECTION.fullmatch(line):
            section, line = header[1].lower() + (f".{header[2]}" if header[2] is not None else ""), header[3]
        if line.strip():
            yield section, line
