"""Takes the steps of a run, and takes them back. No file's content is ever copied, written or removed."""

import ctypes
import errno
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Any, TypeAlias

from skillyard import SkillExecutionError

from .entries import is_folder, protection, stamp_of, status_of
from .journal import Journal, Move, NewFolder, Run, Step, flush_folder

Progress: TypeAlias = Callable[[int, int, str], None]

_CURRENT_FOLDER = -100
_NO_REPLACE = 1
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_PROGRESS_STEP = 1000
_PROTECTED = "The journal gives a hidden or protected name, which no skill may move."


class _Skipped(Exception):
    pass


@dataclass
class Undoing:
    restored: list[Move] = field(default_factory=list)
    edited: list[str] = field(default_factory=list)
    problems: dict[str, str] = field(default_factory=dict)
    waiting: list[Move] = field(default_factory=list)
    """The moves that a later undo may yet take back."""


def rename_without_replacing(source: str, target: str) -> None:
    """The kernel refuses a name that is taken, so no file can slip in between a check and the move."""
    if sys.platform == "win32":
        os.rename(source, target)
        return
    if rename := _renameat2():
        if not rename(
            _CURRENT_FOLDER, os.fsencode(source), _CURRENT_FOLDER, os.fsencode(target), _NO_REPLACE
        ):
            return
        if (number := ctypes.get_errno()) not in (errno.EINVAL, errno.ENOSYS):  # As NFS answers
            raise OSError(number, os.strerror(number))
    os.link(source, target)
    try:
        os.unlink(source)
    except PermissionError:
        os.unlink(target)
        raise


@cache
def _renameat2() -> Any:
    """None where the C library lacks it, as on macOS."""
    return getattr(ctypes.CDLL(None, use_errno=True), "renameat2", None)


def carry_out(top: str, steps: list[Step], progress: Progress) -> tuple[list[Step], dict[str, str]]:
    """Gives the steps that were taken, and why each other file stayed."""
    journal = Journal(top)
    number = journal.next_number()
    try:
        journal.write(number, Run(steps))
    except OSError as error:
        raise SkillExecutionError(
            f"The undo journal cannot be written: {_cause(error)}. Nothing was moved. "
            f"{'Free some space' if error.errno in _NO_ROOM else 'Make the folder writable'}, and try again."
        ) from None
    taken: list[Step] = []
    stayed = {}
    for at, step in enumerate(steps, 1):
        try:
            _take(top, step)
            taken.append(step)
        except (OSError, _Skipped) as error:
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                undoing = take_back(top, number, Run(taken), progress)
                state = "Call undo to put the rest back" if undoing.waiting else "Every file is where it was"
                raise SkillExecutionError(
                    f"The disk is full. {state}. Free some space, and try again."
                ) from None
            if isinstance(step, Move):
                stayed[step.name] = f"It could not move to {step.target}: {_cause(error)}."
        if at % _PROGRESS_STEP == 0:
            progress(at, len(steps), "files moved")
    if len(taken) < len(steps):
        used = {step.folder for step in taken if isinstance(step, Move)}
        for step in taken:
            if step.folder not in used:
                with suppress(OSError):
                    os.rmdir(f"{top}/{step.folder}")
        taken = [step for step in taken if step.folder in used]
        _revise(top, number, Run(taken))
    return taken, stayed


def _take(top: str, step: Step) -> None:
    if isinstance(step, NewFolder):
        os.mkdir(f"{top}/{step.folder}")
    elif stamp_of(status_of(f"{top}/{step.name}")) != step.stamp:
        raise _Skipped("it was changed or removed meanwhile")
    elif not is_folder(status_of(f"{top}/{step.folder}")):
        raise _Skipped("that folder could not be made")
    else:
        rename_without_replacing(f"{top}/{step.name}", f"{top}/{step.target}")


def take_back(top: str, number: int, run: Run, progress: Progress) -> Undoing:
    """Safe to repeat, since each step is judged by what the folder holds now."""
    undoing = Undoing()
    for at, step in enumerate(reversed(run.steps), 1):
        if any(map(protection, step[:3])):
            _leave_to_the_user(top, step, undoing)
        elif isinstance(step, NewFolder):
            _remove_folder(top, step.folder, undoing)
        else:
            try:
                _move_back(top, step, undoing)
            except (OSError, _Skipped) as error:
                undoing.waiting.append(step)
                undoing.problems[step.target] = f"It could not move back to {step.name}: {_cause(error)}."
        if at % _PROGRESS_STEP == 0:
            progress(at, len(run.steps), "files moved back")
    for folder in {step.folder for step in run.steps}:
        if is_folder(status_of(f"{top}/{folder}")):
            flush_folder(f"{top}/{folder}")
    flush_folder(top)
    needed: set[Step] = {*undoing.waiting, *(NewFolder(move.folder) for move in undoing.waiting)}
    _revise(top, number, Run([step for step in run.steps if step in needed], undone=True))
    return undoing


def _leave_to_the_user(top: str, step: Step, undoing: Undoing) -> None:
    """Any skill can write a journal, so it cannot vouch for moving a protected name.

    Version 0.2.0 protected fewer names. A move that it may have made stays in the journal, which alone has
    the file's old name.
    """
    if isinstance(step, NewFolder):
        undoing.problems[step.folder] = _PROTECTED
    elif step.name.startswith(".") or protection(step.folder) or not protection(step.name):
        undoing.problems[step.target] = _PROTECTED
    elif status_of(f"{top}/{step.target}"):
        undoing.waiting.append(step)
        undoing.problems[step.target] = (
            f"{_PROTECTED} If an earlier version of Skillyard moved this, move it back to {step.name} "
            "yourself, and call undo again."
        )


def _move_back(top: str, move: Move, undoing: Undoing) -> None:
    home, away = f"{top}/{move.name}", f"{top}/{move.target}"
    at_home = status_of(home)
    moved = status_of(away) if is_folder(status_of(f"{top}/{move.folder}")) else None
    if stamp_of(at_home) == move.stamp and stamp_of(moved) != move.stamp:
        return  # It never moved, or is back already.
    if not moved or not stamp_of(moved):
        other = f" Another or an edited file is at {move.name}." if at_home else ""
        undoing.problems[move.target] = f"It has been moved or deleted.{other}"
        return
    if at_home and moved.st_nlink > 1 and os.path.samestat(at_home, moved):
        os.unlink(away)  # A kill came between the link and the unlink.
    else:
        rename_without_replacing(away, home)
    undoing.restored.append(move)
    if stamp_of(moved) != move.stamp:
        undoing.edited.append(move.name)


def _remove_folder(top: str, folder: str, undoing: Undoing) -> None:
    try:
        os.rmdir(f"{top}/{folder}")
    except (FileNotFoundError, NotADirectoryError):
        pass
    except OSError as error:
        cause = "it is not empty" if error.errno in (errno.ENOTEMPTY, errno.EEXIST) else _cause(error)
        undoing.problems[f"{folder}/"] = f"The folder stays: {cause}."


def _revise(top: str, number: int, run: Run) -> None:
    with suppress(OSError):  # The whole journal undoes just as well as a shorter one.
        if run.steps:
            Journal(top).write(number, run)
        else:
            Journal(top).remove(number)


def _cause(error: Exception) -> str:
    if isinstance(error, FileExistsError):
        return "another file has that name now"
    if isinstance(error, OSError) and error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
        return "it is read-only or protected"
    return os.strerror(error.errno).lower() if isinstance(error, OSError) and error.errno else str(error)
