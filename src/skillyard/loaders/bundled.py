"""Reads a pack's files in the host: never from outside its folder, and never a secret."""

import json
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

from skillyard.loaders.scan import FOREIGN_FOLDERS
from skillyard.sandbox.names import SECRET_NAMES
from skillyard.skills.disk import open_file
from skillyard.skills.errors import SkillPermissionError, SkillValidationError
from skillyard.skills.places import is_within

if TYPE_CHECKING:
    from skillyard.sandbox.workspace import Workspace

MAX_FILE_BYTES = 2 << 20


def read_file(path: str) -> bytes:
    with open_file(path) as file:
        if (size := os.fstat(file.fileno()).st_size) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES >> 20} MB. Split it into smaller files.")
        return file.read(size)


def as_text(data: bytes, errors: str = "strict") -> str:
    """UTF-8, or what a byte order mark says, with plain line ends."""
    try:
        return data.decode(json.detect_encoding(data), errors).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text. Save the file as UTF-8.") from error


class Bundle:
    def __init__(self, folder: str, workspace: "Workspace") -> None:
        self._folder = folder
        self._hidden = workspace.closed_within((), (), code=[folder]).hidden

    def names(self) -> Iterator[str]:
        """The files that can be asked for, shallowest first, without those whose names start with a dot."""
        folders = [self._folder]
        for folder in folders:
            try:
                entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
            except OSError:
                continue
            for entry in entries:
                if entry.name[0] == "." or entry.name in FOREIGN_FOLDERS or not entry.name.isprintable():
                    continue
                path = os.path.realpath(entry.path) if entry.is_symlink() else entry.path
                if not is_within(path, self._folder) or self._is_secret(entry.path, path):
                    continue
                if entry.is_dir(follow_symlinks=False):
                    folders.append(path)
                elif os.path.isfile(path):
                    yield entry.path[len(self._folder) + 1 :].replace(os.sep, "/")

    def locate(self, name: str) -> str:
        """The real path of a bundled file, which may not exist."""
        if "\0" in name:
            raise SkillValidationError(f"{name!r} is not a file name.")
        written = os.path.join(self._folder, name)
        path = os.path.realpath(written)
        if not is_within(path, self._folder):
            raise SkillPermissionError(f"{name} leads outside the skill's folder. Name a file that it lists.")
        if self._is_secret(written, path):
            raise SkillPermissionError(f"{name} holds secrets, so it is not served.")
        return path

    def _is_secret(self, written: str, path: str) -> bool:
        parts = [part for each in (written, path) for part in each.removeprefix(self._folder).split(os.sep)]
        # A clone's .git/config can hold a token.
        return any(part.lower() == ".git" or SECRET_NAMES.match(part) for part in parts) or any(
            is_within(path, hidden) for hidden in self._hidden
        )
