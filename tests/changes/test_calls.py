"""What a call reports, what is rolled back, and what an undo leaves."""

import asyncio
import os

import pytest
from changes.trees import fill, tree

from skillyard import Context, skill
from skillyard.skills.errors import SkillNotFoundError

FILES = {"notes.txt": "one\ntwo\n", "src/app.py": "print()\n", "backups/old.tar": "old"}


@pytest.fixture(autouse=True)
def before(workspace):
    fill(workspace, FILES)
    (workspace / "empty").mkdir(0o750)
    (workspace / "link").symlink_to("notes.txt")
    return tree(workspace)


def kinds(metadata):
    return {change["path"]: change["kind"] for change in metadata["changes"]}


async def started(runtime, command):
    """A call that has run the command, and then waits until a file named `go` appears."""
    ready = asyncio.Event()
    waiting = f"{command}; echo ready >&2; until [ -e go ]; do sleep 0.01; done"
    task = asyncio.create_task(runtime.sh(waiting, on_log=lambda _: ready.set()))
    await ready.wait()
    return task


async def cancel(task):
    task.cancel()
    await asyncio.wait([task])


async def test_removing_everything_is_listed_and_undone(runtime, workspace, before):
    time = (workspace / "notes.txt").stat().st_mtime_ns
    metadata = (await runtime.sh('rm -rf ./"$UNSET"*')).unwrap().metadata
    assert kinds(metadata) == dict.fromkeys([*FILES, "empty", "link"], "removed")
    assert runtime.changes.undo().undone == metadata["change_id"]
    assert (tree(workspace), (workspace / "notes.txt").stat().st_mtime_ns) == (before, time)


async def test_a_call_that_leaves_everything_as_it_was_has_no_change(runtime):
    outcome = await runtime.sh("cat notes.txt; echo > gone; rm gone; : >> notes.txt; mkfifo pipe; rm pipe")
    assert ("change_id" in outcome.unwrap().metadata, runtime.changes.list()) == (False, [])


async def test_a_scripts_own_failure_leaves_its_changes_listed(runtime, workspace):
    error = (await runtime.sh("echo new > notes.txt; mkfifo pipe; exit 3")).unwrap_err()
    assert kinds(error.metadata) == {"notes.txt": "changed", "pipe": "added"}
    assert (workspace / "notes.txt").read_text() == "new\n"


@pytest.mark.parametrize(
    ("ending", "code"), [("kill -TERM $$", "failed"), ("yes", "limit_exceeded"), ("sleep 99", "timeout")]
)
async def test_a_script_that_is_stopped_is_rolled_back(begin, workspace, before, ending, code):
    runtime = await begin(limits={"do.sh": {"timeout": 3} if code == "timeout" else {"output_limit_mb": 1}})
    await runtime.executor.execute(
        "do.churn", {"args": ["0", "0"]}
    )  # So that the deadline is not spent starting.
    error = (await runtime.sh(f"echo half > notes.txt; rm -r src; {ending}")).unwrap_err()
    assert (error.code, error.metadata["rolled_back"], tree(workspace)) == (code, True, before)
    assert kinds(error.metadata) == {"notes.txt": "changed", "src/app.py": "removed"}


async def test_a_cancelled_script_is_rolled_back_before_the_cancellation_ends(runtime, workspace, before):
    await cancel(await started(runtime, "mv src lib; echo half > notes.txt"))
    assert (tree(workspace), runtime.changes.list()[0].status) == (before, "rolled_back")


@pytest.mark.parametrize("other", ["echo b >> notes.txt", "sed -i s/two/b/ notes.txt"])
async def test_a_rollback_leaves_what_another_call_has_done(runtime, workspace, other):
    doomed = await started(runtime, "exec 3>> notes.txt; echo a >&3; mkdir out; echo a > out/a")
    (await runtime.sh(f"{other}; echo b > out/b")).unwrap()
    await cancel(doomed)
    assert ("b\n" in (workspace / "notes.txt").read_text(), os.listdir(workspace / "out")) == (True, ["b"])


async def test_a_rollback_leaves_a_file_that_an_earlier_call_still_writes(runtime, workspace):
    waiting = "exec 3>> notes.txt; echo ready >&2; until [ -e next ]; do sleep 0.01; done; echo a >&3; exit"
    first = await started(runtime, waiting)
    doomed = await started(runtime, "echo b >> notes.txt; touch next")
    (await first).unwrap()
    await cancel(doomed)
    assert (workspace / "notes.txt").read_text().endswith("a\n")


async def test_undo_leaves_and_names_what_has_changed_since(runtime, workspace):
    change = (await runtime.sh("echo 1 > notes.txt; echo 2 > src/app.py; mv backups kept")).unwrap().metadata
    # The same size and time, so that only the content tells.
    status = (workspace / "notes.txt").stat()
    fill(workspace, {"notes.txt": "3\n", "kept/old.tar": "edited"})
    os.utime(workspace / "notes.txt", ns=(status.st_atime_ns, status.st_mtime_ns))
    assert set(runtime.changes.undo().left) == {"notes.txt", "backups/old.tar", "kept", "kept/old.tar"}
    texts = [(workspace / name).read_text() for name in ("notes.txt", "src/app.py", "kept/old.tar")]
    assert texts == ["3\n", FILES["src/app.py"], "edited"]
    forced = runtime.changes.undo(change["change_id"], force=True)
    assert (workspace / "notes.txt").read_text() == FILES["notes.txt"]
    runtime.changes.undo(forced.change_id)
    assert (workspace / "notes.txt").read_text() == "3\n"


