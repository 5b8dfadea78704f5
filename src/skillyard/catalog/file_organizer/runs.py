"""Organises a folder, and undoes that."""

from collections import Counter
from pathlib import Path
from typing import Any

from skillyard import Context, SkillValidationError
from skillyard.catalog.shared.results import counted, shown

from .categories import RULES
from .entries import Survey, protection, require_folder, survey
from .journal import FOLDER, Journal, Move, is_plain_name, locked
from .moving import Undoing, carry_out, take_back
from .planning import plan
from .reports import bounded, with_reasons
from .topics import Topics, has_words


def organize_folder(
    directory: Path, by: str, dry_run: bool, topics: dict[str, list[str]], limit: int, context: Context
) -> dict[str, Any]:
    require_folder(directory)
    _check_topics(topics, by)
    with locked(top := str(directory)):
        found = survey(top)
        found.left_alone.pop(FOLDER, None)
        if by == "content":
            categories = _by_content(top, found, Topics(topics), context)
        else:
            categories = {name: RULES[by](name, stamp) for name, stamp in found.loose.items()}
        steps = plan(top, found, categories)
        if steps and not dry_run:
            steps, stayed = carry_out(top, steps, context.progress)
            found.left_alone.update(stayed)
    moves = [step for step in steps if isinstance(step, Move)]
    folders = Counter(move.folder for move in moves)
    return {
        "summary": _summary(len(moves), len(folders), dry_run, found),
        "dry_run": dry_run,
        "files": len(moves),
        **bounded(
            limit,
            folders=[{"name": shown(name), "files": files} for name, files in sorted(folders.items())],
            moves=[{"from": shown(move.name), "to": shown(move.target)} for move in moves],
            left_alone=with_reasons(found.left_alone),
        ),
    }


def _check_topics(topics: dict[str, list[str]], by: str) -> None:
    if topics and by != "content":
        raise SkillValidationError("topics apply only with by='content'. Add that, or leave them out.")
    for topic, phrases in topics.items():
        if not is_plain_name(topic) or protection(topic):
            raise SkillValidationError(
                f"The topic {topic!r} cannot name a folder. Choose a name with no slash that is not hidden "
                "or protected."
            )
        if not all(map(has_words, phrases)):
            raise SkillValidationError(f"A phrase of the topic {topic!r} has no word in it. Remove it.")


def _by_content(top: str, found: Survey, topics: Topics, context: Context) -> dict[str, str]:
    from .contents import sort_by_content

    outcomes = dict(sort_by_content(top, list(found.loose), topics, context))
    for name in found.loose:
        if isinstance(outcome := outcomes.get(name), OSError):
            found.left_alone[name] = f"It cannot be opened: {outcome.strerror}."
        elif outcome is None:
            found.left_alone[name] = "Time ran out before it was read. Organize again to go on."
    return {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}


def _summary(files: int, folders: int, dry_run: bool, found: Survey) -> str:
    if not files:
        return "No file to move. Files in subfolders stay there: to sort them another way, call undo first."
    what = f"{counted(files, 'file')} into {counted(folders, 'folder')}"
    warning = " This is a project's folder: its code may expect them at the top." if found.is_project else ""
    if dry_run:
        return f"Would move {what}.{warning} Nothing has changed: pass dry_run=false to do it."
    return f"Moved {what}.{warning} Call undo to put them back."


def undo_run(directory: Path, limit: int, context: Context) -> dict[str, Any]:
    require_folder(directory)
    with locked(top := str(directory)):
        journal, total = Journal(top), Undoing()
        numbers = [] if (unstarted := journal.unstarted()) else journal.numbers()
        for number in numbers:
            undoing = take_back(top, number, run := journal.read(number), context.progress)
            total = Undoing(
                undoing.restored,
                undoing.edited,
                total.problems | undoing.problems,
                total.waiting + undoing.waiting,
            )
            # Files that still cannot go back do not bar the way to earlier runs.
            if not run.undone or len(undoing.waiting) < sum(isinstance(step, Move) for step in run.steps):
                break
        journal.tidy()
        runs_left = len(journal.numbers())
    if numbers:
        summary = f"Moved {counted(len(total.restored), 'file')} back."
    else:
        summary = "The last run ended before it moved a file." if unstarted else "There is nothing to undo."
    if total.problems:
        summary += f" Not undone: {counted(len(total.problems), 'item')}."
    if total.waiting:
        summary += f" Clear the way for {counted(len(total.waiting), 'file')}, and call undo again."
    return {
        "summary": summary,
        "files": len(total.restored),
        "runs_left": runs_left,
        **bounded(
            limit,
            moves=[{"from": shown(move.target), "to": shown(move.name)} for move in reversed(total.restored)],
            edited=sorted(map(shown, total.edited)),
            not_undone=with_reasons(total.problems),
        ),
    }
