"""Reads and writes the small JSON files that must last: each has a version, and appears whole."""

from pathlib import Path
from typing import TypeVar

import msgspec

from skillyard.skills.disk import write_whole
from skillyard.skills.errors import SkillUnavailableError

FORMAT = 1


class Stored(msgspec.Struct):
    version: int


S = TypeVar("S", bound=Stored)


def read_stored(file: Path, kind: type[S], repair: str) -> S | None:
    """None if there is no such file. `repair` tells the user what to do about a damaged one."""
    try:
        content = file.read_bytes().removeprefix(b"\xef\xbb\xbf")
        if msgspec.json.decode(content, type=Stored).version > FORMAT:
            raise SkillUnavailableError(f"A newer Skillyard wrote {file}. Upgrade this one.")
        return msgspec.json.decode(content, type=kind)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise SkillUnavailableError(f"{file} cannot be read: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise SkillUnavailableError(f"{file} is damaged: {error}. {repair}") from error


def write_stored(file: Path, value: Stored) -> None:
    """Sorted and indented, so that a change makes a small diff."""
    write_whole(file, msgspec.json.format(msgspec.json.encode(value, order="deterministic")) + b"\n")