async def test_undo_follows_no_link_that_has_replaced_a_folder(runtime, workspace, tmp_path):
    await runtime.sh("rm src/app.py")
    (workspace / "src").rmdir()
    (outside := tmp_path / "outside").mkdir()
    (workspace / "src").symlink_to(outside)
    assert (list(runtime.changes.undo().left), os.listdir(outside)) == (["src/app.py"], [])


async def test_a_user_reaches_only_their_own_changes(runtime, workspace):
    adas = (await runtime.sh("rm notes.txt", "ada")).unwrap().metadata["change_id"]
    for user in ("bob", None):
        assert runtime.changes.list(user) == []
        for method in (runtime.changes.diff, runtime.changes.undo):
            with pytest.raises(SkillNotFoundError):
                method(adas, user)
    assert runtime.changes.undo(user_id="ada").changes == [("notes.txt", "added")]


async def test_a_change_past_the_limit_is_refused_and_a_move_needs_no_room(begin, workspace):
    runtime = await begin(undo_limit_mb=1)
    (workspace / "backups/big").write_bytes(os.urandom(2 << 20))
    before = tree(workspace)
    error = (await runtime.sh("rm notes.txt; rm -f backups/big; true")).unwrap_err()
    assert (error.code, "undo_limit_mb" in error.message, tree(workspace)) == ("limit_exceeded", True, before)
    (await runtime.sh("mv backups kept")).unwrap()
    assert (runtime.changes.undo().left, tree(workspace)) == ({}, before)


async def test_the_oldest_changes_go_when_there_is_no_room_for_more(begin, workspace):
    runtime = await begin(undo_limit_mb=3)
    for number in range(4):
        (workspace / f"{number}.bin").write_bytes(os.urandom(1200_000))
        (await runtime.sh(f"rm {number}.bin")).unwrap()
    assert [change.changes[0].path for change in runtime.changes.list()] == ["3.bin", "2.bin"]
    await (await begin(undo_days=1e-9)).sh("touch new")
    assert runtime.changes.list() == []


@pytest.mark.parametrize("path", ["notes.txt", "src"])
async def test_a_function_that_edits_in_place_is_recorded(runtime, workspace, before, path):
    code = "(path / 'app.py' if path.is_dir() else path).write_text('new')"
    result = (await runtime.executor.execute("tools.edit", {"path": path, "code": code})).unwrap()
    assert list(kinds(result.metadata).values()) == ["changed"]
    assert (runtime.changes.undo().left, tree(workspace)) == ({}, before)


async def test_a_process_that_outlives_its_script_may_finish_its_file(runtime, workspace, before):
    (await runtime.sh("exec 3> notes.txt; { sleep 0.2; echo whole; } >&3 &")).unwrap()
    assert (workspace / "notes.txt").read_text() == "whole\n"
    error = (await runtime.sh("exec 3> notes.txt; { echo half; sleep 99; } >&3 &")).unwrap_err()
    assert ("still writing" in error.message, (workspace / "notes.txt").read_text()) == (True, "whole\n")


async def test_a_diff_shows_text_moves_modes_and_links(runtime):
    command = "echo three >> notes.txt; mv src lib; chmod 600 backups/old.tar; rm link; printf '\\0' > bin"
    assert runtime.changes.diff((await runtime.sh(command)).unwrap().metadata["change_id"]).splitlines() == [
        "mode of backups/old.tar: 644 to 600",
        *("--- /dev/null", "+++ b/bin", "Binary, from 0 to 1 bytes."),
        "moved src/app.py to lib/app.py",
        "removed link link -> notes.txt",
        *("--- a/notes.txt", "+++ b/notes.txt", "@@ -1,2 +1,3 @@", " one", " two", "+three"),
    ]


async def test_a_call_reports_the_changes_of_its_nested_calls(runtime):
    @skill
    async def both(context: Context) -> None:
        """Run two scripts."""
        for command in ("rm notes.txt", "touch new"):
            await context.call("do.sh", {"args": [command]})

    runtime.registry.register(both)
    metadata = (await runtime.executor.execute("both")).unwrap().metadata
    assert kinds(metadata) == {"notes.txt": "removed", "new": "added"}
    assert metadata["change_ids"][::-1] == [change.id for change in runtime.changes.list()]


async def test_two_names_are_one_file_again_after_the_undo_of_two_removals(runtime, workspace):
    os.link(workspace / "notes.txt", workspace / "same.txt")
    linked = tree(workspace)
    with (workspace / "notes.txt").open():  # So that no copy can be given the first file's number.
        await runtime.sh("rm notes.txt")
        await runtime.sh("rm same.txt")
        runtime.changes.undo()
        runtime.changes.undo()
    assert tree(workspace) == linked
