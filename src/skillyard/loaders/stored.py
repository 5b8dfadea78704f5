"""Reads and writes the small JSON files that must last: each has a version, and appears whole."""

import os
from pathlib import Path
from typing import TypeVar

import msgspec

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


def write_whole(file: Path, content: bytes) -> None:
    partial = file.with_name(f".{file.name}.{os.urandom(4).hex()}")
    try:
        with partial.open("xb") as opened:
            if file.exists():
                partial.chmod(file.stat().st_mode & 0o777)
            opened.write(content)
            opened.flush()
            os.fsync(opened.fileno())
        partial.replace(file)
    finally:
        partial.unlink(missing_ok=True)
