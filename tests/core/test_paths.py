"""Path arguments, for a function in the host and for the same function in a worker."""

import asyncio
import os
import runpy

import pytest

from skillyard import Runtime, SkillsConfig

SOURCE = """
    import dataclasses, os, time
    from skillyard import Context, InPlacePath, InputPath, OutputPath

    @dataclasses.dataclass
    class Part:
        file: InputPath

    def read(path: InputPath):
        return path.read_text()

    def join(parts: list[Part], more: list[InputPath] | None = None):
        return "".join(path.read_text() for path in [part.file for part in parts] + (more or []))

    def write(path: OutputPath, text: str = "new", fail: bool = False):
        path.write_text(text)
        if fail:
            raise ValueError(f"stopped at {path}")
        return {"wrote": path}

    def unpack(folder: OutputPath):
        (folder / "inner").mkdir(parents=True)
        (folder / "inner/a.txt").write_text("a")

    def link(path: OutputPath):
        path.symlink_to("/etc/passwd")

    def tidy(folder: InPlacePath):
        (folder / "text").mkdir()
        (folder / "a.txt").rename(folder / "text/a.txt")

    def read_all(folder: InputPath):
        texts = []
        for parent, _, names in os.walk(folder):
            for name in names:
                try:
                    texts.append(open(os.path.join(parent, name)).read())
                except OSError:
                    pass
        return sorted(texts)

    def clobber(path: OutputPath = "notes.txt", overwrite: bool = True):
        path.write_text("theirs")

    def leave_open(path: OutputPath):
        cycle = [open(path, "w")]
        cycle.append(cycle)
        cycle[0].write("data")

    async def plant(context: Context, folder: InPlacePath, nested: bool):
        if nested:
            await context.call("files.write", {"path": folder / ".git/config"})
        (folder / ".git").mkdir()

    async def deputy(context: Context, name: str, granted: InputPath | None = None):
        return await context.call("files.read", {"path": name})
"""


@pytest.fixture(params=["in the host", "confined"])
def place(request):
    return request.param


@pytest.fixture
def caller(start, write_pack):
    """Starts a runtime, and gives a function that calls one of the skills above."""

    async def caller(place="confined", **settings):
        pack = write_pack("files", SOURCE)
        if place == "confined":
            runtime, prefix = await start(skill_paths=[pack], **settings), "files."
        else:
            defined = runpy.run_path(str(pack / "tools.py"))
            functions = [defined[name] for name in ("read", "join", "write", "unpack", "link", "tidy")]
            runtime, prefix = await start(*functions, **settings), ""

        async def call(skill, **params):
            result = await runtime.executor.execute(prefix + skill, params)
            return result.unwrap().output if result.is_ok() else result.unwrap_err()

        return call

    return caller


async def test_paths_resolve_in_the_workspace_however_deep_they_lie(caller, place, workspace):
    call = await caller(place)
    for name in "abc":
        (workspace / name).write_text(name)
    assert await call("join", parts=[{"file": "a"}, {"file": workspace / "b"}], more="c") == "abc"
    assert "There is no file or folder d" in (await call("join", parts=[{"file": "d"}])).message


async def test_a_path_that_leads_out_is_refused_until_the_operator_widens_it(
    caller, place, workspace, tmp_path
):
    (beside := tmp_path / "workspace-two").mkdir()
    (beside / "a.txt").write_text("outside")
    (workspace / "link").symlink_to(beside)
    call = await caller(place)
    for path in ("../workspace-two/a.txt", beside / "a.txt", "link/a.txt"):
        assert "read_paths" in (await call("read", path=path)).message
    call = await caller(place, read_paths=[beside])
    assert await call("read", path="link/a.txt") == "outside"
    assert "write_paths" in (await call("write", path="link/b.txt")).message
    await (await caller(place, write_paths=[beside]))("write", path="link/b.txt")
    assert (beside / "b.txt").read_text() == "new"


@pytest.mark.parametrize(
    "path", [".env", ".ENV.local", ".ssh/key", "sub/.env", "alias", "live.ini", "own.txt"]
)
async def test_no_path_argument_leads_to_a_secret(caller, workspace, path):
    for secret in (".env", ".ENV.local", ".ssh/key", "sub/.env", "live.ini", "own.txt"):
        (workspace / secret).parent.mkdir(exist_ok=True)
        (workspace / secret).write_text("secret")
    (workspace / "alias").symlink_to(".env")
    (workspace / ".env.live").symlink_to("live.ini")
    call = await caller(secret_paths=[workspace / "own.txt"])
    assert (await call("read", path=path)).code == "permission_denied"
    assert (await call("write", path=path, overwrite=True)).code == "permission_denied"


@pytest.mark.parametrize("namespaces", [True, False])
async def test_a_granted_folder_keeps_its_secrets_and_skillyards_state(caller, workspace, namespaces):
    for name in (".env", ".aws/credentials", "state/token", "notes/a.txt", "b.txt"):
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_text(name)
    call = await caller(namespaces=namespaces, state_dir=workspace / "state")
    assert await call("read_all", folder=".") == ["b.txt", "notes/a.txt"]


