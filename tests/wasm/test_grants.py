"""A guest has the files and variables that it was granted, and no others."""

import tempfile

import pytest
from wasm.calling import act, failure, output

from skillyard import SkillsConfig
from skillyard.sandbox.workspace import Workspace

FILES = ("notes.txt", "beside.txt", ".env", "docs/a.txt", "docs/deep/b.txt", "mixed/.env", "mixed/c.txt")


def skill_with(**modes):
    paths = {name: {"type": "string", "x-path": mode} for name, mode in modes.items()}
    return {"parameters": {"case": {"type": "string"}, "arguments": {"type": "object"}, **paths}}


@pytest.fixture
async def call(load, zig, workspace, tmp_path, monkeypatch):
    """Runs a case on paths in the workspace. No private copy may be left afterwards."""
    for name in FILES:
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(name)
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    skills = {
        "act": skill_with(read="input", edit="in_place"),
        "produce": skill_with(grant="output", read="input"),
    }
    limits = {"file_limit_mb": 2, "scratch_limit_mb": 4}
    runtime = await load(zig["command"], skills=skills, execution=limits)

    def call(case, path="", value=None, target="", **grant):
        skill = "pack.produce" if "grant" in grant else "pack.act"
        return act(runtime, case, skill, grant, path=workspace / path, value=value, target=target)

    yield call
    assert list(temporary.iterdir()) == []


async def refused(call):
    assert "[Errno" in await failure(call, "permission_denied")


def contents(workspace):
    return {path: path.read_bytes() for path in workspace.rglob("*") if path.is_file()}


async def test_a_granted_file_is_readable_and_its_neighbours_do_not_show(call):
    assert await output(call("read", "notes.txt", read="notes.txt")) == "notes.txt"
    assert await output(call("list_beside", "notes.txt", read="notes.txt")) == ["notes.txt"]
    await refused(call("read", "beside.txt", read="notes.txt"))
    await refused(call("read", "notes.txt"))


@pytest.mark.parametrize("grant", ["docs/a.txt", "docs", "."])
async def test_an_input_cannot_be_changed(call, workspace, grant):
    before = contents(workspace)
    assert await output(call("read", "docs/a.txt", read=grant)) == "docs/a.txt"
    for case in ("write", "truncate_by_opening", "remove", "create_beside"):
        await refused(call(case, "docs/a.txt", read=grant))
    await refused(call("write_by_hard_link", target=workspace / "docs/a.txt", read=grant, grant="out.txt"))
    assert contents(workspace) == before


async def test_nothing_leads_out_of_a_granted_folder(call, workspace):
    (workspace / "docs/relative").symlink_to("../beside.txt")
    (workspace / "docs/absolute").symlink_to(workspace / "beside.txt")
    (workspace / "docs/inside").symlink_to("deep/b.txt")
    assert await output(call("read", "docs/inside", read="docs")) == "docs/deep/b.txt"
    for path in ("docs/relative", "docs/absolute", "docs/../beside.txt"):
        await refused(call("read", path, read="docs"))


async def test_a_granted_folder_shows_all_but_its_secrets(call, workspace):
    (workspace / "harmless").symlink_to(".env")
    (workspace / ".netrc").symlink_to("docs/deep/b.txt")
    assert await output(call("read", "docs/a.txt", read=".")) == "docs/a.txt"
    assert await output(call("list_beside", "mixed/c.txt", read="mixed")) == ["c.txt"]
    for path in (".env", "harmless", ".netrc", "docs/deep/b.txt"):
        await refused(call("read", path, read="."))


async def test_an_output_appears_whole_or_not_at_all(call, workspace):
    await output(call("write", grant="new/out.txt"))
    assert (workspace / "new/out.txt").read_text() == "changed"
    await output(call("write_megabytes", value=1, grant="fits.txt"))
    before = contents(workspace)
    assert "file_limit_mb" in await failure(call("write_megabytes", value=3, grant="big"), "limit_exceeded")
    assert "link" in await failure(call("leave_link", target=".env", grant="link"), "failed")
    assert contents(workspace) == before


async def test_changes_in_place_are_listed_and_undone(call, workspace):
    before, history = contents(workspace), Workspace(SkillsConfig(workspace=workspace)).history
    await output(call("write", "docs/a.txt", edit="docs/a.txt"))
    await output(call("create_beside", "docs/deep/b.txt", edit="docs/deep"))
    assert [history.undo().changes for _ in range(2)] == [
        [("docs/deep/b.txt.new", "removed")],
        [("docs/a.txt", "changed")],
    ]
    assert contents(workspace) == before


async def test_a_file_or_folder_is_changed_in_place(call, workspace):
    await output(call("write", "docs/a.txt", edit="docs/a.txt", read="docs"))
    await output(call("create_beside", "docs/deep/b.txt", edit="docs/deep"))
    assert (workspace / "docs/a.txt").read_text() == "changed"
    assert (workspace / "docs/deep/b.txt.new").read_text() == "new"
    before = contents(workspace)
    await output(call("write", "beside.txt", edit="notes.txt", read="beside.txt"))
    assert "left no file" in await failure(call("remove", "notes.txt", edit="notes.txt"), "failed")
    way_out = "../" * 30 + str(workspace / ".env")
    await failure(call("replace_with_link", "notes.txt", target=way_out, edit="notes.txt"), "failed")
    assert contents(workspace) == before


@pytest.mark.parametrize("folder", [".", "mixed"])
async def test_a_folder_with_secrets_is_not_opened_for_changes(call, folder):
    assert "Name a folder inside it" in await failure(call("echo", edit=folder), "permission_denied")


async def test_copies_are_bounded_and_a_plain_folder_needs_none(call, workspace):
    (workspace / "docs/large").write_bytes(bytes(5 << 20))
    assert "scratch_limit_mb" in await failure(call("echo", read="docs/large"), "limit_exceeded")
    assert await output(call("read", "docs/a.txt", read="docs")) == "docs/a.txt"


async def test_a_guest_reads_its_data_folder_and_nothing_else_of_its_pack(load, guest, skills_folder):
    (data := skills_folder / "pack" / "data").mkdir(parents=True)
    (data / "words.txt").write_text("words")
    runtime = await load(guest)
    assert await output(act(runtime, "read", path="/pack/data/words.txt")) == "words"
    await refused(act(runtime, "write", path="/pack/data/words.txt"))
    await refused(act(runtime, "read", path="/pack/data/../pack.yaml"))


async def test_a_data_folder_that_is_a_link_out_of_the_pack_is_not_opened(
    load, guest, skills_folder, workspace
):
    (skills_folder / "pack").mkdir()
    (skills_folder / "pack" / "data").symlink_to(workspace)
    (workspace / "words.txt").write_text("words")
    await refused(act(await load(guest), "read", path="/pack/data/words.txt"))


async def test_only_a_variable_that_is_requested_and_granted_is_seen(load, guest, monkeypatch):
    monkeypatch.setenv("WANTED", "value")
    skills = {"asks": {"execution": {"environment": ["WANTED"]}}, "plain": None}
    await failure(act(await load(guest, skills=skills), "variables", "pack.asks"), "permission_denied")
    runtime = await load(guest, {"allow_env": {"pack": ["WANTED", "PATH"]}}, skills=skills)
    assert await output(act(runtime, "variables", "pack.asks")) == [{"WANTED": "value"}]
    assert await output(act(runtime, "variables", "pack.plain")) == [{}]
