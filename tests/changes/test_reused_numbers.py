"""An inode number tells little: an undo brings a file back as a copy, and the system reuses numbers."""

import os
import time
from itertools import count

from changes.trees import fill, killed_at, tree


def undo_killed_before(changes, change_id, name, number):
    """Kill an undo as it is about to call `os.NAME` for that time, and recover. Says whether it died."""

    def undo():
        calls, real = count(), getattr(os, name)

        def call_or_die(*arguments, **options):
            if next(calls) == number:
                os.kill(os.getpid(), 9)
            return real(*arguments, **options)

        setattr(os, name, call_or_die)
        changes.undo(change_id)

    died = killed_at(10**9, undo)
    changes.recover()
    return died


def move(recorder, old, new):
    recorder.before_move(str(old), str(new))
    old.rename(new)


async def test_a_killed_undo_of_moves_is_finished_when_the_files_are_copies(runtime, workspace):
    fill(workspace, {"a": "first", "b": "the second"})
    before, changes = tree(workspace), runtime.changes
    for renames in count():
        with changes.record(None, "rotate") as rotation:
            move(rotation, workspace / "b", workspace / "c")
            move(rotation, workspace / "a", workspace / "b")
        with (workspace / "b").open(), (workspace / "c").open():  # No copy can then get their numbers.
            with changes.record(None, "remove") as removal:
                for path in (workspace / "b", workspace / "c"):
                    removal.before_remove(str(path))
                    path.unlink()
            changes.undo()
            died = undo_killed_before(changes, rotation.change.id, "rename", renames)
        assert (tree(workspace), changes.get(rotation.change.id).status) == (before, "undone"), renames
        if not died:
            break
    assert renames > 4


async def test_a_killed_undo_of_a_composition_takes_back_no_step_twice(runtime, workspace):
    fill(workspace, {"a": "text"})
    before, changes = tree(workspace), runtime.changes
    for renames in count():
        with changes.record(None, "keep") as first:
            move(first, workspace / "a", workspace / "a.old")
        with changes.record(None, "format") as second:
            second.before_create(str(workspace / "a"))
            (workspace / "a").write_text("text")
        changes.join([first.change.id, second.change.id], None)
        died = undo_killed_before(changes, second.change.id, "rename", renames)
        assert (tree(workspace), changes.get(second.change.id).status) == (before, "undone"), renames
        if not died:
            break
    assert renames > 2


async def test_a_file_is_kept_although_it_has_the_number_of_a_removed_one_with_two_names(runtime, workspace):
    fill(workspace, {"a": "linked"})
    os.link(first := workspace / "a", second := workspace / "b")
    with runtime.changes.record(None, "remove") as recorder:
        recorder.before_remove(str(first))
        first.unlink()
        recorder.before_remove(str(second))
        # As if that name had gone too, and the user's new file had got its number.
        (users := second.rename(workspace / "draft")).write_text("the user's")
        recorder.before_remove(str(users))
        users.unlink()
    runtime.changes.undo()
    assert [path.read_text() for path in (first, second, users)] == ["linked", "linked", "the user's"]


async def test_a_file_that_lost_all_its_names_is_not_linked_to_one_with_its_number(runtime, workspace):
    fill(workspace, {"a": ""})
    os.link(first := workspace / "a", second := workspace / "b")
    with runtime.changes.record(None, "remove") as recorder:
        for path in (first, second):
            recorder.before_remove(str(path))
        first.unlink()
        users = second.rename(workspace / "new")  # As if it had gone, and a new file had got its number.
    runtime.changes.undo()
    assert (first.samefile(second), first.samefile(users)) == (True, False)


async def test_a_write_is_taken_back_under_a_name_that_has_since_become_a_copy(runtime, workspace):
    fill(workspace, {"a": "first"})
    os.link(first := workspace / "a", second := workspace / "b")
    os.utime(first, (0, 0))
    before = tree(workspace)
    with first.open():  # So that no copy can be given its number.
        with runtime.changes.record(None, "write") as recorder:
            recorder.before_write(str(first))
            first.write_text("written")
            os.utime(first, ns=(0, time.time_ns()))  # The kernel's own clock may lag on a busy machine.
            recorder.before_remove(str(first))
            first.unlink()
        with runtime.changes.record(None, "remove") as recorder:
            recorder.before_remove(str(second))
            second.unlink()
        runtime.changes.undo()
        runtime.changes.undo()
    assert tree(workspace) == before
