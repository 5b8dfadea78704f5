"""The record of a run, which is whole and on the disk before the first file moves.

It lists what was meant to happen. What did happen is read from the folder, so neither a move nor its undoing
needs a write that a kill or a full disk could prevent.
"""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from skillyard import SkillValidationError

from .entries import MAX_ENTRIES, Stamp, is_folder, stamp_of, status_of

FOLDER = ".skillyard-undo"
FORMAT, VERSION = "skillyard-organizer-journal", 1
MAX_NAME_BYTES = 255

_RUN = re.compile(r"([1-9][0-9]{0,17})\.jsonl")
_MAX_LINE = 8192


class NewFolder(NamedTuple):
    folder: str


class Move(NamedTuple):
    name: str
    folder: str
    new_name: str
    stamp: Stamp

    @property
    def target(self) -> str:
        return f"{self.folder}/{self.new_name}"


Step: TypeAlias = NewFolder | Move


class Run(NamedTuple):
    steps: Sequence[Step]
    undone: bool = False
    """The steps are what an undo had to leave."""


def is_plain_name(name: object) -> bool:
    """Whether it can only mean an entry directly in a folder."""
    if not isinstance(name, str) or name in ("", ".", "..") or "\0" in name or os.path.basename(name) != name:
        return False
    try:
        return len(name) <= MAX_NAME_BYTES and bool(os.fsencode(name))
    except UnicodeEncodeError:
        return False


@contextmanager
def locked(top: str) -> Iterator[None]:
    """Calls on one folder take turns. The kernel frees the lock of one that is killed."""
    if sys.platform == "win32":
        yield
        return
    import fcntl

    descriptor = os.open(top, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with suppress(OSError):  # Some network file systems have no locks. No move relies on this one.
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def flush_folder(folder: str) -> None:
    with suppress(OSError):  # Not every system can.
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


class Journal:
    """One file for each run, numbered from 1."""

    def __init__(self, top: str) -> None:
        self._top, self._folder = top, Path(top, FOLDER)
        self._draft = self._folder / "draft"
        status = status_of(str(self._folder))
        if status and not is_folder(status):
            raise SkillValidationError(f"{FOLDER} must be a real folder, for the undo journal. Rename it.")

    def numbers(self) -> list[int]:
        """The latest first."""
        names = os.listdir(self._folder) if self._folder.exists() else []
        return sorted((int(run[1]) for run in map(_RUN.fullmatch, names) if run), reverse=True)

    def next_number(self) -> int:
        return max(self.numbers(), default=0) + 1

    def unstarted(self) -> bool:
        """Whether the latest run was killed before it had a journal, and so before it moved anything."""
        return os.path.lexists(self._draft)

    def write(self, number: int, run: Run) -> None:
        path = self._path(number)
        # A run that is only being revised must not look like one that never started.
        draft = path.with_suffix(".new") if path.exists() else self._draft
        try:
            self._folder.mkdir(exist_ok=True)
            draft.unlink(missing_ok=True)
            with draft.open("x", encoding="ascii") as file:
                print(json.dumps({"format": FORMAT, "version": VERSION, "undone": run.undone}), file=file)
                file.writelines(json.dumps(_encode(step)) + "\n" for step in run.steps)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        except OSError:
            with suppress(OSError):
                draft.unlink(missing_ok=True)
            self.tidy()
            raise
        flush_folder(str(self._folder))
        flush_folder(self._top)

    def remove(self, number: int) -> None:
        self._path(number).with_suffix(".new").unlink(missing_ok=True)
        self._path(number).unlink()
        self.tidy()

    def tidy(self) -> None:
        with suppress(OSError):
            self._draft.unlink(missing_ok=True)
            self._folder.rmdir()

    def read(self, number: int) -> Run:
        path = self._path(number)
        called = f"The journal {FOLDER}/{path.name}"
        fix = "Nothing was moved. Mend it, or delete it to keep that run as it is."
        if not stamp_of(status_of(str(path))):
            raise SkillValidationError(f"{called} is not a regular file. {fix}")
        header, at = None, 1
        steps: list[Step] = []
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            try:
                for at, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
                    if len(line) == _MAX_LINE or at > 2 * MAX_ENTRIES + 1:
                        raise ValueError("it is longer than any run's")
                    if line.strip() and header:
                        steps.append(_decode(json.loads(line)))
                    elif line.strip():
                        _check_header(header := json.loads(line), called)
                if not header:
                    raise ValueError("it is empty")
            except (ValueError, RecursionError) as error:
                cause = error if type(error) is ValueError else "it is not JSON"
                raise SkillValidationError(f"{called} is damaged at line {at}: {cause}. {fix}") from None
        return Run(steps, header.get("undone") is True)

    def _path(self, number: int) -> Path:
        return self._folder / f"{number}.jsonl"


def _check_header(header: Any, called: str) -> None:
    match header:
        case {"format": str(name), "version": int(version)} if name == FORMAT and version >= 1:
            if version > VERSION:
                raise SkillValidationError(
                    f"{called} has version {version}, and this Skillyard reads up to {VERSION}. Upgrade it."
                )
        case _:
            raise ValueError("it does not start with the format and its version")


def _encode(step: Step) -> dict[str, Any]:
    if isinstance(step, NewFolder):
        return {"make": step.folder}
    return {"from": step.name, "to": step.target, "size": step.stamp.size, "mtime_ns": step.stamp.modified_ns}


def _decode(record: Any) -> Step:
    step: Step
    match record:
        case {"from": str(name), "to": str(target), "size": int(size), "mtime_ns": int(modified)}:
            folder, _, new_name = target.partition("/")
            step = Move(name, folder, new_name, Stamp(size, modified))
        case {"make": str(folder)}:
            step = NewFolder(folder)
        case _:
            raise ValueError("it is neither a move nor a new folder")
    if not all(map(is_plain_name, step[:3])):
        raise ValueError("a move can only lead from the folder to one of its subfolders")
    return step
