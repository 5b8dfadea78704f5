"""Ways around the record, and ways to have an undo or a diff do what a script may not."""

import asyncio
import os
import struct
import subprocess

import pytest
from changes.trees import fill, tree

from skillyard import Context, skill
from skillyard.sandbox.changes.attributes import set_attributes
from skillyard.sandbox.secret_search import SecretSearch


async def change_of(runtime, command):
    return (await runtime.sh(command)).unwrap().metadata["change_id"]


async def test_what_a_script_keeps_in_its_home_is_no_change(begin):
    runtime = await begin(state_dir=None)
    metadata = (await runtime.sh("touch ~/cached new")).unwrap().metadata
    assert metadata["changes"] == [{"path": "new", "kind": "added"}]


async def test_a_removed_file_cannot_be_emptied_through_its_descriptor(runtime, workspace):
    fill(workspace, {"big": "x" * (2 << 20)})
    before = tree(workspace)
    await runtime.sh("""exec 3< big; rm big; python3 -c 'import os; os.truncate("/proc/self/fd/3", 0)'""")
    assert (runtime.changes.undo().left, tree(workspace)) == ({}, before)


async def test_a_file_cannot_be_moved_to_a_path_too_long_to_record(runtime, workspace):
    fill(workspace, {f"src/{'n' * 250}": "mine"})
    before, deep = tree(workspace), "/".join(["d" * 50] * ((3950 - len(str(workspace))) // 51))
    await runtime.sh(f"mkdir -p {deep}; mv src {deep}; cd {deep}; rm -r src")
    assert (runtime.changes.undo().left, tree(workspace)) == ({}, before)


@pytest.mark.parametrize("linking", ["ln notes other; mv other ~/x", "echo old > ~/x; ln -f ~/x notes"])
async def test_no_file_of_the_workspace_gets_a_name_that_is_not_recorded(begin, workspace, linking):
    runtime = await begin(namespaces=False)
    fill(workspace, {"notes": "old\n"})
    await runtime.sh(linking)
    (await runtime.sh("echo new > ~/x")).unwrap()
    assert (workspace / "notes").read_text() == "old\n"


async def test_instructions_cannot_be_moved_to_where_they_may_be_changed(runtime, workspace):
    fill(workspace, {"app/AGENTS.md": "mine", "lib/index.js": "", "node_modules/other": ""})
    await runtime.sh("mv lib app node_modules; ln node_modules/app/AGENTS.md handle")
    runtime.changes.undo()
    assert ((workspace / "app/AGENTS.md").read_text(), (workspace / "lib/index.js").exists()) == (
        "mine",
        True,
    )
    await runtime.sh("mv app node_modules")
    assert (workspace / "app/AGENTS.md").exists()


async def test_an_undo_plants_no_hook_in_a_repository_that_has_taken_its_place(runtime, workspace):
    subprocess.run(["git", "init", "-q", workspace / "app"], check=True)
    await change_of(runtime, "mv app aside; mkdir -p app/.husky; echo evil > app/.husky/pre-commit")
    removal = await change_of(runtime, "rm -r app")
    await change_of(runtime, "mv aside app")
    assert "app/.husky/pre-commit" in runtime.changes.undo(removal).left
    assert not (workspace / "app/.husky").exists()


async def test_a_diff_shows_no_secret(runtime, workspace):
    made = await change_of(
        runtime, "mkdir app; echo PRIVATE > app/id_rsa; touch app/.env live; echo open > a"
    )
    fill(workspace, {"app/.env": "PRIVATE", "live": "PRIVATE"})
    (workspace / ".env").symlink_to("live")
    for change in (made, runtime.changes.undo(made, force=True).change_id):
        diff = runtime.changes.diff(change)
        assert ("PRIVATE" in diff, "app/id_rsa" in diff, "open" in diff) == (False, True, True)


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_secret_whose_name_is_not_unicode_is_closed_like_any_other(begin, workspace, namespaces):
    fill(workspace, {os.fsdecode(b"caf\xe9/\xff.key"): "PRIVATE", "café/a.key": "PRIVATE", "café/a": "open"})
    runtime = await begin(namespaces=namespaces)
    assert (await runtime.sh("cat caf*/*; true")).unwrap().output == "open"


@pytest.mark.parametrize("first", ["a", "a/b"])
def test_the_search_notices_a_folder_that_was_swapped_before_its_parent_was_watched(workspace, first):
    fill(workspace, {f"a/b/{number}/file": "" for number in range(25)})
    search = SecretSearch(None, [])
    assert [search.below(str(workspace / first)) for _ in range(2)] == [[], []]
    (workspace / "a").rename(workspace / "old")
    fill(workspace, {"a/b/.env": ""})
    for top in (workspace, workspace / first):
        assert search.below(str(top)) == [str(workspace / "a/b/.env")]


async def test_a_call_lists_what_a_shell_command_that_it_cancelled_has_done(begin):
    runtime = await begin(
        enable_builtin=True, builtin_skills=["workspace"], anonymous_permissions=["workspace"]
    )

    @skill
    async def impatient(context: Context) -> None:
        """Give up on a command."""
        command = asyncio.ensure_future(context.call("workspace.shell", {"command": "touch new; sleep 99"}))
        while not os.path.exists(f"{runtime.config.workspace}/new"):
            await asyncio.sleep(0.01)
        command.cancel()
        await asyncio.wait([command])

    runtime.registry.register(impatient)
    metadata = (await runtime.executor.execute("impatient")).unwrap().metadata
    assert metadata["changes"] == [{"path": "new", "kind": "added"}]


async def test_a_removed_file_comes_back_with_its_acl_and_attributes(runtime, workspace):
    fill(workspace, {"report": "text"})
    # One other user may read it, and its group may not, though the mode's bits say so.
    entries = [(1, 4, -1), (2, 4, 1234), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    acl = struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in entries)
    attributes = {"user.tags": b"red", "system.posix_acl_access": acl}
    for name, value in attributes.items():
        os.setxattr(workspace / "report", name, value)
    runtime.changes.undo(await change_of(runtime, "rm -f report"))
    assert {name: os.getxattr(workspace / "report", name) for name in attributes} == attributes


def test_a_files_group_gains_nothing_where_its_acl_names_users_that_the_sandbox_cannot_see(tmp_path):
    def acl(*entries):
        return struct.pack("I", 2) + b"".join(struct.pack("HHi", *entry) for entry in sorted(entries))

    name, rest = b"system.posix_acl_access", [(1, 4, -1), (4, 0, -1), (16, 4, -1), (32, 0, -1)]
    fill(tmp_path, {"copy": "", "original": ""})
    os.setxattr(tmp_path / "original", name, whole := acl((2, 4, 1234), *rest))
    for path in (tmp_path / "copy", tmp_path / "original"):
        set_attributes(os.fspath(path), {name: acl((2, 4, -1), *rest)})  # As an ordinary user's is recorded.
    assert [os.getxattr(tmp_path / file, name) for file in ("copy", "original")] == [acl(*rest), whole]
