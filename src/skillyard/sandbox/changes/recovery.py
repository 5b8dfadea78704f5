"""Takes changes back, and ends those that a kill cut short. The host and the supervisor both call it."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

from skillyard.sandbox.changes import store
from skillyard.sandbox.changes.disk import Disk
from skillyard.sandbox.changes.items import Item, items_of, state_left_at, unwatched_additions
from skillyard.sandbox.changes.journal import JOURNAL, Journal, State
from skillyard.sandbox.changes.recorder import Recorder, Refused
from skillyard.sandbox.changes.restoring import Restoration
from skillyard.sandbox.changes.store import ROLLED_BACK, STEP_UNDONE, UNDONE, Store, Stored
from skillyard.sandbox.git.rules import GitRules
from skillyard.skills.errors import SkillError
from skillyard.skills.paths import STAGING_NAME, Recording, with_its_holder
from skillyard.skills.places import pinned, remove_tree

_GRACE_NS = 10**9
"""How long after its journal was last touched a call may still have been writing."""


def load(stored: Stored, workspace: str) -> tuple[Journal, list[Item]] | None:
    try:
        journal = Journal.read(stored.folder, workspace)
    except FileNotFoundError:  # It was pruned just now.
        return None
    if not journal:
        return None
    # On a full disk, what the call left could not be written down.
    disk = Disk()
    unknown = [path for path, touched in journal.paths.items() if not touched.after]
    for path in (*unknown, *unwatched_additions(journal, disk)):
        journal.apply(state_left_at(journal, path, disk, stored.ended), path)
    disk.relock()
    return journal, items_of(journal)


def recover_all(recording: Recording) -> None:
    """End every change of the workspace whose writer has died."""
    for folder in Store(recording.store, recording.workspace).unfinished():
        with suppress(OSError, SkillError):  # The next start tries again.
            recover(recording, folder, is_own=False)


def recover(recording: Recording, folder: str, *, is_own: bool) -> dict[str, str]:
    """End one change in `open/`, with a rollback if it asks for one. Gives the paths that were left, and why.

    `is_own` says that the caller has just seen its processes end, so nobody else has had time to edit.
    """
    locked = store.lock(folder, wait=is_own)
    if locked is None:
        if os.path.isdir(folder) and not os.listdir(folder) and store.is_abandoned(folder):
            os.rmdir(folder)
        return {}
    disk = Disk()
    recorder = Recorder(recording, disk)
    try:
        alive_until = None if is_own else min(os.fstat(locked).st_mtime_ns + _GRACE_NS, time.time_ns())
        if not (journal := Journal.read(folder, recording.workspace)):
            if store.is_abandoned(os.path.join(folder, JOURNAL)):
                remove_tree(folder)
            return {}
        recorder.resume(journal, os.dup(locked))
        if journal.header.undoes and not is_own and _go_on_undoing(journal, recorder, disk):
            return {}
        if not journal.header.rolls_back:
            recorder.finish(alive_until=alive_until)
            return {}
        return roll_back(recorder, alive_until)
    finally:
        disk.relock()
        recorder.close()
        store.unlock(locked)


def roll_back(recorder: Recorder, alive_until: int | None = None) -> dict[str, str]:
    """Take back an open change. That records nothing, so it works on a full disk."""
    if not (journal := recorder.journal):
        return {}
    ended = alive_until or time.time_ns()
    # First, since removing a staged name of a delivered file would make that look newly changed.
    items = recorder.leave_all(alive_until)
    for staging in map(with_its_holder, journal.staging):
        if STAGING_NAME.fullmatch(name := os.path.basename(staging)):
            with suppress(OSError), pinned(os.path.dirname(staging)) as parent:
                remove_tree(os.path.join(parent, name))
    if not any(item.kind for item in items):
        recorder.finish()
        return {}
    restoration = Restoration(journal, items, recorder.disk)
    restoration.uses_up_contents = True
    restoration.plan(shared_paths(recorder.store, journal, ended), resuming=True)
    restoration.run()
    if not restoration.left:
        store.set_mark(journal.folder, ROLLED_BACK)
    recorder.file_away(ended)
    recorder.close()
    return restoration.left


def undo(
    changes: Store, target: Stored, recorder: Recorder | None, disk: Disk, *, force: bool, resuming: bool
) -> list[Restoration]:
    """Take back a finished change, and then its earlier steps. Empty if it is no longer there."""
    steps, done = changes.with_steps(target), []
    for step in reversed(steps):
        if restoration := _undo_step(changes, step, recorder, disk, force, resuming):
            done.append(restoration)
        if recorder and recorder.journal and step is not steps[0]:
            store.set_mark(recorder.journal.folder, STEP_UNDONE + step.id)
    for restoration in done:  # Only now, since a refusal takes the whole undo back.
        if restoration.restored or not restoration.left:
            _mark_undone(changes, restoration.journal)
    return done


def _undo_step(
    changes: Store, target: Stored, recorder: Recorder | None, disk: Disk, force: bool, resuming: bool
) -> Restoration | None:
    if (locked := store.lock(target.folder, wait=True)) is None:
        return None
    try:
        if not (loaded := load(target, changes.workspace)):
            return None
        journal, items = loaded
        # Taken back again after a kill, it could remove a file that an earlier step's undo has restored.
        if (
            recorder
            and recorder.journal
            and store.is_marked(recorder.journal.folder, STEP_UNDONE + target.id)
        ):
            items = []
        restoration = Restoration(journal, items, disk, recorder)
        restoration.found_later = partial(_found_later, changes, target)
        to_leave = _obeyed_by_git(items) | shared_paths(changes, journal, target.ended)
        restoration.plan(to_leave, force=force, resuming=resuming)
        restoration.run()
        return restoration
    finally:
        disk.relock()
        store.unlock(locked)


def _found_later(changes: Store, target: Stored) -> Iterator[tuple[str, State]]:
    for later in changes.finished():
        if later.started > target.ended and (journal := _read_wherever(changes, later.id, later.folder)):
            yield from ((path, touched.before) for path, touched in journal.paths.items() if touched.before)


def _obeyed_by_git(items: list[Item]) -> dict[str, str]:
    """A script could write a hook in a plain folder, remove it, and move a repository to that place."""
    rules = GitRules()
    return {
        item.path: "git would run or obey it"
        for item in items
        if item.kind and item.before and f"{os.sep}.git{os.sep}" not in item.path + os.sep
        if not rules.may_replace(item.path, "mkdirat" if item.before.is_folder else "openat")
    }


def shared_paths(changes: Store, journal: Journal, ended: int) -> dict[str, str]:
    """Those that another call also changed meanwhile, so that this call's part cannot be told apart."""
    started = journal.header.started
    # The unfinished come first, or one that finishes just now would be in neither list.
    others = [(os.path.basename(folder), folder, time.time_ns()) for folder in changes.unfinished()]
    others += [
        (other.id, other.folder, other.ended)
        for other in changes.finished()
        if other.ended > started and other.started < ended
    ]
    shared = {}
    for other_id, folder, other_ended in others:
        if folder == journal.folder or not (other := _read_wherever(changes, other_id, folder)):
            continue
        if other.header.undoes or any(store.is_marked(other.folder, mark) for mark in (ROLLED_BACK, UNDONE)):
            continue
        for path in journal.paths.keys() & other.paths.keys():
            ours, theirs = journal.paths[path], other.paths[path]
            if any(state and state.is_folder for state in (ours.before, ours.after and ours.after.state)):
                continue  # A folder goes only if it is empty.
            was_open = (kept := journal.kept.get(ours.node)) and kept.was_open and other_ended > ours.first_at
            began_in_time = theirs.first_at < (ours.after.at if ours.after else ended)
            if began_in_time and (theirs.last_at > ours.first_at or was_open):
                shared[path] = "another call changed it at the same time"
    return shared


def _read_wherever(changes: Store, change_id: str, folder: str) -> Journal | None:
    with suppress(FileNotFoundError, SkillError):
        return Journal.read(folder, changes.workspace)
    with suppress(FileNotFoundError, SkillError):
        if stored := changes.find(change_id):
            return Journal.read(stored.folder, changes.workspace)
    return None


def _go_on_undoing(journal: Journal, recorder: Recorder, disk: Disk) -> bool:
    header = journal.header
    with suppress(Refused):
        target = recorder.store.find(header.undoes)
        if target and undo(recorder.store, target, recorder, disk, force=header.forced, resuming=True):
            recorder.finish()
            return True
    return False


def _mark_undone(changes: Store, journal: Journal) -> None:
    """Undoing an undo brings back the change that it undid, and so on down the line."""
    store.set_mark(journal.folder, UNDONE)
    undone_id, is_undone = journal.header.undoes, False
    while undone_id and (earlier := changes.find(undone_id)):
        for step in changes.with_steps(earlier):
            store.set_mark(step.folder, UNDONE, is_undone)
        read = Journal.read(earlier.folder, changes.workspace)
        undone_id, is_undone = read.header.undoes if read else "", not is_undone
