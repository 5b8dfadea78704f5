"""Each command of a shell session has a change of its own, and so does what runs in the background."""

from functools import partial

import pytest
from changes.trees import fill

from skillyard import ParallelSkills, SkillPipeline

# It changes the first letter whenever a line arrives, and needs no further help from the broker for that.
WRITERS = {
    "open": "os.pwrite(file, line[:1], 0)",
    "mapped": "mapped[0] = line[0]",
}
SERVER = """
import mmap, os, sys
file = os.open("data", os.O_RDWR)
mapped = mmap.mmap(file, 0)
for line in sys.stdin.buffer:
    {}
    print(flush=True)
"""


@pytest.fixture
async def runtime(begin):
    settings = {
        "enable_builtin": True,
        "builtin_skills": ["workspace"],
        "anonymous_permissions": ["workspace"],
    }
    return await begin(**settings, undo_limit_mb=1)


def shell(runtime, command):
    return runtime.executor.execute("workspace.shell", {"command": command})


@pytest.mark.parametrize("writer", WRITERS)
async def test_a_file_that_stays_open_is_recorded_for_each_command(runtime, workspace, writer):
    fill(workspace, {"data": "0ld", "server.py": SERVER.format(WRITERS[writer])})
    (await shell(runtime, "mkfifo /tmp/in /tmp/out; python3 server.py <>/tmp/in 1<>/tmp/out &")).unwrap()
    for letter, expected in zip("aabb", [["data"], [], ["data"], []], strict=True):
        result = (await shell(runtime, f"echo {letter} > /tmp/in; read < /tmp/out")).unwrap()
        assert [change["path"] for change in result.metadata.get("changes", [])] == expected
    for earlier in ("ald", "0ld"):
        assert (runtime.changes.undo().left, (workspace / "data").read_text()) == ({}, earlier)


async def test_a_command_that_fails_or_is_ended_lists_its_changes(runtime):
    failed = (await shell(runtime, "touch a; false")).unwrap()
    ended = await runtime.executor.execute("workspace.shell", {"command": "touch b; sleep 99", "timeout": 3})
    listed = [each.metadata["changes"] for each in (failed, ended.unwrap_err())]
    assert listed == [[{"path": name, "kind": "added"}] for name in "ab"]


@pytest.mark.parametrize("kind", [SkillPipeline, ParallelSkills])
async def test_a_composition_that_fails_lists_the_changes_of_all_its_steps(runtime, workspace, kind):
    composition = kind()
    add = composition.add_stage if kind is SkillPipeline else composition.add_skill
    for name, command in {"a": "touch a", "b": "touch b; exit 1"}.items():
        add("do.sh", name, params={"args": [command]})
    runtime.registry.register(composition.as_skill(runtime.registry, name="both"))
    for run in (partial(runtime.executor.execute, "both"), partial(composition.execute, runtime.executor)):
        metadata = (await run()).unwrap_err().metadata
        assert sorted(each["path"] for each in metadata["changes"]) == ["a", "b"]
        for change_id in reversed(metadata["change_ids"]):
            runtime.changes.undo(change_id)
        assert list(workspace.iterdir()) == []


@pytest.mark.parametrize("as_skill", [False, True])
async def test_one_undo_takes_back_every_step_of_a_composition(runtime, workspace, as_skill):
    fill(workspace, {"notes": "0\n", "old": "old\n"})
    pipeline, changes = SkillPipeline(), runtime.changes
    steps = ["echo 1 >> notes; mv old moved; touch draft", "echo 2 >> notes; echo 2 >> moved", "mv draft new"]
    for number, command in enumerate(steps):
        pipeline.add_stage("do.sh", f"step{number}", params={"args": [command]})
    runtime.registry.register(pipeline.as_skill(runtime.registry, name="all"))

    def contents():
        return {path.name: path.read_text() for path in workspace.iterdir()}

    before = contents()
    running = runtime.executor.execute("all") if as_skill else pipeline.execute(runtime.executor)
    change_id, after = (await running).unwrap().metadata["change_id"], contents()
    kinds = {"notes": "changed", "old": "removed", "moved": "added", "new": "added"}
    assert dict(changes.get(change_id).changes) == kinds
    assert {"+1", "moved draft to new"} <= set(changes.diff(change_id).splitlines())
    undone = changes.undo(change_id)
    assert (contents(), undone.left, dict(undone.changes).keys()) == (before, {}, kinds.keys())
    assert [change.status for change in changes.list()] == ["applied", *["undone"] * 3]
    changes.undo(undone.change_id)
    assert (contents(), [change.status for change in changes.list()][2:]) == (after, ["applied"] * 3)
    assert (changes.undo().left, contents()) == ({}, before)


async def test_a_refused_change_leaves_the_session_and_its_other_changes(runtime, workspace):
    fill(workspace, {"big": "x" * (2 << 20)})
    error = (await shell(runtime, "kept=yes; touch new; rm big")).unwrap_err()
    assert ("undo_limit_mb" in error.message, error.metadata["changes"]) == (
        True,
        [{"path": "new", "kind": "added"}],
    )
    assert (await shell(runtime, "echo $kept *")).unwrap().output["stdout"] == "yes big new\n"