@pytest.mark.parametrize("path", [".git/hooks/pre-commit", ".claude/settings.json", "pyproject.toml"])
async def test_an_output_cannot_be_something_that_other_programs_obey(caller, workspace, path):
    (workspace / "pyproject.toml").touch()
    assert (await (await caller())("write", path=path, overwrite=True)).code == "permission_denied"


async def test_an_output_appears_at_its_real_path_with_its_folders(caller, place, workspace):
    call = await caller(place)
    assert await call("write", path="new/deep/a.txt") == {"wrote": str(workspace / "new/deep/a.txt")}
    await call("unpack", folder="made")
    found = sorted(str(path.relative_to(workspace)) for path in workspace.rglob("*") if path.is_file())
    assert found == ["made/inner/a.txt", "new/deep/a.txt"]
    assert sorted(os.listdir(workspace)) == ["made", "new"]


async def test_a_file_is_replaced_only_when_the_call_says_so_and_succeeds(caller, place, workspace):
    call = await caller(place)
    (file := workspace / "a.txt").write_text("old")
    file.chmod(0o600)
    assert "overwrite=true" in (await call("write", path="a.txt")).message
    assert (await call("write", path="a.txt", overwrite=True, fail=True)).message.endswith(
        f"stopped at {file}"
    )
    assert (file.read_text(), os.listdir(workspace)) == ("old", ["a.txt"])
    await call("write", path="a.txt", overwrite=True)
    assert (file.read_text(), file.stat().st_mode & 0o777) == ("new", 0o600)


async def test_a_folder_with_files_is_never_replaced(caller, workspace):
    (workspace / "full").mkdir()
    (workspace / "full/a.txt").touch()
    assert (await (await caller())("unpack", folder="full", overwrite=True)).code == "invalid_params"


async def test_of_two_calls_that_make_the_same_file_one_wins(caller, place, workspace):
    call = await caller(place)
    results = await asyncio.gather(*(call("write", path="a.txt", text=text) for text in "ab"))
    winners = [text for text, result in zip("ab", results, strict=True) if isinstance(result, dict)]
    assert winners == [(workspace / "a.txt").read_text()]


async def test_an_output_cannot_be_a_link(caller, place, workspace):
    assert "left a link" in (await (await caller(place))("link", path="a")).message
    assert not os.listdir(workspace)


@pytest.mark.parametrize("folder", [".", "photos"])
async def test_a_skill_changes_a_folder_in_place_when_it_declares_that(caller, place, workspace, folder):
    (workspace / folder).mkdir(exist_ok=True)
    (workspace / folder / "a.txt").write_text("a")
    assert await (await caller(place))("tidy", folder=folder) is None
    assert (workspace / folder / "text/a.txt").read_text() == "a"


async def test_a_confined_skill_cannot_use_another_to_reach_more_files(caller, workspace):
    call = await caller()
    (workspace / "a.txt").write_text("a")
    assert (await call("deputy", name="a.txt")).code == "permission_denied"
    assert await call("deputy", name="a.txt", granted="a.txt") == "a"


async def test_the_home_folder_is_a_workspace_only_when_named(write_pack, workspace, monkeypatch):
    monkeypatch.setenv("HOME", str(workspace))
    monkeypatch.chdir(workspace)
    (workspace / "a.txt").write_text("a")
    packs = [write_pack("files", SOURCE)]
    async with Runtime(SkillsConfig(skill_paths=packs)) as runtime:
        assert (
            "--workspace"
            in (await runtime.executor.execute("files.read", {"path": "a.txt"})).unwrap_err().message
        )
        assert (await runtime.executor.execute("files.read", {"path": "a.txt"}, paths_anywhere=True)).is_ok()
    async with Runtime(SkillsConfig(skill_paths=packs, workspace="~")) as runtime:
        assert (await runtime.executor.execute("files.read", {"path": "~/a.txt"})).unwrap().output == "a"


async def test_only_the_caller_can_ask_to_overwrite(caller, workspace):
    (workspace / "notes.txt").write_text("mine")
    assert "overwrite=true" in (await (await caller())("clobber")).message
    assert (workspace / "notes.txt").read_text() == "mine"


async def test_an_output_that_was_left_open_is_whole(caller, workspace):
    await (await caller())("leave_open", path="a.txt")
    assert (workspace / "a.txt").read_text() == "data"


@pytest.mark.parametrize("nested", [False, True])
async def test_protected_names_cannot_be_made_in_a_granted_folder(caller, workspace, nested):
    (workspace / "photos").mkdir()
    assert (await (await caller())("plant", folder="photos", nested=nested)).code == "permission_denied"
    assert not os.listdir(workspace / "photos")


async def test_the_workspace_itself_is_no_output(caller):
    assert (await (await caller())("unpack", folder=".")).code == "invalid_params"
